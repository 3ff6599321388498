"""How long to fuzz, and how to measure cost without a clock."""

import os
import sys
from pathlib import Path

from hypothesis import HealthCheck, Phase, settings

import adapters
import app

SIZES = (40, 80, 160)

_FACTOR = int(os.environ.get("FUZZ_FACTOR", 1))
_PRODUCT = tuple(str(Path(package.__file__).parent) for package in (adapters, app))
_MOST_LINES = 5_000_000
# The gateway's own chores, and how the reads from a socket fall.
_NOISE = 1500


def examples(quick, *, shrink=True):
    """`quick` examples from a fixed seed, or `FUZZ_FACTOR` times as many from a new one.

    Shrinking an input that is too costly would run it hundreds of times.
    """
    return settings(
        phases=[Phase.generate, Phase.shrink] if shrink else [Phase.generate],
        max_examples=quick * _FACTOR,
        derandomize=_FACTOR == 1,
        print_blob=True,
        suppress_health_check=list(HealthCheck),
    )


class RunawayError(BaseException):
    """No handler of the product may catch it."""


def lines_run(function, *arguments):
    """The lines of Weir that this thread ran. Work inside one call to C counts as one line."""
    lines = 0

    def count(frame, event, argument):
        nonlocal lines
        lines += 1
        if lines > _MOST_LINES:
            raise RunawayError(f"More than {_MOST_LINES} lines were run.")
        return count

    def enter(frame, event, argument):
        return count if frame.f_code.co_filename.startswith(_PRODUCT) else None

    before = sys.gettrace()
    sys.settrace(enter)
    try:
        function(*arguments)
    finally:
        sys.settrace(before)
    return lines


def assert_linear(costs):
    """From one of `SIZES` to the next, a linear cost grows by twice as much, a square by four."""
    small, medium, large = costs
    if medium < small - _NOISE:
        # The request has grown past a limit, or into the thread for large ones.
        small = medium / 2
    assert large - medium <= 2.5 * max(medium - small, 0) + _NOISE, f"{costs} for {SIZES}"
