"""Holds all that is kept to `max_kept_bytes`, by deleting the oldest entries."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from typing import Final

from app.config.schema import Config
from app.store import entries
from app.store.database import Database
from app.store.expiring import ExpiringStore
from app.store.tables import replay
from app.store.threads import SLOW_JOB_S, DatabaseThread

logger = logging.getLogger("weir")

_LOOK_S: Final = 0.5
_LOOKS_PER_MEASUREMENT: Final = 20


class Evictor:
    def __init__(self, database: Database, thread: DatabaseThread, store: ExpiringStore) -> None:
        self.kept_bytes = 0
        """As it was last measured."""
        self._database = database
        self._thread = thread
        self._store = store

    async def run(self, config: Callable[[], Config]) -> None:
        while True:
            written = self._store.written_bytes
            try:
                if self._thread.health.ok:
                    await self._evict(config().max_kept_bytes)
            except Exception as error:
                logger.warning("Evicting kept entries failed, and will be tried again. %s", error)
            # Measuring reads a whole index, so it is done early only after much was written.
            for _ in range(_LOOKS_PER_MEASUREMENT):
                await asyncio.sleep(_LOOK_S)
                if self._store.written_bytes - written > config().max_kept_bytes // 16:
                    break

    async def _evict(self, max_bytes: int) -> None:
        self.kept_bytes = await self._measure()
        if self.kept_bytes > max_bytes:
            find_oldest = partial(entries.oldest_to_keep, self._database, max_bytes)
            before_us = await self._thread.run(find_oldest, SLOW_JOB_S)
            delete = partial(self._database.delete_some, replay.c.written_at_us, before_us)
            await self._thread.repeat(delete)
            self.kept_bytes = await self._measure()

    async def _measure(self) -> int:
        return await self._thread.run(partial(entries.total_size, self._database), SLOW_JOB_S)
