"""The SSE response of a call that is still running."""

import asyncio
from typing import Final

from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.types import Receive, Scope, Send

from app.api.outbox import Outbox
from app.dispatch.call import Call

CLIENT_LEFT: Final = "The client left."
KEEPALIVE: Final = ServerSentEvent(comment="keep-alive", sep="\n")


class CallResponse(EventSourceResponse):
    def __init__(
        self, call: Call, running: asyncio.Task[None], outbox: Outbox, headers: dict[str, str]
    ) -> None:
        super().__init__(
            outbox,
            headers=headers,
            sep="\n",
            ping=call.setup.config.keepalive_ms / 1000,
            ping_message_factory=lambda: KEEPALIVE,
        )
        self._call = call
        self._running = running

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._call.abort(CLIENT_LEFT)
            await self._running
