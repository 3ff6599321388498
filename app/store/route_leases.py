"""What each worker has taken of a route's limits, for the other workers to see."""

import zlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Final, NamedTuple, TypeAlias, TypeVar

from sqlalchemy import bindparam, select, update

from app.store import tables
from app.store.database import Database
from app.store.leases import CLOCK_STEP_US
from app.store.tables import route_leases
from app.store.threads import DatabaseThread

T = TypeVar("T")

_LOCK_SPACE: Final = int.from_bytes(b"weir")
_OF_OTHERS: Final = select(route_leases).where(
    route_leases.c.route == bindparam("route"), route_leases.c.worker != bindparam("worker")
)


class StoredLease(NamedTuple):
    renewed_at_us: int
    lease: bytes


Decide: TypeAlias = Callable[[Sequence[StoredLease]], tuple[bytes, T]]
"""From the other workers' leases to this worker's new one, and a result."""


class RouteLeases:
    def __init__(self, database: Database, thread: DatabaseThread, worker: str) -> None:
        self._database = database
        self._thread = thread
        self._worker = worker

    async def exchange(self, route: str, now_us: int, decide: Decide[T]) -> T | None:
        """None if the database is away. No other worker decides on the route meanwhile."""
        return await self._thread.attempt(partial(self._exchange, route, now_us, decide))

    def _exchange(self, route: str, now_us: int, decide: Decide[T]) -> T:
        own = {"route": route, "worker": self._worker}
        with self._database.write() as connection:
            self._database.take_turn(connection, _LOCK_SPACE << 32 | zlib.crc32(route.encode()))
            others = []
            for row in connection.execute(_OF_OTHERS, own).all():
                renewed_at_us = row.renewed_at_us
                if renewed_at_us > tables.now_us() + CLOCK_STEP_US:
                    # Written back, since its worker may be dead, and it must then age from now.
                    renewed_at_us = now_us
                    theirs = update(route_leases).filter_by(route=route, worker=row.worker)
                    connection.execute(theirs.values(renewed_at_us=now_us))
                others.append(StoredLease(renewed_at_us, row.lease))
            lease, result = decide(others)
            row_values = own | {"renewed_at_us": now_us, "lease": lease}
            connection.execute(self._database.upsert(route_leases), row_values)
        return result
