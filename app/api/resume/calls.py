"""The sinks that write a call's HTTP answer to a log, and not to a client."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Any, Final, Generic, TypeAlias

from fastapi import Response

from adapters import LlmError
from app.api.encoder import Encoder
from app.api.endpoint import ApiRequest
from app.api.errors import Problem
from app.api.headers import call_headers, failure_response
from app.api.memory import current_share
from app.api.whole_body import WholeBody
from app.call.call import Call
from app.call.events import CallEvent
from app.call.operations import Result
from app.call.outcome import Answered, Failed, Outcome
from app.call.refusal import RefusalError
from app.dispatch.running import RunningCall
from app.kept.entries import Opening
from app.kept.writer import LogWriter

_PIECE_BYTES: Final = 2**20

_End: TypeAlias = tuple[Opening, list[bytes]]


class LoggedCall(ABC, Generic[Result]):
    def __init__(self, request: ApiRequest, call: Call[Any, Result], log: LogWriter) -> None:
        self.running = RunningCall(call, self)
        self.full = False
        self._request = request
        self._log = log
        self._is_muted = False

    def start(self) -> asyncio.Task[None]:
        task = self._request.gateway.logs.run(self._log, self._run())
        # The prompt stays in memory for as long as the call runs.
        release = current_share().hold()
        task.add_done_callback(lambda _: release())
        return task

    async def drain(self) -> None:
        while self._log.is_full and not self._is_muted:
            await self._log.changed()
        self.full = False

    def mute(self) -> None:
        self._is_muted = True

    @abstractmethod
    def send(self, event: CallEvent, choice: int) -> None: ...

    @abstractmethod
    async def prepare(self, answered: Answered[Result]) -> None: ...

    def end(self, outcome: Outcome[Result]) -> None:
        """Readers hear of it only once it is saved."""

    def _admitted(self) -> None:
        """From here on the call is no longer refused."""

    @abstractmethod
    async def _ending(self, outcome: Outcome[Result] | Problem) -> _End: ...

    async def _run(self) -> None:
        request, outcome = self._request, None
        tending = asyncio.create_task(self._log.tend(self.running.abort))
        try:
            try:
                outcome = await request.gateway.pipeline.run(self.running, self._admitted)
            except (LlmError, RefusalError) as error:
                end = await self._ending(request.refuse(error))
            else:
                end = await self._ending(outcome)
        finally:
            self._log.stop_tending()
            await tending
            # Or else the cycle would keep the prompt until the next full collection.
            del self.running
        await self._log.close(*end, is_complete=isinstance(outcome, Answered))

    def _error(self, outcome: Failed | Problem) -> _End:
        response: Response
        if isinstance(outcome, Failed):
            response = failure_response(self._request, self.running, outcome)
        else:
            response = self._request.endpoint.error_response(outcome)
            response.headers["x-request-id"] = self._request.id
        return Opening(response.status_code, dict(response.headers)), [bytes(response.body)]


class LoggedBody(LoggedCall[Result]):
    """An answer that is sent whole."""

    def __init__(
        self,
        answer_of: Callable[[Answered[Result]], Awaitable[object]],
        request: ApiRequest,
        call: Call[Any, Result],
        log: LogWriter,
    ) -> None:
        super().__init__(request, call, log)
        self._answer_of = answer_of
        self._pieces: list[bytes] = []
        self._media_type = "application/json"

    def send(self, event: CallEvent, choice: int) -> None: ...

    async def prepare(self, answered: Answered[Result]) -> None:
        body = WholeBody.of(await self._answer_of(answered))
        content, self._media_type = body.content, body.media_type
        if isinstance(content, bytes):
            starts = range(0, len(content), _PIECE_BYTES)
            self._pieces = [content[start : start + _PIECE_BYTES] for start in starts]
        else:
            self._pieces = [piece async for piece in content]

    async def _ending(self, outcome: Outcome[Result] | Problem) -> _End:
        if not isinstance(outcome, Answered):
            return self._error(outcome)
        headers = call_headers(self.running, outcome) | {"content-type": self._media_type}
        return Opening(200, headers), self._pieces


class LoggedStream(LoggedCall[Result]):
    """The log opens with the first output or keep-alive, so an early failure keeps its status."""

    def __init__(
        self, encoder: Encoder[Result], request: ApiRequest, call: Call[Any, Result], log: LogWriter
    ) -> None:
        super().__init__(request, call, log)
        self._encoder = encoder
        self._last_events = b""
        self._is_silent = True
        self._keepalive_s = call.table.config.keepalive_ms / 1000
        self._timer = asyncio.get_running_loop().call_later(self._keepalive_s, self._keep_alive)

    def send(self, event: CallEvent, choice: int) -> None:
        if not self._is_muted:
            self._is_silent = False
            self._write(self._encoder.encode(event, choice))

    async def prepare(self, answered: Answered[Result]) -> None:
        self._timer.cancel()
        self._last_events = await self._encoder.finish(answered)

    async def _ending(self, outcome: Outcome[Result] | Problem) -> _End:
        self._timer.cancel()
        if isinstance(outcome, Answered):
            return self._log.opening or self._opening(), events_in(self._last_events)
        if self._log.opening is None:
            return self._error(outcome)
        problem = Problem.of_failure(outcome.failure) if isinstance(outcome, Failed) else outcome
        record = self.running.record(problem.failure)
        return self._log.opening, events_in(self._encoder.fail(problem, record))

    def _keep_alive(self) -> None:
        """Its event goes into the log, since some APIs number them."""
        if self._is_silent:
            self._write(self._encoder.keep_alive())
        self._is_silent = True
        self._timer = asyncio.get_running_loop().call_later(self._keepalive_s, self._keep_alive)

    def _write(self, events: bytes) -> None:
        if self._log.opening is None:
            self._log.open(self._opening())
        if events:
            self._log.append(events_in(events))
            self.full = self._log.is_full

    def _opening(self) -> Opening:
        return Opening(200, call_headers(self.running), is_stream=True)


def events_in(sse: bytes) -> list[bytes]:
    """Each without the blank line that ends it."""
    return sse.split(b"\n\n")[:-1]
