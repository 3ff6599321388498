"""Keeps the spend of calls that `tagged_usage` had no room for, when retention deletes them."""

from collections.abc import Collection
from typing import Final

import msgspec
from sqlalchemy import delete, select

from app.store.database import Database
from app.store.keys import read_keys
from app.store.ledger import OTHER, Entry, add_to, day_of
from app.store.tables import ledger, tagged_usage

_ROWS_AT_ONCE: Final = 1000


def fold_some(database: Database, before_us: int) -> bool:
    """Moves a few into sums that no client can multiply. Returns whether more may be left."""
    started = ledger.c.started_at_us
    is_due = (ledger.c.overflow_day <= day_of(before_us).isoformat()) & (started < before_us)
    oldest = select(started).where(is_due).order_by(ledger.c.overflow_day).limit(_ROWS_AT_ONCE)
    with database.read() as connection:
        times = connection.scalars(oldest).all()
    if not times:
        return False
    taken = delete(ledger).where(started.in_(times), ledger.c.overflow_day.is_not(None))
    with database.write() as connection:
        keys = read_keys(connection)
        entries = [Entry(**row) for row in connection.execute(taken.returning(ledger)).mappings()]
        for entry in entries:
            key = keys.get(entry.key_name)
            entry.end_user = entry.end_user and OTHER
            entry.labels = _only(entry.labels, key.labels if key else ())
        add_to(database, connection, tagged_usage, entries)
    return True


def _only(labels: str | None, names: Collection[str]) -> str | None:
    given = msgspec.json.decode(labels or "{}")
    kept = {name: value for name, value in given.items() if name in names}
    return msgspec.json.encode(kept).decode() if kept else None
