"""How the event loop uses the database without ever waiting for it."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, Final, TypeVar

from app.store.errors import StorageError
from app.store.tables import now_us

logger = logging.getLogger("weir")

PATIENCE_S: Final = 2.0
SLOW_JOB_S: Final = 60
_Result = TypeVar("_Result")


class Health:
    """Whether the database answers. While it does not, no call waits for it."""

    def __init__(self, meanwhile: str) -> None:
        self._meanwhile = meanwhile
        self.ok = True
        self.back_since_us = 0

    def fail(self, error: Exception) -> None:
        if self.ok:
            logger.error(
                "%s Until it is back, %s.",
                *(error, self._meanwhile),
                exc_info=None if isinstance(error, StorageError) else error,
            )
        self.ok = False

    def recover(self) -> None:
        if not self.ok:
            self.back_since_us = now_us()
        self.ok = True


class DatabaseThread:
    """A thread that runs jobs in order. Unlike an executor's, it cannot hold up the exit."""

    def __init__(self, name: str, health: Health) -> None:
        self.health = health
        self._jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        threading.Thread(target=self._work, name=f"weir-{name}", daemon=True).start()

    async def run(self, job: Callable[[], _Result], timeout_s: float | None = None) -> _Result:
        """A job that has begun goes on after the timeout. One that has not is dropped."""
        timeout_s = timeout_s or PATIENCE_S
        future: Future[_Result] = Future()
        self._jobs.put((future, job))
        try:
            async with asyncio.timeout(timeout_s):
                return await asyncio.wrap_future(future)
        except TimeoutError:
            raise StorageError(f"The database did not answer within {timeout_s:g} s.") from None

    async def attempt(self, job: Callable[[], _Result]) -> _Result | None:
        """For a job that a call can do without: None if the database is away."""
        if not self.health.ok:
            return None
        try:
            return await self.run(job)
        except Exception as error:
            self.health.fail(error)
            return None

    async def repeat(self, step: Callable[[], bool]) -> None:
        """Runs a slow job again for as long as it says that more is left."""
        while await self.run(step, SLOW_JOB_S):
            # SQLite's other writers do not queue. They need a gap.
            await asyncio.sleep(0.1)

    def close(self) -> None:
        self._jobs.put(None)

    def _work(self) -> None:
        for future, job in iter(self._jobs.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except Exception as error:
                    future.set_exception(error)
