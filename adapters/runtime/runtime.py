"""Makes calls: picks the adapter, fills in defaults, and runs the middleware."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, aclosing, contextmanager
from functools import partial, reduce
from operator import add
from typing import Self, TypeAlias

from msgspec.structs import replace

from adapters.contract.adapter import LlmAdapter, ModelInfo
from adapters.contract.chunks import Finish, StreamChunk
from adapters.contract.failures import Failure, FailureCode, LlmError
from adapters.contract.forwarding import Forwarded, Forwarder, ForwardOptions
from adapters.contract.options import CallOptions, Embeddings, EmbedOptions, Repair
from adapters.http.client import shared_connections
from adapters.runtime.boundary import ChunkSink, find_repair, guarded_run, repaired_stream
from adapters.runtime.defaults import resolve
from adapters.runtime.failures import failure_of, without_secrets
from adapters.runtime.registry import Hooks, Registry

Stream: TypeAlias = Callable[[CallOptions], AsyncGenerator[StreamChunk]]
Middleware: TypeAlias = Callable[[CallOptions, Stream], AsyncGenerator[StreamChunk]]


class PreparedCall:
    """A call whose adapter and defaults are fixed, whatever happens to the registry."""

    def __init__(
        self, options: CallOptions, adapter: LlmAdapter, middleware: Sequence[Middleware] = ()
    ) -> None:
        self.adapter = adapter
        try:
            self.model = adapter.resolve_model(options.provider, options.model)
            self.options = resolve(options, adapter, self.model)
        except Exception as error:
            raise _as_failure(error, adapter) from None
        self._middleware = middleware

    def stream(self, options: CallOptions | None = None) -> AsyncGenerator[StreamChunk]:
        if options is not None and options != self.options:
            message = "The options differ from the prepared ones. Prepare the call again."
            raise LlmError.of(FailureCode.INVALID_PREPARED_CALL, message)
        return with_middleware(self._on_its_route, self._middleware)(self.options)

    def run(self, sink: ChunkSink) -> Awaitable[Finish]:
        """Makes one request, without middleware. `sink` gets every chunk but the finish."""
        return guarded_run(self.adapter, self.options, sink)

    def repair_for(self, failure: Failure) -> Repair | None:
        """What to add to `repairs`, so that the provider may take the request that it rejected."""
        return find_repair(self.adapter, self.options, failure)

    def _on_its_route(self, options: CallOptions) -> AsyncGenerator[StreamChunk]:
        if options.provider != self.options.provider:
            message = "A prepared call's route is fixed. To change it, use `runtime.stream`."
            raise LlmError.of(FailureCode.INVALID_PREPARED_CALL, message)
        return repaired_stream(self.adapter, options)


class LlmRuntime(Registry):
    """Use it with `async with`, which closes the connections to providers at the end."""

    def __init__(self) -> None:
        super().__init__()
        self._middleware: Hooks[Middleware] = Hooks()
        self._resources = AsyncExitStack()

    async def __aenter__(self) -> Self:
        await self._resources.enter_async_context(shared_connections())
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._resources.aclose()

    def use(self, middleware: Middleware) -> Callable[[], None]:
        """Wraps every stream, inside any earlier middleware. The returned function removes it."""
        return self._middleware.add(middleware)

    def prepare(self, options: CallOptions, adapter: LlmAdapter | None = None) -> PreparedCall:
        """`adapter` keeps a retry on the adapter that the first attempt had."""
        adapter = adapter or self.adapter(options.provider)
        return PreparedCall(options, adapter, self._middleware.all())

    def stream(
        self, options: CallOptions, adapter: LlmAdapter | None = None
    ) -> AsyncGenerator[StreamChunk]:
        """Always ends in one `Finish`. Only errors of middleware and of the consumer are raised."""
        given = {options.provider: adapter} if adapter else {}
        return with_middleware(partial(self._routed, given), self._middleware.all())(options)

    async def embed(self, options: EmbedOptions, adapter: LlmAdapter | None = None) -> Embeddings:
        adapter = adapter or self.adapter(options.provider)
        parts = []
        for batch in batches_of(options, adapter):
            parts.append(await embed_batch(batch, adapter))
            check_vectors(batch, parts[-1])
        usages = [part.usage for part in parts if part.usage]
        vectors = [vector for part in parts for vector in part.vectors]
        return Embeddings(vectors, reduce(add, usages) if len(usages) == len(parts) else None)

    async def forward(
        self, options: ForwardOptions, adapter: LlmAdapter | None = None
    ) -> Forwarded:
        adapter = adapter or self.adapter(options.provider)
        if not isinstance(adapter, Forwarder):
            message = "This route does not have this API. Choose one that speaks OpenAI's dialect."
            raise LlmError.of(FailureCode.UNSUPPORTED_OPTION, message, "model")
        with _adapter_failures(adapter):
            async with asyncio.timeout(adapter.settings.first_token_timeout_ms / 1000) as limit:
                if options.on_read:
                    options = replace(options, on_read=partial(_untimed, limit, options.on_read))
                return await adapter.forward(options)

    async def count_tokens(self, options: CallOptions) -> int | None:
        prepared = self.prepare(options)
        with _adapter_failures(prepared.adapter):
            return await prepared.adapter.count_tokens(prepared.options)

    async def list_models(self, provider: str, *, live: bool = False) -> list[ModelInfo]:
        adapter = self.adapter(provider)
        with _adapter_failures(adapter):
            return await (adapter.discover_models if live else adapter.list_models)(provider)

    def _routed(
        self, given: dict[str, LlmAdapter], options: CallOptions
    ) -> AsyncGenerator[StreamChunk]:
        """The route is looked up inside the middleware, which may have changed it."""
        try:
            adapter = given.get(options.provider) or self.adapter(options.provider)
            return PreparedCall(options, adapter).stream()
        except LlmError as error:
            return _only(Finish.failed(error.failure))


async def _untimed(
    limit: asyncio.Timeout, on_read: Callable[[int], Awaitable[None]], size: int
) -> None:
    """A slow consumer is not a slow provider, so the clock stops meanwhile."""
    now = asyncio.get_running_loop().time
    left_s = (limit.when() or 0) - now()
    limit.reschedule(None)
    await on_read(size)
    limit.reschedule(now() + left_s)


def batches_of(options: EmbedOptions, adapter: LlmAdapter) -> list[EmbedOptions]:
    """One for each request that the provider needs."""
    inputs, size = options.inputs, adapter.embedding_batch_size
    if size is None or len(inputs) <= size:
        return [options]
    return [replace(options, inputs=inputs[at : at + size]) for at in range(0, len(inputs), size)]


async def embed_batch(options: EmbedOptions, adapter: LlmAdapter) -> Embeddings:
    with _adapter_failures(adapter):
        async with asyncio.timeout(adapter.settings.first_token_timeout_ms / 1000):
            return await adapter.embed(options)


def check_vectors(options: EmbedOptions, embeddings: Embeddings) -> None:
    if len(embeddings.vectors) != len(options.inputs):
        counts = f"{len(embeddings.vectors)} vectors for {len(options.inputs)} inputs"
        raise LlmError.of(FailureCode.MALFORMED_RESPONSE, f"The provider sent {counts}.")


def with_middleware(stream: Stream, middleware: Sequence[Middleware]) -> Stream:
    for outer in reversed(middleware):
        stream = partial(_through, outer, stream)
    return stream


async def _through(
    middleware: Middleware, inner: Stream, options: CallOptions
) -> AsyncGenerator[StreamChunk]:
    """Closes what the middleware opened, so that a plain `async for` in it leaks nothing."""
    async with AsyncExitStack() as opened:

        def proceed(changed: CallOptions) -> AsyncGenerator[StreamChunk]:
            chunks = inner(changed)
            opened.push_async_callback(chunks.aclose)
            return chunks

        async with aclosing(middleware(options, proceed)) as chunks:
            async for chunk in chunks:
                yield chunk


@contextmanager
def _adapter_failures(adapter: LlmAdapter) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _as_failure(error, adapter) from None


def _as_failure(error: Exception, adapter: LlmAdapter) -> LlmError:
    if isinstance(error, TimeoutError):
        message = "No answer came in time (`first_token_timeout_ms`)."
        return LlmError(Failure(FailureCode.TIMEOUT, message))
    return LlmError(without_secrets(failure_of(error), adapter))


async def _only(finish: Finish) -> AsyncGenerator[StreamChunk]:
    yield finish
