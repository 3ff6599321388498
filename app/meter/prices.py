"""What tokens cost."""

from dataclasses import dataclass

from adapters import Usage
from app.config.setup import Target


@dataclass(frozen=True, slots=True)
class Cost:
    nanos: int
    saved_nanos: int = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.nanos + other.nanos, self.saved_nanos + other.saved_nanos)

    @property
    def usd(self) -> float:
        return self.nanos / 10**9

    @property
    def saved_usd(self) -> float:
        return self.saved_nanos / 10**9


def cost_of(target: Target, usage: Usage, at: float) -> Cost | None:
    route = target.route
    price = route.adapter.resolve_model(route.name, target.model).price
    if price is None:
        return Cost(0) if route.info.free else None
    read = price.input if price.cache_read is None else price.cache_read
    write = price.input if price.cache_write is None else price.cache_write
    reads, writes = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
    micros = usage.input_tokens * price.input + usage.output_tokens * price.output
    micros += reads * read + writes * write
    return Cost(round(micros * 1000), round(reads * (price.input - read) * 1000))
