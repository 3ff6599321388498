"""What a worker has learnt of one target's quotas."""

import math
from collections import defaultdict
from typing import Any, Final, assert_never

from adapters import Usage
from app.call.call import Call
from app.dispatch.pacing.headers import Unit
from app.dispatch.pacing.quota import Quota

_SMOOTHING: Final = 0.2


class Pacer:
    def __init__(self) -> None:
        self.quotas: defaultdict[object, Quota] = defaultdict(Quota)
        """By where the key is read from. After a reload, another key may have its index."""
        self.present: dict[object, Call[Any, Any]] = {}
        """The calls that are running here, or waiting to, by their places."""
        self.crowded_until = -math.inf
        """Several calls have used up the quota, so one that it refuses waits as they did."""
        self.answers = 0
        self.uncached_share = 1.0
        self.typical_output: float | None = None

    def note_usage(self, usage: Usage) -> None:
        """Later calls are taken to be like the last few."""
        if usage.prompt_tokens:
            uncached = 1 - (usage.cache_read_tokens or 0) / usage.prompt_tokens
            self.uncached_share += _SMOOTHING * (uncached - self.uncached_share)
        typical = usage.output_tokens if self.typical_output is None else self.typical_output
        self.typical_output = typical + _SMOOTHING * (usage.output_tokens - typical)

    def forget(self) -> None:
        self.quotas.clear()
        self.crowded_until = -math.inf


class Size:
    """What a request counts for. Estimating a prompt takes time, so it is put off until asked."""

    def __init__(self, call: Call[Any, Any], pacer: Pacer) -> None:
        self._call = call
        self._uncached_share = pacer.uncached_share
        self._typical_output = pacer.typical_output

    def in_unit(self, unit: Unit) -> int:
        """As providers count it on arrival."""
        match unit:
            case "requests" | "output":
                return 1
            case "tokens":
                return max(self._call.prompt_estimate, self._max_tokens or 1)
            case "input":
                return math.ceil(self._call.prompt_estimate * self._uncached_share)
        assert_never(unit)

    @property
    def expected_tokens(self) -> int:
        known = [one for one in (self._max_tokens, self._typical_output) if one is not None]
        return self._call.prompt_estimate + round(min(known, default=0))

    @property
    def _max_tokens(self) -> int | None:
        return getattr(self._call.options, "max_tokens", None)
