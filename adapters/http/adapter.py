"""The I/O of every adapter that speaks JSON over HTTP."""

import asyncio
from abc import abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing
from functools import partial
from typing import Final, TypeAlias, TypeVar

import httpx
import msgspec
from msgspec import Struct

from adapters.contract.adapter import LlmAdapter, ModelInfo
from adapters.contract.chunks import StreamChunk
from adapters.contract.failures import FailureCode, LlmError, malformed_response
from adapters.contract.options import CallOptions
from adapters.contract.sender import current_sender
from adapters.contract.settings import RouteSettings
from adapters.http.client import open_plain, open_stream
from adapters.http.decoder import StreamDecoder
from adapters.http.errors import classify, is_error_body
from adapters.http.head import shared_head
from adapters.http.json import JSON_ERRORS, decode_answer
from adapters.http.transfer import Transfer
from adapters.http.vectors import VectorSieve
from adapters.offload import offload
from adapters.version import __version__

T = TypeVar("T")
Taker: TypeAlias = Callable[[list[StreamChunk]], bool]
"""Takes the chunks of one read, and returns whether it wants more."""
Edit: TypeAlias = Callable[[StreamChunk], list[StreamChunk]]
"""Undoes, in the answer, what a change to the request has caused."""

USER_AGENT: Final = f"weir/{__version__}"
_MAX_ERROR_BYTES: Final = 2**20
_ERROR_BODY_WAIT_S: Final = 2
_MAX_JSON_BYTES: Final = 256 * 2**20


class WireRequest(Struct, frozen=True):
    path: str
    """Appended to the route's `base_url`. Quote whatever a caller chose."""
    body: object = None
    """Sent as JSON. A request without a body is a GET."""
    headers: Mapping[str, str] = {}


class HttpAdapter(LlmAdapter):
    """A subclass builds the request and names the decoder. Neither does any I/O."""

    def __init__(self, settings: RouteSettings | None = None) -> None:
        super().__init__(settings)
        if not self.settings.base_url:
            message = f"{type(self).__name__} needs `base_url`: the address of the provider."
            raise LlmError.of(FailureCode.INVALID_ADAPTER, message)

    @abstractmethod
    def build_request(self, options: CallOptions) -> WireRequest: ...

    @abstractmethod
    def make_decoder(self, options: CallOptions) -> StreamDecoder: ...

    def auth_headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"}

    async def fetch_models(self) -> list[ModelInfo]:
        """The provider's own list."""
        return []

    async def list_models(self, provider: str) -> list[ModelInfo]:
        return await super().list_models(provider) or await self.fetch_models()

    async def discover_models(self, provider: str) -> list[ModelInfo]:
        return await self.fetch_models()

    def chunk_source(self, options: CallOptions) -> "HttpSource":
        return HttpSource(self, options)

    async def stream(self, options: CallOptions) -> AsyncGenerator[StreamChunk]:
        """For a subclass to wrap. Unless one does, the runtime uses `chunk_source` itself."""
        chunks: list[StreamChunk] = []

        def take_once(some: list[StreamChunk]) -> bool:
            chunks.extend(some)
            return False

        async with aclosing(self.chunk_source(options)) as source:
            while await source.push(take_once):
                for chunk in chunks:
                    yield chunk
                chunks.clear()

    async def fetch_json(
        self,
        request: WireRequest,
        decoder: msgspec.json.Decoder[T],
        sieve: VectorSieve | None = None,
    ) -> T:
        """One plain request and its whole answer, less the vectors that `sieve` takes out."""
        response = await self._send(request, "application/json")
        body = await self._read_answer(response, sieve=sieve)
        try:
            return decode_answer(body, decoder)
        except JSON_ERRORS as error:
            if is_error_body(body):
                raise LlmError(classify(body)) from None
            raise malformed_response(f"The provider's answer cannot be read: {error}") from None

    async def fetch_body(
        self, request: WireRequest, on_read: Callable[[int], Awaitable[None]] | None = None
    ) -> tuple[bytes, str]:
        """A whole answer of any kind, with its media type."""
        response = await self._send(request, "*/*")
        media_type = response.headers.get("content-type", "application/octet-stream")
        return await self._read_answer(response, on_read=on_read), media_type

    async def _read_answer(
        self,
        response: httpx.Response,
        sieve: VectorSieve | None = None,
        on_read: Callable[[int], Awaitable[None]] | None = None,
    ) -> bytes:
        """A break in it has the status 200, since the provider has done the work."""
        try:
            return await _read(response, _MAX_JSON_BYTES, self.settings, sieve, on_read)
        except LlmError as error:
            raise LlmError(msgspec.structs.replace(error.failure, status=200)) from None

    async def _open_stream(self, options: CallOptions, accept: str) -> httpx.Response:
        return await self._send(await offload(self.build_request, options), accept)

    async def _send(self, wire: WireRequest, accept: str) -> httpx.Response:
        """Every request leaves here, with the route's key. The caller closes the response."""
        settings = self.settings
        key, streamed = settings.read_key(), accept != "application/json"
        headers = {
            "accept": accept,
            # A proxy that compresses a stream also holds it back.
            "accept-encoding": "identity" if streamed else "gzip",
            "content-type": "application/json",
            **wire.headers,
            **(self.auth_headers(key) if key else {}),
            **settings.headers,
            "user-agent": USER_AGENT,
        }
        body = b"" if wire.body is None else await offload(msgspec.json.encode, wire.body)
        method = "GET" if wire.body is None else "POST"
        head = shared_head(method, settings.base_url or "", wire.path, *headers.items())
        return await send_request(head.request(body), settings, streamed=streamed)


class HttpSource:
    """One streamed request. Each read is decoded and handed on inside the socket's callback."""

    def __init__(
        self, adapter: HttpAdapter, options: CallOptions, edits: Sequence[Edit] = ()
    ) -> None:
        self._edits = edits
        self._adapter = adapter
        self._options = options
        self._opened: tuple[StreamDecoder, Transfer] | None = None

    async def push(self, take: Taker) -> bool:
        """Returns True once `take` wants no more, and False if the chunks end before that."""
        decoder, transfer = self._opened or await self._open()
        if decoder.out.finished:
            return False
        for edit in reversed(self._edits):
            take = partial(_take_edited, edit, take)

        def on_read(data: bytes) -> bool:
            return take(decoder.feed(data)) and not decoder.out.finished

        try:
            if not await transfer.push_to(on_read):
                take(decoder.close())
        except httpx.TransportError as error:
            raise network_failure(error, self._adapter.settings) from error
        return True

    async def aclose(self) -> None:
        if self._opened:
            decoder, transfer = self._opened
            if decoder.out.succeeded:
                transfer.linger()
            await transfer.aclose()

    async def _open(self) -> tuple[StreamDecoder, Transfer]:
        decoder = self._adapter.make_decoder(self._options)
        decoder.omissions = self._options.omissions
        decoder.on_served = self._options.on_served
        decoder.out.max_chars = self._options.max_answer_chars
        response = await self._adapter._open_stream(self._options, decoder.framer_type.media_type)
        self._opened = decoder, response.extensions["transfer"]
        return self._opened


def _take_edited(edit: Edit, take: Taker, chunks: list[StreamChunk]) -> bool:
    return take([edited for chunk in chunks for edited in edit(chunk)])


async def send_request(
    request: httpx.Request, settings: RouteSettings, *, streamed: bool = True
) -> httpx.Response:
    """A successful response, whose body the caller reads and closes. Any other is raised."""
    request.extensions["timeout"] = {"read": settings.stream_idle_timeout_ms / 1000}
    try:
        response = await (open_stream(request) if streamed else open_plain(request))
    except httpx.TransportError as error:
        raise network_failure(error, settings) from error
    if sender := current_sender.get():
        sender.on_response(response.status_code, response.extensions["transfer"].headers)
    if 200 <= response.status_code < 300:
        return response
    try:
        async with asyncio.timeout(_ERROR_BODY_WAIT_S):
            body = await _read(response, _MAX_ERROR_BYTES, settings)
    except (LlmError, TimeoutError):
        # The status still says what went wrong.
        body = b""
    raise LlmError(classify(body, response.status_code, response.headers))


def network_failure(error: httpx.TransportError, settings: RouteSettings) -> LlmError:
    if isinstance(error, httpx.ReadTimeout):
        limit = settings.stream_idle_timeout_ms
        message = f"The provider was silent for {limit} ms (`stream_idle_timeout_ms`)."
        return LlmError.of(FailureCode.TIMEOUT, message)
    return LlmError.of(FailureCode.TRANSPORT, f"The connection to the provider failed: {error}")


async def _read(
    response: httpx.Response,
    limit: int,
    settings: RouteSettings,
    sieve: VectorSieve | None = None,
    on_read: Callable[[int], Awaitable[None]] | None = None,
) -> bytes:
    body, size = sieve.rest if sieve else bytearray(), 0
    keep = sieve.feed if sieve else body.extend
    try:
        async for data in response.aiter_raw():
            if on_read:
                await on_read(len(data))
            keep(data)
            size += len(data)
            if size > limit:
                raise malformed_response(f"The answer is larger than {limit // 2**20} MiB.")
    except httpx.TransportError as error:
        raise network_failure(error, settings) from error
    finally:
        await _close(response)
    return bytes(body)


async def _close(response: httpx.Response) -> None:
    await response.aclose()
    # httpx ties a response and its stream in a cycle, which would keep the prompt in memory.
    response.stream = httpx.ByteStream(b"")
