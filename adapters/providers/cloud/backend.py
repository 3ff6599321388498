"""One call through pydantic-ai, whichever cloud answers it."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from contextlib import AbstractAsyncContextManager, aclosing
from typing import Any, ClassVar

from pydantic_ai.direct import model_request_stream
from pydantic_ai.exceptions import (
    ModelAPIError,
    ModelEmptyResponseError,
    ModelFeatureUnsupportedError,
    ModelHTTPError,
    UnexpectedModelBehavior,
    UserError,
)
from pydantic_ai.models import Model

from adapters.contract.chunks import StreamChunk
from adapters.contract.failures import CUT_SHORT, Failure, FailureCode, LlmError
from adapters.contract.messages import JsonObject
from adapters.contract.options import CallOptions, Served
from adapters.contract.settings import RouteSettings
from adapters.http.errors import classify
from adapters.offload import is_large_request
from adapters.providers.cloud.aside import aside
from adapters.providers.cloud.bridge import Exchange
from adapters.providers.cloud.decode import EventReader
from adapters.providers.cloud.messages import HistoryWriter
from adapters.providers.cloud.request import Request, build_request


class Backend(ABC):
    state_format: ClassVar[str]

    def __init__(self, settings: RouteSettings) -> None:
        self.settings = settings

    @abstractmethod
    def open_model(self, name: str, exchange: Exchange) -> AbstractAsyncContextManager[Model[Any]]:
        """A model whose requests go through `exchange`."""

    @abstractmethod
    def fit(self, options: CallOptions, model: Model[Any]) -> tuple[CallOptions, JsonObject]:
        """`options` without what this cloud's model rejects, and the cloud's own settings."""

    async def stream(self, options: CallOptions) -> AsyncGenerator[StreamChunk]:
        async with aclosing(Exchange(self.settings)) as exchange:
            chunks = self._stream(options, exchange)
            async with aclosing(aside(chunks) if is_large_request.get() else chunks) as chunks:
                async for chunk in chunks:
                    yield chunk

    async def _stream(
        self, options: CallOptions, exchange: Exchange
    ) -> AsyncGenerator[StreamChunk]:
        reader = EventReader(self.state_format)
        try:
            async with self.open_model(options.model, exchange) as model:
                request = self._request(options, model)
                async with model_request_stream(
                    model,
                    request.messages,
                    model_settings=request.settings,
                    model_request_parameters=request.parameters,
                    instrument=False,
                ) as response:
                    try:
                        async for event in response:
                            reader.count(response)
                            reader.read(event)
                            for chunk in reader.out.take():
                                yield chunk
                    finally:
                        reader.count(response)
                        if options.on_served:
                            options.on_served(
                                Served(response.provider_response_id, response.model_name)
                            )
                    reader.finish(response)
        except (LlmError, ModelAPIError, UnexpectedModelBehavior, UserError) as error:
            reader.out.fail(_failure(error))
        except (LookupError, TypeError, ValueError) as error:
            # The libraries check neither what they are given nor what they read.
            reader.out.fail(_unreadable(error, exchange))
        for chunk in reader.out.take():
            yield chunk

    def _request(self, options: CallOptions, model: Model[Any]) -> Request:
        options, own_settings = self.fit(options, model)
        writer = HistoryWriter(model.system, self.state_format, options.omissions)
        return build_request(options, model, writer, own_settings)


def _failure(error: Exception) -> Failure:
    match error:
        case LlmError():
            return error.failure
        case ModelFeatureUnsupportedError() | UserError():
            return Failure(FailureCode.UNSUPPORTED_OPTION, str(error))
        case ModelEmptyResponseError():
            return CUT_SHORT
        case ModelAPIError(body=dict(body)):
            # An error inside the stream, in AWS's form or in Google's.
            status = error.status_code if isinstance(error, ModelHTTPError) else None
            if aws := body.get("Error"):
                return classify({"message": aws.get("Message"), "code": aws.get("Code")}, status)
            return classify(body, status)
    return Failure(FailureCode.MALFORMED_RESPONSE, str(error))


def _unreadable(error: Exception, exchange: Exchange) -> Failure:
    cause = f"{type(error).__name__}: {error}"
    if exchange.is_answered:
        return Failure(FailureCode.MALFORMED_RESPONSE, f"The provider sent a broken event: {cause}")
    return Failure(FailureCode.INVALID_REQUEST, f"The request cannot be translated: {cause}")
