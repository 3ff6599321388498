"""The Prometheus metrics of a worker, and the page that holds those of all workers."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Final, get_args

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Metric,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
    multiprocess,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from app.call.call import ApiName
from app.call.refusal import RefusalReason
from app.config.routes import RouteTable, Target
from app.meter import replica
from app.meter.series import Series, TargetMetrics

MAX_UNLISTED_MODELS: Final = 200
# Each has some seventy series, used or not.
MAX_TARGETS_AT_ZERO: Final = 100

disable_created_metrics()  # type: ignore[no-untyped-call]


class Metrics:
    def __init__(self) -> None:
        if folder := replica.shared_folder():
            _inherit_counts(folder)
            _forget_dead_workers(folder)
        self.registry = CollectorRegistry()
        self._targets = TargetMetrics(self.registry)
        self._refusals = Counter(
            "weir_refusals_total",
            "Requests that Weir turned away before any attempt.",
            ["reason"],
            registry=self.registry,
        )
        for reason in get_args(RefusalReason):
            self._refusals.labels(reason)
        self.log_lines_dropped = Counter(
            "weir_log_lines_dropped_total",
            "Lines of the log that standard error did not take.",
            registry=self.registry,
        )
        self.resumes = Counter(
            "weir_resumes_total",
            "Requests that were answered from the log of an earlier call.",
            registry=self.registry,
        )
        self.kept_bytes = self._gauge("kept_bytes", "What counts against `max_kept_bytes`.")
        self.database_up = self._gauge("database_up", "1 while the database answers.")
        self.config_ok = self._gauge("config_ok", "1 while weir.yaml is the configuration in use.")
        self.tasks = self._gauge("tasks", "The asyncio tasks of the worker that was scraped.")
        self._replica = _ReplicaCollector()
        self.registry.register(self._replica)
        ProcessCollector(registry=self.registry)
        self._series: dict[tuple[str, str], Series] = {}
        self._unlisted = 0
        self._at_zero: set[str] = set()

    def series(self, target: Target, table: RouteTable) -> Series:
        labels = (target.route.name, target.model)
        if labels not in self._series and not table.lists(target):
            if self._unlisted < MAX_UNLISTED_MODELS:
                self._unlisted += 1
            else:
                labels = (target.route.name, "other")
        if labels not in self._series:
            self._series[labels] = Series(self._targets, *labels)
        return self._series[labels]

    def count_refusal(self, api: ApiName, reason: RefusalReason) -> None:
        """A request that was turned away before any target was tried."""
        self._targets.requests.labels("none", "none", api, "error").inc()
        self._refusals.labels(reason).inc()

    def render(self, table: RouteTable) -> bytes:
        """Blocks. Only a scrape sees the counters at 0, so no start, reload or call makes them."""
        for target in _named_targets(table):
            if target.name not in self._at_zero and len(self._at_zero) < MAX_TARGETS_AT_ZERO:
                self._targets.begin_at_zero(target)
                self._at_zero.add(target.name)
        folder = replica.shared_folder()
        if folder is None:
            return generate_latest(self.registry)
        _forget_dead_workers(folder)
        registry = CollectorRegistry()
        multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        registry.register(self._replica)
        return generate_latest(registry)

    def _gauge(self, name: str, meaning: str) -> Gauge:
        """One that is set by the worker which answers a scrape."""
        name = f"weir_{name}"
        return Gauge(name, meaning, registry=self.registry, multiprocess_mode="livemostrecent")


class _ReplicaCollector(Collector):
    def __init__(self) -> None:
        self._started_at = replica.started_at()

    def collect(self) -> Iterator[Metric]:
        uptime_s, restarts = time.time() - self._started_at, replica.worker_restarts()
        yield GaugeMetricFamily("weir_uptime_seconds", "Since the counters began.", uptime_s)
        yield CounterMetricFamily("weir_worker_restarts", "Workers that were replaced.", restarts)


def _named_targets(table: RouteTable) -> Iterator[Target]:
    for alias in table.aliases.values():
        yield from (target for target in alias.targets if "*" not in target.model)
    for route in table.routes.values():
        for model in route.adapter.settings.models:
            yield Target(route, model.id)


def _inherit_counts(folder: Path) -> None:
    """Counts on in a dead worker's files, or else each restart would add some to every scrape."""
    for kind in ("counter", "histogram"):
        own = folder / f"{kind}_{os.getpid()}.db"
        for pid in _dead_workers(folder, kind):
            # Another new worker may be quicker.
            with suppress(FileNotFoundError):
                if not own.exists():
                    (folder / f"{kind}_{pid}.db").rename(own)


def _forget_dead_workers(folder: Path) -> None:
    """Or else a killed worker's streams would stay in flight for ever."""
    for pid in _dead_workers(folder, "gauge_live"):
        multiprocess.mark_process_dead(pid)  # type: ignore[no-untyped-call]


def _dead_workers(folder: Path, kind: str) -> set[int]:
    # It takes 1 MB, and a single worker never gets here.
    import psutil

    pids = {int(file.stem.rpartition("_")[2]) for file in folder.glob(f"{kind}*.db")}
    return {pid for pid in pids if not psutil.pid_exists(pid)}
