"""Weir beside other gateways: what each one costs, and Weir's share of that."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Final

from benchmarks.driver import Measurement
from benchmarks.peers import start_litellm, start_portkey, start_tensorzero
from benchmarks.results import Case, Results, interleave, number, ratio, table, times, verdict
from benchmarks.servers import Lab, Target
from benchmarks.weir import start_weir
from benchmarks.workloads import WORKLOADS

WEIR: Final = "Weir"
GATEWAYS: Final[dict[str, Callable[[Lab, Target], Target]]] = {
    WEIR: start_weir,
    "LiteLLM": start_litellm,
    "Portkey": start_portkey,
    "TensorZero": start_tensorzero,
}


@dataclass(frozen=True)
class Figure:
    title: str
    unit: str
    of: Callable[[Results, str], float]
    targets: dict[str, str] | None = None
    """The most that Weir may cost, as a share of each peer."""


def _median(load: str, figure: Callable[[Measurement], float]) -> Callable[[Results, str], float]:
    return lambda results, gateway: results.median(gateway, load, figure)


def _peak_mb(results: Results, gateway: str) -> float:
    """The median of each round's peak over all workloads."""
    peaks: dict[int, float] = {}
    for sample in results.of(gateway):
        peaks[sample.round] = max(peaks.get(sample.round, 0), sample.measurement.peak_mb)
    return statistics.median(peaks.values())


def _shares(litellm: str, portkey: str, tensorzero: str) -> dict[str, str]:
    return {"LiteLLM": litellm, "Portkey": portkey, "TensorZero": tensorzero}


FIGURES: Final = (
    Figure(
        "short, CPU per request",
        "µs",
        _median("short", lambda taken: taken.cpu_us_per_request),
        _shares("1/20", "0.4", "4"),
    ),
    Figure(
        "burst, CPU per delta",
        "µs",
        _median("burst", lambda taken: taken.cpu_us_per_delta),
        _shares("1/60", "0.6", "0.75"),
    ),
    Figure(
        "paced, CPU per delta",
        "µs",
        _median("paced", lambda taken: taken.cpu_us_per_delta),
        _shares("1/12", "0.75", "1.75"),
    ),
    Figure(
        "large, CPU per request",
        "µs",
        _median("large", lambda taken: taken.cpu_us_per_request),
        _shares("1/10", "0.5", "0.5"),
    ),
    Figure(
        "added latency, p50",
        "ms",
        _median("latency", lambda taken: taken.added_p50_ms),
        _shares("1/6", "1/8", "2.5"),
    ),
    Figure("peak memory", "MB", _peak_mb, _shares("1/4", "0.55", "1.1")),
    Figure("added latency, p99", "ms", _median("latency", lambda taken: taken.added_p99_ms)),
    Figure("short, throughput", "requests/s", _median("short", lambda t: t.requests_per_s)),
    Figure("paced, duration", "1 = on time", _median("paced", lambda taken: taken.stretch)),
)


def run(gateways: Sequence[str], loads: Sequence[str], rounds: int, seconds: float) -> Results:
    with Lab() as lab:
        provider = lab.start_provider()
        targets = {name: GATEWAYS[name](lab, provider) for name in gateways}
        cases = [
            Case(name, load, target, WORKLOADS[load])
            for load in loads
            for name, target in targets.items()
        ]
        return interleave(cases, rounds, seconds, provider)


def figures(results: Results) -> list[tuple[Figure, dict[str, float]]]:
    """Each figure that was measured, with every gateway's value."""
    gateways = [name for name in GATEWAYS if results.of(name)]
    every = [(figure, {name: figure.of(results, name) for name in gateways}) for figure in FIGURES]
    return [(figure, by) for figure, by in every if not all(map(math.isnan, by.values()))]


def report(results: Results) -> str:
    measured = figures(results)
    gateways = [name for name in GATEWAYS if results.of(name)]
    rows = [[f"{f.title} ({f.unit})", *map(number, by.values())] for f, by in measured]
    costs = table(["", *gateways], rows)
    peers = [name for name in gateways if name != WEIR]
    if WEIR not in gateways or not peers:
        return costs
    shares = [
        [figure.title, *(_share(ratio(by[WEIR], by[p]), figure.targets[p]) for p in peers)]
        for figure, by in measured
        if figure.targets
    ]
    return f"{costs}\n\n{table(['Weir as a share of', *peers], shares)}"


def _share(share: float, target: str) -> str:
    """The share, written the way its target is."""
    shown = f"1/{number(1 / share)}" if "/" in target and 0 < share < 1 else times(share)
    return f"{shown} (target {target}: {verdict(share, float(Fraction(target)))})"
