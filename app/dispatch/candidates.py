"""The targets of one call, as it has found them: which is next, and why the call has failed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from msgspec.structs import replace

from adapters import Failure, LlmError, Repair, RetryPolicy
from app.call.call import Call, now
from app.call.records import SkippedTarget, SkipReason
from app.config.routes import Target
from app.dispatch.decision import Abandon, GiveUp, Retry, Step
from app.dispatch.running import RunningCall
from app.dispatch.targets import TargetState, TargetStates

MayAsk: TypeAlias = Callable[[Target, tuple[Repair, ...]], bool]
"""After a failure, whether a target can do what is left of the work."""


class RetryLaterError(LlmError):
    """The wait is too long for Weir, so the client gets it."""


@dataclass(slots=True, eq=False)
class Candidate:
    """All choices of the call share it."""

    target: Target
    state: TargetState
    repairs: tuple[Repair, ...]
    attempts: int = 0
    retries: int = 0
    cut_answers: int = 0
    ready_at: float = float("-inf")
    failure: Failure | None = None
    step: Step | None = None

    @property
    def policy(self) -> RetryPolicy:
        return self.target.route.adapter.provider_retry_policy(self.target.route.name)

    @property
    def may_recover(self) -> bool:
        """Its failure is of a kind that goes away, such as a rate limit."""
        step = self.step
        return isinstance(step, Retry) or (isinstance(step, Abandon) and step.exhausted)


class Candidates:
    def __init__(
        self, states: TargetStates, call: Call[Any, Any], running: RunningCall[Any]
    ) -> None:
        self.deadline = running.started + call.table.config.deadline_ms / 1000
        self.had_empty_answer = False
        self._skipped = running.skipped
        self._failure: Failure | None = None
        self._ruled_out: dict[Candidate, SkipReason] = {}
        self._all = []
        for target in call.targets:
            state = states.of(target, call.table)
            self._all.append(Candidate(target, state, state.repairs))
        for target in call.destination.targets:
            if target not in call.targets:
                self._skipped.append(SkippedTarget(target.name, "other_model"))

    def in_turn(self, previous: Candidate | None, may_ask: MayAsk | None) -> list[Candidate]:
        """Those that may be asked, or else raises the call's failure.

        Untried targets come first, so that an alias fails over before it sleeps.
        """
        if self._failure:
            raise LlmError(self._failure)
        if len(self._all) == 1 and previous is None and self._all[0].step is None:
            # As for most calls, there is nothing to choose from.
            return self._all
        moment = now()
        left = [one for one in self._all if not isinstance(one.step, Abandon)]
        left.sort(key=lambda one: one.ready_at)
        self._ruled_out = self._rule_out(left, may_ask) if previous else {}
        able = [one for one in left if one not in self._ruled_out]
        healthy = [one for one in able if one.state.circuit.admits(moment)] or able
        for one in left[: left.index(healthy[0])] if healthy else left:
            self._note_skipped(one, self._ruled_out.get(one, "circuit_open"))
        if not healthy:
            raise self.failure_of_call(self._most_telling(previous or self._all[-1]))
        return healthy

    def for_hedge(self, slow: Candidate) -> list[Candidate]:
        """The other targets that could be asked right now."""
        moment = now()
        if moment >= self.deadline:
            return []
        left = [one for one in self._all if one is not slow and not isinstance(one.step, Abandon)]
        ready = [one for one in left if one.ready_at <= moment and one.state.circuit.admits(moment)]
        return sorted(ready, key=lambda one: one.ready_at)

    def turn_away(self, candidate: Candidate, failure: Failure) -> None:
        """Its queue has no room in time. What the provider has said is kept."""
        if candidate.failure:
            failure = replace(failure, message=f"{failure.message} {candidate.failure.message}")
        candidate.failure = failure
        candidate.step = Abandon(exhausted=True, client_may_retry=True)
        self._note_skipped(candidate, "no_room")

    def note_passed_over(self, chosen: Candidate) -> None:
        for one in self._all[: self._all.index(chosen)]:
            if not one.attempts:
                is_healthy = one.state.circuit.admits(now())
                reason: SkipReason = "no_room" if is_healthy else "circuit_open"
                self._note_skipped(one, self._ruled_out.get(one, reason))

    def failure_of_call(self, telling: Candidate) -> LlmError:
        """Made once, though several choices may come to the end of the road."""
        if self._failure is None:
            messages = []
            for one in self._all:
                if one.failure:
                    messages.append(f"{one.target.name}: {one.failure.message}")
                    if one.attempts and one.may_recover and not isinstance(telling.step, GiveUp):
                        one.state.series.count_exhaustion(one.failure.code)
            assert telling.failure is not None
            self._failure = replace(telling.failure, message="\n".join(messages))
        is_passed_on = isinstance(telling.step, Abandon) and telling.step.client_may_retry
        return RetryLaterError(self._failure) if is_passed_on else LlmError(self._failure)

    def _rule_out(
        self, left: list[Candidate], may_ask: MayAsk | None
    ) -> dict[Candidate, SkipReason]:
        """Those that may not follow a failed attempt."""
        reasons: dict[Candidate, SkipReason] = {}
        for one in left:
            if now() >= self.deadline and one.policy.mode != "always":
                reasons[one] = "deadline"
            elif may_ask and not may_ask(one.target, one.repairs):
                reasons[one] = "cannot_continue"
        return reasons

    def _note_skipped(self, candidate: Candidate, reason: SkipReason) -> None:
        """It would have had its turn before the one that was chosen."""
        name = candidate.target.name
        if not candidate.attempts and all(one.model != name for one in self._skipped):
            self._skipped.append(SkippedTarget(name, reason))

    def _most_telling(self, latest: Candidate) -> Candidate:
        """A rate limit or an outage says more than a fallback's lack of a key or of an option."""
        return next((one for one in (latest, *self._all) if one.may_recover), latest)
