"""One key's limits as one worker sees them. No I/O and no clock."""

import math
from collections import Counter
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from datetime import date
from typing import Final

from app.access.refusal import RefusalError
from app.store.claims import Claim, Traffic
from app.store.keys import Key
from app.store.ledger import Entry, day_of
from app.store.tables import SECOND_US, usd_text

WINDOW_US: Final = 60 * SECOND_US
HOLD_US: Final = 30 * SECOND_US
"""How long a worker's holds outlast its last sign of life."""
_LEEWAY_US: Final = SECOND_US
_LEEWAY_SHARE: Final = 100

_RENEWALS: Final = {
    "day": "It starts afresh at 00:00 UTC.",
    "month": "It starts afresh on the first of the month (UTC).",
    "total": "Ask the gateway's operator for a new key.",
}


@dataclass(slots=True, eq=False)
class Ticket:
    """One call's request to be let in, and the answer."""

    key: Key
    tokens: int = 0
    hold_nanos: int = 0
    is_decided: bool = False
    refusal: RefusalError | None = None
    held_elsewhere: bool = False
    """Only other workers' holds caused the refusal, and their calls may have ended already."""
    counted_in: Traffic | None = None


@dataclass(slots=True)
class _Leeway:
    """A hundredth of what was left of each limit, which a worker may use without asking."""

    granted_at_us: int = 0
    nanos: float = 0
    requests: float = 0
    tokens: float = 0

    def take(self, ticket: Ticket, now_us: int) -> bool:
        self.nanos -= ticket.hold_nanos
        self.requests -= 1
        self.tokens -= ticket.tokens
        is_fresh = 0 <= now_us - self.granted_at_us < _LEEWAY_US
        return is_fresh and min(self.nanos, self.requests, self.tokens) > 0


class Allowance:
    """This worker's own share is always exact. The rest is as the database last showed it."""

    def __init__(self, key: Key) -> None:
        self.key = key
        self._in_flight_nanos = 0
        self._unrecorded: Counter[date] = Counter()
        self._traffic: list[Traffic] = []
        self._others: Sequence[Claim] = ()
        self._recorded_nanos = 0
        self._recorded_since = date.min
        self._leeway = _Leeway()

    @property
    def held_nanos(self) -> int:
        return self._in_flight_nanos + self._unrecorded.total()

    def observe(self, others: Sequence[Claim], recorded_nanos: int, since: date) -> None:
        self._others, self._recorded_nanos, self._recorded_since = others, recorded_nanos, since

    def recall(self, recorded_nanos: int, since: date) -> None:
        """Takes a figure that may be older than the one that it has."""
        known = (self._recorded_since, self._recorded_nanos)
        self._recorded_since, self._recorded_nanos = max(known, (since, recorded_nanos))

    def renew_leeway(self, now_us: int) -> None:
        """For the moment after `observe`."""
        recent = [second for second in self._all_traffic() if second.at_us > now_us - WINDOW_US]
        held = self._in_flight_nanos + self._held_by_others(now_us)
        self._leeway = _Leeway(
            now_us,
            nanos=_share(self.key.budget_nanos, self._spent(now_us) + held),
            requests=_share(self.key.rpm, sum([second.requests for second in recent])),
            tokens=_share(self.key.tpm, sum([second.tokens for second in recent])),
        )

    def admit_from_leeway(self, ticket: Ticket, now_us: int) -> bool:
        if self._leeway.take(ticket, now_us) and not self._over_budget(ticket, now_us):
            self._let_in(ticket, now_us)
        return ticket.is_decided

    def claim(self, now_us: int) -> Claim:
        recent = [copy(second) for second in self._traffic if second.at_us > now_us - WINDOW_US]
        return Claim(now_us, self.held_nanos, recent)

    def decide(self, ticket: Ticket, now_us: int) -> None:
        ticket.is_decided = True
        ticket.refusal = self._over_budget(ticket, now_us) or self._over_rate(now_us)
        if ticket.refusal is None:
            self._let_in(ticket, now_us)

    def settle(self, ticket: Ticket, entries: Sequence[Entry], now_us: int) -> None:
        """Replaces the estimates of a call that was let in by what it used."""
        if ticket.counted_in is None:
            return
        self._in_flight_nanos -= ticket.hold_nanos
        for entry in entries:
            self._unrecorded[day_of(entry.started_at_us)] += entry.cost_nanos
        further_tokens = sum([entry.tokens for entry in entries]) - ticket.tokens
        if further_tokens > 0:
            self._count(now_us, 0, further_tokens)
            self._leeway.tokens -= further_tokens
        else:
            ticket.counted_in.tokens += further_tokens
        ticket.counted_in = None

    def recorded(self, entry: Entry) -> None:
        """Hears that an entry of a settled call has reached the database."""
        day = day_of(entry.started_at_us)
        self._unrecorded[day] -= entry.cost_nanos
        if not self._unrecorded[day]:
            del self._unrecorded[day]
        if day >= self._recorded_since:
            self._recorded_nanos += entry.cost_nanos

    def _let_in(self, ticket: Ticket, now_us: int) -> None:
        ticket.is_decided = True
        self._in_flight_nanos += ticket.hold_nanos
        ticket.counted_in = self._count(now_us, 1, ticket.tokens)

    def _spent(self, now_us: int) -> int:
        since = self.key.period_start(day_of(now_us))
        recorded = self._recorded_nanos if since == self._recorded_since else 0
        return recorded + sum([nanos for day, nanos in self._unrecorded.items() if day >= since])

    def _held_by_others(self, now_us: int) -> int:
        alive = [claim for claim in self._others if claim.renewed_at_us > now_us - HOLD_US]
        return sum([claim.held_nanos for claim in alive])

    def _all_traffic(self) -> list[Traffic]:
        return self._traffic + [second for claim in self._others for second in claim.traffic]

    def _count(self, now_us: int, requests: int, tokens: int) -> Traffic:
        if not (self.key.rpm or self.key.tpm):
            return Traffic(now_us)
        if not self._traffic or self._traffic[-1].at_us // SECOND_US != now_us // SECOND_US:
            recent = [second for second in self._traffic if second.at_us > now_us - WINDOW_US]
            self._traffic = [*recent, Traffic(now_us)]
        second = self._traffic[-1]
        second.at_us = now_us
        second.requests += requests
        second.tokens += tokens
        return second

    def _over_budget(self, ticket: Ticket, now_us: int) -> RefusalError | None:
        budget = self.key.budget_nanos
        if budget is None:
            return None
        spent = self._spent(now_us)
        if spent >= budget:
            message = f"This key has spent its budget of {usd_text(budget)} USD."
            renewal = _RENEWALS[self.key.budget_period]
            return RefusalError("insufficient_quota", f"{message} {renewal}")
        if spent + self._in_flight_nanos + self._held_by_others(now_us) < budget:
            return None
        ticket.held_elsewhere = spent + self._in_flight_nanos < budget
        message = (
            "Calls in flight hold the rest of this key's budget. Try again when they have ended. "
            "A call with a lower `max_tokens` holds less."
        )
        return RefusalError("rate_limit_exceeded", message, retry_after_s=1)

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
            if self.key.rpm and requests >= self.key.rpm:
                return _too_fast(f"{self.key.rpm} requests", wait_us)
            if self.key.tpm and tokens >= self.key.tpm:
                return _too_fast(f"{self.key.tpm} tokens", wait_us)
        return None


def _share(limit: int | None, used: int) -> float:
    return math.inf if limit is None else (limit - used) // _LEEWAY_SHARE


def _too_fast(limit: str, wait_us: int) -> RefusalError:
    wait_s = -(-wait_us // SECOND_US)
    message = f"This key has reached its limit of {limit} a minute. Try again in {wait_s} s."
    return RefusalError("rate_limit_exceeded", message, wait_s)
