"""One budget for the memory that a worker's requests take, from their first byte to their end.

Each request has a share, which grows as Weir learns what the request costs: with each piece of
its body, with the values in it, and with the choices or vectors that it asks for. Nothing is
reserved ahead, so a client cannot hold memory by announcing a body that it never sends.
"""

import asyncio
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Final

from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.intake import Intake
from app.call.refusal import RefusalError
from app.config.schema import Config

COPIES: Final = 3
"""A body is held as the client's text, as the provider's request, and on its way out."""
BYTES_PER_VALUE: Final = 256
"""A JSON value becomes an object, a part of the conversation and a part of the next request."""
# Larger shares leave an eighth of the budget to these, so that they cannot lock everyone out.
_SMALL_SHARE_BYTES: Final = 4 * 2**20
# So much of an answer never waits, so that a transcript is not held up by large pictures.
_SMALL_ANSWER_BYTES: Final = 256 * 2**10
_LOOK_FOR_ROOM_S: Final = 0.02

_current: Final[ContextVar["Share"]] = ContextVar("share")


class MemoryBudget:
    def __init__(self) -> None:
        self.used_bytes = 0
        self.uploads = 0
        self.intake = Intake()
        self.waiting_answers = asyncio.Lock()
        self.unhindered: Share | None = None
        """The one whose answer may go on without room."""
        # A large request is parsed in a thread.
        self.lock = threading.Lock()


class Share:
    """One request's part of the budget. It is `current_share()` inside its `with`."""

    def __init__(self, budget: MemoryBudget, config: Config) -> None:
        self.budget = budget
        self.config = config
        self.size = 0
        self.has_whole_answer = False
        self._limit = config.max_body_memory_bytes or max(8 * config.max_body_bytes, 2**29)
        self._holders = 1
        self._answer_bytes = 0

    def __enter__(self) -> None:
        self._token = _current.set(self)

    def __exit__(self, *exception: object) -> None:
        _current.reset(self._token)
        self._release()

    def hold(self) -> Callable[[], None]:
        """For a call that outlives its request. The share lasts until the result is called."""
        self._holders += 1
        return self._release

    def _release(self) -> None:
        with self.budget.lock:
            self._holders -= 1
            if not self._holders:
                self.budget.used_bytes -= self.size
                if self.budget.unhindered is self:
                    self.budget.unhindered = None

    @property
    def is_tight(self) -> bool:
        """So much is in use that an exact size is worth its cost."""
        return self.budget.used_bytes > self._limit // 8

    def take(self, size: int) -> None:
        with self.budget.lock:
            if self._holders:
                self.check_room(size)
                self.size += size
                self.budget.used_bytes += size

    async def take_for_answer(self, size: int) -> None:
        """An answer is paid for, so it waits for room where a request would be refused."""
        self._answer_bytes += size
        if self._answer_bytes > _SMALL_ANSWER_BYTES and self.budget.unhindered is not self:
            await self._wait_for_room(size)
        with self.budget.lock:
            if self._holders:
                self.size += size
                self.budget.used_bytes += size

    async def _wait_for_room(self, size: int) -> None:
        budget = self.budget
        async with budget.waiting_answers:
            # Half of the budget stays free for requests.
            while self._holders and budget.used_bytes + size > self._limit // 2:
                # One goes on, or answers that have partly arrived would wait for each other.
                # A slow client keeps that turn only while the memory is full.
                ahead = budget.unhindered
                if ahead is None or (ahead.has_whole_answer and budget.used_bytes < self._limit):
                    budget.unhindered = self
                    return
                await asyncio.sleep(_LOOK_FOR_ROOM_S)

    def check_room(self, size: int) -> None:
        """Raises `RefusalError` if `take` would."""
        limit, total = self._limit, self.size + size
        room = limit if total <= _SMALL_SHARE_BYTES else limit - limit // 8
        if self.budget.used_bytes + size <= room:
            return
        if total > room:
            message = (
                f"This request would take {total} bytes of memory, and one may take {room}. "
                "Send less, or raise `max_body_memory_bytes`."
            )
            raise RefusalError("request_too_large", message)
        message = f"Other requests fill the {limit} bytes of `max_body_memory_bytes`. Try again."
        raise RefusalError("unavailable", message, 1, reason="overload")


def current_share() -> Share:
    """Outside a request, one with a budget to itself."""
    return _current.get(None) or Share(MemoryBudget(), Config())


class MemoryMiddleware:
    def __init__(self, app: ASGIApp, config: Callable[[], Config]) -> None:
        self._app = app
        self._config = config
        self._budget = MemoryBudget()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with Share(self._budget, self._config()):
            await self._app(scope, receive, send)
