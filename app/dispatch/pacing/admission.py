"""Gets one choice of a call a permit for each of its attempts, at the first target with room."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from adapters import Failure
from app.call.call import Call, now
from app.config.routes import Target
from app.dispatch.pacing.pacer import Pacer
from app.dispatch.pacing.permit import Permit
from app.dispatch.pacing.place import Place
from app.dispatch.pacing.queue import RouteQueue
from app.dispatch.pacing.wait import TimeLimit, Wait
from app.dispatch.running import ABANDONED
from app.dispatch.targets import TargetState


class Option(NamedTuple):
    """A target that the call could use."""

    target: Target
    state: TargetState
    not_before: float | None = None
    """The end of the call's own backoff, if that is still to come."""
    is_patient: bool = False
    """The call waits for it without a timeout."""


class TurnedAwayError(Exception):
    def __init__(self, failures: dict[Target, Failure]) -> None:
        self.failures = failures


class Admission:
    """It must be closed."""

    def __init__(self, call: Call[Any, Any], deadline: float) -> None:
        self._call = call
        self._deadline = deadline
        self._places: dict[Pacer, Place] = {}
        self._permits: list[Permit] = []
        self._waited_s = 0.0

    def at_once(self, target: Target, state: TargetState) -> Permit | None:
        """The way of most calls: nobody waits, nothing is configured, and the target has room."""
        queue = state.queue
        if queue.waiting or queue.limiter.applies_to(target.model):
            return None
        place, moment = self._place(target, state), now()
        ready_at, key = place.best_key(moment)
        return self._issue(place, queue, key) if ready_at <= moment else None

    async def in_turn(self, options: Sequence[Option], *, may_wait: bool = True) -> Permit:
        """Prefers the earlier options. Raises `TurnedAwayError` if no turn can come in time."""
        began = now()
        wait = Wait(len(options), self._issue)
        # A call that is alone may try a target that is thought full, but rather takes another.
        ready = [option for option in options if option.not_before is None]
        ready.sort(key=self._is_thought_full)
        later = [option for option in options if option.not_before is not None]
        try:
            for option in ready:
                if not wait.permit:
                    await self._join(wait, option, began)
            if may_wait and not wait.permit and wait.is_queued:
                await self._stay(wait, ready[0], later, began)
        finally:
            wait.leave_all()
        if not wait.permit:
            raise TurnedAwayError(wait.failures())
        return wait.permit

    def close(self) -> None:
        for place in self._places.values():
            place.depart()
        for permit in self._permits:
            permit.release(ABANDONED, None)

    async def _stay(self, wait: Wait, first: Option, later: list[Option], began: float) -> None:
        series = first.state.series
        series.queued.inc()
        try:
            while not wait.permit and wait.is_queued:
                is_time = await wait.until(later[0].not_before if later else None)
                if is_time and not wait.permit:
                    await self._join(wait, later.pop(0), began)
        finally:
            self._waited_s += now() - began
            series.queued.dec()
            series.count_queue_wait(now() - began)

    async def _join(self, wait: Wait, option: Option, began: float) -> None:
        place = self._place(option.target, option.state)
        place.arrive()
        place.look_around()
        timeout_ms = option.target.route.adapter.settings.queue_timeout_ms
        limit = min(
            TimeLimit(began + timeout_ms / 1000 - self._waited_s, "queue_timeout_ms", timeout_ms),
            TimeLimit(self._deadline, "deadline_ms", self._call.table.config.deadline_ms),
        )
        place.gives_up_at = math.inf if option.is_patient else limit.at
        await wait.join(place, option.state.queue, limit)

    def _is_thought_full(self, option: Option) -> bool:
        place = self._place(option.target, option.state)
        place.look_around()
        return not place.had_company and place.best_key(now()).ready_at > now()

    def _place(self, target: Target, state: TargetState) -> Place:
        pacer = state.pacer
        if pacer not in self._places:
            self._places[pacer] = Place(self._call, target, pacer)
        return self._places[pacer]

    def _issue(self, place: Place, queue: RouteQueue, key: int) -> Permit:
        for other in self._places.values():
            if not (other is place or other.is_running):
                other.depart()
        place.arrive()
        permit = Permit(place, queue, key)
        if self._permits:
            self._permits = [one for one in self._permits if not one.is_released]
        self._permits.append(permit)
        return permit
