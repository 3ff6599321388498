"""What one worker holds while it serves."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from random import Random

from adapters import LlmRuntime
from app.access.accounts import Accounts
from app.access.checkpoints import keep_checkpoints
from app.access.webhook import keep_warning
from app.call.refusal import RefusalError
from app.config.reloading import Reloader
from app.config.routes import RouteTable
from app.config.settings import Settings
from app.dispatch.catalogue import Catalogue
from app.dispatch.schedule import Dispatcher
from app.dispatch.targets import TargetStates
from app.kept.logs import Logs
from app.meter.log import flushing_log, log_call, standard_error
from app.meter.metrics import Metrics
from app.meter.traces import check_traces, tracing
from app.pipeline import Pipeline
from app.store.audit import note_reload
from app.store.storage import Storage

logger = logging.getLogger("weir")


class Gateway:
    accounts: Accounts
    pipeline: Pipeline
    logs: Logs

    def __init__(self, settings: Settings) -> None:
        check_traces()
        self.settings = settings
        self.reloader = Reloader(settings)
        self.table = self.reloader.table
        self.runtime = LlmRuntime()
        self._routes = self.runtime.register_routes(self.table.adapters)
        self.catalogue = Catalogue(self.runtime)
        self.metrics = Metrics()
        standard_error().on_drop = self.metrics.log_lines_dropped.inc
        self.storage = Storage(settings, lambda: self.table.config)
        self.targets = TargetStates(self.metrics)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with (
            flushing_log(),
            tracing() as tracers,
            self.runtime,
            self.storage,
            self.targets.queues.running(self.table, self.storage.route_leases),
        ):
            self.accounts = Accounts(self.settings, self.storage)
            await self.storage.subscribe(self.accounts)
            dispatcher = Dispatcher(self.runtime, self.targets, Random(), is_traced=bool(tracers))
            observers = [log_call, *tracers]
            self.pipeline = Pipeline(
                self.accounts, dispatcher, self.storage.expiring, self.catalogue, observers
            )
            self.logs = Logs(self.storage.expiring)
            jobs = (
                self.reloader.watch(self._apply, self._audit_reload),
                keep_warning(self.storage, lambda: self.table.config),
                keep_checkpoints(self.storage.journal, self.pipeline.checkpoints),
                self.pipeline.watch_for_stopped_keys(),
            )
            tasks = [asyncio.create_task(job) for job in jobs]
            try:
                yield
            finally:
                # The server waits only for connections, and these calls may have none.
                self.drain()
                await self.logs.wait_for_all()
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)

    def drain(self) -> None:
        self.pipeline.drain(self.table.config.drain_ms / 1000)

    async def _audit_reload(self, path: Path, content: bytes, is_applied: bool) -> None:
        note = partial(note_reload, path=path, content=content, is_applied=is_applied)
        try:
            await self.storage.change(note)
        except RefusalError:
            logger.warning("This reload is missing from the audit, since the database is away.")

    def _apply(self, table: RouteTable) -> None:
        self._routes.replace(table.adapters)
        self.table = table
        # The edit may be the cure, and a removed route must not stay open for ever.
        self.targets.forget_all()
        self.targets.queues.configure(table)
