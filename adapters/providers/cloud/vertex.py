"""Gemini models on Vertex AI. google-genai authenticates, writes and parses."""

import re
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Final

import google.auth
import httpx
import msgspec
from google.auth.credentials import Credentials
from google.auth.exceptions import GoogleAuthError, TransportError
from google.genai import Client
from google.genai.types import HttpOptions, HttpRetryOptions
from google.oauth2 import service_account
from pydantic_ai.models import Model
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.providers.google_cloud import GoogleCloudProvider

from adapters.contract.details import GEMINI_FORMAT
from adapters.contract.failures import FailureCode, LlmError, invalid_request
from adapters.contract.messages import JsonObject
from adapters.contract.options import CallOptions
from adapters.http.errors import classify, is_error_body
from adapters.http.framing import SseFramer
from adapters.providers.cloud.backend import Backend
from adapters.providers.cloud.bridge import Exchange
from adapters.providers.cloud.request import cache_markers
from adapters.providers.cloud.settings import VertexSettings
from adapters.providers.gemini.shapes import WireUsage
from adapters.providers.gemini.usage import prompt_count

_SCOPES: Final = ["https://www.googleapis.com/auth/cloud-platform"]
# The name goes into the path, where a slash could name another project.
_MODEL_NAME: Final = re.compile(r"[\w@-]+(\.[\w@-]+)*", re.ASCII)


class _Transport(httpx.AsyncBaseTransport):
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        request.headers["accept"] = SseFramer.media_type
        reads = await self._exchange.post(str(request.url), request.headers, request.content)
        return httpx.Response(200, content=self._whole_events(reads))

    async def _whole_events(self, reads: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """The library would take the last event of a cut stream for a broken one."""
        framer, has_prompt = SseFramer(), False
        while data := await self._exchange.read(reads):
            for event in framer.feed(data):
                if event.data:
                    has_prompt = has_prompt or b'"promptTokenCount"' in event.data
                    counted = event.data if has_prompt else _with_prompt_count(event.data)
                    yield b"data: %b\n\n" % _not_resumable(counted).replace(b"\n", b" ")
        if is_error_body(stray := framer.stray()):
            raise LlmError(classify(stray))


def _with_prompt_count(event: bytes) -> bytes:
    """The library does not read the total, which can be the only count that has the prompt."""
    if b'"totalTokenCount"' not in event:
        return event
    chunk = msgspec.json.decode(event, type=JsonObject)
    if counts := chunk.get("usageMetadata"):
        counts["promptTokenCount"] = prompt_count(msgspec.convert(counts, WireUsage, strict=False))
    return msgspec.json.encode(chunk)


def _not_resumable(event: bytes) -> bytes:
    """With a continuation token the library would make further requests, unasked."""
    if b'"continuationToken"' not in event:
        return event
    chunk = msgspec.json.decode(event)
    for candidate in chunk.get("candidates", ()):
        candidate.pop("continuationToken", None)
    return msgspec.json.encode(chunk)


class Vertex(Backend):
    state_format = GEMINI_FORMAT
    settings: VertexSettings

    def __init__(self, settings: VertexSettings) -> None:
        super().__init__(settings)
        self._credentials: Credentials | None
        self._credentials, project = (None, None) if settings.key_source else _sign_in(settings)
        self._project = settings.project or project
        if self._credentials and not self._project:
            raise _no_credentials("The credentials name no project, so set `project`")
        # Never used, but without them the library loads every CA certificate for each call.
        self._websocket_tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._blocking_client = httpx.Client(transport=httpx.BaseTransport(), trust_env=False)

    @asynccontextmanager
    async def open_model(self, name: str, exchange: Exchange) -> AsyncIterator[Model[Any]]:
        if not _MODEL_NAME.fullmatch(name):
            raise invalid_request("Give the model's plain name, as in `gemini-3.5-flash`.", "model")
        http_options = HttpOptions(
            base_url=self.settings.base_url,
            retry_options=HttpRetryOptions(attempts=1),
            async_client_args={"ssl": self._websocket_tls},
            httpx_client=self._blocking_client,
            httpx_async_client=httpx.AsyncClient(transport=_Transport(exchange), trust_env=False),
        )
        client = Client(
            vertexai=True,
            api_key=self.settings.read_key(),
            credentials=self._credentials,
            project=self._project,
            location=self.settings.location if self._project else None,
            http_options=http_options,
        )
        try:
            yield GoogleModel(name, provider=GoogleCloudProvider(client=client))
        except TransportError as error:
            message = f"Google's token service cannot be reached: {error}"
            raise LlmError.of(FailureCode.TRANSPORT, message) from error
        except GoogleAuthError as error:
            raise LlmError.of(FailureCode.AUTH, f"Google gave no access token: {error}") from error

    def fit(self, options: CallOptions, model: Model[Any]) -> tuple[CallOptions, JsonObject]:
        if cache_markers(options):
            options.omissions.note("cache_control")
        return options, {"thinking_summary": options.reasoning_effort != "off"}


def _sign_in(settings: VertexSettings) -> tuple[Credentials, str | None]:
    try:
        if settings.credentials_file is None:
            return google.auth.default(_SCOPES)
        text = settings.credentials_file.expanduser().read_text("utf-8-sig")
        load: Any = service_account.Credentials.from_service_account_info
        credentials = load(msgspec.json.decode(text, type=JsonObject), scopes=_SCOPES)
    except (GoogleAuthError, OSError, RuntimeError, ValueError) as error:
        raise _no_credentials(str(error).rstrip(".")) from error
    return credentials, credentials.project_id


def _no_credentials(cause: str) -> LlmError:
    remedy = "The route needs `credentials_file`, `api_key_env` or Application Default Credentials."
    return LlmError.of(FailureCode.MISSING_CREDENTIAL, f"{cause}. {remedy}")
