"""The limits of one key or team, as one worker sees them. No I/O and no clock."""

import math
from collections import Counter
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from datetime import date
from typing import Final

from app.call.headroom import Headroom
from app.call.refusal import RefusalError
from app.store.keys import Account
from app.store.leases import WINDOW_US, Lease, Traffic
from app.store.ledger import Entry, day_of
from app.store.tables import SECOND_US, usd_text

LEASE_US: Final = 30 * SECOND_US
"""How long a worker's reservations outlast its last sign of life."""
_LOCAL_QUOTA_US: Final = SECOND_US
_LOCAL_QUOTA_SHARE: Final = 100

_RENEWALS: Final = {
    "day": "It starts afresh at 00:00 UTC.",
    "week": "It starts afresh on Monday (UTC).",
    "month": "It starts afresh on the first of the month (UTC).",
    "total": "Ask the gateway's operator to raise it.",
}


class BudgetReservedError(RefusalError):
    """The budget is not spent, so the call may fit once others have ended."""

    def __init__(self) -> None:
        super().__init__("rate_limit_exceeded", "Running calls have reserved the budget.", 1)


@dataclass(slots=True, eq=False)
class Reservation:
    """What one call may use of an account's limits, and whether that was granted."""

    account_id: str
    tokens: int = 0
    nanos: int = 0
    is_decided: bool = False
    refusal: RefusalError | None = None
    counted_in: Traffic | None = None
    headroom: Sequence[Headroom] = ()


@dataclass(slots=True)
class _LocalQuota:
    """A hundredth of what was left of each limit, which a worker may use without asking."""

    granted_at_us: int = 0
    nanos: float = 0
    requests: float = 0
    tokens: float = 0

    def take(self, reservation: Reservation, now_us: int) -> bool:
        self.nanos -= reservation.nanos
        self.requests -= 1
        self.tokens -= reservation.tokens
        is_fresh = 0 <= now_us - self.granted_at_us < _LOCAL_QUOTA_US
        return is_fresh and min(self.nanos, self.requests, self.tokens) > 0


class Allowance:
    """This worker's own share is always exact. The rest is as the database last showed it."""

    def __init__(self, account: Account) -> None:
        self.account = account
        self._in_flight_nanos = 0
        self._unrecorded: Counter[date] = Counter()
        self._settled: set[tuple[str, int]] = set()
        """The entries in `_unrecorded`. Calls from before the account had limits are not."""
        self._published_nanos = 0
        """What the other workers know of `reserved_nanos`."""
        self._traffic: list[Traffic] = []
        self._others: Sequence[Lease] = ()
        self._recorded_nanos = 0
        self._recorded_since = date.min
        self._local_quota = _LocalQuota()

    @property
    def reserved_nanos(self) -> int:
        return self._in_flight_nanos + self._unrecorded.total()

    def change(self, account: Account) -> None:
        """Takes new limits. What has been used and reserved still counts."""
        if account.budget_period != self.account.budget_period:
            self._recorded_nanos, self._recorded_since = 0, date.min
        self.account, self._local_quota = account, _LocalQuota()

    def observe(self, others: Sequence[Lease], recorded_nanos: int, since: date) -> None:
        self._others, self._recorded_nanos, self._recorded_since = others, recorded_nanos, since

    def published(self, lease: Lease) -> None:
        self._published_nanos = lease.reserved_nanos

    def recall(self, recorded_nanos: int, since: date) -> None:
        """Takes a figure that may be older than the one that it has."""
        known = (self._recorded_since, self._recorded_nanos)
        self._recorded_since, self._recorded_nanos = max(known, (since, recorded_nanos))

    def move_back(self, by_us: int) -> None:
        """Follows a clock that has stepped back, so that what has happened keeps its age."""
        for second in self._traffic:
            second.at_us -= by_us
        for lease in self._others:
            lease.move_back(by_us)
        self._local_quota = _LocalQuota()

    def renew_local_quota(self, now_us: int) -> None:
        """For the moment after `observe`."""
        recent = _recent(self._all_traffic(), now_us)
        self._local_quota = _LocalQuota(
            now_us,
            nanos=_share(self.account.budget_nanos, self._taken(now_us)),
            requests=_share(self.account.rpm, sum([second.requests for second in recent])),
            tokens=_share(self.account.tpm, sum([second.tokens for second in recent])),
        )

    def admit_locally(self, reservation: Reservation, now_us: int) -> bool:
        fits = self._local_quota.take(reservation, now_us)
        if fits and not self._over_budget(now_us):
            self._let_in(reservation, now_us)
        return reservation.is_decided

    def lease(self, now_us: int) -> Lease:
        recent = [copy(second) for second in _recent(self._traffic, now_us)]
        return Lease(now_us, self.reserved_nanos, recent)

    def decide(self, reservation: Reservation, now_us: int, *, is_alone: bool = False) -> None:
        reservation.is_decided = True
        reservation.refusal = self._over_budget(now_us) or self._over_rate(now_us)
        if is_alone and reservation.refusal is None:
            reservation.refusal = self._over_share(now_us)
        if reservation.refusal is None:
            self._let_in(reservation, now_us)
        else:
            reservation.refusal.headroom = self._headroom(now_us)

    def settle(self, reservation: Reservation, entries: Sequence[Entry], now_us: int) -> None:
        """Replaces the estimates of a call that was let in by what it used."""
        if reservation.counted_in is None:
            return
        self._in_flight_nanos -= reservation.nanos
        for entry in entries:
            self._unrecorded[day_of(entry.started_at_us)] += entry.cost_nanos
            self._settled.add((entry.call_id, entry.part))
        further_tokens = sum([entry.tokens for entry in entries]) - reservation.tokens
        if further_tokens > 0:
            self._count(now_us, 0, further_tokens)
            self._local_quota.tokens -= further_tokens
        else:
            reservation.counted_in.tokens += further_tokens
        reservation.counted_in = None

    def withdraw(self, reservation: Reservation, now_us: int) -> None:
        """For a call that was let in here, and then refused by another account."""
        if reservation.counted_in:
            reservation.counted_in.requests -= 1
        self.settle(reservation, [], now_us)

    def recorded(self, entry: Entry) -> None:
        """Hears that an entry of a settled call has reached the database."""
        if (entry.call_id, entry.part) not in self._settled:
            return
        self._settled.remove((entry.call_id, entry.part))
        day = day_of(entry.started_at_us)
        self._unrecorded[day] -= entry.cost_nanos
        if not self._unrecorded[day]:
            del self._unrecorded[day]
        if day >= self._recorded_since:
            self._recorded_nanos += entry.cost_nanos

    def _let_in(self, reservation: Reservation, now_us: int) -> None:
        reservation.is_decided = True
        self._in_flight_nanos += reservation.nanos
        reservation.counted_in = self._count(now_us, 1, reservation.tokens)
        reservation.headroom = self._headroom(now_us)

    def _headroom(self, now_us: int) -> list[Headroom]:
        rpm, tpm = self.account.rpm, self.account.tpm
        if not (rpm or tpm):
            return []
        recent = _recent(self._all_traffic(), now_us)
        ends_at_us = max([second.at_us + WINDOW_US for second in recent], default=now_us)
        reset_s = math.ceil(min(ends_at_us - now_us, WINDOW_US) / SECOND_US)
        headroom = []
        if rpm:
            used = sum([second.requests for second in recent])
            headroom.append(Headroom("requests", rpm, max(rpm - used, 0), reset_s))
        if tpm:
            used = sum([second.tokens for second in recent])
            headroom.append(Headroom("tokens", tpm, max(tpm - used, 0), reset_s))
        return headroom

    def _spent(self, now_us: int) -> int:
        since = self.account.period_start(day_of(now_us))
        recorded = self._recorded_nanos if since == self._recorded_since else 0
        return recorded + sum([nanos for day, nanos in self._unrecorded.items() if day >= since])

    def _taken(self, now_us: int) -> int:
        """What is spent of the budget, or reserved by any worker."""
        alive = [lease for lease in self._others if lease.renewed_at_us > now_us - LEASE_US]
        by_others = sum([lease.reserved_nanos for lease in alive])
        return self._spent(now_us) + self._in_flight_nanos + by_others

    def _all_traffic(self) -> list[Traffic]:
        return self._traffic + [second for lease in self._others for second in lease.traffic]

    def _count(self, now_us: int, requests: int, tokens: int) -> Traffic:
        if not (self.account.rpm or self.account.tpm):
            return Traffic(now_us)
        if not self._traffic or self._traffic[-1].at_us // SECOND_US != now_us // SECOND_US:
            self._traffic = [*_recent(self._traffic, now_us), Traffic(now_us)]
        second = self._traffic[-1]
        second.at_us = now_us
        second.requests += requests
        second.tokens += tokens
        return second

    def _over_budget(self, now_us: int) -> RefusalError | None:
        budget = self.account.budget_nanos
        if budget is None or self._taken(now_us) < budget:
            return None
        if self._spent(now_us) < budget:
            return BudgetReservedError()
        message = f"This {self.account.kind} has spent its budget of {usd_text(budget)} USD."
        renewal = _RENEWALS[self.account.budget_period]
        return RefusalError("insufficient_quota", f"{message} {renewal}")

    def _over_share(self, now_us: int) -> RefusalError | None:
        """Each other worker may have taken as much as this one since they heard from each other."""
        budget = self.account.budget_nanos
        unpublished = max(self.reserved_nanos - self._published_nanos, 0)
        if budget is None or self._taken(now_us) + unpublished * len(self._others) < budget:
            return None
        if self._in_flight_nanos:
            return BudgetReservedError()
        message = (
            "The database is away, and this worker has spent its share of what was left of the "
            f"{self.account.kind}'s budget. Try again later."
        )
        return RefusalError("unavailable", message, 1)

    def _over_rate(self, now_us: int) -> RefusalError | None:
        traffic = sorted(self._all_traffic(), key=lambda second: second.at_us, reverse=True)
        requests = tokens = 0
        # From the newest back. There is room again when the second that fills a limit has aged.
        for second in traffic:
            wait_us = min(second.at_us - now_us, 0) + WINDOW_US
            if wait_us <= 0:
                break
            requests += second.requests
            tokens += second.tokens
            if self.account.rpm and requests >= self.account.rpm:
                return _too_fast(self.account, f"{self.account.rpm} requests", wait_us)
            if self.account.tpm and tokens >= self.account.tpm:
                return _too_fast(self.account, f"{self.account.tpm} tokens", wait_us)
        return None


def _recent(traffic: Sequence[Traffic], now_us: int) -> list[Traffic]:
    return [second for second in traffic if second.at_us > now_us - WINDOW_US]


def _share(limit: int | None, used: int) -> float:
    return math.inf if limit is None else (limit - used) // _LOCAL_QUOTA_SHARE


def _too_fast(account: Account, limit: str, wait_us: int) -> RefusalError:
    wait_s = -(-wait_us // SECOND_US)
    message = f"This {account.kind} has reached its limit of {limit} a minute."
    return RefusalError("rate_limit_exceeded", f"{message} Try again in {wait_s} s.", wait_s)
