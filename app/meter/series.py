"""The metrics of one provider and model. They count once an attempt and once a call."""

from functools import cache
from itertools import product
from typing import Final, get_args

from prometheus_client import CollectorRegistry

from adapters import FailureCode, Usage
from app.call.call import ApiName
from app.call.records import AttemptRecord, CacheResult, CallRecord
from app.config.routes import Target
from app.meter.instruments import SECONDS, Counter, Gauge, Histogram

_TARGET: Final = ("provider", "model")
_TOKENS: Final = (
    ("input", "reported"),
    ("cache_read", "reported"),
    ("cache_write", "reported"),
    ("output", "reported"),
    ("input", "estimated"),
    ("output", "estimated"),
)
_PROVIDERS_FAULTS: Final = (
    FailureCode.RATE_LIMIT,
    FailureCode.QUOTA,
    FailureCode.AUTH,
    FailureCode.MISSING_CREDENTIAL,
    FailureCode.SERVER,
    FailureCode.TRANSPORT,
    FailureCode.STREAM_CLOSED,
    FailureCode.MALFORMED_RESPONSE,
    FailureCode.TIMEOUT,
)
_NO_ESTIMATE: Final = Usage(0, 0)


class TargetMetrics:
    """Those that have the labels `provider` and `model`."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self._registry = registry
        self.requests = self._counter("requests", "Calls that have ended.", "api", "outcome")
        self.failures = self._counter("failures", "Calls that ended in an error.", "code")
        self.tokens = self._counter("tokens", "Tokens of all attempts.", "kind", "source")
        self.reasoning = self._counter("reasoning_tokens", "The output tokens that were reasoning.")
        self.cost = self._counter("cost_usd", "What all attempts cost.")
        self.savings = self._counter("cache_savings_usd", "What reading the prompt cache saved.")
        self.unpriced = self._counter("unpriced_tokens", "Tokens whose price is unknown.")
        self.attempts = self._counter("attempts", "Attempts that have ended.", "code")
        self.stalled = self._counter("stalled_attempts", "Attempts left after a wait in vain.")
        self.retries = self._counter("retries", "Attempts repeated on the same target.", "code")
        self.exhausted = self._counter("retries_exhausted", "Calls that ran out of tries.", "code")
        self.failovers = self._counter("failovers", "Moves away from a failed target.", "code")
        self.continuations = self._counter("continuations", "Cut answers that were continued.")
        self.cache = self._counter("cache_lookups", "Calls that asked for the cache.", "result")
        self.hedges = self._counter("hedges", "Silent attempts beside which another began.")
        self.queue_wait = self._histogram("queue_wait", "A wait for a target with room.")
        self.retry_wait = self._histogram("retry_wait", "The wait before a retry.")
        self.first_token = self._histogram("time_to_first_token", "From a call to its output.")
        self.attempt_wait = self._histogram("attempt_first_token", "An attempt's wait for output.")
        self.duration = self._histogram("request_duration", "From a call to its end.")
        self.in_flight = Gauge(
            "weir_streams_in_flight",
            "Attempts that are running.",
            _TARGET,
            registry=registry,
            multiprocess_mode="livesum",
        )
        self.queued = Gauge(
            "weir_calls_queued",
            "Calls that wait for a target with room.",
            _TARGET,
            registry=registry,
            multiprocess_mode="livesum",
        )
        self.circuit_open = Gauge(
            "weir_circuit_open",
            "1 while a target's circuit is open in any worker.",
            _TARGET,
            registry=registry,
            multiprocess_mode="livemax",
        )

    def begin_at_zero(self, target: Target) -> None:
        """So that Prometheus's `increase` sees the first event."""
        route = target.route
        retried = route.adapter.provider_retry_policy(route.name).retryable_codes
        plain = (self.reasoning, self.cost, self.savings, self.unpriced, self.stalled)
        for counter, labels in [
            *product([*plain, self.continuations, self.hedges], [()]),
            *product([self.tokens], _TOKENS),
            *product([self.requests], product(get_args(ApiName), ("ok", "error", "aborted"))),
            *product([self.attempts], zip(("OK", FailureCode.ABORTED, *_PROVIDERS_FAULTS))),
            *product([self.failures], zip((FailureCode.INVALID_REQUEST, *_PROVIDERS_FAULTS))),
            *product([self.cache], zip(get_args(CacheResult))),
            *product([self.failovers], zip(_PROVIDERS_FAULTS)),
            *product([self.retries, self.exhausted], zip(retried)),
        ]:
            counter.labels(route.name, target.model, *labels)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"weir_{name}_total", meaning, (*_TARGET, *labels), registry=self._registry)

    def _histogram(self, name: str, meaning: str) -> Histogram:
        name = f"weir_{name}_seconds"
        return Histogram(name, meaning, _TARGET, registry=self._registry, buckets=SECONDS)


class Series:
    def __init__(self, metrics: TargetMetrics, provider: str, model: str) -> None:
        self.provider = provider
        self.model = model
        self.in_flight = metrics.in_flight.labels(provider, model)
        self.queued = metrics.queued.labels(provider, model)
        self._metrics = metrics
        self._circuit_open = metrics.circuit_open.labels(provider, model)
        # Looking a label up costs more than counting.
        self._counter = cache(self._labelled_counter)
        self._histogram = cache(self._labelled_histogram)

    def count_attempt(self, attempt: AttemptRecord) -> None:
        metrics, wait_s = self._metrics, attempt.first_token_s
        self._counter(metrics.attempts, attempt.failure or "OK").add()
        self._histogram(metrics.attempt_wait).add(attempt.duration_s if wait_s is None else wait_s)
        if attempt.failure and attempt.is_stalled:
            self._counter(metrics.stalled).add()
        if attempt.usage is None:
            return
        self._count_tokens(attempt.usage, attempt.estimated or _NO_ESTIMATE)
        if attempt.cost is None:
            self._counter(metrics.unpriced).add(attempt.usage.total_tokens)
        if cost := attempt.booked_cost:
            self._counter(metrics.cost).add(cost.usd)
            self._counter(metrics.savings).add(cost.saved_usd)

    def count_call(self, call: CallRecord) -> None:
        metrics, outcome = self._metrics, call.outcome
        self._counter(metrics.requests, call.api, outcome).add()
        self._histogram(metrics.duration).add(call.duration_s)
        if call.first_token_s is not None:
            self._histogram(metrics.first_token).add(call.first_token_s)
        if call.cache:
            self._counter(metrics.cache, call.cache).add()
        if outcome == "error":
            self._counter(metrics.failures, call.failure).add()

    def count_retry(self, code: FailureCode, wait_s: float) -> None:
        self._counter(self._metrics.retries, code).add()
        self._histogram(self._metrics.retry_wait).add(wait_s)

    def count_failover(self, code: FailureCode) -> None:
        self._counter(self._metrics.failovers, code).add()

    def count_continuation(self) -> None:
        self._counter(self._metrics.continuations).add()

    def count_hedge(self) -> None:
        self._counter(self._metrics.hedges).add()

    def count_queue_wait(self, wait_s: float) -> None:
        self._histogram(self._metrics.queue_wait).add(wait_s)

    def count_exhaustion(self, code: FailureCode) -> None:
        self._counter(self._metrics.exhausted, code).add()

    def show_circuit(self, is_open: bool) -> None:
        self._circuit_open.set(is_open)

    def _count_tokens(self, usage: Usage, guess: Usage) -> None:
        for kind, source, count in (
            ("input", "reported", usage.input_tokens - guess.input_tokens),
            ("cache_read", "reported", usage.cache_read_tokens),
            ("cache_write", "reported", usage.cache_write_tokens),
            ("output", "reported", usage.output_tokens - guess.output_tokens),
            ("input", "estimated", guess.input_tokens),
            ("output", "estimated", guess.output_tokens),
        ):
            if count:
                self._counter(self._metrics.tokens, kind, source).add(count)
        if usage.reasoning_tokens:
            self._counter(self._metrics.reasoning).add(usage.reasoning_tokens)

    def _labelled_counter(self, counter: Counter, *labels: str) -> Counter:
        return counter.labels(self.provider, self.model, *labels)

    def _labelled_histogram(self, histogram: Histogram) -> Histogram:
        return histogram.labels(self.provider, self.model)
