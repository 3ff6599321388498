"""The ledger's entries, and the daily sums that are written with them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from functools import lru_cache
from operator import attrgetter
from typing import Final

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import Connection, Dialect, bindparam, func, insert, select
from sqlalchemy.sql.compiler import SQLCompiler

from app.store.database import Database
from app.store.tables import COUNTS, DAY_US, daily_usage, ledger

_EPOCH: Final = date(1970, 1, 1)
_STORED: Final = select(*ledger.primary_key).where(
    ledger.c.started_at_us.in_(bindparam("times", expanding=True))
)
_SPENT: Final = select(func.sum(daily_usage.c.cost_nanos)).where(
    daily_usage.c.key_name == bindparam("key_name"), daily_usage.c.day >= bindparam("since")
)
_identity = attrgetter(*ledger.primary_key.columns.keys())
_counts = attrgetter(*COUNTS)


class Entry(Struct, kw_only=True, omit_defaults=True, gc=False):
    """What one call used of one target: a row of `ledger`, and JSON in the journal."""

    started_at_us: int
    call_id: str
    part: int = 0
    """0 is the target that answered, or was tried last. Only it counts the request."""
    key_name: str
    api: str
    requested: str
    provider: str
    model: str
    failure: str | None = None
    duration_ms: int = 0
    requests: int = 0
    failed_requests: int = 0
    attempts: int = 0
    input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0
    estimated_tokens: int = 0
    unpriced_tokens: int = 0
    cost_nanos: int = 0
    saved_nanos: int = 0

    @property
    def tokens(self) -> int:
        cached = self.cache_read_tokens + self.cache_write_tokens
        return self.input_tokens + cached + self.output_tokens


def day_of(time_us: int) -> date:
    return _EPOCH + timedelta(time_us // DAY_US)


def record(database: Database, entries: Sequence[Entry]) -> None:
    """Stores those that are not stored yet, so a batch can be given any number of times."""
    fresh = {_identity(entry): entry for entry in entries}
    times = [entry.started_at_us for entry in entries]
    with database.write() as connection:
        for stored in connection.execute(_STORED, {"times": times}):
            fresh.pop(tuple(stored), None)
        if fresh:
            _insert(connection, fresh.values())
            sums = _daily_sums(list(fresh.values()))
            connection.execute(database.upsert(daily_usage, adding=True), sums)


def _insert(connection: Connection, entries: Iterable[Entry]) -> None:
    """Hands the rows straight to the driver, which halves what the ledger costs a call."""
    statement = _compiled_insert(connection.dialect)
    to_row = attrgetter(*statement.positiontup) if statement.positiontup else asdict
    connection.exec_driver_sql(statement.string, list(map(to_row, entries)))


@lru_cache(maxsize=1)
def _compiled_insert(dialect: Dialect) -> SQLCompiler:
    return insert(ledger).compile(dialect=dialect)


def spent_nanos(connection: Connection, key_name: str, since: date) -> int:
    return int(connection.scalar(_SPENT, {"key_name": key_name, "since": since}) or 0)


def _daily_sums(entries: Sequence[Entry]) -> list[dict[str, object]]:
    groups: defaultdict[tuple[str, date, str, str], list[Entry]] = defaultdict(list)
    for entry in entries:
        day = day_of(entry.started_at_us)
        groups[entry.key_name, day, entry.provider, entry.model].append(entry)
    rows = []
    # In one order everywhere, or two replicas could each wait for a row that the other has.
    for group in sorted(groups):
        sums = map(sum, zip(*map(_counts, groups[group]), strict=True))
        rows.append(dict(zip(daily_usage.columns.keys(), (*group, *sums), strict=True)))
    return rows
