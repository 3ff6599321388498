"""Takes the events of a call's attempts to its middleware, as chunks."""

import asyncio
import dataclasses
from collections import deque
from typing import Final, NamedTuple

from msgspec.structs import replace

from adapters import StreamChunk
from app.call.events import (
    AttemptBegan,
    AttemptChosen,
    AttemptDiscarded,
    AttemptEnded,
    CallEvent,
    Sink,
)
from app.call.operations import Choices
from app.call.outcome import Answered, Outcome
from app.dispatch.running import RunningCall

_FULL_CHUNKS: Final = 256


class Author(NamedTuple):
    """The attempt that wrote a chunk."""

    chosen: AttemptChosen
    follows_discard: bool


class Channel:
    """The sink of the attempts, while middleware stands between them and the client."""

    def __init__(self, running: RunningCall[Choices], client: Sink[Choices]) -> None:
        self.full = False
        self.chunks: deque[tuple[StreamChunk, int, Author | None]] = deque()
        """Each with its choice. An attempt's first has its author."""
        self.changed = asyncio.Event()
        self.without_blocks: dict[int, Author] = {}
        """By choice, an attempt that has sent no chunk so far."""
        self._running = running
        self._client = client
        self._discarded: set[int] = set()
        self._has_limit = True
        self._emptied = asyncio.Event()

    def send(self, event: CallEvent, choice: int) -> None:
        if isinstance(event, AttemptChosen):
            # By the time that the client hears of it, its target may have been asked again.
            chosen = dataclasses.replace(event, number=self._running.writer_of(choice))
            self.without_blocks[choice] = Author(chosen, choice in self._discarded)
            self._discarded.discard(choice)
        elif isinstance(event, AttemptDiscarded):
            self._discarded.add(choice)
        elif not isinstance(event, AttemptBegan | AttemptEnded):
            chunk = replace(event, index=event.index * self._running.call.choices + choice)
            self.chunks.append((chunk, choice, self.without_blocks.pop(choice, None)))
            self.full = self._has_limit and len(self.chunks) > _FULL_CHUNKS
            self.changed.set()

    def take(self) -> tuple[StreamChunk, int, Author | None]:
        if len(self.chunks) == 1:
            self.full = False
            self._emptied.set()
        return self.chunks.popleft()

    async def drain(self) -> None:
        self._emptied.clear()
        await self._emptied.wait()

    def lift_limit(self) -> None:
        self.full = self._has_limit = False
        self._emptied.set()

    def mute(self) -> None:
        self.lift_limit()
        self._client.mute()

    async def prepare(self, answered: Answered[Choices]) -> None: ...

    def end(self, outcome: Outcome[Choices]) -> None: ...
