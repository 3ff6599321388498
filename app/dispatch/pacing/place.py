"""One choice of a call at one target: its keys, its lane, and what it has met there."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Final, NamedTuple

from msgspec.structs import replace

from adapters import Failure
from app.call import routing
from app.call.call import Call
from app.config.routes import Target
from app.dispatch.pacing.fair import LaneName
from app.dispatch.pacing.pacer import Pacer, Size
from app.dispatch.pacing.quota import Quota

# A request that is refused whatever the quota must not hold up its lane.
_TIMES_IN_FRONT: Final = 2
_TIMES_PASSED_BY: Final = 4


class KeyChoice(NamedTuple):
    ready_at: float
    key: int


class _RateLimit(NamedTuple):
    failure: Failure
    at: float


class Place:
    """One choice of a call at one target, through all of its attempts there."""

    def __init__(self, call: Call[Any, Any], target: Target, pacer: Pacer) -> None:
        self.call = call
        self.target = target
        self.pacer = pacer
        self.size = Size(call, pacer)
        self._sources: Sequence[object] = target.route.adapter.settings.key_sources or [None]
        self.keys = _keys_in_order(call, self._sources)
        """Without those that have refused this call for good."""
        self._rate_limits: dict[int, _RateLimit] = {}
        """The latest 429 that each key has given this call."""
        self._times_limited = self._times_passed_by = 0
        self._answers_when_limited = pacer.answers
        self.is_running = False
        self.had_company = False
        """It stays so, or the last call of a flood would fail where the others have waited."""
        self.gives_up_at = math.inf
        self.on_turn: Callable[[int | None], None] | None = None
        """While it is queued: takes the key to use, or None if its turn cannot come in time."""

    @property
    def lane(self) -> LaneName:
        return LaneName(self.call.caller.name, self.target.model, self.call.is_low_priority)

    @property
    def is_sent_back(self) -> bool:
        """By a 429. It has had its wait, so it goes to the front of its lane."""
        return 0 < self._times_limited <= _TIMES_IN_FRONT

    @property
    def is_singled_out(self) -> bool:
        """It keeps drawing 429s while others are answered, so waiting is unlikely to help it."""
        return self._times_passed_by > _TIMES_PASSED_BY

    def quota_of(self, key: int) -> Quota:
        return self.pacer.quotas[self._sources[key]]

    def rate_limit_of(self, key: int, now: float) -> Failure | None:
        """The 429 that it gave this call, with what is left of the hint."""
        if key not in self._rate_limits:
            return None
        failure, at = self._rate_limits[key]
        if not failure.provider_retry_after_ms:
            return failure
        left_ms = failure.provider_retry_after_ms - math.floor((now - at) * 1000)
        return replace(failure, provider_retry_after_ms=max(left_ms, 0))

    def note_limited(self, key: int, failure: Failure, hint_s: float, now: float) -> None:
        self._rate_limits[key] = _RateLimit(failure, now)
        self._times_limited += 1
        self._times_passed_by += self.pacer.answers > self._answers_when_limited
        self._answers_when_limited = self.pacer.answers
        self.look_around()
        self.had_company |= now < self.pacer.crowded_until
        self.note_no_room(now + hint_s)

    def arrive(self) -> None:
        self.pacer.present[self] = self.call

    def depart(self) -> None:
        self.pacer.present.pop(self, None)

    def look_around(self) -> None:
        if not self.had_company:
            self.had_company = any(other is not self.call for other in self.pacer.present.values())

    def note_no_room(self, until: float) -> None:
        if self.had_company:
            self.pacer.crowded_until = max(self.pacer.crowded_until, until)

    def best_key(self, now: float) -> KeyChoice:
        """The conversation's own key if it has room, else the next that has, else the soonest."""
        cost = self.size.in_unit
        if len(self.keys) == 1:
            return KeyChoice(self.quota_of(self.keys[0]).ready_at(cost), self.keys[0])
        keys = self._usable_keys(now)
        choices = [KeyChoice(max(self.quota_of(key).ready_at(cost), now), key) for key in keys]
        return min(choices, key=lambda one: (one.ready_at, one.key in self._rate_limits))

    def turn(self, now: float) -> KeyChoice:
        """Like `best_key`, but a call that is alone need not wait."""
        choice = self.best_key(now)
        return choice if self.had_company else KeyChoice(now, choice.key)

    def earliest_at(self, calls_ahead: int, now: float) -> float:
        if not self.had_company:
            return now
        keys, cost = self._usable_keys(now), self.size.in_unit
        return min([self.quota_of(key).earliest_at(cost, calls_ahead // len(keys)) for key in keys])

    def _usable_keys(self, now: float) -> list[int]:
        good = [key for key in self.keys if self.quota_of(key).set_aside_until <= now]
        return good or self.keys


def _keys_in_order(call: Call[Any, Any], sources: Sequence[object]) -> list[int]:
    """A conversation stays on one key, since a provider's prompt cache may belong to the key."""
    if len(sources) == 1:
        return [0]
    affinity = routing.affinity_of(call.operation, call.options)
    return sorted(range(len(sources)), key=lambda key: routing.rank(affinity, str(sources[key])))
