"""The stage for generated answers, whose chunks middleware may watch, change or make itself.

Middleware pulls chunks, while attempts push them. So the attempts run in a task of their own, and
their events wait in a channel. What the middleware yields is spliced into the real sink. The
choices of a call share one stream, in which a block's index modulo `n` is its choice.
"""

import asyncio
from collections.abc import AsyncGenerator, Awaitable
from contextlib import aclosing
from typing import NamedTuple

from adapters import (
    BlockAssembler,
    BlockEnd,
    BlockStart,
    CallOptions,
    Delta,
    Failure,
    Finish,
    FinishKind,
    LlmError,
    ReasoningBlock,
    ReasoningDelta,
    StreamChunk,
    UsageChunk,
)
from adapters.toolkit import block_chunks
from app.call.call import Generation
from app.call.events import AttemptChosen
from app.call.operations import Choice, Choices
from app.call.records import CallRecord
from app.dispatch.middleware.channel import Author, Channel
from app.dispatch.middleware.stage import Chain
from app.dispatch.running import Handler, RunningCall
from app.dispatch.splice import Splicer, send_answers


class AnswerMiddlewareStage:
    def __init__(self, proceed: Handler[CallOptions, Choices]) -> None:
        self._proceed = proceed

    def __call__(self, call: Generation, running: RunningCall[Choices]) -> Awaitable[Choices]:
        if not call.table.middleware:
            return self._proceed(call, running)
        return _Passage(call, running, self._proceed).run()


class _Reply(NamedTuple):
    """What one use of `proceed` has given the middleware."""

    call: Generation
    choices: Choices
    record: CallRecord
    finish: Finish
    without_blocks: dict[int, Author]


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
        self._splicers = [Splicer(running.sink, one, call.hold) for one in range(call.choices)]
        self._assemblers: dict[int, BlockAssembler] = {}
        self._with_content: set[int] = set()
        """The choices that have more than reasoning, which no retry may take away."""
        self._authors: list[list[tuple[StreamChunk, Author]]] = [[] for _ in self._splicers]
        """By choice, the attempts that the client has not heard of, each with its first chunk."""
        self._latest_channel: Channel | None = None
        self._replies: list[_Reply] = []
        self._failures: list[tuple[Failure, Generation, CallRecord]] = []
        self._turn = asyncio.Lock()

    async def run(self) -> Choices:
        try:
            async with aclosing(self._chain.stream(self._attempts)) as chunks:
                async for chunk in chunks:
                    if type(chunk) is Finish:
                        finish = chunk
                    elif not isinstance(chunk, UsageChunk | Finish):
                        self._splice(chunk)
                        if self._sink.full:
                            await self._sink.drain()
        except LlmError as error:
            for failure, call, record in self._failures:
                if failure is error.failure:
                    self._running.return_to(call, record)
            raise
        finally:
            self._running.sink = self._sink
        reply = self._reply_ending_in(finish)
        if reply:
            self._running.return_to(reply.call, reply.record)
        return [self._choice(splicer, finish, reply) for splicer in self._splicers]

    async def _attempts(self, options: CallOptions) -> AsyncGenerator[StreamChunk]:
        """The innermost stream."""
        try:
            call = await self._chain.call_with(options)
        except LlmError as error:
            yield self._chain.failed(error)
            return
        # An earlier stream must reach its end, though the middleware may not read it meanwhile.
        if self._latest_channel:
            self._latest_channel.lift_limit()
        self._latest_channel = channel = Channel(self._running, self._sink)
        task = asyncio.create_task(self._ask(call, channel))
        task.add_done_callback(lambda _: channel.changed.set())
        try:
            while channel.chunks or not task.done():
                if not channel.chunks:
                    channel.changed.clear()
                    await channel.changed.wait()
                    continue
                chunk, choice, author = channel.take()
                if author:
                    self._authors[choice].append((chunk, author))
                yield chunk
        finally:
            # Its attempts must be on record before the call ends.
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
        try:
            reply = task.result()
        except LlmError as error:
            yield self._chain.failed(error)
            return
        self._replies.append(reply)
        if usage := reply.record.answer.usage:
            yield UsageChunk(usage)
        yield reply.finish

    async def _ask(self, call: Generation, channel: Channel) -> _Reply:
        """One at a time, since a running call has one sink and one answer."""
        async with self._turn:
            self._running.call, self._running.sink = call, channel
            try:
                choices = await self._proceed(call, self._running)
            except LlmError as error:
                self._failures.append((error.failure, call, self._running.record(error.failure)))
                raise
            if call.hold is None:
                # An answer that is sent whole has no events, but middleware must see its chunks.
                send_answers(choices, channel)
            first = choices[0].answer
            finish = Finish(first.reason, first.replay_state, first.unknown)
            return _Reply(call, choices, self._running.record(None), finish, channel.without_blocks)

    def _reply_ending_in(self, finish: Finish) -> _Reply | None:
        """The last one, if the middleware has made a finish of its own."""
        last = self._replies[-1] if self._replies else None
        return next((reply for reply in self._replies if reply.finish is finish), last)

    def _splice(self, chunk: BlockStart | Delta | BlockEnd) -> None:
        choice = chunk.index % len(self._splicers)
        splicer = self._splicers[choice]
        if self._authors[choice] and (splicer.is_committed or type(chunk) is BlockStart):
            self._follow(splicer, self._author_from(chunk, choice))
        if choice not in self._assemblers:
            self._begin(splicer, None)
        if isinstance(chunk, BlockStart):
            # The end of a signed block can come late, and the block must keep its place.
            splicer.open_unsent()
            splicer.start(chunk)
        elif isinstance(chunk, BlockEnd):
            has_content = bool(getattr(chunk.block, "text", True))
            if has_content and type(chunk.block) is not ReasoningBlock:
                self._with_content.add(choice)
            splicer.end(chunk, has_content)
        else:
            if type(chunk) is not ReasoningDelta:
                self._with_content.add(choice)
            splicer.add(chunk)

    def _author_from(self, chunk: StreamChunk, choice: int) -> Author | None:
        """The attempt whose output begins with this chunk, which middleware may have held back."""
        waiting = self._authors[choice]
        for at, (first, _) in enumerate(waiting):
            if first is chunk:
                return waiting.pop(at)[1]
        if self._replies and choice in self._assemblers:
            return None
        # Middleware has changed that chunk or left it out, so this is the attempt that it reads.
        self._authors[choice] = []
        return waiting[-1][1]

    def _follow(self, splicer: Splicer, author: Author | None) -> None:
        if author is None:
            return
        restarts = author.follows_discard and splicer.choice not in self._with_content
        if restarts or splicer.choice not in self._assemblers:
            self._begin(splicer, author.chosen)
        elif splicer.is_committed:
            # A continuation, which another target may write.
            self._sink.send(author.chosen, splicer.choice)

    def _begin(self, splicer: Splicer, chosen: AttemptChosen | None) -> None:
        self._assemblers[splicer.choice] = assembler = BlockAssembler()
        if chosen:
            assembler.usage, assembler.early_unknown = chosen.usage, chosen.unknown
        splicer.begin(chosen.target if chosen else self._running.target, assembler)
        splicer.attempt_number = chosen.number if chosen else None

    def _choice(self, splicer: Splicer, finish: Finish, reply: _Reply | None) -> Choice:
        """Each choice keeps its own finish, unless the middleware has changed the reason."""
        choice, target = splicer.choice, self._running.target
        if reply:
            self._follow(splicer, reply.without_blocks.get(choice))
        elif choice and choice not in self._assemblers:
            self._repeat_first_choice(choice)
        if choice not in self._assemblers:
            self._begin(splicer, None)
        if reply:
            own, target = reply.choices[choice]
            if choice:
                # Middleware sees only the first choice's finish, and cannot know of this cut.
                is_cut = own.reason.kind not in (FinishKind.STOP, FinishKind.TOOL_CALLS)
                stays = is_cut or finish.reason == reply.finish.reason
                reason = own.reason if stays else finish.reason
                finish = Finish(reason, own.replay_state, own.unknown)
        assembler = self._assemblers[choice]
        assembler.add(finish)
        splicer.release()
        return Choice(assembler.answer(), target)

    def _repeat_first_choice(self, choice: int) -> None:
        """Middleware that answers by itself is not told how many choices the client wants."""
        for number, block in enumerate(self._assemblers[0].answer().blocks):
            for chunk in block_chunks(number * len(self._splicers) + choice, block):
                assert not isinstance(chunk, UsageChunk | Finish)
                self._splice(chunk)
