"""The calls that wait because running calls have reserved the rest of their budget."""

import asyncio
from collections import OrderedDict
from contextlib import AbstractContextManager, suppress
from typing import Any, Final, TypeAlias

from app.access.accounts import Accounts, Reservations
from app.access.allowance import BudgetReservedError
from app.call.call import Call, now
from app.call.refusal import RefusalError
from app.meter.series import Series
from app.store.storage import SYNC_S

_Line: TypeAlias = OrderedDict[asyncio.Event, None]
AbortScope: TypeAlias = AbstractContextManager[None]

# A client that sends one call after another must not be refused because another worker has not
# yet said that the last one has ended.
_SHORTEST_WAIT_S: Final = 2 * SYNC_S
_CAUSE: Final = (
    "Calls in flight have reserved the rest of this key's or its team's budget, {}. "
    "Try again when they have ended. A call with a lower `max_tokens` reserves less."
)


class BudgetQueue:
    """A line for each key. Only the first in a line asks, so its calls keep their order."""

    def __init__(self, accounts: Accounts) -> None:
        self._accounts = accounts
        self._lines: dict[str, _Line] = {}
        self._waiting = 0

    async def admit(
        self, call: Call[Any, Any], turn: asyncio.Event | None = None
    ) -> Reservations | None:
        """None if the call must wait. It may ask only if `turn` is first, or there is no line."""
        line = self._lines.get(call.caller.name)
        if line and next(iter(line)) is not turn:
            return None
        try:
            return await self._accounts.admit(call)
        except BudgetReservedError:
            return None

    async def admit_in_turn(
        self, call: Call[Any, Any], series: Series, abort_scope: AbortScope
    ) -> Reservations:
        name, turn, began = call.caller.name, asyncio.Event(), now()
        # As in a route's queue, a line may be as long as the room that is left.
        if len(self._lines.get(name, ())) > call.table.config.max_calls_in_flight - self._waiting:
            raise _refusal("and too many calls are waiting for it (`max_calls_in_flight`)")
        line = self._lines.setdefault(name, OrderedDict())
        line[turn] = None
        self._waiting += 1
        series.queued.inc()
        try:
            return await self._wait(call, line, turn, abort_scope)
        finally:
            series.queued.dec()
            series.count_queue_wait(now() - began)
            self._waiting -= 1
            del line[turn]
            if line:
                next(iter(line)).set()
            else:
                del self._lines[name]

    def look_again(self) -> None:
        """A reservation has ended. Keys of one team share a budget, so any line may move."""
        for line in self._lines.values():
            next(iter(line)).set()

    async def _wait(
        self, call: Call[Any, Any], line: _Line, turn: asyncio.Event, abort_scope: AbortScope
    ) -> Reservations:
        timeout_ms = max([one.route.adapter.settings.queue_timeout_ms for one in call.targets])
        gives_up_at = now() + max(timeout_ms / 1000, _SHORTEST_WAIT_S)
        while True:
            turn.clear()
            is_first = next(iter(line)) is turn
            if (reservations := await self.admit(call, turn)) is not None:
                return reservations
            if (left_s := gives_up_at - now()) <= 0:
                raise _refusal(f"for longer than {timeout_ms} ms (`queue_timeout_ms`)")
            # Only this is aborted, so that no reservation is lost on the way to its call.
            with abort_scope, suppress(TimeoutError):
                # The end of another worker's call is seen only by asking.
                async with asyncio.timeout(min(left_s, SYNC_S) if is_first else left_s):
                    await turn.wait()


def _refusal(detail: str) -> RefusalError:
    return RefusalError("rate_limit_exceeded", _CAUSE.format(detail), retry_after_s=1)
