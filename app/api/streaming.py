"""The SSE response of a call that is still running."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial
from typing import Any, Final

from fastapi import Response
from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.types import Message, Receive, Scope, Send

from app.api.connection import CLIENT_LEFT, DisconnectWatch, connection_of
from app.api.outbox import Outbox
from app.dispatch.running import RunningCall

_KEEPALIVE: Final = ServerSentEvent(comment="keep-alive", sep="\n")
# The last one tells nginx not to buffer.
SSE_HEADERS: Final = {"cache-control": "no-store", "x-accel-buffering": "no"}


class BlankLine(ServerSentEvent):
    """Keeps a stream alive for clients that fail on a comment."""

    def encode(self) -> bytes:
        return b"\n"


class LiveResponse(Response):
    """The outbox writes to the socket by itself whenever the client keeps up.

    sse-starlette tends the stream from the moment that it needs more: a keep-alive is due, the
    client is behind, or the server offers no `Connection`. Its four tasks cost as much as half of
    a short call, which a burst of new streams cannot spare.
    """

    media_type = "text/event-stream"

    def __init__(
        self,
        running: RunningCall[Any],
        task: asyncio.Task[Any],
        outbox: Outbox[Any],
        headers: dict[str, str],
        keepalive_s: float,
    ) -> None:
        self.status_code = 200
        self.init_headers(headers | SSE_HEADERS)
        self._running = running
        self._task = task
        self._outbox = outbox
        self._keepalive_s = keepalive_s

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        outbox = self._outbox
        try:
            with DisconnectWatch(scope, receive, self._running):
                head = {"type": "http.response.start", "status": 200, "headers": self.raw_headers}
                await send(head)
                await send(_body(outbox.take()))
                if connection := connection_of(scope):
                    outbox.write_now = connection.write_now
                    if not (outbox.is_overdue or await outbox.wait()):
                        outbox.write(keep_alive(outbox).encode())
            if outbox.closed:
                await send(_body(outbox.take(), is_last=True))
            else:
                await _tend(outbox, self._keepalive_s, scope, receive, send)
        finally:
            self._running.abort(CLIENT_LEFT)
            await self._task


def keep_alive(outbox: Outbox[Any]) -> ServerSentEvent:
    """A comment, and the API's own event too if the stream has been silent."""
    outbox.keep_alive()
    return BlankLine() if outbox.is_only_data else _KEEPALIVE


async def _tend(
    outbox: Outbox[Any], keepalive_s: float, scope: Scope, receive: Receive, send: Send
) -> None:
    async def events() -> AsyncIterator[bytes]:
        """What is yielded is sent in a cancel scope of its own: a quarter of a delta's cost."""
        while (ready := await outbox.next_events()) and not outbox.closed:
            await send(_body(ready))
        yield ready

    async def send_after_head(message: Message) -> None:
        if message["type"] != "http.response.start":
            await send(message)

    response = EventSourceResponse(
        events(), sep="\n", ping=keepalive_s, ping_message_factory=partial(keep_alive, outbox)
    )
    await response(scope, receive, send_after_head)


def _body(events: bytes, is_last: bool = False) -> Message:
    return {"type": "http.response.body", "body": events, "more_body": not is_last}
