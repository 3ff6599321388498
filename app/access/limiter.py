"""Lets calls in under budgets and rate limits that all workers and replicas share.

Theory of operation
===================

A limit belongs to a key, but the calls that use it arrive at many processes, and what a call
costs is known only when it has ended. Two things bridge that.

A *reservation* stands for a call's cost while it runs. A call is let in while the key's spend and
reservations together are below its budget. Each dollar then passes through three states:

    reserved  --settle-->  unrecorded  --recorded-->  in the ledger
    (running)              (in this worker's journal)  (seen by all)

A *lease* is a row in the database that tells the other workers of the first two states: what this
worker has reserved or not yet recorded, and its calls and tokens of the last minute. A worker
writes its whole lease each time, so a write that is lost or repeated does no harm. A cost enters
the ledger before it leaves the lease, so for a moment it may count twice, but it never goes
uncounted. The reservations in a lease that is not renewed, as a dead worker's, lapse.

Each worker has an `Allowance` for each limited key. It holds the worker's own share, which is
exact, and the other leases and the ledger's sum as they were last read. It makes every decision,
without I/O. A call is decided in the first of these ways that applies:

1. From the *local quota*: a hundredth of what was left at the last exchange, good for a second.
   This takes no I/O, and serves a busy key that is far from its limits.
2. In an *exchange*: one transaction that locks the key's row, reads the other leases and the
   ledger, decides on every call that waits, and writes this worker's lease. The lock puts the
   workers' decisions in one order. Near a limit the local quota is zero, so every call goes here.
3. Alone, from the figures that were last read, if the database is away. The other workers may be
   doing the same, so each keeps to an equal share of what was left of a budget.

An exchange also runs four times a second for the keys whose share has changed.

A team is limited in the same way as a key, with an allowance and a lease of its own. A call asks
its key first, and withdraws from it if the team then refuses.

Threads: `admit` and `settle` run on the event loop, exchanges in the ledger's thread, and `survey`
in the thread of the chores. One lock guards the allowances, and nobody holds it while waiting for
the database. `Reservation.is_decided` is set under that lock, so a call is decided once, even
when its exchange comes back after the event loop has given up on it.

Leases carry the wall clock's time, since machines have no other in common. When that clock steps
back, every stored time is moved back with it.
"""

import asyncio
import threading
import time
from collections.abc import Mapping, Sequence

from app.access.allowance import LEASE_US, Allowance, Reservation
from app.store.database import Database
from app.store.keys import TEAM_PREFIX, Account, Spent, read_spending
from app.store.leases import CLOCK_STEP_US, lock_and_read_leases, write_leases
from app.store.ledger import Entry, day_of, spent_nanos
from app.store.tables import now_us
from app.store.threads import DatabaseThread


class Limiter:
    def __init__(self, database: Database, thread: DatabaseThread, worker: str) -> None:
        self._database = database
        self._thread = thread
        self._worker = worker
        # Guards what follows. It is never held while the database is asked.
        self._lock = threading.Lock()
        self._allowances: dict[str, Allowance] = {}
        self._waiting: list[Reservation] = []
        self._changed: set[str] = set()
        self._renewed_at_us = 0
        self._spending: dict[str, Spent] = {}
        self._clock_offset_us = now_us() - time.monotonic_ns() // 1000

    async def admit(self, account: Account, reservation: Reservation) -> None:
        await self._ask(account, reservation)
        if reservation.refusal:
            raise reservation.refusal

    def settle(self, reservation: Reservation, entries: Sequence[Entry]) -> None:
        with self._lock:
            reservation.is_decided = True
            self._allowances[reservation.account_id].settle(reservation, entries, self._now())
            self._changed.add(reservation.account_id)

    def withdraw(self, reservation: Reservation) -> None:
        with self._lock:
            self._allowances[reservation.account_id].withdraw(reservation, self._now())
            self._changed.add(reservation.account_id)

    def recorded(self, entries: Sequence[Entry]) -> None:
        with self._lock:
            for entry in entries if self._allowances else ():
                for name in (entry.key_name, entry.team and TEAM_PREFIX + entry.team):
                    if name and (allowance := self._allowances.get(name)):
                        allowance.recorded(entry)
                        self._changed.add(name)

    def follow(self, accounts: Mapping[str, Account]) -> None:
        """Takes over changed limits. It runs in the ledger's thread, so never in an exchange."""
        with self._lock:
            for name, allowance in self._allowances.items():
                if (account := accounts.get(name)) and account is not allowance.account:
                    allowance.change(account)

    def synchronise(self) -> None:
        """Decides on all waiting calls and publishes this worker's leases, in one transaction."""
        with self._lock:
            self._renew_leases()
            reservations, self._waiting = self._waiting, []
            names = self._changed | {reservation.account_id for reservation in reservations}
            self._changed = set()
        try:
            if names:
                self._exchange([self._allowances[name] for name in names], reservations)
        except Exception:
            with self._lock:
                self._changed |= names
            raise

    def survey(self) -> None:
        """Notes what every budget has spent, also of keys that first call during an outage."""
        with self._database.read() as connection:
            self._spending = read_spending(connection, day_of(now_us()))

    async def _ask(self, account: Account, reservation: Reservation) -> None:
        name = account.id
        with self._lock:
            if name not in self._allowances:
                self._allowances[name] = Allowance(account)
            allowance = self._allowances[name]
            if allowance.admit_locally(reservation, self._now()):
                self._changed.add(name)
                return
            if self._thread.health.ok:
                self._waiting.append(reservation)
        try:
            await self._thread.attempt(self._decide_waiting)
        except asyncio.CancelledError:
            self.settle(reservation, [])
            raise
        with self._lock:
            if not reservation.is_decided:
                since = allowance.account.period_start(day_of(now_us()))
                if (spent := self._spending.get(name)) and spent.since == since:
                    allowance.recall(spent.nanos, since)
                allowance.decide(reservation, self._now(), is_alone=True)
                self._changed.add(name)

    def _now(self) -> int:
        """The wall clock. Call it under the lock, since it mends what a step back has broken."""
        now = now_us()
        offset_us = now - time.monotonic_ns() // 1000
        if (step_us := self._clock_offset_us - offset_us) > CLOCK_STEP_US:
            for allowance in self._allowances.values():
                allowance.move_back(step_us)
            self._changed |= self._allowances.keys()
        self._clock_offset_us = offset_us
        return now

    def _renew_leases(self) -> None:
        if abs(self._now() - self._renewed_at_us) > LEASE_US // 3:
            self._renewed_at_us = self._now()
            self._changed |= {name for name, one in self._allowances.items() if one.reserved_nanos}

    def _decide_waiting(self) -> None:
        if self._waiting:
            self.synchronise()

    def _exchange(self, allowances: list[Allowance], reservations: list[Reservation]) -> None:
        names = [allowance.account.id for allowance in allowances]
        with self._database.write() as connection:
            # Leases first: a cost enters the ledger before it leaves its lease, so none is missed.
            others = lock_and_read_leases(self._database, connection, names, self._worker)
            for allowance in allowances:
                account = allowance.account
                since = account.period_start(day_of(now_us()))
                spent = spent_nanos(connection, account, since) if account.budget_nanos else 0
                with self._lock:
                    allowance.observe(others.get(account.id, ()), spent, since)
            with self._lock:
                now = self._now()
                for reservation in reservations:
                    if not reservation.is_decided:
                        self._allowances[reservation.account_id].decide(reservation, now)
                for allowance in allowances:
                    allowance.renew_local_quota(now)
                leases = {allowance.account.id: allowance.lease(now) for allowance in allowances}
            write_leases(self._database, connection, self._worker, leases)
        with self._lock:
            for allowance in allowances:
                allowance.published(leases[allowance.account.id])
