"""A call while it runs: its attempts so far, its sink, and the way to stop it."""

from collections.abc import Awaitable, Callable
from typing import Any, Final, Generic, TypeAlias

from msgspec.structs import replace

from adapters import Failure, FailureCode, LlmError, Usage
from app.call.call import Call, now
from app.call.events import AttemptBegan, AttemptEnded, Sink
from app.call.headroom import Headroom
from app.call.operations import Options, Result
from app.call.records import AttemptRecord, CacheResult, CallRecord, Reused, SkippedTarget, Spend
from app.config.routes import Target
from app.dispatch.abort import AbortScope
from app.dispatch.attempt import Attempt

ABANDONED: Final = Failure(FailureCode.ABORTED, "The attempt was abandoned.")


class RunningCall(Generic[Result]):
    def __init__(self, call: Call[Any, Result], sink: Sink[Result]) -> None:
        self.call = call
        self.sink = sink
        self._client = sink
        """It hears of attempts directly, even while middleware has put its own sink in front."""
        self.started = now()
        self.skipped: list[SkippedTarget] = []
        self.headroom: list[Headroom] = []
        self.cache: CacheResult | None = None
        self.abort_scope = AbortScope()
        self._reused: Reused | None = None
        self._attempts: list[Attempt[Any, object] | AttemptRecord] = []
        """An attempt that has ended gives its place to its record, and so frees its output."""
        self._latest: dict[int, Attempt[Any, object]] = {}
        """Of each choice. Of two that race, the winner counts as the later."""
        self._index_of_latest: dict[int, int] = {}
        self._also_dropped: list[str] = []
        """By the attempts that a later one continues, or by a stage."""
        self._first_output: float | None = None

    @property
    def attempts_begun(self) -> int:
        return len(self._attempts)

    @property
    def is_waiting(self) -> bool:
        """No attempt is running, and none was answered."""
        return all(isinstance(one, AttemptRecord) and one.failure for one in self._attempts)

    @property
    def target(self) -> Target:
        """The one that was asked last."""
        if self._reused:
            return next(one for one in self.call.targets if one.name == self._reused.target)
        attempts = self._latest.values()
        return next(reversed(attempts)).target if attempts else self.call.targets[0]

    @property
    def dropped(self) -> list[str]:
        """What was left out of the request or weakened, for any of its choices."""
        if self._reused:
            return list(dict.fromkeys(self._reused.dropped))
        names = [*self._also_dropped]
        for attempt in self._latest.values():
            names += attempt.options.omissions.names
        if not self._latest:
            names += self.call.options.omissions.names
        return list(dict.fromkeys(names)) if names else names

    def writer_of(self, choice: int) -> int | None:
        """The number of the attempt that writes it now, from 1."""
        index = self._index_of_latest.get(choice)
        return None if index is None else index + 1

    def reuse(self, reused: Reused | None) -> None:
        """What the cache has for the call. With an answer, the call makes no attempt."""
        self.cache = "hit" if reused else "miss"
        self._reused = reused

    def return_to(self, call: Call[Any, Result], earlier: CallRecord) -> None:
        """Middleware passes on this answer or failure, though it may have asked again since."""
        if call is self.call:
            return
        self.call, self.cache = call, earlier.cache
        self._reused = replace(Reused.of(earlier), answer=earlier.answer)

    def note_dropped(self, name: str) -> None:
        """For a part of the finished answer that the client's API has no place for."""
        self._also_dropped.append(name)
        if self._reused:
            self._reused = replace(self._reused, dropped=[*self._reused.dropped, name])

    def begin(self, attempt: Attempt[Any, object]) -> None:
        """Raises `LlmError` once the call has been aborted."""
        if failure := self.abort_scope.failure:
            raise LlmError(failure)
        self._attempts.append(attempt)
        self.prefer(attempt)
        if self.call.reports_attempts:
            self._client.send(AttemptBegan(len(self._attempts), attempt.target), attempt.choice)

    def prefer(self, attempt: Attempt[Any, object]) -> None:
        """This one, which is still running, is now the one that writes its choice."""
        self._latest.pop(attempt.choice, None)
        self._latest[attempt.choice] = attempt
        self._index_of_latest[attempt.choice] = self._attempts.index(attempt)

    def end(self, attempt: Attempt[Any, object], failure: Failure | None) -> AttemptRecord:
        record = attempt.record(failure)
        index = self._attempts.index(attempt)
        self._attempts[index] = record
        if self.call.reports_attempts:
            self._client.send(AttemptEnded(index + 1, record, failure), attempt.choice)
        if attempt.is_continued:
            self._also_dropped += record.dropped
        if (output := attempt.first_output) is not None:
            self._first_output = min(output, self._first_output or output)
        return record

    def record(self, failure: Failure | None) -> CallRecord:
        """The call as if it ended now. An attempt that is still running counts as abandoned."""
        call, target, first_output = self.call, self.target, self._first_output
        attempts, writers, finish = [], [], None
        for index, attempt in enumerate(self._attempts):
            record = attempt if isinstance(attempt, AttemptRecord) else attempt.record(ABANDONED)
            attempts.append(record)
            is_latest = self._index_of_latest[record.choice] == index
            if is_latest or record.is_continued:
                writers.append(record)
            if is_latest and record.choice == 0:
                finish = record.finish
        answer, continuations = Spend.of(writers), len(writers) - len(self._latest)
        if reused := self._reused:
            finish, answer, continuations = reused.finish, reused.answer, reused.continuations
        elif answer.usage is None and not failure:
            # Middleware has answered by itself, perhaps after attempts that failed.
            answer = Spend(Usage(0, 0), is_estimated=False, cost_usd=0)
        return CallRecord(
            id=call.id,
            api=call.api,
            operation=call.operation.name,
            key_name=call.caller.name,
            requested=call.destination.name,
            provider=target.route.name,
            model=target.model,
            started_at=call.started_at,
            duration_s=now() - self.started,
            first_token_s=None if first_output is None else first_output - self.started,
            failure=failure.code if failure else None,
            finish=None if failure else finish,
            attempts=attempts,
            answer=answer,
            dropped=self.dropped,
            continuations=continuations,
            skipped=self.skipped,
            cache=self.cache,
            is_streamed=call.hold is not None,
            traceparent=call.traceparent,
            attribution=call.attribution,
        )

    def abort(self, reason: str, read_on_s: float = 0) -> None:
        """Stops the work, wherever it is. The call ends as `aborted`.

        What a stalled client has kept waiting may end in the provider's usage, which beats an
        estimate. `read_on_s` is the time to read that.
        """
        scope = self.abort_scope
        if scope.failure is None:
            scope.abort(Failure(FailureCode.ABORTED, reason), read_on_s if self.sink.full else 0)
            if scope.is_entered:
                self.sink.mute()


Handler: TypeAlias = Callable[[Call[Options, Result], RunningCall[Result]], Awaitable[Result]]
"""Does a call's work, or raises `LlmError`. A stage is a handler that wraps another."""
