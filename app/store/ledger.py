"""The ledger's entries, and the daily sums that are written with them."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import date, timedelta
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import Any, Final

import msgspec
from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import Connection, Dialect, Table, bindparam, func, insert, select
from sqlalchemy.sql.compiler import SQLCompiler

from app.store.database import Database
from app.store.keys import Account
from app.store.tables import COUNTS, DAY_US, daily_usage, ledger, tagged_usage, team_usage

MOST_TAGGED_ROWS: Final = 10_000
"""For each key and day. The batch that passes it is still taken whole."""
MOST_MODELS: Final = 1000
"""For each key and day. Further ones are booked as `OTHER`."""
MOST_UNUSED_MODELS: Final = 100
"""A call without tokens meets this bound, so that mistyped names leave room for real ones."""
OTHER: Final = "(other)"
_ROWS_PER_INSERT: Final = 32
_EPOCH: Final = date(1970, 1, 1)
_STORED: Final = select(*ledger.primary_key).where(
    ledger.c.started_at_us.in_(bindparam("times", expanding=True))
)
_SPENT: Final = {
    kind: select(func.sum(owner.table.c.cost_nanos)).where(
        owner == bindparam("name"), owner.table.c.day >= bindparam("since")
    )
    for kind, owner in (("key", daily_usage.c.key_name), ("team", team_usage.c.team))
}
_FULL: Final = (
    select(tagged_usage.c.key_name, tagged_usage.c.day)
    .where(tagged_usage.c.day.in_(bindparam("days", expanding=True)))
    .where(tagged_usage.c.key_name.in_(bindparam("keys", expanding=True)))
    .group_by(tagged_usage.c.day, tagged_usage.c.key_name)
    .having(func.count() >= bindparam("most"))
)
_MODELS: Final = select(*daily_usage.primary_key).where(
    daily_usage.c.key_name.in_(bindparam("keys", expanding=True)),
    daily_usage.c.day.in_(bindparam("days", expanding=True)),
)
_OPTIONAL: Final = [column.name for column in ledger.columns if column.nullable]
_REQUIRED: Final = [column.name for column in ledger.columns if not column.nullable]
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
    team: str | None = None
    end_user: str | None = None
    labels: str | None = None
    client_id: str | None = None
    detail: str | None = None
    """See `app.store.detail`. Only part 0 has it, and the client's id."""
    overflow_day: str | None = None
    """Set as it is stored, if its key has no room left in that day's `tagged_usage`."""

    @property
    def is_tagged(self) -> bool:
        return bool(self.team or self.end_user or self.labels)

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
    # Up to a power of two: the driver keeps a statement for each length, which came to 6 MB.
    times += times[:1] * (2 ** (len(times) - 1).bit_length() - len(times))
    with database.write() as connection:
        for stored in connection.execute(_STORED, {"times": times}):
            fresh.pop(tuple(stored), None)
        if fresh:
            _bound_models(connection, fresh.values())
            _mark_overflow(connection, [entry for entry in fresh.values() if entry.is_tagged])
            _insert(connection, fresh.values())
            _add_to_sums(database, connection, list(fresh.values()))


def _bound_models(connection: Connection, entries: Collection[Entry]) -> None:
    """Clients choose the names of models. The entry is renamed too, so that all tables agree."""
    days = [day_of(entry.started_at_us) for entry in entries]
    asked = {"keys": list({entry.key_name for entry in entries}), "days": list(set(days))}
    booked: defaultdict[tuple[str, date], set[tuple[str, str]]] = defaultdict(set)
    for row in connection.execute(_MODELS, asked):
        booked[row.key_name, row.day].add((row.provider, row.model))
    for entry, day in zip(entries, days, strict=True):
        targets, target = booked[entry.key_name, day], (entry.provider, entry.model)
        if target in targets:
            continue
        if len(targets) < (MOST_MODELS if entry.tokens else MOST_UNUSED_MODELS):
            targets.add(target)
        else:
            entry.model = OTHER


def _mark_overflow(connection: Connection, tagged: Sequence[Entry]) -> None:
    """Clients choose users and labels, and could otherwise add a row of sums with each call."""
    if not tagged:
        return
    days = [day_of(entry.started_at_us) for entry in tagged]
    keys = {entry.key_name for entry in tagged}
    asked = {"days": list(set(days)), "keys": list(keys), "most": MOST_TAGGED_ROWS}
    full = set(map(tuple, connection.execute(_FULL, asked)))
    for entry, day in zip(tagged, days, strict=True):
        entry.overflow_day = day.isoformat() if (entry.key_name, day) in full else None


def _insert(connection: Connection, entries: Collection[Entry]) -> None:
    """Hands the rows straight to the driver, which halves what the ledger costs a call."""
    # SQLite's driver is slow to bind None, so a column that no entry fills is left out.
    filled = tuple(name for name in _OPTIONAL if any(map(attrgetter(name), entries)))
    statement = _compiled_insert(connection.dialect, filled)
    if not statement.positiontup:
        connection.exec_driver_sql(statement.string, list(map(asdict, entries)))
        return
    rows = list(map(attrgetter(*statement.positiontup), entries))
    # After each statement SQLite's driver takes the interpreter from the event loop, so a
    # statement for each row would cost half as much again.
    further_rows = f", ({', '.join('?' * len(rows[0]))})" * (_ROWS_PER_INSERT - 1)
    while len(rows) >= _ROWS_PER_INSERT:
        some, rows = rows[:_ROWS_PER_INSERT], rows[_ROWS_PER_INSERT:]
        connection.exec_driver_sql(statement.string + further_rows, tuple(chain(*some)))
    if rows:
        connection.exec_driver_sql(statement.string, rows)


@lru_cache(maxsize=64)
def _compiled_insert(dialect: Dialect, optional: tuple[str, ...]) -> SQLCompiler:
    return insert(ledger).compile(dialect=dialect, column_keys=[*_REQUIRED, *optional])


def spent_nanos(connection: Connection, account: Account, since: date) -> int:
    return int(connection.scalar(_SPENT[account.kind], {"name": account.name, "since": since}) or 0)


def _add_to_sums(database: Database, connection: Connection, entries: Sequence[Entry]) -> None:
    tagged = [entry for entry in entries if entry.is_tagged and not entry.overflow_day]
    add_to(database, connection, daily_usage, entries)
    add_to(database, connection, team_usage, [entry for entry in entries if entry.team])
    add_to(database, connection, tagged_usage, tagged)


def add_to(
    database: Database, connection: Connection, table: Table, entries: Sequence[Entry]
) -> None:
    groups, group_of = defaultdict(list), _GROUP_IN[table]
    for entry in entries:
        groups[group_of(entry)].append(entry)
    rows = []
    # In one order everywhere, or two replicas could each wait for a row that the other has.
    for group in sorted(groups):
        counts = map(sum, zip(*map(_counts, groups[group]), strict=True))
        rows.append(dict(zip(table.columns.keys(), (*group, *counts), strict=True)))
    if rows:
        connection.execute(database.upsert(table, adding=True), rows)


def _daily_group(entry: Entry) -> tuple[Any, ...]:
    return entry.key_name, day_of(entry.started_at_us), entry.provider, entry.model


def _team_group(entry: Entry) -> tuple[Any, ...]:
    return entry.team, day_of(entry.started_at_us), entry.key_name, entry.provider, entry.model


def _tagged_group(entry: Entry) -> tuple[Any, ...]:
    rest = (entry.key_name, entry.team, entry.provider, entry.model, entry.labels)
    digest = hashlib.sha256(msgspec.json.encode(rest)).digest()[:16]
    return entry.end_user or "", day_of(entry.started_at_us), digest, *rest


_GROUP_IN: Final = {daily_usage: _daily_group, team_usage: _team_group, tagged_usage: _tagged_group}
