"""The rows of `weir usage` and of /admin/usage.

A report reads the smallest table of daily sums that has its groups and filters. Only `daily_usage`
has every call, so what the other two lack goes in the rows without a team, user or label.
The calls that `tagged_usage` had no room for are read from the ledger.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any, Final, Self, TypeAlias

from sqlalchemy import (
    ColumnElement,
    Select,
    Table,
    Text,
    cast,
    func,
    literal,
    null,
    select,
    union_all,
)

from app.call.records import NANOS_PER_USD
from app.store.database import Database
from app.store.errors import FieldError, suggestion
from app.store.filters import (
    DIMENSIONS,
    LABEL,
    Parameters,
    check_names,
    column_of,
    filters_in,
    is_among,
)
from app.store.tables import COUNTS, TOKENS, daily_usage, ledger, tagged_usage, team_usage

Row: TypeAlias = dict[str, str | int | float | None]
Group: TypeAlias = tuple[str | None, ...]

GROUPS: Final = (*DIMENSIONS, "day", "month")
PARAMETERS: Final = ("by", "since", "until", *DIMENSIONS)
_MOST_GROUPS: Final = 8
_MOST_ROWS: Final = 200_000
_DETAILS: Final = ("failed_requests", "reasoning_tokens", "estimated_tokens", "unpriced_tokens")


@dataclass(frozen=True)
class Report:
    by: tuple[str, ...]
    filters: Mapping[str, str]
    since: date
    until: date

    @classmethod
    def parse(cls, parameters: Parameters) -> Self:
        check_names(parameters, PARAMETERS)
        by = tuple(dict.fromkeys(map(str.strip, parameters.get("by", "key").split(","))))
        for name in by:
            if not is_among(name, GROUPS):
                remedy = suggestion(name, GROUPS, f"Use: {', '.join(GROUPS)}.")
                raise FieldError("by", f"{name[:60]!r} is not a group. {remedy}")
        if len(by) > _MOST_GROUPS:
            raise FieldError("by", f"takes at most {_MOST_GROUPS} groups.")
        since, until = _day(parameters, "since", date.min), _day(parameters, "until", date.max)
        if until < since:
            raise FieldError("until", f"is before the first day, {since}.")
        return cls(by, filters_in(parameters, DIMENSIONS), since, until)

    @property
    def fields(self) -> list[str]:
        return [*self.by, *figures(Counter())]

    def rows(self, database: Database) -> list[Row]:
        return [
            {**dict(zip(self.by, group, strict=True)), **figures(sums)}
            for group, sums in self.sums(database).items()
        ]

    def sums(self, database: Database) -> dict[Group, dict[str, int]]:
        """The ledger's counts for each group, in the order of the groups' names."""
        table = _table_with([*self.by, *self.filters])
        has_rest = table is not daily_usage and _table_with(self.filters) is daily_usage
        sources = [table, ledger] if table is tagged_usage else [table]
        if has_rest:
            sources.append(daily_usage)
        # One statement, so that all parts see the same calls.
        statement = union_all(*[self._query(database, source) for source in sources])
        with database.read() as connection:
            rows = connection.execute(statement.limit(_MOST_ROWS + 1)).all()
        if len(rows) > _MOST_ROWS:
            remedy = "Use fewer groups, a filter or a shorter period."
            raise FieldError("by", f"gives more than {_MOST_ROWS:,} rows. {remedy}")
        is_tag = [_table_with([name]) is not daily_usage for name in self.by]
        sums: dict[Group, list[int]] = {}
        for source, *row in rows:
            group = tuple(name or None for name in row[: len(self.by)])
            counts = [int(count) for count in row[len(self.by) :]]
            _add(sums, group, counts)
            if has_rest and source != daily_usage.name:
                rest = tuple(None if tag else name for name, tag in zip(group, is_tag, strict=True))
                _add(sums, rest, [-count for count in counts])
        in_order = sorted(sums, key=lambda group: [(not name, name or "") for name in group])
        return {
            one: dict(zip(COUNTS, sums[one], strict=True)) for one in in_order if any(sums[one])
        }

    def _query(self, database: Database, table: Table) -> Select[*tuple[Any, ...]]:
        columns = [_group_column(database, table, name) for name in self.by]
        selected = [null() if column is None else column for column in columns]
        counts = [func.sum(table.c[name]) for name in COUNTS]
        wanted = [column_of(database, table, name) == value for name, value in self.filters.items()]
        if table is ledger:
            in_period = ledger.c.overflow_day.between(str(self.since), str(self.until))
        else:
            in_period = table.c.day.between(self.since, self.until)
        return (
            select(literal(table.name), *selected, *counts)
            .where(in_period, *wanted)
            .group_by(*[column for column in columns if column is not None])
            .having(func.count() > 0)
        )


def _day(parameters: Parameters, name: str, default: date) -> date:
    if (text := parameters.get(name)) is None:
        return default
    try:
        return date.fromisoformat(text.strip())
    except ValueError:
        raise FieldError(name, f"{text[:40]!r} is not a date. Write it as YYYY-MM-DD.") from None


def _table_with(names: Collection[str]) -> Table:
    if any(name == "user" or name.startswith(LABEL) for name in names):
        return tagged_usage
    return team_usage if "team" in names else daily_usage


def _group_column(database: Database, table: Table, name: str) -> ColumnElement[Any] | None:
    """None if the table does not have it."""
    if name in ("day", "month"):
        day = ledger.c.overflow_day if table is ledger else cast(table.c.day, Text)
        return day if name == "day" else func.substr(day, 1, len("YYYY-MM"))
    if table is daily_usage and _table_with([name]) is not daily_usage:
        return None
    return column_of(database, table, name)


def _add(sums: dict[Group, list[int]], group: Group, counts: list[int]) -> None:
    known = sums.get(group)
    sums[group] = [a + b for a, b in zip(known, counts, strict=True)] if known else counts


def figures(sums: Mapping[str, int]) -> dict[str, float | None]:
    tokens = sum(sums[name] for name in TOKENS)
    prompt = tokens - sums["output_tokens"]
    # A budget pays for the known part of a call whose tokens all count as unpriced.
    is_priced = tokens == 0 or sums["unpriced_tokens"] < tokens or sums["cost_nanos"] > 0
    return {
        "requests": sums["requests"],
        **{name: sums[name] for name in TOKENS},
        "cache_hit_rate": sums["cache_read_tokens"] / prompt if prompt else 0.0,
        "cost_usd": sums["cost_nanos"] / NANOS_PER_USD if is_priced else None,
        "cache_savings_usd": sums["saved_nanos"] / NANOS_PER_USD if is_priced else None,
        **{name: sums[name] for name in _DETAILS},
    }
