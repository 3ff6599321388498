"""The rows of `weir usage` and of /admin/usage."""

from collections.abc import Mapping
from datetime import date
from typing import Final, TypeAlias

from sqlalchemy import ColumnElement, func, select

from app.store.database import Database
from app.store.tables import COUNTS, NANOS_PER_USD, daily_usage

Row: TypeAlias = dict[str, str | int | float | None]

GROUPS: Final[Mapping[str, tuple[ColumnElement[str], ...]]] = {
    "key": (daily_usage.c.key_name,),
    "provider": (daily_usage.c.provider,),
    "model": (daily_usage.c.provider, daily_usage.c.model),
    "day": (daily_usage.c.day,),
}
_TOKENS: Final = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
_DETAILS: Final = ("failed_requests", "reasoning_tokens", "estimated_tokens", "unpriced_tokens")


def parse_day(text: str) -> date:
    try:
        return date.fromisoformat(text.strip())
    except ValueError:
        raise ValueError(f"{text[:40]!r} is not a date. Write it as YYYY-MM-DD.") from None


def read_sums(database: Database, by: str, since: date | None) -> dict[str, dict[str, int]]:
    """The ledger's counts for each group, in the order of the groups' names."""
    group = GROUPS[by]
    query = select(*group, *(func.sum(daily_usage.c[name]) for name in COUNTS)).group_by(*group)
    if since:
        query = query.where(daily_usage.c.day >= since)
    with database.read() as connection:
        rows = connection.execute(query).all()
    sums = {}
    for row in rows:
        name = "/".join(map(str, row[: len(group)]))
        sums[name] = dict(zip(COUNTS, map(int, row[len(group) :]), strict=True))
    return dict(sorted(sums.items()))


def rows_of(by: str, groups: Mapping[str, Mapping[str, int]]) -> list[Row]:
    return [{by: name, **figures(sums)} for name, sums in groups.items()]


def figures(sums: Mapping[str, int]) -> dict[str, float | None]:
    tokens = sum(sums[name] for name in _TOKENS)
    prompt = tokens - sums["output_tokens"]
    is_priced = tokens == 0 or sums["unpriced_tokens"] < tokens
    return {
        "requests": sums["requests"],
        **{name: sums[name] for name in _TOKENS},
        "cache_hit_rate": sums["cache_read_tokens"] / prompt if prompt else 0.0,
        "cost_usd": sums["cost_nanos"] / NANOS_PER_USD if is_priced else None,
        "cache_savings_usd": sums["saved_nanos"] / NANOS_PER_USD if is_priced else None,
        **{name: sums[name] for name in _DETAILS},
    }
