"""How each route has fared lately, read from the ledger, so that every worker says the same."""

from collections.abc import Collection, Sequence
from typing import Final, Literal, NamedTuple

from pydantic import BaseModel
from sqlalchemy import Connection, select

from app.store.database import Database
from app.store.detail import AttemptDetail, read_detail
from app.store.tables import SECOND_US, daily_usage, ledger, now_us
from app.store.text import time_text

_WINDOW_US: Final = 3600 * SECOND_US
_ATTEMPTS: Final = 20
_FAILING_AFTER: Final = 5
# More than `_ATTEMPTS`, since some calls say nothing of the route.
_CALLS: Final = 100


class LastFailure(BaseModel):
    at: str | None
    call_id: str
    model: str
    failure: str | None
    status: int | None


class RouteHealth(BaseModel):
    state: Literal["healthy", "degraded", "failing", "idle", "unused"]
    attempts: int = 0
    failed: int = 0
    last_attempt_at: str | None = None
    last_failure: LastFailure | None = None


class _Seen(NamedTuple):
    at_us: int
    call_id: str
    attempt: AttemptDetail


def read_health(
    database: Database, routes: Collection[str], blameless: Collection[str]
) -> dict[str, RouteHealth]:
    """`blameless` are the failures that say nothing of a route."""
    health = {route: RouteHealth(state="unused") for route in routes}
    tried = select(daily_usage.c.provider).where(daily_usage.c.attempts > 0).distinct()
    with database.read() as connection:
        for route in set(connection.scalars(tried)) & set(routes):
            seen = _newest_first(connection, route)
            telling = [one for one in seen if one.attempt.failure not in blameless]
            health[route] = _judge(telling[:_ATTEMPTS])
    return health


def _newest_first(connection: Connection, route: str) -> list[_Seen]:
    started, call_id = ledger.c.started_at_us, ledger.c.call_id
    is_recent = started > now_us() - _WINDOW_US
    used = select(started).where(is_recent, ledger.c.provider == route, ledger.c.attempts > 0)
    times = connection.scalars(used.order_by(started.desc()).limit(_CALLS)).all()
    calls = select(started, call_id, ledger.c.detail).where(started.in_(times), ledger.c.part == 0)
    seen = [
        _Seen(call.started_at_us + attempt.started_ms * 1000, call.call_id, attempt)
        for call in connection.execute(calls)
        for attempt in read_detail(call.detail).attempts
        if attempt.model.startswith(f"{route}/")
    ]
    return sorted(seen, key=lambda one: one.at_us)[::-1]


def _judge(seen: Sequence[_Seen]) -> RouteHealth:
    if not seen:
        return RouteHealth(state="idle")
    failed = [one for one in seen if one.attempt.failure]
    health = RouteHealth(
        state="healthy",
        attempts=len(seen),
        failed=len(failed),
        last_attempt_at=time_text(seen[0].at_us, "milliseconds"),
    )
    if failed:
        is_failing = all(one.attempt.failure for one in seen[:_FAILING_AFTER])
        health.state = "failing" if is_failing else "degraded"
        at_us, call_id, attempt = failed[0]
        health.last_failure = LastFailure(
            at=time_text(at_us, "milliseconds"),
            call_id=call_id,
            model=attempt.model,
            failure=attempt.failure,
            status=attempt.status,
        )
    return health
