"""The failure boundary: whatever an adapter does, its consumer gets a well-formed stream."""

import logging
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from typing import Final, Protocol

from msgspec.structs import replace

from adapters.contract.adapter import LlmAdapter
from adapters.contract.chunks import (
    BlockEnd,
    BlockStart,
    Finish,
    FinishKind,
    StreamChunk,
    TextDelta,
    UsageChunk,
)
from adapters.contract.failures import Failure, FailureCode
from adapters.contract.grammar import Grammar
from adapters.contract.options import CallOptions, Repair
from adapters.runtime.failures import failure_of, without_secrets
from adapters.runtime.sources import source_for
from adapters.runtime.watchdog import Watchdog

logger = logging.getLogger("weir")

_NO_OUTPUT: Final = (BlockStart, UsageChunk)
_ORDINARY_ENDS: Final = (FinishKind.STOP, FinishKind.TOOL_CALLS)
_MAX_REPAIRS: Final = 8
_UNFINISHED = Finish.failed(
    Failure(FailureCode.STREAM_CLOSED, "The stream ended before the answer was complete.")
)


class ChunkSink(Protocol):
    """Where an attempt's chunks are pushed. An error that it raises ends the attempt."""

    @property
    def full(self) -> bool:
        """The provider is not read until `drain` has returned."""

    def send(self, chunk: StreamChunk) -> None: ...

    async def drain(self) -> None: ...


class Boundary:
    """Stands between one attempt of an adapter and a sink, which gets all chunks but the finish."""

    def __init__(self, adapter: LlmAdapter, options: CallOptions, sink: ChunkSink) -> None:
        self.finish: Finish | None = None
        self._adapter = adapter
        self._options = options
        self._sink = sink
        self._has_sink_failed = False
        self._grammar = Grammar()
        self._watchdog = Watchdog(adapter.settings)
        self._source = source_for(adapter, options)

    async def advance(self) -> None:
        """Returns when the sink is full, or at the finish. Only the sink's errors are raised."""
        try:
            with self._watchdog:
                has_more = await self._source.push(self._take)
            if not has_more and self.finish is None:
                self._end(_UNFINISHED)
        except Exception as error:
            if self._has_sink_failed:
                raise
            if self.finish is None:
                self._end(Finish.failed(failure_of(error)))

    async def aclose(self) -> None:
        self._watchdog.close()
        try:
            await self._source.aclose()
        except Exception as error:
            logger.error("An adapter raised %s while its stream closed.", type(error).__name__)

    def _take(self, chunks: Iterable[StreamChunk]) -> bool:
        """Returns whether more is wanted."""
        sink, has_output = self._sink, False
        for chunk in chunks:
            self._grammar.check(chunk)
            if type(chunk) is TextDelta:
                has_output = True
            elif type(chunk) is Finish:
                self._end(chunk)
                return False
            elif type(chunk) is BlockEnd:
                chunk, has_output = _stamped(chunk, self._options.provider), True
            elif type(chunk) not in _NO_OUTPUT:
                has_output = True
            try:
                sink.send(chunk)
            except Exception:
                self._has_sink_failed = True
                raise
        if has_output:
            self._watchdog.note_output()
        return not sink.full

    def _end(self, finish: Finish) -> None:
        finish = _settled(finish, self._grammar.has_tool_calls)
        if finish.reason.failure:
            finish = Finish.failed(without_secrets(finish.reason.failure, self._adapter))
        elif finish.replay_state:
            state = replace(finish.replay_state, route=self._options.provider)
            finish = replace(finish, replay_state=state)
        self.finish = finish


async def guarded_run(adapter: LlmAdapter, options: CallOptions, sink: ChunkSink) -> Finish:
    boundary = Boundary(adapter, options, sink)
    try:
        while True:
            await boundary.advance()
            if boundary.finish:
                return boundary.finish
            # It may have emptied while this task woke.
            if sink.full:
                await sink.drain()
    finally:
        await boundary.aclose()


async def guarded_stream(adapter: LlmAdapter, options: CallOptions) -> AsyncGenerator[StreamChunk]:
    batch = _Batch()
    boundary = Boundary(adapter, options, batch)
    try:
        while True:
            await boundary.advance()
            if boundary.finish:
                break
            for chunk in batch.take():
                yield chunk
    finally:
        await boundary.aclose()
    for chunk in (*batch.take(), boundary.finish):
        yield chunk


class _Batch:
    """The sink of a consumer that iterates. It is full as soon as it has anything."""

    def __init__(self) -> None:
        self._chunks: list[StreamChunk] = []

    @property
    def full(self) -> bool:
        return bool(self._chunks)

    def send(self, chunk: StreamChunk) -> None:
        self._chunks.append(chunk)

    async def drain(self) -> None: ...

    def take(self) -> list[StreamChunk]:
        chunks, self._chunks = self._chunks, []
        return chunks


async def repaired_stream(adapter: LlmAdapter, options: CallOptions) -> AsyncGenerator[StreamChunk]:
    """Sends a rejected request again, for as long as the adapter knows how to mend it."""
    while True:
        async with aclosing(guarded_stream(adapter, options)) as chunks:
            first = await anext(chunks)
            failure = first.reason.failure if type(first) is Finish else None
            repair = find_repair(adapter, options, failure) if failure else None
            if repair is None:
                yield first
                async for chunk in chunks:
                    yield chunk
                return
        options = replace(options, repairs=(*options.repairs, repair))


def find_repair(adapter: LlmAdapter, options: CallOptions, failure: Failure) -> Repair | None:
    repair = adapter.find_repair(options, failure) if len(options.repairs) < _MAX_REPAIRS else None
    return None if repair in options.repairs else repair


def _stamped(end: BlockEnd, route: str) -> BlockEnd:
    state = end.replay_state or end.block.replay_state
    if state is None:
        return end
    return BlockEnd(end.index, replace(end.block, replay_state=None), replace(state, route=route))


def _settled(finish: Finish, has_tool_calls: bool) -> Finish:
    """Many providers say `stop` after a tool call, and a few say `tool_calls` without one."""
    kind = FinishKind.TOOL_CALLS if has_tool_calls else FinishKind.STOP
    if finish.reason.kind is kind or finish.reason.kind not in _ORDINARY_ENDS:
        return finish
    return replace(finish, reason=replace(finish.reason, kind=kind))
