"""One worker's database, its threads and its journal, and the loops that keep them in step."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Final, Protocol, Self, TypeVar

from app.call.refusal import RefusalError
from app.config.schema import Config
from app.config.settings import Settings
from app.store import tables
from app.store.activity import Activity, oldest_refusal_to_keep
from app.store.audit import delete_some_changes
from app.store.database import Database
from app.store.errors import StorageError
from app.store.eviction import Evictor
from app.store.expiring import ExpiringStore
from app.store.journal import Journal, foreign_journals, recover
from app.store.keys import read_version
from app.store.leases import WINDOW_US
from app.store.ledger import Entry
from app.store.route_leases import RouteLeases
from app.store.tagged import fold_some
from app.store.threads import SLOW_JOB_S, DatabaseThread, Health
from app.store.warnings import delete_some_warnings

logger = logging.getLogger("weir")

T = TypeVar("T")

SYNC_S: Final = 0.25
CHORES_S: Final = 10
_CLOSE_S: Final = 5


def prepare_database(settings: Settings) -> bool:
    """Opens and migrates. Returns whether calls need a key, even without an admin key."""
    with Database(settings) as database:
        Journal(database).close()
        return read_version(database).keys > 0 or database.keys_marker.exists()


class Subscriber(Protocol):
    """Keeps a copy of what is stored. Its methods run in the database's threads, and may block."""

    def refresh(self) -> None:
        """At each sync, before the journal is moved."""

    def recorded(self, entries: Sequence[Entry]) -> None:
        """At each sync, with this worker's entries that have just reached the ledger."""

    def survey(self) -> None:
        """With the chores, for what is slow to read."""


class Storage:
    def __init__(self, settings: Settings, config: Callable[[], Config]) -> None:
        self._settings = settings
        self._config = config
        self._subscribers: list[Subscriber] = []
        self._next_sync = asyncio.Event()
        self._clients_turn = asyncio.Lock()
        self.health = Health(
            "known keys keep working, calls wait in the journal, "
            "and this process enforces limits alone"
        )
        # Apart, so that trouble with a large entry does not leave each worker to its own budget.
        self._expiring_health = Health("no answer is kept, cached or resumed")

    async def __aenter__(self) -> Self:
        await asyncio.to_thread(self._open)
        # Apart, so that neither a large entry nor a long report keeps a call from being let in.
        self.ledger_thread = DatabaseThread("ledger", self.health)
        self._expiring_thread = DatabaseThread("expiring", self._expiring_health)
        self._chores_thread = DatabaseThread("chores", self.health)
        self.route_leases = RouteLeases(self.database, self.ledger_thread, self.journal.worker)
        self.expiring = ExpiringStore(self.database, self._expiring_thread)
        self.evictor = Evictor(self.database, self._chores_thread, self.expiring)
        jobs = (self._keep_in_step(), self._do_chores(), self.evictor.run(self._config))
        self._tasks = [asyncio.create_task(job) for job in jobs]
        return self

    async def __aexit__(self, *exception: object) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks)
        try:
            await self.ledger_thread.run(self._close, _CLOSE_S)
        except StorageError as error:
            self._report_unrecorded(error)
        for thread in (self.ledger_thread, self._expiring_thread, self._chores_thread):
            thread.close()

    async def subscribe(self, subscriber: Subscriber) -> None:
        await asyncio.to_thread(subscriber.refresh)
        await asyncio.to_thread(subscriber.survey)
        self._subscribers.append(subscriber)

    async def next_sync(self) -> None:
        """Waits for a sync that has not begun yet. Waiting costs the database nothing."""
        await self._next_sync.wait()

    async def read(self, job: Callable[[Database], T], *, for_client: bool = False) -> T:
        """It sees every call that has ended in this worker. Raises `RefusalError` in an outage."""
        if not for_client:
            await self.ledger_thread.attempt(self._synchronise)
            return await self._for_request(self._chores_thread, job)
        # However many clients ask, they add no sync, and put only one job ahead of any other.
        if self.health.ok:
            await self.next_sync()
        async with self._clients_turn:
            return await self._for_request(self._chores_thread, job)

    async def change(self, job: Callable[[Database], T]) -> T:
        """It waits for no report, and holds in this worker once it returns."""
        result = await self._for_request(self.ledger_thread, job)
        await self.ledger_thread.attempt(self._synchronise)
        return result

    async def chore(self, job: Callable[[Database], T]) -> T:
        return await self._chores_thread.run(partial(job, self.database), SLOW_JOB_S)

    async def _for_request(self, thread: DatabaseThread, job: Callable[[Database], T]) -> T:
        try:
            if self.health.ok:
                return await thread.run(partial(job, self.database), SLOW_JOB_S)
        except StorageError as error:
            logger.error("%s", error)
        message = "The database is away; the gateway's log says why. Try again later."
        raise RefusalError("unavailable", message, CHORES_S)

    def _open(self) -> None:
        self.database = Database(self._settings)
        recover(self.database)
        self.journal = Journal(self.database)
        self.activity = Activity(self.database)
        for folder in foreign_journals(self.database):
            logger.error(
                "%s has calls that wait for another database than %s. Restore that database, or "
                "move the files to %s to record the calls in this one.",
                *(folder, self.database.name, self.database.journal_folder),
            )

    def _close(self) -> None:
        with self.database:
            self.journal.close()
            with suppress(StorageError):
                self.activity.write(is_last=True)

    def _report_unrecorded(self, error: StorageError) -> None:
        folder = self.database.journal_folder
        if lines := self.journal.unwritten:
            logger.error(
                "%d calls are lost: neither the disk nor the database took them. To record them, "
                "save each message below that starts with [ as a line of %s.",
                *(len(lines), folder / "lost.a.jsonl"),
            )
            for line in lines:
                logger.error("%s", line.strip().decode())
        logger.warning("%s Keep %s: the next start records the calls in it.", error, folder)

    def _synchronise(self) -> bool:
        """Returns whether more calls are waiting for the ledger than one batch took."""
        self.journal.undelete()
        if not self.health.ok:
            self.journal.flush()
        self.database.verify()
        for subscriber in self._subscribers:
            subscriber.refresh()
        entries = self.journal.move_batch()
        for subscriber in self._subscribers:
            subscriber.recorded(entries)
        self.activity.write()
        return self.journal.is_behind

    async def _keep_in_step(self) -> None:
        is_behind = False
        while True:
            await asyncio.sleep(0 if is_behind else SYNC_S)
            this_sync, self._next_sync = self._next_sync, asyncio.Event()
            try:
                is_behind = await self.ledger_thread.run(self._synchronise)
            except Exception as error:
                is_behind = False
                self.health.fail(error)
                self._expiring_health.ok = False
            else:
                if not (self.health.ok and self._expiring_health.ok):
                    logger.info("The database is back.")
                self.health.recover()
                self._expiring_health.recover()
            this_sync.set()

    async def _do_chores(self) -> None:
        while True:
            try:
                if self.health.ok:
                    for subscriber in self._subscribers:
                        await self._chores_thread.run(subscriber.survey, SLOW_JOB_S)
                    await self._delete_expired()
                    await self.chore(recover)
            except Exception as error:
                logger.warning("Tidying the database failed, and will be tried again. %s", error)
            await asyncio.sleep(CHORES_S)

    async def _delete_expired(self) -> None:
        now = tables.now_us()
        expired = [
            (tables.replay.c.expires_at_us, now),
            (tables.claims.c.renewed_at_us, now - 2 * WINDOW_US),
            (tables.route_leases.c.renewed_at_us, now - 2 * WINDOW_US),
            (tables.refusals.c.started_at_us, await self.chore(oldest_refusal_to_keep)),
        ]
        if days := self._config().ledger_retention_days:
            oldest_us = max(now - days * tables.DAY_US, 0)
            for job in (fold_some, delete_some_changes):
                await self._chores_thread.repeat(partial(job, self.database, oldest_us))
            expired += [
                (one.c.started_at_us, oldest_us) for one in (tables.ledger, tables.refusals)
            ]
        for time, before_us in expired:
            await self._chores_thread.repeat(partial(self.database.delete_some, time, before_us))
        await self._chores_thread.repeat(partial(delete_some_warnings, self.database))
