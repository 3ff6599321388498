"""The stage for generated answers, whose chunks middleware may watch, change or make itself.

Middleware pulls chunks, while attempts push them. So the attempts run in a task of their own, and
their events wait in a channel. What the middleware yields is spliced into the real sink. The
choices of a call share one stream, in which a block's index modulo `n` is its choice.
"""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Awaitable
from contextlib import aclosing
from typing import Final

from msgspec.structs import replace

from adapters import (
    BlockAssembler,
    BlockEnd,
    BlockStart,
    CallOptions,
    Delta,
    Finish,
    LlmError,
    StreamChunk,
    UsageChunk,
)
from app.call.call import Generation
from app.call.events import AttemptBegan, AttemptChosen, AttemptDiscarded, AttemptEnded, CallEvent
from app.call.operations import Choice, Choices
from app.call.outcome import Answered, Outcome
from app.dispatch.middleware.stage import Chain
from app.dispatch.running import Handler, RunningCall
from app.dispatch.splice import Splicer

_FULL_CHUNKS: Final = 256


class AnswerMiddlewareStage:
    def __init__(self, proceed: Handler[CallOptions, Choices]) -> None:
        self._proceed = proceed

    def __call__(self, call: Generation, running: RunningCall[Choices]) -> Awaitable[Choices]:
        if not call.table.middleware:
            return self._proceed(call, running)
        return _Passage(call, running, self._proceed).run()


class _Passage:
    def __init__(
        self,
        call: Generation,
        running: RunningCall[Choices],
        proceed: Handler[CallOptions, Choices],
    ) -> None:
        self._running = running
        self._proceed = proceed
        self._chain = Chain(call)
        self._sink = running.sink
        self._channel = _Channel(call.choices)
        self._splicers = [Splicer(running.sink, one, call.hold) for one in range(call.choices)]
        self._assemblers: dict[int, BlockAssembler] = {}
        self._choices: Choices = []

    async def run(self) -> Choices:
        self._running.sink = self._channel
        try:
            async with aclosing(self._chain.stream(self._attempts)) as chunks:
                async for chunk in chunks:
                    if type(chunk) is Finish:
                        finish = chunk
                    elif not isinstance(chunk, UsageChunk | Finish):
                        self._splice(chunk)
                        if self._sink.full:
                            await self._sink.drain()
        finally:
            self._running.sink = self._sink
        return [self._choice(splicer, finish) for splicer in self._splicers]

    async def _attempts(self, options: CallOptions) -> AsyncGenerator[StreamChunk]:
        """The innermost stream."""
        try:
            call = await self._chain.call_with(options)
        except LlmError as error:
            yield self._chain.failed(error)
            return
        # An answer that is sent whole has no events, but middleware must see its chunks too.
        self._running.call = call
        streamed = replace(call, hold=call.hold or "answer")
        self._running.sink = self._channel = channel = _Channel(call.choices)
        task = asyncio.ensure_future(self._proceed(streamed, self._running))
        task.add_done_callback(lambda _: channel.changed.set())
        try:
            while channel.chunks or not task.done():
                if not channel.chunks:
                    channel.changed.clear()
                    await channel.changed.wait()
                elif chunk := channel.take():
                    yield chunk
        finally:
            # Its attempts must be on record before the call ends.
            task.cancel()
            await asyncio.wait([task])
        try:
            self._choices = task.result()
        except LlmError as error:
            yield self._chain.failed(error)
            return
        answer = self._choices[0].answer
        if usage := self._running.record(None).answer.usage:
            yield UsageChunk(usage)
        yield Finish(answer.reason, answer.replay_state, answer.unknown)

    def _splice(self, chunk: BlockStart | Delta | BlockEnd) -> None:
        splicer = self._splicers[chunk.index % len(self._splicers)]
        if splicer.is_committed and (chosen := self._channel.chosen.pop(splicer.choice, None)):
            # A continuation, which another target may write.
            self._sink.send(chosen, splicer.choice)
        if isinstance(chunk, BlockStart):
            restarts = self._channel.restarts.pop(chunk.index, False)
            if splicer.choice not in self._assemblers or (restarts and not splicer.is_committed):
                self._begin(splicer)
            splicer.start(chunk)
        elif isinstance(chunk, BlockEnd):
            splicer.end(chunk, has_content=bool(getattr(chunk.block, "text", True)))
        else:
            splicer.add(chunk)

    def _begin(self, splicer: Splicer) -> None:
        self._assemblers[splicer.choice] = assembler = BlockAssembler()
        chosen = self._channel.chosen.pop(splicer.choice, None)
        if chosen:
            assembler.usage, assembler.early_unknown = chosen.usage, chosen.unknown
        splicer.begin(chosen.target if chosen else self._running.target, assembler)

    def _choice(self, splicer: Splicer, finish: Finish) -> Choice:
        """Each choice keeps its own finish, unless the middleware has changed the reason."""
        if splicer.choice not in self._assemblers:
            self._begin(splicer)
        target = self._running.target
        if self._choices:
            own, target = self._choices[splicer.choice]
            if splicer.choice and finish.reason == self._choices[0].answer.reason:
                finish = Finish(own.reason, own.replay_state, own.unknown)
        assembler = self._assemblers[splicer.choice]
        assembler.add(finish)
        splicer.release()
        return Choice(assembler.answer(), target)


class _Channel:
    """The sink of the attempts, while middleware stands between them and the client."""

    def __init__(self, choices: int) -> None:
        self.full = False
        self.chunks: deque[StreamChunk | tuple[int, AttemptChosen]] = deque()
        self.changed = asyncio.Event()
        self.chosen: dict[int, AttemptChosen] = {}
        """By choice, the attempt whose chunks are being taken, until the client is told."""
        self.restarts: dict[int, bool] = {}
        """By the index of the first block after an attempt that was discarded."""
        self._choices = choices
        self._discarded: set[int] = set()
        self._emptied = asyncio.Event()

    def send(self, event: CallEvent, choice: int) -> None:
        if isinstance(event, AttemptChosen):
            self.chunks.append((choice, event))
        elif isinstance(event, AttemptDiscarded):
            self._discarded.add(choice)
        elif not isinstance(event, AttemptBegan | AttemptEnded):
            index = event.index * self._choices + choice
            if choice in self._discarded:
                self._discarded.remove(choice)
                self.restarts[index] = True
            self.chunks.append(replace(event, index=index))
            self.full = len(self.chunks) > _FULL_CHUNKS
            self.changed.set()

    def take(self) -> StreamChunk | None:
        if len(self.chunks) == 1:
            self.full = False
            self._emptied.set()
        if not isinstance(first := self.chunks.popleft(), tuple):
            return first
        choice, chosen = first
        self.chosen[choice] = chosen
        return None

    async def drain(self) -> None:
        self._emptied.clear()
        await self._emptied.wait()

    def mute(self) -> None: ...

    async def prepare(self, answered: Answered[Choices]) -> None: ...

    def end(self, outcome: Outcome[Choices]) -> None: ...
