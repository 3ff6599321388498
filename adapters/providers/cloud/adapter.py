"""Amazon Bedrock and Google Vertex AI, through pydantic-ai: the `cloud` extra.

The libraries take seconds to import, so that waits for a route's first call.
"""

import asyncio
from abc import abstractmethod
from collections.abc import AsyncGenerator
from contextlib import aclosing
from importlib.util import find_spec
from typing import TYPE_CHECKING, ClassVar

from adapters.contract.adapter import LlmAdapter, ProviderInfo
from adapters.contract.chunks import StreamChunk
from adapters.contract.failures import FailureCode, LlmError
from adapters.contract.options import CallOptions
from adapters.contract.settings import RouteSettings
from adapters.offload import offload
from adapters.providers.cloud.settings import BedrockSettings, VertexSettings
from adapters.translate.names import PORTABLE_NAME, NameRestorer, new_names, with_names
from adapters.version import how_to_install

if TYPE_CHECKING:
    from adapters.providers.cloud.backend import Backend


class _CloudAdapter(LlmAdapter):
    _sdk: ClassVar[str]

    def __init__(self, settings: RouteSettings | None = None) -> None:
        super().__init__(settings)
        if not (_is_installed("pydantic_ai") and _is_installed(self._sdk)):
            message = f"Bedrock and Vertex need Weir's `cloud` extra. {how_to_install('cloud')}."
            raise LlmError.of(FailureCode.INVALID_ADAPTER, message)
        if ruled := [model.id for model in self.settings.models if model.rules]:
            message = f"Remove the `rules` of model {ruled[0]!r}: this adapter has none."
            raise LlmError.of(FailureCode.INVALID_ADAPTER, message)
        self._backend: Backend | None = None
        self._connecting = asyncio.Lock()

    @abstractmethod
    def _connect(self) -> "Backend":
        """Blocks, on imports and on the search for credentials."""

    async def stream(self, options: CallOptions) -> AsyncGenerator[StreamChunk]:
        async with self._connecting:
            if self._backend is None:
                self._backend = await asyncio.to_thread(self._connect)
        renamed = await offload(new_names, options, PORTABLE_NAME)
        options = await offload(with_names, options, renamed)
        restore = NameRestorer(renamed)
        async with aclosing(self._backend.stream(options)) as chunks:
            async for chunk in chunks:
                for restored in restore(chunk) if renamed else [chunk]:
                    yield restored


class BedrockAdapter(_CloudAdapter):
    settings_type = BedrockSettings
    settings: BedrockSettings
    _sdk = "boto3"

    def provider_info(self, provider: str) -> ProviderInfo:
        return ProviderInfo(id=provider, name="Amazon Bedrock", price_list="aws")

    def _connect(self) -> "Backend":
        from adapters.providers.cloud.bedrock import Bedrock

        return Bedrock(self.settings)


class VertexAdapter(_CloudAdapter):
    settings_type = VertexSettings
    settings: VertexSettings
    _sdk = "google.genai"

    def provider_info(self, provider: str) -> ProviderInfo:
        return ProviderInfo(id=provider, name="Vertex AI", price_list="google")

    def _connect(self) -> "Backend":
        from adapters.providers.cloud.vertex import Vertex

        return Vertex(self.settings)


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:
        return False
