"""Thousands of streams that all open within a second, against a gateway that has just started."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Final

from benchmarks.compare import GATEWAYS, WEIR
from benchmarks.results import Case, Results, number, ratio, table, verdict
from benchmarks.servers import Lab
from benchmarks.workloads import WORKLOADS

_WORKLOAD: Final = replace(WORKLOADS["paced"], deltas=50, gap_ms=200)
_TARGETS_ARE_FOR: Final = "1,000 streams"
_COLUMNS: Final = (
    "first token p50 (ms)",
    "p99 (ms)",
    "CPU per delta (µs)",
    "duration (1 = on time)",
)


def run(gateways: Sequence[str], counts: Sequence[int], rounds: int) -> Results:
    results = Results()
    for round in range(1, rounds + 1):
        for count in counts:
            for name in gateways:
                with Lab() as lab:
                    provider = lab.start_provider()
                    target, workload = (
                        GATEWAYS[name](lab, provider),
                        replace(_WORKLOAD, clients=count),
                    )
                    results.take(
                        Case(name, f"{count:,} streams", target, workload), round, 0, provider
                    )
    return results


def report(results: Results) -> str:
    cases = dict.fromkeys((sample.subject, sample.load) for sample in results.samples)
    rows = [_row(results, gateway, load) for gateway, load in cases]
    measured = table(["", "gateway", "failed", "peak memory (MB)", *_COLUMNS], rows)
    if (WEIR, _TARGETS_ARE_FOR) not in cases:
        return measured
    return f"{measured}\n\n{_targets(results)}"


def _row(results: Results, gateway: str, load: str) -> list[str]:
    medians = [
        results.median(gateway, load, lambda taken: taken.peak_mb),
        results.median(gateway, load, lambda taken: taken.first_token_p50_ms),
        results.median(gateway, load, lambda taken: taken.first_token_p99_ms),
        results.median(gateway, load, lambda taken: taken.cpu_us_per_delta),
        results.median(gateway, load, lambda taken: taken.stretch),
    ]
    return [load, gateway, str(results.failed(gateway, load)), *map(number, medians)]


def _targets(results: Results) -> str:
    load = _TARGETS_ARE_FOR
    checks = [
        ("failed", results.failed(WEIR, load), 0),
        ("peak memory (MB)", results.median(WEIR, load, lambda taken: taken.peak_mb), 200),
    ]
    if results.of("TensorZero", load):
        ours, theirs = (
            results.median(gateway, load, lambda taken: taken.first_token_p99_ms)
            for gateway in (WEIR, "TensorZero")
        )
        checks.append(("first token p99, over TensorZero's", ratio(ours, theirs), 3))
    rows = [
        [what, f"{value:.3g}", f"{most}: {verdict(value, most)}"] for what, value, most in checks
    ]
    return table([f"Weir at {load}", "measured", "target"], rows)
