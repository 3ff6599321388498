"""What `proceed` does for the innermost middleware: it makes the attempts, and yields them."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from functools import partial
from typing import NamedTuple

from adapters import CallOptions, Failure, Finish, LlmError, StreamChunk, UsageChunk
from app.call.call import Generation
from app.call.operations import Choices
from app.call.records import CallRecord
from app.dispatch.middleware.channel import Author, Channel
from app.dispatch.middleware.choices import ChoiceWriter
from app.dispatch.middleware.stage import Chain, stop
from app.dispatch.running import Handler, RunningCall
from app.dispatch.splice import send_answers


class Reply(NamedTuple):
    """What one use of `proceed` has given the middleware."""

    call: Generation
    choices: Choices
    record: CallRecord
    finish: Finish
    without_blocks: dict[int, Author]


class Asker:
    """Middleware may ask more than once, and then pass on any of the outcomes."""

    def __init__(
        self,
        chain: Chain[CallOptions, Choices],
        running: RunningCall[Choices],
        proceed: Handler[CallOptions, Choices],
        writers: Sequence[ChoiceWriter],
    ) -> None:
        self._chain = chain
        self._running = running
        self._proceed = proceed
        self._writers = writers
        self._client = running.sink
        self._turn = asyncio.Lock()
        self._latest_channel: Channel | None = None
        self._replies: list[Reply] = []
        self._failures: list[tuple[Failure, Generation, CallRecord]] = []

    @property
    def has_replied(self) -> bool:
        return bool(self._replies)

    async def stream(self, options: CallOptions) -> AsyncGenerator[StreamChunk]:
        channel = Channel(self._running, self._client)
        try:
            call = await self._chain.call_with(options)
            task = self._chain.start(partial(self._ask, channel), call)
        except LlmError as error:
            yield self._chain.failed(error)
            return
        # An earlier stream must reach its end, though the middleware may not read it meanwhile.
        if self._latest_channel:
            self._latest_channel.lift_limit()
        self._latest_channel = channel
        task.add_done_callback(lambda _: channel.changed.set())
        try:
            while channel.chunks or not task.done():
                if not channel.chunks:
                    channel.changed.clear()
                    await channel.changed.wait()
                    continue
                chunk, choice, author = channel.take()
                if author:
                    self._writers[choice].expect(chunk, author)
                yield chunk
        finally:
            await stop(task)
        try:
            reply = task.result()
        except LlmError as error:
            yield self._chain.failed(error)
            return
        self._replies.append(reply)
        if usage := reply.record.answer.usage:
            yield UsageChunk(usage)
        yield reply.finish

    def return_to_reply(self, finish: Finish) -> Reply | None:
        """The call is told as the reply with this finish, or the last if middleware made it."""
        if not self._replies:
            return None
        reply = next((one for one in self._replies if one.finish is finish), self._replies[-1])
        self._running.return_to(reply.call, reply.record)
        return reply

    def return_to_failure(self, passed_on: Failure) -> None:
        for failure, call, record in self._failures:
            if failure is passed_on:
                self._running.return_to(call, record)

    async def _ask(self, channel: Channel, call: Generation) -> Reply:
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
            return Reply(call, choices, self._running.record(None), finish, channel.without_blocks)
