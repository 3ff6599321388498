"""Single calls: those in the ledger, and the refusals of known keys."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Final

import msgspec
from sqlalchemy import ColumnElement, Connection, RowMapping, Table, exists, select, tuple_

from app.call.records import NANOS_PER_USD
from app.store.database import Database
from app.store.detail import read_detail
from app.store.errors import FieldError, NotFoundError
from app.store.filters import (
    DIMENSIONS,
    Page,
    Parameters,
    check_names,
    column_of,
    filters_in,
    page_size,
)
from app.store.tables import DAY_US, SECOND_US, TOKENS, ledger, now_us, refusals
from app.store.text import parse_time, storable, time_text

_FILTERS: Final = (*DIMENSIONS, "requested", "client_id", "failure")
PARAMETERS: Final = (*_FILTERS, "failed", "since", "until", "limit", "before")
_TARGET: Final = {"provider", "model"}
_HOUR_US: Final = 3600 * SECOND_US
_CURSOR: Final = re.compile(r"([0-9]{1,18})-([\w-]{1,200})")
_OUTCOMES: Final = {None: "ok", "ABORTED": "aborted"}


def list_calls(database: Database, parameters: Parameters) -> Page:
    check_names(parameters, PARAMETERS)
    filters = filters_in(parameters, _FILTERS)
    if "failure" in filters:
        filters["failure"] = filters["failure"].upper()
    return _page(database, parameters, filters, page_size(parameters))


def find_call(database: Database, either_id: str) -> dict[str, Any]:
    if call := _find(database, either_id, {}, {}):
        return call
    raise NotFoundError(
        f"There is no call with the id {storable(either_id)!r}. A call is listed once it has "
        "ended, and until `ledger_retention_days` have passed."
    )


def find_own_call(database: Database, key_name: str, either_id: str) -> dict[str, Any]:
    """Only of the last hour, so that no client can have the whole ledger searched."""
    since = {"since": str(time_text(now_us() - _HOUR_US))}
    if call := _find(database, either_id, since, {"key": key_name}):
        return call
    raise NotFoundError(f"This key has had no call {storable(either_id)!r} in the last hour.")


def _find(
    database: Database, either_id: str, parameters: Parameters, filters: Parameters
) -> dict[str, Any] | None:
    """Weir's own ids have no index, which every call would pay for. The newest are read first."""
    either_id = storable(either_id.strip())
    for column in ("call_id", "client_id") if either_id.startswith("req_") else ("client_id",):
        page = _page(database, parameters, {**filters, column: either_id}, 1, has_next=False)
        if page.data:
            return page.data[0]
    return None


def _page(
    database: Database,
    parameters: Parameters,
    filters: Parameters,
    limit: int,
    *,
    has_next: bool = True,
) -> Page:
    # A refused request has no target.
    tables = [ledger] if _TARGET & filters.keys() else [ledger, refusals]
    rows: list[RowMapping] = []
    with database.read() as connection:
        for table in tables:
            wanted = _matches(database, table, filters)
            query = select(table).where(*wanted, *_conditions(table, parameters))
            newest_first = query.order_by(table.c.started_at_us.desc(), table.c.call_id.desc())
            rows += connection.execute(newest_first.limit(limit + has_next)).mappings()
        rows.sort(key=_place, reverse=True)
        parts = _further_parts(connection, rows[:limit])
    calls = [_call(row, parts[_place(row)]) for row in rows[:limit]]
    return Page(calls, "{}-{}".format(*_place(rows[limit - 1])) if len(rows) > limit else None)


def _matches(
    database: Database, table: Table, filters: Parameters
) -> Iterator[ColumnElement[bool]]:
    """The filters on the target match any one that the call has tried."""
    for name in filters.keys() - _TARGET:
        yield column_of(database, table, name) == filters[name]
    if names := _TARGET & filters.keys():
        tried = ledger.alias("tried")
        yield exists().where(
            tried.c.started_at_us == table.c.started_at_us,
            tried.c.call_id == table.c.call_id,
            *[column_of(database, tried, name) == filters[name] for name in names],
        )


def _conditions(table: Table, parameters: Parameters) -> Iterator[ColumnElement[bool]]:
    started = table.c.started_at_us
    if table is ledger:
        yield ledger.c.part == 0
    since_us = _time("since", parameters["since"]) if "since" in parameters else None
    if since_us is not None:
        yield started >= since_us
    if (until := parameters.get("until")) is not None:
        is_whole_day = len(until.strip()) <= len("YYYY-MM-DD")
        end_us = _time("until", until) + (DAY_US if is_whole_day else 1)
        if since_us is not None and end_us <= since_us:
            raise FieldError("until", f"is before the start, {time_text(since_us)}.")
        yield started < end_us
    if (failed := parameters.get("failed")) is not None:
        if failed.lower() not in ("true", "false"):
            raise FieldError("failed", "must be true or false.")
        yield (
            table.c.failure.is_not(None) if failed.lower() == "true" else table.c.failure.is_(None)
        )
    if (before := parameters.get("before")) is not None:
        if not (cursor := _CURSOR.fullmatch(before)):
            raise FieldError("before", "must be the `next` of an earlier page.")
        yield tuple_(started, table.c.call_id) < (int(cursor[1]), cursor[2])


def _time(name: str, text: str) -> int:
    try:
        return parse_time(text)
    except ValueError as error:
        raise FieldError(name, f"{error}.") from None


def _place(row: RowMapping) -> tuple[int, str]:
    return row["started_at_us"], row["call_id"]


def _further_parts(
    connection: Connection, rows: Sequence[RowMapping]
) -> defaultdict[tuple[int, str], list[RowMapping]]:
    """What these calls used of other targets than the last."""
    times = [row["started_at_us"] for row in rows]
    query = select(ledger).where(ledger.c.started_at_us.in_(times), ledger.c.part > 0)
    parts = defaultdict(list)
    for part in connection.execute(query).mappings():
        parts[_place(part)].append(part)
    return parts


def _call(row: RowMapping, further_parts: Sequence[RowMapping]) -> dict[str, Any]:
    is_refused, detail = "reason" in row, read_detail(row.get("detail"))

    def total(name: str) -> int:
        return sum(part.get(name, 0) for part in (row, *further_parts))

    cost_usd, is_priced = total("cost_nanos") / NANOS_PER_USD, not total("unpriced_tokens")
    return {
        "id": row["call_id"],
        "client_id": row["client_id"],
        "started_at": time_text(row["started_at_us"], "milliseconds"),
        "key": row["key_name"],
        "team": row["team"],
        "user": row["end_user"],
        "labels": msgspec.json.decode(row["labels"] or "{}"),
        "api": row["api"],
        "requested": row["requested"],
        "model": None if is_refused else f"{row['provider']}/{row['model']}",
        "streamed": detail.streamed,
        "cache": detail.cache,
        "outcome": "refused" if is_refused else _OUTCOMES.get(row["failure"], "error"),
        "failure": row["failure"],
        "finish": detail.finish,
        "refusal": row.get("reason"),
        "status": row.get("status"),
        "duration_ms": row.get("duration_ms"),
        "first_token_ms": detail.first_token_ms,
        "dropped": list(detail.dropped),
        "skipped": [{"model": model, "reason": reason} for model, reason in detail.skipped],
        **{name: total(name) for name in TOKENS},
        "reasoning_tokens": total("reasoning_tokens"),
        "estimated": total("estimated_tokens") > 0,
        "cost_usd": cost_usd if is_priced else None,
        "least_cost_usd": None if is_priced else cost_usd or None,
        "attempts": [msgspec.structs.asdict(attempt) for attempt in detail.attempts],
    }
