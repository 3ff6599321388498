"""How a call was served: the `weir` object that ends a stream."""

from collections.abc import Sequence
from typing import Final
from urllib.parse import quote

from msgspec import Struct

from adapters import FailureCode
from app.call.records import CacheResult, CallRecord, SkippedTarget

# Clients choose the names, and proxies refuse long headers.
_MAX_DROPPED_CHARS: Final = 2000
# Under `mode: always` there can be any number.
_MAX_FAILED_ATTEMPTS: Final = 100


class FailedAttempt(Struct):
    model: str
    failure: FailureCode


class Receipt(Struct, omit_defaults=True):
    """A failover can come after the headers, so the end of a stream repeats them."""

    request_id: str
    provider: str
    model: str
    attempts: int
    continuations: int = 0
    failed_attempts: list[FailedAttempt] = []
    skipped: list[SkippedTarget] = []
    dropped: list[str] = []
    estimated: bool = False
    """The provider did not report all of the usage."""
    cost: float | None = None
    least_cost: float | None = None
    cache: CacheResult | None = None


def receipt_of(record: CallRecord) -> Receipt:
    failed = [
        FailedAttempt(f"{attempt.provider}/{attempt.model}", attempt.failure)
        for attempt in record.attempts
        if attempt.failure
    ]
    return Receipt(
        record.id,
        record.provider,
        record.target,
        len(record.attempts),
        record.continuations,
        failed[-_MAX_FAILED_ATTEMPTS:],
        [*record.skipped],
        [*record.dropped],
        record.answer.is_estimated,
        record.answer.cost_usd,
        record.answer.least_cost_usd,
        record.cache,
    )


def dropped_header(names: Sequence[str]) -> str:
    listed = ", ".join([quote(name, safe="") for name in names])
    if len(listed) > _MAX_DROPPED_CHARS:
        return listed[:_MAX_DROPPED_CHARS].rpartition(", ")[0] + ", ..."
    return listed.strip()
