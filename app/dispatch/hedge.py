"""Two attempts at one choice, side by side. The first to show output wins."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, Generic, TypeVar

from adapters import BlockAssembler, BlockEnd, BlockStart, Delta, FinishKind
from app.config.routes import Target
from app.dispatch.splice import Splicer

K = TypeVar("K")
T = TypeVar("T")


class Race(Generic[K, T]):
    """Use it with `async with`, which stops whoever is still running and waits for that."""

    def __init__(self) -> None:
        self.runners: dict[K, asyncio.Task[T]] = {}
        self.is_won = False
        self._losers: list[asyncio.Task[T]] = []

    async def __aenter__(self) -> "Race[K, T]":
        return self

    async def __aexit__(self, *exception: object) -> None:
        for task in self.runners.values():
            task.cancel()
        await asyncio.gather(*self.runners.values(), *self._losers, return_exceptions=True)

    def start(self, runner: K, work: Coroutine[Any, Any, T]) -> None:
        self.runners[runner] = asyncio.create_task(work)

    def claim(self, runner: K) -> bool:
        """Whether it wins just now. If so, the others are stopped, and never heard of again."""
        if self.is_won:
            return False
        self.is_won = True
        self._losers = [task for other, task in self.runners.items() if other is not runner]
        self.runners = {runner: self.runners[runner]}
        for task in self._losers:
            task.cancel()
        return True

    def has_rival(self, runner: K) -> bool:
        return any(other is not runner and not task.done() for other, task in self.runners.items())

    async def next_results(self, timeout_s: float | None) -> list[T]:
        """Of the runners that have ended. Empty after the timeout, or if only a loser has."""
        tasks = self.runners.values()
        await asyncio.wait(tasks, timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED)
        ended = [runner for runner, task in self.runners.items() if task.done()]
        return [self.runners.pop(runner).result() for runner in ended]


class HeldSplicer(Splicer):
    """Stands in for a choice's splicer until its attempt has won. The client sees nothing of it."""

    def __init__(self, real: Splicer) -> None:
        super().__init__(real.sink, real.choice, None)
        self._real = real
        self._held: list[Callable[[], None]] = []

    def begin(self, target: Target, assembler: BlockAssembler) -> None:
        self._assembler = assembler
        self._held.append(partial(self._real.begin, target, assembler))

    def start(self, start: BlockStart) -> None:
        self._held.append(partial(self._real.start, start))

    def add(self, delta: Delta) -> None:
        """Only a loser comes this far."""

    def end(self, end: BlockEnd, has_content: bool) -> None:
        # An answer without output, such as a signature alone, is assembled before it wins.
        self._assembler.add(end)
        self._held.append(partial(self._real.end, end, has_content))

    def finish(self, kind: FinishKind) -> None:
        self._held.append(partial(self._real.finish, kind))

    def hand_over(self) -> Splicer:
        for step in self._held:
            step()
        return self._real
