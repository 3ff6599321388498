"""Keys and their limits, as one worker sees them."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from app.access.allowance import Reservation
from app.access.billing import entries_of, reservation_for
from app.access.callers import ANONYMOUS, Holder, Keyring, stranger_refusal
from app.access.limiter import Limiter
from app.call.call import Call
from app.call.caller import Caller
from app.call.records import CallRecord
from app.call.refusal import RefusalError
from app.config.settings import Settings
from app.meter.prices import prepare_prices
from app.store.keys import is_made_by_weir
from app.store.ledger import Entry
from app.store.storage import CHORES_S, Storage
from app.store.tables import now_us

Reservations: TypeAlias = Sequence[Reservation]
"""One for the call's key and one for its team, if they have limits."""


class Accounts:
    """Takes a `Storage` that is open, and must be given to its `subscribe` before the first use."""

    def __init__(self, settings: Settings, storage: Storage) -> None:
        self._storage = storage
        self._keyring = Keyring(settings.api_key)
        worker = storage.journal.worker
        self._limiter = Limiter(storage.database, storage.ledger_thread, worker)

    @property
    def requires_key(self) -> bool:
        return self._keyring.requires_key

    @property
    def has_admin_key(self) -> bool:
        return self._keyring.has_admin_key

    def holder_of(self, caller: Caller) -> Holder | None:
        return self._keyring.holders.get(caller.name)

    def is_stopped(self, caller: Caller) -> bool:
        """Its key was revoked, or has expired."""
        holder = self.holder_of(caller)
        return holder is not None and holder.key.state(now_us()) != "active"

    async def catch_up_with(self, secret: str | None) -> None:
        """A key may be used the moment it is made."""
        if secret and self._storage.health.ok and is_made_by_weir(secret):
            await self._storage.next_sync()

    def recognise(self, secret: str | None) -> Caller | None:
        """Raises `StoppedKeyError` for a key that is known, but no longer works."""
        caller = self._keyring.recognise(secret) if secret else None
        if caller and caller.name in self._keyring.holders:
            self._storage.activity.note_use(caller.name)
        return caller

    def identify(self, secret: str | None) -> Caller:
        """Raises `RefusalError` for a stranger, once a key is required."""
        if not self.requires_key:
            return ANONYMOUS
        if caller := self.recognise(secret):
            return caller
        raise stranger_refusal(secret)

    async def admit(self, call: Call[Any, Any]) -> Reservations:
        """Raises `RefusalError`, or returns what must then be given to `settle` once."""
        limited = self._keyring.admit(call.caller, call.destination)
        if self._storage.journal.is_full:
            message = "Calls cannot be recorded: the gateway's disk is full, and its database away."
            raise RefusalError("unavailable", message, CHORES_S)
        await prepare_prices(call.targets)
        granted: list[Reservation] = []
        try:
            for account in limited:
                reservation = reservation_for(account, call)
                await self._limiter.admit(account, reservation)
                granted.append(reservation)
        except BaseException:
            for reservation in granted:
                self._limiter.withdraw(reservation)
            raise
        return granted

    def settle(self, reservations: Reservations, record: CallRecord) -> None:
        """Replaces the reservations by what the call used, and writes that in the journal."""
        entries = entries_of(record)
        for reservation in reservations:
            self._limiter.settle(reservation, entries)
        self._storage.journal.append(entries)

    def refresh(self) -> None:
        self._keyring.refresh(self._storage.database)
        self._limiter.follow(self._keyring.accounts)

    def recorded(self, entries: Sequence[Entry]) -> None:
        self._limiter.recorded(entries)
        self._limiter.synchronise()

    def survey(self) -> None:
        self._limiter.survey()
