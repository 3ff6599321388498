"""What is known of a call and its attempts. It holds no prompt, answer or key.

The client, the metrics, the log, the traces and the ledger all read this one record.
"""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Final, Literal, TypeAlias

from msgspec import Struct

from adapters import FailureCode, FinishKind, Served, Usage
from app.call.attribution import NOBODY, Attribution
from app.call.call import ApiName

CacheResult: TypeAlias = Literal["hit", "miss"]

NANOS_PER_USD: Final = 10**9
# A client that leaves sooner may only have changed its mind.
STALLED_AFTER_S: Final = 20


class Cost(Struct, frozen=True, gc=False):
    """In billionths of a US dollar."""

    nanos: int
    saved_nanos: int = 0
    """What the tokens that were read from the cache would have cost more as plain input."""

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.nanos + other.nanos, self.saved_nanos + other.saved_nanos)

    @property
    def usd(self) -> float:
        return self.nanos / NANOS_PER_USD

    @property
    def saved_usd(self) -> float:
        return self.saved_nanos / NANOS_PER_USD


_FREE: Final = Cost(0)


class AttemptRecord(Struct, frozen=True, kw_only=True):
    provider: str
    model: str
    choice: int = 0
    started_at: float
    """In seconds since the epoch."""
    duration_s: float
    first_token_s: float | None = None
    """From its own start to its first output, if it had any."""
    server: tuple[str, int] | None = None
    """The provider's host and port."""
    adapter: str | None = None
    price_list: str | None = None
    """With `adapter`, it tells whose service the route leads to."""
    served: Served | None = None
    """Only while traces are on."""
    failure: FailureCode | None
    status: int | None = None
    """From the provider's error."""
    request_id: str | None = None
    """The provider's own, if it sent one."""
    cause: str | None = None
    """The failure's message, where that cannot quote a prompt."""
    finish: FinishKind | None = None
    is_continued: bool = False
    """It was cut, but its text stays in the answer."""
    usage: Usage | None
    """What is billed, with any estimate. None if nothing is."""
    estimated: Usage | None
    """The part of `usage` that the provider did not report."""
    cost: Cost | None
    """None if there is no usage, or if the price is unknown."""
    least_cost: Cost | None = None
    """Where the price is unknown and a budget pays, the known part."""
    dropped: Sequence[str] = ()
    """What the request left out or weakened."""

    @property
    def booked_cost(self) -> Cost | None:
        """What the ledger, the metrics and a budget count."""
        return self.cost or self.least_cost

    @property
    def is_stalled(self) -> bool:
        """It was abandoned after a long wait in vain, as happens when a provider hangs."""
        is_silent = self.failure is FailureCode.ABORTED and self.first_token_s is None
        return is_silent and self.duration_s >= STALLED_AFTER_S


SkipReason: TypeAlias = Literal[
    "circuit_open", "no_room", "other_model", "deadline", "cannot_continue"
]


class SkippedTarget(Struct, frozen=True):
    model: str
    """As `provider/model`."""
    reason: SkipReason


class Spend(Struct, frozen=True):
    """What some attempts used together."""

    usage: Usage | None
    is_estimated: bool
    cost_usd: float | None
    """None unless all of the usage has a price."""
    least_cost_usd: float | None = None
    """If not, what is booked all the same."""

    @classmethod
    def of(cls, attempts: Sequence[AttemptRecord]) -> "Spend":
        if len(attempts) == 1 and not attempts[0].least_cost:
            # As with nearly every call, there is nothing to add up.
            usage, cost = attempts[0].usage, attempts[0].cost
            return cls(usage, bool(attempts[0].estimated), cost.usd if cost else None)
        usages = [attempt.usage for attempt in attempts if attempt.usage]
        if not usages:
            return cls(None, False, None)
        usage, is_estimated = reduce(add, usages), any(one.estimated for one in attempts)
        booked = sum([one.booked_cost or _FREE for one in attempts], _FREE).usd
        if all(one.cost for one in attempts if one.usage):
            return cls(usage, is_estimated, booked)
        return cls(usage, is_estimated, None, booked or None)


class CallRecord(Struct, frozen=True, kw_only=True):
    id: str
    api: ApiName
    operation: str
    key_name: str
    requested: str
    """The alias, or `provider/model`."""
    provider: str
    model: str
    """With `provider`, the target that answered, or else the last that was tried."""
    started_at: float
    duration_s: float
    first_token_s: float | None
    failure: FailureCode | None
    finish: FinishKind | None
    attempts: Sequence[AttemptRecord]
    """In the order that they began. The meter and the ledger add up all of them."""
    answer: Spend
    """Of the attempts that wrote the answer, which is the usage that the client is told."""
    dropped: Sequence[str] = ()
    """What those attempts left out or weakened."""
    skipped: Sequence[SkippedTarget] = ()
    continuations: int = 0
    cache: CacheResult | None = None
    """None if the call did not ask for the cache."""
    is_streamed: bool = False
    traceparent: str | None = None
    attribution: Attribution = NOBODY

    @property
    def target(self) -> str:
        return f"{self.provider}/{self.model}"

    @property
    def outcome(self) -> Literal["ok", "error", "aborted"]:
        if self.failure is None:
            return "ok"
        return "aborted" if self.failure is FailureCode.ABORTED else "error"


class Reused(Struct, frozen=True):
    """What a call that is answered from the cache takes over from the call that paid."""

    target: str
    finish: FinishKind | None
    answer: Spend
    dropped: Sequence[str]
    continuations: int = 0

    @classmethod
    def of(cls, paid: CallRecord) -> "Reused":
        free = Spend(paid.answer.usage, paid.answer.is_estimated, cost_usd=0.0)
        return cls(paid.target, paid.finish, free, paid.dropped, paid.continuations)
