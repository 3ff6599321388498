"""An attempt's leave to send. What comes back through it is learnt."""

import time
from collections.abc import Mapping, Sequence
from typing import Final

from adapters import Failure, FailureCode, Usage
from adapters.toolkit import request_id_in
from app.call.call import now
from app.dispatch.pacing.headers import read_headers
from app.dispatch.pacing.limiter import Charge
from app.dispatch.pacing.place import Place
from app.dispatch.pacing.queue import RouteQueue, ask_of

_BAD_KEY: Final = (FailureCode.AUTH, FailureCode.QUOTA, FailureCode.MISSING_CREDENTIAL)


class Permit:
    """The `Sender` of its attempt's requests. It must be released."""

    def __init__(self, place: Place, queue: RouteQueue, key: int) -> None:
        self.pacer = place.pacer
        self.key_index = key
        self.is_released = False
        self.has_other_key = False
        """The failure was the key's, and the pool has one that this call has not tried."""
        self.next_keys_limit: Failure | None = None
        """Or else the 429 that the next key, maybe this one, gave the call. It sets the wait."""
        self.waits_with_others = False
        """The failure was a rate limit that other calls have met too."""
        self.request_id: str | None = None
        """The provider's id of the latest request."""
        self._place = place
        self._queue = queue
        self._quota = place.quota_of(key)
        self._request = self._quota.send(place.size.in_unit, now())
        self._charges: Sequence[Charge] = ()
        if queue.limiter.limits:
            self._charges = queue.limiter.charge(ask_of(place, queue.limiter))
        place.is_running = True

    def on_response(self, status: int, headers: Mapping[str, str]) -> None:
        if self.is_released:
            return
        self.request_id = request_id_in(headers)
        moment = now()
        self._quota.answer(self._request, read_headers(headers, time.time()), moment)
        if status < 300:
            self._quota.accept(self._request, moment)
            # After an error, nothing may move before `release` has said what the error means.
            self._queue.advance()

    def release(self, failure: Failure | None, usage: Usage | None) -> None:
        """Only the first time counts."""
        if self.is_released:
            return
        self.is_released, self._place.is_running = True, False
        moment = now()
        self._quota.answer(self._request, (), moment)
        if failure:
            self._learn_from(failure, moment)
        else:
            self._quota.accept(self._request, moment)
            self.pacer.answers += 1
            if usage:
                self.pacer.note_usage(usage)
        if self._charges:
            self._queue.settle(self._charges, usage.total_tokens if usage else 0)
        # Timers and connections keep the context that they began in, which must hold no prompt.
        del self._place, self._request
        self._queue.advance()

    def _learn_from(self, failure: Failure, moment: float) -> None:
        place, hint_s = self._place, (failure.provider_retry_after_ms or 0) / 1000
        if failure.code is FailureCode.RATE_LIMIT and not failure.permanent:
            self._quota.limit(self._request, hint_s, moment)
            place.note_limited(self.key_index, failure, hint_s, moment)
            self._look_for_key(moment)
        elif failure.code in _BAD_KEY:
            self._quota.set_aside(hint_s, moment)
            if len(place.keys) > 1 and self.key_index in place.keys:
                place.keys.remove(self.key_index)
                self._look_for_key(moment)
        elif failure.code is FailureCode.SERVER and hint_s:
            self._quota.pause(hint_s, moment)

    def _look_for_key(self, moment: float) -> None:
        """Only the key that the call would get next counts. Any other is set aside or fuller."""
        place = self._place
        key = place.best_key(moment).key
        self.next_keys_limit = place.rate_limit_of(key, moment)
        self.has_other_key = self.next_keys_limit is None
        self.waits_with_others = place.had_company and not place.is_singled_out
