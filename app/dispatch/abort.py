"""Stops a call's work from outside, wherever it waits."""

import asyncio
from types import TracebackType

from adapters import Failure, LlmError


class AbortScope:
    """Work inside `with` raises `LlmError` once it is aborted.

    It does what `asyncio.timeout` without a deadline would, which costs 2% of a short call.
    """

    def __init__(self) -> None:
        self.failure: Failure | None = None
        self._task: asyncio.Task[object] | None = None
        self._timer: asyncio.Handle | None = None
        self._cancelling = 0
        self._has_cancelled = False

    @property
    def is_entered(self) -> bool:
        return self._task is not None

    def abort(self, failure: Failure, after_s: float = 0) -> None:
        self.failure = failure
        if self._task:
            self._timer = self._task.get_loop().call_later(after_s, self._cancel, self._task)

    def __enter__(self) -> None:
        self._task = asyncio.current_task()
        assert self._task is not None
        self._cancelling = self._task.cancelling()
        if self.failure:
            self.abort(self.failure)

    def __exit__(
        self, kind: type[BaseException] | None, error: object, frames: TracebackType | None
    ) -> None:
        task, self._task = self._task, None
        if task is None or self.failure is None:
            return
        if self._timer:
            self._timer.cancel()
            self._timer = None
        # A cancellation from outside comes first.
        is_ours = self._has_cancelled and task.uncancel() <= self._cancelling
        self._has_cancelled = False
        is_stopped = is_ours and kind is asyncio.CancelledError
        if is_stopped or error is None or isinstance(error, TimeoutError | LlmError):
            raise LlmError(self.failure) from None

    def _cancel(self, task: asyncio.Task[object]) -> None:
        self._has_cancelled = True
        task.cancel()
