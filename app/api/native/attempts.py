"""The native stream, with the events that `x-weir-events: attempts` adds."""

from msgspec import Struct
from msgspec.structs import replace

from adapters import Failure, Usage
from app.api.native.encode import NativeEncoder, event_of
from app.call.events import AttemptBegan, AttemptChosen, AttemptDiscarded, AttemptEnded, CallEvent


class _Event(Struct, rename="camel", omit_defaults=True):
    attempt: int


class _Start(_Event, tag="attempt-start"):
    model: str


class _Output(_Event, tag="attempt-output"):
    """The blocks that follow are this attempt's."""


class _Discard(_Event, tag="attempt-discard"):
    """Its blocks are no part of the answer."""


class _End(_Event, tag="attempt-end"):
    duration_ms: int
    failure: Failure | None = None
    usage: Usage | None = None
    estimated: bool = False
    cost: float | None = None


class AttemptsEncoder(NativeEncoder):
    def __init__(self, *, has_middleware: bool) -> None:
        super().__init__()
        self._has_middleware = has_middleware
        self._latest: dict[str, int] = {}
        """By target. Two attempts that race never have the same one."""
        self._chosen = 0

    def encode(self, event: CallEvent, choice: int) -> bytes:
        return super().encode(event, choice) or self._tell(event)

    def _tell(self, event: CallEvent) -> bytes:
        if isinstance(event, AttemptBegan):
            self._latest[event.target.name] = event.number
            return event_of(_Start(event.number, event.target.name))
        if isinstance(event, AttemptEnded):
            return event_of(self._end_of(event))
        if isinstance(event, AttemptDiscarded) and self._chosen:
            return event_of(_Discard(self._chosen))
        # An answer from the cache, or from middleware, has no attempt.
        if isinstance(event, AttemptChosen) and event.target.name in self._latest:
            self._chosen = event.number or self._latest[event.target.name]
            return event_of(_Output(self._chosen))
        return b""

    def _end_of(self, ended: AttemptEnded) -> _End:
        record, failure = ended.record, ended.failure
        if failure and self._has_middleware:
            # Middleware may guard what a client is told, and it has not seen the provider's words.
            failure = replace(failure, message=record.cause or "The attempt failed.")
        return _End(
            ended.number,
            round(record.duration_s * 1000),
            failure,
            record.usage,
            estimated=record.estimated is not None,
            cost=record.cost.usd if record.cost else None,
        )
