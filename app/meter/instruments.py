"""prometheus_client's instruments, without the checks that it repeats at each count."""

from bisect import bisect_left
from typing import Final

import prometheus_client

# From one second on, no bucket is more than half as wide as its lower bound.
SECONDS: Final = (
    *(0.01, 0.025, 0.05, 0.1, 0.175, 0.25, 0.375, 0.5, 0.75),
    *(1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10, 12.5, 15, 20, 25, 30, 40, 50),
    *(60, 90, 120, 180, 240, 300, 450, 600),
)


class Counter(prometheus_client.Counter):
    def add(self, amount: float = 1) -> None:
        if amount > 0:
            self._value.inc(amount)


class Gauge(prometheus_client.Gauge):
    def add(self, amount: float) -> None:
        self._value.inc(amount)


class Histogram(prometheus_client.Histogram):
    def add(self, amount: float) -> None:
        """`observe` would try the buckets one by one."""
        self._sum.inc(amount)
        self._buckets[bisect_left(self._upper_bounds, amount)].inc(1)
