"""One message of a WebSocket, as the HTTP request that it stands for.

It goes through the same `Endpoint` as a POST, with the headers and the peer of the handshake.
So each call has every check of key, origin, size and limits, and no second copy of any.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated, Final

import msgspec
from msgspec import Meta, Struct
from starlette.types import Message, Scope

from adapters import JsonObject
from adapters.toolkit import JSON_ERRORS, decode, invalid_request

# These are about the handshake's own body, or would make all of its calls one.
_NOT_FOR_CALLS: Final = (b"content-length", b"content-encoding", b"idempotency-key")
_ERROR_HEADERS: Final = (b"retry-after", b"x-request-id", b"x-should-retry")
_EVENT: Final = b"event: "


class ClientEvent(Struct):
    """What must be known of a message before its turn has come.

    Only `stream_id` is checked here, so that any other error can name its lane.
    """

    type: object = None
    stream_id: Annotated[str, Meta(max_length=256)] | None = None
    previous_response_id: object = None


_CLIENT_EVENT: Final = msgspec.json.Decoder(ClientEvent)


def client_event(data: bytes) -> ClientEvent:
    try:
        return decode(data, _CLIENT_EVENT)
    except JSON_ERRORS as error:
        raise invalid_request(f"The message cannot be read: {str(error)[:200]}.") from None


def request_scope(handshake: Scope) -> Scope:
    headers = [field for field in handshake["headers"] if field[0] not in _NOT_FOR_CALLS]
    return {**handshake, "type": "http", "method": "POST", "headers": headers}


class Exchange:
    """The `receive` and `send` of that request. Each SSE event leaves as one message."""

    def __init__(
        self,
        body: bytes,
        lane: str | None,
        send_text: Callable[[bytes], Awaitable[None]],
        has_left: asyncio.Event,
    ) -> None:
        self.has_failed = False
        self._body: bytes | None = body
        self._opening = b'{"stream_id":%b,' % msgspec.json.encode(lane) if lane else b"{"
        self._send_text = send_text
        self._has_left = has_left
        self._head: Message = {}

    async def receive(self) -> Message:
        body, self._body = self._body, None
        if body is not None and not self._has_left.is_set():
            return {"type": "http.request", "body": body}
        await self._has_left.wait()
        return {"type": "http.disconnect"}

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._head = message
        elif self._head["status"] == 200:
            for event in message["body"].split(b"\n\n"):
                await self._pass_on(event)
        elif message["body"]:
            self.has_failed = True
            await self._send_json(msgspec.json.encode(self._error_event(message["body"])))

    async def _pass_on(self, event: bytes) -> None:
        """Clients take `error` for a call's end, and would read what follows as the next call's."""
        name, _, data = event.removeprefix(_EVENT).partition(b"\ndata: ")
        self.has_failed |= name == b"response.failed"
        if data and name != b"error":
            await self._send_json(data)

    async def _send_json(self, event: bytes) -> None:
        await self._send_text(self._opening + event[1:])

    def _error_event(self, body: bytes) -> JsonObject:
        error = msgspec.json.decode(body)["error"]
        if error["param"] == "previous_response_id":
            # At this code, clients send the whole conversation again.
            error["code"] = "previous_response_not_found"
        error["code"] = error["code"] or error["type"]
        headers = {
            name.decode(): value.decode()
            for name, value in self._head["headers"]
            if name in _ERROR_HEADERS
        }
        return {"type": "error", "status": self._head["status"], "error": error, "headers": headers}
