"""Between a running call and its SSE response: whatever is ready leaves in one write."""

import asyncio
import math
from collections.abc import Callable
from typing import Final, Generic

from app.api.encoder import Encoder
from app.api.errors import Problem
from app.call.events import CallEvent
from app.call.operations import Result
from app.call.outcome import Answered, Failed, Outcome
from app.call.records import CallRecord

# Past this the provider is not read until the client has caught up.
_FULL_BYTES: Final = 64 * 1024
_SAME_READ_S: Final = 0.001


class Outbox(Generic[Result]):
    """The call's sink, and the response's source of bytes."""

    def __init__(self, encoder: Encoder[Result], is_only_data: bool = False) -> None:
        self.is_only_data = is_only_data
        self.full = False
        self.closed = False
        self.has_output = False
        self.is_overdue = False
        self.write_now: Callable[[bytes], bool] | None = None
        """Gives bytes to the client's socket if it takes them at once. No task wakes for that."""
        self._encoder = encoder
        self._is_flush_due = False
        self._next_alone_at = math.inf
        """After this time an event is written at once. Never, while reads bring several."""
        self._is_muted = False
        self._is_silent = True
        """Nothing has been sent since the last keep-alive was due."""
        self._is_ending = False
        self._timer: asyncio.TimerHandle | None = None
        self._ending = b""
        self._events: list[bytes] = []
        self._size = 0
        self._loop = asyncio.get_running_loop()
        # Bare futures: an `asyncio.Event` costs a coroutine and a deque for each delta.
        self._filled: asyncio.Future[None] | None = None
        self._emptied: asyncio.Future[None] | None = None

    def send(self, event: CallEvent, choice: int) -> None:
        if not self._is_muted:
            self.has_output = True
            if encoded := self._encoder.encode(event, choice):
                self._is_silent = False
                if not self._write_alone(encoded):
                    self.write(encoded)

    def mute(self) -> None:
        self._is_muted = True
        self._wake_writers()

    async def prepare(self, answered: Answered[Result]) -> None:
        self._is_ending = True
        self._ending = await self._encoder.finish(answered)

    def end(self, outcome: Outcome[Result]) -> None:
        if isinstance(outcome, Failed):
            self.fail(Problem.of_failure(outcome.failure), outcome.record)
        else:
            self.write(self._ending)

    def keep_alive(self) -> None:
        """It takes its turn among the events, since some APIs number them."""
        if self._is_silent and not (self._events or self._is_ending or self.closed):
            self.write(self._encoder.keep_alive())
        self._is_silent = True

    def fail(self, problem: Problem, record: CallRecord) -> None:
        self.write(self._encoder.fail(problem, record))

    def write(self, events: bytes) -> None:
        if events:
            self._events.append(events)
            self._size += len(events)
            self.full = self._size > _FULL_BYTES
            if self.write_now is None:
                self._wake_reader()
            elif not self._is_flush_due:
                # In this turn of the loop, after the other chunks of the same read.
                self._is_flush_due = True
                self._loop.call_soon(self._flush)

    def close(self) -> None:
        self.closed = True
        if self._timer:
            self._timer.cancel()
        # A slow reader must not keep the answer in memory twice.
        del self._encoder, self._ending
        self._wake_reader()

    async def drain(self) -> None:
        if not self.full:
            return
        if self._emptied is None:
            self._emptied = self._loop.create_future()
        # Shielded, since several choices may wait for it, and be cancelled one by one.
        await asyncio.shield(self._emptied)

    def wait_at_most(self, timeout_s: float) -> None:
        """Until then `wait` waits. One timer serves the waits for the first output and the end."""
        self._timer = self._loop.call_later(timeout_s, self._time_out)

    async def wait(self) -> bool:
        """Returns whether there are events to take, or the end, in time."""
        if not (self._events or self.closed):
            self._filled = self._loop.create_future()
            await self._filled
        return bool(self._events) or self.closed

    def take(self) -> bytes:
        events = b"".join(self._events)
        self._clear()
        return events

    async def next_events(self) -> bytes:
        """Waits for some. There are none only at the end."""
        while not (self._events or self.closed):
            self._filled = self._loop.create_future()
            await self._filled
        return self.take()

    def _write_alone(self, encoded: bytes) -> bool:
        """While each read brings one delta, it is not held for others: a tenth of its cost."""
        now = self._loop.time()
        if now <= self._next_alone_at or self._events or self._filled is None:
            return False
        self._next_alone_at = now + _SAME_READ_S
        return self.write_now is not None and self.write_now(encoded)

    def _flush(self) -> None:
        self._is_flush_due = False
        now = self._loop.time()
        came_together = len(self._events) > 1 or now <= self._next_alone_at < math.inf
        self._next_alone_at = math.inf if came_together else now
        # Only while the reader waits, or else these could overtake what it has taken.
        if self._filled is None or not self._events:
            return
        if self.write_now and self.write_now(b"".join(self._events)):
            self._clear()
        else:
            self._wake_reader()

    def _time_out(self) -> None:
        self.is_overdue = True
        self._wake_reader()

    def _clear(self) -> None:
        self._events.clear()
        self._size = 0
        if self.full:
            self._wake_writers()

    def _wake_writers(self) -> None:
        self.full = False
        if self._emptied is not None:
            self._emptied.set_result(None)
            self._emptied = None

    def _wake_reader(self) -> None:
        filled, self._filled = self._filled, None
        if filled is not None and not filled.done():
            filled.set_result(None)
