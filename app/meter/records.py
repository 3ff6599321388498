"""What is known of a call once it has ended. It holds no prompt, answer or key."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from adapters import FailureCode, FinishKind, Usage
from app.meter.prices import Cost

ApiName: TypeAlias = Literal["chat", "stream", "responses", "messages", "embeddings"]
Outcome: TypeAlias = Literal["ok", "error", "aborted"]


@dataclass(slots=True)
class AttemptRecord:
    provider: str
    model: str
    started_at: float
    """In seconds since the epoch."""
    duration_s: float
    failure: FailureCode | None
    usage: Usage | None
    """What is billed, with any estimate. None if the provider sent nothing."""
    estimated: Usage | None
    """The part of `usage` that the provider did not report."""
    cost: Cost | None
    """None if there is no usage, or if the price is unknown."""
    cause: str | None = None
    """The failure's message, where that cannot quote a prompt."""


@dataclass(slots=True)
class CallRecord:
    id: str
    api: ApiName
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
    attempts: list[AttemptRecord]
    traceparent: str | None = None

    @property
    def outcome(self) -> Outcome:
        if self.failure is None:
            return "ok"
        return "aborted" if self.failure is FailureCode.ABORTED else "error"
