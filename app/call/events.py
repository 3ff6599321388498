"""What happens while a call runs, and the sink that hears of it."""

from dataclasses import dataclass
from typing import Protocol, TypeAlias

from adapters import BlockEnd, BlockStart, Delta, Failure, UnknownFields, Usage
from app.call.operations import Result
from app.call.outcome import Answered, Outcome
from app.call.records import AttemptRecord
from app.config.routes import Target


@dataclass(frozen=True, slots=True)
class AttemptChosen:
    """The blocks that follow are this target's."""

    target: Target
    usage: Usage | None = None
    """What the provider has counted so far."""
    unknown: UnknownFields | None = None
    """What it has said so far that Weir does not read."""
    number: int | None = None
    """That of its `AttemptBegan`. Without one, it is the target's latest attempt."""


@dataclass(frozen=True, slots=True)
class AttemptDiscarded:
    """The blocks so far, all of them reasoning and all ended, are no part of the answer."""


@dataclass(frozen=True, slots=True)
class AttemptBegan:
    """Like `AttemptEnded`, it is sent only for a call that `reports_attempts`."""

    number: int
    """From 1, in the order that they begin."""
    target: Target


@dataclass(frozen=True, slots=True)
class AttemptEnded:
    number: int
    record: AttemptRecord
    failure: Failure | None


AttemptEvent: TypeAlias = AttemptBegan | AttemptChosen | AttemptDiscarded | AttemptEnded
CallEvent: TypeAlias = AttemptEvent | BlockStart | Delta | BlockEnd
"""Usage and the finish are no events: the outcome has them."""


class Sink(Protocol[Result]):
    """Where a call's events and its outcome go."""

    full: bool
    """The reader is behind. Nothing more should be fetched for it until `drain` returns."""

    def send(self, event: CallEvent, choice: int) -> None: ...

    async def drain(self) -> None: ...

    def mute(self) -> None:
        """The call is being aborted. Later events are thrown away, and hold nothing up."""

    async def prepare(self, answered: Answered[Result]) -> None:
        """Encodes the end, but sends none of it. Raising here still fails the call."""

    def end(self, outcome: Outcome[Result]) -> None:
        """The call is on record, so its client may now hear of the end."""
