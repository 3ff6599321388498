"""Lets calls in under budgets and rate limits that all workers and replicas share."""

import asyncio
import threading
from collections.abc import Sequence
from datetime import date

from app.access.allowance import HOLD_US, Allowance, Ticket
from app.store.claims import lock_and_read_claims, write_claims
from app.store.database import Database
from app.store.keys import read_spending
from app.store.lane import Lane
from app.store.ledger import Entry, day_of, spent_nanos
from app.store.tables import now_us


class Limiter:
    """`admit` and `settle` run on the event loop, and the rest in other threads."""

    def __init__(self, database: Database, lane: Lane, worker: str, claim_lag_s: float) -> None:
        self._database = database
        self._lane = lane
        self._worker = worker
        self._claim_lag_s = claim_lag_s
        # Guards what follows. It is never held while the database is asked.
        self._lock = threading.Lock()
        self._allowances: dict[str, Allowance] = {}
        self._waiting: list[Ticket] = []
        self._changed: set[str] = set()
        self._renewed_at_us = 0
        self._spending: dict[str, int] = {}
        self._spending_day = date.min

    async def admit(self, ticket: Ticket) -> None:
        await self._ask(ticket)
        if ticket.held_elsewhere and self._lane.health.ok:
            # A client that sends one call after another must not be refused for its last one.
            await asyncio.sleep(self._claim_lag_s)
            ticket.is_decided, ticket.refusal = False, None
            await self._ask(ticket)
        if ticket.refusal:
            raise ticket.refusal

    def settle(self, ticket: Ticket, entries: Sequence[Entry]) -> None:
        with self._lock:
            ticket.is_decided = True
            self._allowances[ticket.key.name].settle(ticket, entries, now_us())
            self._changed.add(ticket.key.name)

    def recorded(self, entries: Sequence[Entry]) -> None:
        with self._lock:
            for entry in entries:
                if allowance := self._allowances.get(entry.key_name):
                    allowance.recorded(entry)
                    self._changed.add(entry.key_name)

    def synchronise(self) -> None:
        """Decides on all waiting calls and publishes this worker's claims, in one transaction."""
        with self._lock:
            self._renew_holds()
            tickets, self._waiting = self._waiting, []
            names = self._changed | {ticket.key.name for ticket in tickets}
            self._changed = set()
        try:
            if names:
                self._exchange([self._allowances[name] for name in names], tickets)
        except Exception:
            with self._lock:
                self._changed |= names
            raise

    def survey(self) -> None:
        """Notes what every budget has spent, also of keys that first call during an outage."""
        today = day_of(now_us())
        spending = read_spending(self._database, today)
        with self._lock:
            self._spending, self._spending_day = spending, today

    async def _ask(self, ticket: Ticket) -> None:
        name = ticket.key.name
        with self._lock:
            if name not in self._allowances:
                self._allowances[name] = Allowance(ticket.key)
            allowance = self._allowances[name]
            if allowance.admit_from_leeway(ticket, now_us()):
                self._changed.add(name)
                return
            if self._lane.health.ok:
                self._waiting.append(ticket)
        try:
            await self._lane.attempt(self._decide_waiting)
        except asyncio.CancelledError:
            self.settle(ticket, [])
            raise
        with self._lock:
            if not ticket.is_decided:
                if name in self._spending:
                    since = ticket.key.period_start(self._spending_day)
                    allowance.recall(self._spending[name], since)
                allowance.decide(ticket, now_us())
                self._changed.add(name)

    def _renew_holds(self) -> None:
        if abs(now_us() - self._renewed_at_us) > HOLD_US // 3:
            self._renewed_at_us = now_us()
            self._changed |= {name for name, one in self._allowances.items() if one.held_nanos}

    def _decide_waiting(self) -> None:
        if self._waiting:
            self.synchronise()

    def _exchange(self, allowances: list[Allowance], tickets: list[Ticket]) -> None:
        names = [allowance.key.name for allowance in allowances]
        with self._database.write() as connection:
            # Claims first: a cost enters the ledger before it leaves its claim, so none is missed.
            others = lock_and_read_claims(connection, names, self._worker)
            for allowance in allowances:
                key = allowance.key
                since = key.period_start(day_of(now_us()))
                spent = spent_nanos(connection, key.name, since) if key.budget_nanos else 0
                with self._lock:
                    allowance.observe(others.get(key.name, ()), spent, since)
            with self._lock:
                now = now_us()
                for ticket in tickets:
                    if not ticket.is_decided:
                        self._allowances[ticket.key.name].decide(ticket, now)
                for allowance in allowances:
                    allowance.renew_leeway(now)
                claims = {allowance.key.name: allowance.claim(now) for allowance in allowances}
            write_claims(self._database, connection, self._worker, claims)
