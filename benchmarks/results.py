"""Measures cases in interleaved rounds, and keeps, sums up and prints the results."""

import math
import os
import platform
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import msgspec
import uvloop

from adapters.version import __version__
from benchmarks.driver import Measurement, measure
from benchmarks.peers import VERSIONS
from benchmarks.servers import Target, progress
from benchmarks.workloads import Workload


class Case(NamedTuple):
    subject: str
    load: str
    target: Target
    workload: Workload


class Sample(NamedTuple):
    subject: str
    load: str
    round: int
    measurement: Measurement


@dataclass
class Results:
    samples: list[Sample] = field(default_factory=list)

    def take(self, case: Case, round: int, seconds: float, provider: Target) -> None:
        taken = uvloop.run(measure(case.target, case.workload, seconds, provider))
        self.samples.append(Sample(case.subject, case.load, round, taken))
        progress(
            f"round {round}  {case.load:<16}{case.subject:<18}{taken.answers:>6} right"
            f"{sum(taken.failures.values()):>5} failed{number(taken.cpu_us_per_request):>11} µs/req"
            f"{number(taken.cpu_us_per_delta):>8} µs/delta{number(taken.peak_mb):>7} MB"
        )

    def of(self, subject: str, load: str | None = None) -> list[Sample]:
        return [s for s in self.samples if s.subject == subject and load in (None, s.load)]

    def median(self, subject: str, load: str, figure: Callable[[Measurement], float]) -> float:
        """NaN if the case was not run, or if a round has no such figure."""
        values = [figure(sample.measurement) for sample in self.of(subject, load)]
        if not values or any(map(math.isnan, values)):
            return math.nan
        return statistics.median(values)

    def failed(self, subject: str, load: str | None = None) -> int:
        return sum(sum(s.measurement.failures.values()) for s in self.of(subject, load))

    def describe_failures(self) -> str:
        lines = [
            f"- {sample.subject}, {sample.load}, round {sample.round}: {count} × {failure}"
            for sample in self.samples
            for failure, count in list(sample.measurement.failures.items())[:3]
        ]
        answers = sum(sample.measurement.answers for sample in self.samples)
        if not lines:
            return f"All {answers:,} answers were right."
        return "\n".join([f"{answers:,} answers were right. Among the failures:", *lines])

    def save(self, path: Path) -> None:
        document = {
            "time": datetime.now(UTC),
            "machine": {"system": platform.platform(), "cores": os.cpu_count()},
            "versions": {"Python": platform.python_version(), "Weir": __version__, **VERSIONS},
            "samples": [sample._asdict() for sample in self.samples],
        }
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(msgspec.json.format(msgspec.json.encode(document)) + b"\n")
        progress(f"Wrote {path}")


def interleave(cases: Sequence[Case], rounds: int, seconds: float, provider: Target) -> Results:
    """Each round runs every case, so that a slow minute of the machine falls on all alike."""
    results = Results()
    for round in range(1, rounds + 1):
        for case in cases:
            results.take(case, round, seconds, provider)
    return results


def ratio(value: float, base: float) -> float:
    return value / base if base > 0 else math.nan


def number(value: float) -> str:
    """Three significant digits, or all of the whole ones."""
    if math.isnan(value):
        return "n/a"
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"


def times(share: float) -> str:
    return "n/a" if math.isnan(share) else f"{share:.2f}"


def verdict(value: float, limit: float) -> str:
    return "met" if value <= limit else "**missed**"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Markdown, padded so that it also reads in a terminal."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    padded = (map(str.ljust, line, widths) for line in lines)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in padded)
