"""The stage for any operation. Middleware sees the request as a conversation, and then the end."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import aclosing, contextmanager
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from adapters import (
    CallerInfo,
    CallOptions,
    FailureCode,
    Finish,
    FinishKind,
    FinishReason,
    Grammar,
    LlmError,
    Stream,
    StreamChunk,
)
from adapters.toolkit import with_middleware
from app.call.call import Call
from app.call.operations import Options, Result
from app.call.params import with_alias_params
from app.call.records import CallRecord
from app.dispatch.running import Handler, RunningCall
from app.meter.log import log_bug
from app.meter.prices import prepare_prices

T = TypeVar("T")


class MiddlewareStage(Generic[Options, Result]):
    def __init__(self, proceed: Handler[Options, Result]) -> None:
        self._proceed = proceed

    async def __call__(self, call: Call[Options, Result], running: RunningCall[Result]) -> Result:
        if not call.table.middleware:
            return await self._proceed(call, running)
        turn = asyncio.Lock()

        async def proceed(
            changed: Call[Options, Result],
        ) -> tuple[Result, Call[Options, Result], CallRecord]:
            async with turn:
                running.call = changed
                return await self._proceed(changed, running), changed, running.record(None)

        result, answered, record = await through_middleware(call, proceed)
        running.return_to(answered, record)
        return result


async def through_middleware(
    call: Call[Options, Result], work: Callable[[Call[Options, Result]], Awaitable[T]]
) -> T:
    """For work that has no chunks. Middleware can change its request, or refuse it."""
    if not call.table.middleware:
        return await work(call)
    results: list[tuple[Finish, T]] = []
    chain = Chain(call)

    async def innermost(options: CallOptions) -> AsyncGenerator[StreamChunk]:
        finish = Finish(FinishReason(FinishKind.STOP))
        try:
            results.append((finish, await chain.start(work, await chain.call_with(options))))
        except LlmError as error:
            yield chain.failed(error)
        else:
            yield finish

    async with aclosing(chain.stream(innermost)) as chunks:
        *_, last = [chunk async for chunk in chunks]
    if not results:
        message = "The gateway's middleware answered by itself, which this API has no place for."
        raise LlmError.of(FailureCode.BLOCKED, message)
    # Middleware may have asked more than once. Its finish says which result it passes on.
    return next((result for finish, result in results if finish is last), results[-1][1])


class Chain(Generic[Options, Result]):
    """One call's way through the configured middleware."""

    def __init__(self, call: Call[Options, Result]) -> None:
        self._call = call
        self._error: LlmError | None = None
        self._tasks: list[asyncio.Future[Any]] = []
        self._has_ended = False

    async def stream(self, innermost: Stream) -> AsyncGenerator[StreamChunk]:
        """What the middleware yields, if it keeps the grammar. A failed finish is raised."""
        call, grammar = self._call, Grammar()
        caller = CallerInfo(call.caller.name, call.caller.team)
        options = replace(call.operation.as_conversation(call.options), caller=caller)
        stream = with_middleware(innermost, call.table.middleware)
        with _as_failure():
            async with aclosing(self), aclosing(stream(options)) as chunks:
                async for chunk in chunks:
                    grammar.check(chunk)
                    if type(chunk) is Finish and (failure := chunk.reason.failure):
                        is_ours = self._error and self._error.failure is failure
                        raise self._error if is_ours and self._error else LlmError(failure)
                    yield chunk
        if not grammar.finished:
            message = "The gateway's middleware ended the answer without a finish."
            raise LlmError.of(FailureCode.SERVER, message)

    async def call_with(self, changed: CallOptions) -> Call[Options, Result]:
        """The call as the middleware has left it, which may now have another model."""
        call = self._call
        options = call.operation.from_conversation(call.options, changed)
        call = replace(call, options=with_alias_params(call.table, options))
        await prepare_prices(call.targets)
        return call

    def start(
        self, work: Callable[[Call[Options, Result]], Awaitable[T]], call: Call[Options, Result]
    ) -> asyncio.Future[T]:
        """Nothing would count work that went on after the call, as in a task of the middleware."""
        if self._has_ended:
            raise LlmError.of(FailureCode.ABORTED, "Middleware called `proceed` after its own end.")
        self._tasks.append(task := asyncio.ensure_future(work(call)))
        return task

    async def aclose(self) -> None:
        self._has_ended = True
        await stop(*self._tasks)

    def failed(self, error: LlmError) -> Finish:
        """As in the library, middleware hears of a failure in the finish."""
        self._error = error
        return Finish.failed(error.failure)


async def stop(*tasks: asyncio.Future[Any]) -> None:
    """Waits for their end, since their attempts must be on record before the call ends."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


@contextmanager
def _as_failure() -> Iterator[None]:
    """Whatever middleware raises fails its call, and does nothing else."""
    try:
        yield
    except LlmError:
        raise
    except (Exception, asyncio.CancelledError) as error:
        # Middleware also raises a cancellation when it awaits a task that someone has cancelled.
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise
        log_bug(error)
        message = "The call failed within the gateway's middleware. Its log has the place."
        raise LlmError.of(FailureCode.SERVER, message) from None
