"""The attempts at one choice of a call: when each is made, and what follows a failure."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any, Final, Generic, TypeAlias, TypeVar

from msgspec import Struct

from adapters import Failure, FailureCode, LlmError, LlmRuntime, Repair
from adapters.toolkit import current_sender
from app.call.call import Call, now
from app.config.routes import Target
from app.dispatch.attempt import Attempt
from app.dispatch.candidates import Candidate, Candidates, MayAsk
from app.dispatch.circuit import blames_target
from app.dispatch.decision import Abandon, GiveUp, Retry, Situation, Step, decide
from app.dispatch.hedge import Race
from app.dispatch.running import ABANDONED, RunningCall
from app.dispatch.targets import TargetStates
from app.dispatch.turns import Turn, Turns

T = TypeVar("T")
MakeAttempt: TypeAlias = Callable[[Target, tuple[Repair, ...]], Attempt[Any, T]]

_EMPTY: Final = Failure(FailureCode.EMPTY_RESPONSE, "The answer was empty.")
_LOOK_FOR_HEDGE_S: Final = 0.25


@dataclass(frozen=True)
class Dispatcher:
    """What the calls of one worker share."""

    runtime: LlmRuntime
    targets: TargetStates
    random: Random
    is_traced: bool = False


class _Done(Struct, Generic[T]):
    result: T


class Schedule:
    def __init__(
        self, dispatcher: Dispatcher, call: Call[Any, Any], running: RunningCall[Any]
    ) -> None:
        self.call = call
        self.running = running
        self.random = dispatcher.random
        self.candidates = Candidates(dispatcher.targets, call, running)

    def until_answered(
        self, make: MakeAttempt[T], may_ask: MayAsk | None = None
    ) -> Coroutine[None, None, T]:
        """Gets one choice its answer. Raises the call's failure once no attempt may follow."""
        return _Choice(self, Turns(self.call, self.candidates, may_ask), make).until_answered()


class _Choice(Generic[T]):
    def __init__(self, schedule: Schedule, turns: Turns, make: MakeAttempt[T]) -> None:
        self._call, self._running = schedule.call, schedule.running
        self._random, self._candidates = schedule.random, schedule.candidates
        self._turns = turns
        self._make = make
        self._failed: list[Candidate] = []
        """The targets that have failed this choice, the latest last."""
        self._is_continuation = False
        self._hedge_ms = self._call.destination.hedge_ms
        self._race: Race[Turn, _Done[T] | None] | None = None

    async def until_answered(self) -> T:
        try:
            while True:
                turn = await self._turns.next(self._failed[-1] if self._failed else None)
                if self._hedge_ms:
                    done = await self._hedged(turn, self._hedge_ms / 1000)
                else:
                    done = await self._attempt(turn)
                if done:
                    return done.result
        finally:
            self._turns.close()

    async def _hedged(self, first: Turn, after_s: float) -> _Done[T] | None:
        """While just one attempt runs and is silent, another target is asked too."""
        try:
            async with Race[Turn, _Done[T] | None]() as self._race:
                race, wait_s = self._race, after_s
                race.start(first, self._attempt(first))
                while race.runners:
                    may_hedge = len(race.runners) == 1 and not race.is_won
                    results = await race.next_results(wait_s if may_hedge else None)
                    if done := next(filter(None, results), None):
                        return done
                    # From now on, the one that is left has been silent for long enough.
                    wait_s = 0 if results else _LOOK_FOR_HEDGE_S
                    if may_hedge and not results and not race.is_won:
                        await self._start_hedge(race)
                return None
        finally:
            self._race = None

    async def _start_hedge(self, race: Race[Turn, _Done[T] | None]) -> None:
        ((slow, task),) = race.runners.items()
        if turn := await self._turns.for_hedge(slow.candidate):
            if race.is_won or task.done():
                turn.permit.release(ABANDONED, None)
            else:
                slow.candidate.state.series.count_hedge()
                race.start(turn, self._attempt(turn, is_hedge=True))

    def _claim(self, turn: Turn, attempt: Attempt[Any, T]) -> None:
        if self._race and self._race.claim(turn):
            self._running.prefer(attempt)
            attempt.win()

    async def _attempt(self, turn: Turn, *, is_hedge: bool = False) -> _Done[T] | None:
        """None if it fails, and another may follow."""
        candidate = turn.candidate
        attempt = self._make(candidate.target, candidate.repairs)
        self._running.begin(attempt)
        if self._race:
            attempt.on_output = partial(self._claim, turn)
        if self._failed and not is_hedge:
            self._count_move(candidate)
        try:
            return _Done(await self._run(attempt, turn))
        except LlmError as error:
            self._plan(turn, attempt, turn.permit.next_keys_limit or error.failure)
        self._is_continuation = attempt.is_continued
        if attempt.is_continued:
            # Only one attempt at a time can go on from the client's text.
            self._hedge_ms = None
        self._failed = [*(one for one in self._failed if one is not candidate), candidate]
        return None

    async def _run(self, attempt: Attempt[Any, T], turn: Turn) -> T:
        """However the attempt ends, it is metered, and its target's state hears of it."""
        candidate, permit = turn
        state, repairs = candidate.state, candidate.repairs
        candidate.attempts += 1
        state.series.in_flight.add(1)
        is_probe = state.circuit.enter(attempt.started)
        failure: Failure | None = ABANDONED
        attempt.permit = permit
        sender = current_sender.set(permit)
        try:
            result = await attempt.run()
            if attempt.is_empty and self._retries_empty_answer(turn, attempt):
                raise LlmError(_EMPTY)
            self._claim(turn, attempt)
            failure = None
            return result
        except LlmError as error:
            failure = error.failure
            raise
        finally:
            current_sender.reset(sender)
            attempt.on_output = None
            state.series.in_flight.add(-1)
            if is_probe:
                state.circuit.end_probe()
            record = self._running.end(attempt, failure)
            permit.release(failure, record.usage)
            # The loser of a race was only slower than another target.
            is_hanging = record.is_stalled and not (self._race and self._race.is_won)
            if failure is None:
                state.circuit.close()
                if repairs:
                    state.remember(repairs)
            elif is_hanging or self._blames_target(failure, attempt, turn):
                state.circuit.fail(attempt.target.route.circuit, now())
            state.series.count_attempt(record)

    def _plan(self, turn: Turn, attempt: Attempt[Any, object], failure: Failure) -> None:
        """Raises the call's failure if no other attempt may follow."""
        candidate = turn.candidate
        candidate.cut_answers += attempt.first_output is not None and not attempt.is_continued
        self._candidates.had_empty_answer |= failure.code is FailureCode.EMPTY_RESPONSE
        if attempt.repair:
            step: Step = Retry(0)
            candidate.repairs = tuple(dict.fromkeys([*candidate.repairs, attempt.repair]))
        else:
            step = self._decide(turn, failure, attempt)
        if isinstance(step, GiveUp) and self._race and self._race.has_rival(turn):
            step = Abandon()
        # What another choice has abandoned stays abandoned.
        if isinstance(step, Retry) and isinstance(candidate.step, Abandon):
            return
        candidate.failure, candidate.step = failure, step
        if isinstance(step, GiveUp):
            raise self._candidates.failure_of_call(candidate)
        if isinstance(step, Retry) and not attempt.repair:
            candidate.retries += step.counts and not attempt.is_continued
            candidate.ready_at = max(candidate.ready_at, now() + step.wait_s)

    def _decide(self, turn: Turn, failure: Failure, attempt: Attempt[Any, object]) -> Step:
        candidate, permit = turn
        situation = Situation(
            retries=candidate.retries,
            cut_answers=candidate.cut_answers,
            committed=attempt.is_committed,
            is_continued=attempt.is_continued,
            has_other_key=permit.has_other_key,
            waits_with_others=permit.waits_with_others,
            time_left_s=self._candidates.deadline - now(),
            jitter=self._random.uniform(-1, 1),
        )
        return decide(failure, candidate.policy, situation)

    def _retries_empty_answer(self, turn: Turn, attempt: Attempt[Any, object]) -> bool:
        if self._candidates.had_empty_answer or isinstance(turn.candidate.step, Abandon):
            return False
        return isinstance(self._decide(turn, _EMPTY, attempt), Retry)

    def _blames_target(self, failure: Failure, attempt: Attempt[Any, object], turn: Turn) -> bool:
        """A target that is busy, or has one bad key among several, is not broken."""
        if attempt.repair or turn.permit.has_other_key or turn.permit.waits_with_others:
            return False
        is_chosen = self._call.destination.name == attempt.target.name
        return blames_target(failure, client_chose_model=is_chosen)

    def _count_move(self, candidate: Candidate) -> None:
        previous = self._failed[-1]
        if previous.failure and candidate is not previous:
            previous.state.series.count_failover(previous.failure.code)
        if candidate in self._failed and candidate.failure and isinstance(candidate.step, Retry):
            candidate.state.series.count_retry(candidate.failure.code, candidate.step.wait_s)
        if self._is_continuation:
            previous.state.series.count_continuation()
