"""The warnings about budgets, from when they are due until they are sent. All of it blocks."""

from typing import Any, Final

from sqlalchemy import RowMapping, literal, select, tuple_, union_all, update

from app.store.database import Database
from app.store.keys import Account, Spent, read_keys, read_spending, read_teams
from app.store.ledger import day_of
from app.store.tables import DAY_US, SECOND_US, api_keys, budget_warnings, now_us, teams

RETRY_US: Final = 60 * SECOND_US
_PERCENTS: Final = (80, 100)
# Longer than any period that ends.
_KEPT_US: Final = 32 * DAY_US
_IDENTITY: Final = budget_warnings.primary_key.columns


def note_due(database: Database) -> None:
    """A warning is due once for each period and amount, so a raised budget warns again."""
    with database.read() as connection:
        keys = [key for key in read_keys(connection).values() if not key.revoked_at_us]
        accounts = [*keys, *read_teams(connection).values()]
        spending = read_spending(connection, day_of(now_us()))
        earliest = min([spent.since for spent in spending.values()], default=day_of(now_us()))
        recent = select(*_IDENTITY).where(budget_warnings.c.period_start >= earliest)
        noted = set(map(tuple, connection.execute(recent)))
    due = [row for one in accounts if one.id in spending for row in _due(one, spending[one.id])]
    for row in due:
        if tuple(row[column.name] for column in _IDENTITY) not in noted:
            with database.write() as connection:
                connection.execute(database.insert_if_absent(budget_warnings), row).all()


def _due(account: Account, spent: Spent) -> list[dict[str, Any]]:
    budget, now = account.budget_nanos, now_us()
    # The budget may have been changed between the two readings.
    if not budget or spent.since != account.period_start(day_of(now)):
        return []
    row = {
        "kind": account.kind,
        "name": account.name,
        "budget_period": account.budget_period,
        "period_start": spent.since,
        "budget_nanos": budget,
        "spent_nanos": spent.nanos,
        "noted_at_us": now,
        "send_at_us": now,
    }
    return [row | {"percent": one} for one in _PERCENTS if spent.nanos * 100 >= budget * one]


def take_next(database: Database) -> RowMapping | None:
    """Of all workers, one gets it. Unless it is marked as sent, it is due again in a minute."""
    now, columns = now_us(), budget_warnings.c
    is_due = (columns.send_at_us <= now) & (columns.noted_at_us > now - DAY_US)
    first = select(budget_warnings).where(is_due).order_by(columns.send_at_us, columns.percent)
    with database.write() as connection:
        locked = first.limit(1).with_for_update(skip_locked=True)
        if warning := connection.execute(locked).mappings().first():
            later = update(budget_warnings).values(send_at_us=now + RETRY_US)
            connection.execute(later.filter_by(**_identity(warning)))
    return warning


def mark_sent(database: Database, warning: RowMapping) -> None:
    never = update(budget_warnings).values(send_at_us=None)
    with database.write() as connection:
        connection.execute(never.filter_by(**_identity(warning)))


def delete_some_warnings(database: Database) -> bool:
    """A row keeps its warning from being sent twice, which a `total` budget needs for good."""
    columns = budget_warnings.c
    budget = tuple_(columns.kind, columns.name, columns.budget_period, columns.budget_nanos)
    totals = [
        select(literal(kind), one.name, one.budget_period, one.budget_nanos).where(
            one.budget_period == "total", one.budget_nanos.is_not(None)
        )
        for kind, one in (("key", api_keys.c), ("team", teams.c))
    ]
    is_past = budget.not_in(union_all(*totals))
    return database.delete_some(columns.noted_at_us, now_us() - _KEPT_US, is_past)


def _identity(warning: RowMapping) -> dict[str, object]:
    return {column.name: warning[column.name] for column in _IDENTITY}
