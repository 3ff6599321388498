"""Responses over a WebSocket. The calls of one `stream_id` run in turn, and lanes side by side."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Final, Protocol
from weakref import WeakValueDictionary

from fastapi import Request, Response, WebSocket, WebSocketDisconnect, status
from starlette.types import Receive, Scope, Send

from adapters import LlmError
from adapters.toolkit import invalid_request, is_large_request, offload
from app.api.auth import gateway_of
from app.api.body import LARGE_BYTES
from app.api.endpoint import ApiRequest
from app.api.memory import COPIES, Share, current_share
from app.api.responses.endpoint import RESPONSES
from app.api.responses.exchange import ClientEvent, Exchange, client_event, request_scope
from app.api.responses.session import MAX_LANES, Session
from app.call.refusal import RefusalError

logger = logging.getLogger("weir")

SERVER_KEY: Final = "weir.websocket"
_IDLE_S: Final = 1800
# A message this little over `max_body_bytes` is refused like a body, and the connection goes on.
_SLACK_BYTES: Final = 2**20


class Listener(Protocol):
    """What `weir serve` tells a connection beyond ASGI. It is set on `scope[SERVER_KEY]`."""

    def takes(self, size: int) -> bool:
        """Asked as bytes arrive, before any message is whole. False ends all reading."""

    def drain(self) -> None:
        """The server is stopping, and waits for the connection to close itself."""


class ResponsesSocket:
    def __init__(self) -> None:
        self._open = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        socket, handshake = WebSocket(scope, receive, send), Request(request_scope(scope))
        verdict = await replace(RESPONSES, respond=self._admit).handle(handshake)
        if verdict.status_code != status.HTTP_101_SWITCHING_PROTOCOLS:
            await socket.send_denial_response(verdict)
            return
        self._open += 1
        try:
            await _Connection(socket, handshake).serve()
        finally:
            self._open -= 1

    async def _admit(self, request: ApiRequest) -> Response:
        limit = request.gateway.table.config.max_calls_in_flight
        if self._open >= limit:
            message = f"The gateway has {limit} WebSockets open (`max_calls_in_flight`). Try again."
            raise RefusalError("unavailable", message, 1, reason="overload")
        return Response(status_code=status.HTTP_101_SWITCHING_PROTOCOLS)


class _Connection:
    def __init__(self, socket: WebSocket, handshake: Request) -> None:
        self._socket = socket
        self._handshake = handshake
        self._gateway = gateway_of(handshake)
        self._budget = current_share().budget
        self._expect_message()
        self._session = Session()
        self._calls: set[asyncio.Task[None]] = set()
        self._lanes: WeakValueDictionary[str | None, asyncio.Lock] = WeakValueDictionary()
        self._has_left = asyncio.Event()
        self._is_ending = False
        self._unread: RefusalError | None = None
        """Why a message was not read to its end."""

    async def serve(self) -> None:
        try:
            # Its deadline is moved to the present once the connection is to end.
            with suppress(TimeoutError):
                async with asyncio.timeout(_IDLE_S) as self._deadline:
                    await self._listen()
            if not self._has_left.is_set():
                await self._close()
        finally:
            self._has_left.set()
            await asyncio.gather(*self._calls, return_exceptions=True)
            self._release_arrived()
            self._session.close()

    def takes(self, size: int) -> bool:
        max_bytes = self._gateway.table.config.max_body_bytes
        try:
            if self._arriving.size // COPIES + size > max_bytes + _SLACK_BYTES:
                cause = f"The message is larger than {max_bytes} bytes."
                remedy = "Send less, or raise `max_body_bytes`."
                raise RefusalError("request_too_large", f"{cause} {remedy}")
            self._arriving.take(size * COPIES)
        except RefusalError as error:
            self._unread = error
            self.drain()
        return self._unread is None

    def drain(self) -> None:
        self._is_ending = True
        self._set_deadline()

    async def _listen(self) -> None:
        if server := self._socket.scope.get(SERVER_KEY):
            server.listener = self
        await self._socket.accept()
        while (message := await self._socket.receive())["type"] == "websocket.receive":
            self._release_arrived()
            self._expect_message()
            await self._begin(
                message.pop("bytes", None) or (message.pop("text", "") or "").encode()
            )
        self._has_left.set()

    async def _begin(self, data: bytes) -> None:
        lane, share = None, self._new_share()
        try:
            is_large_request.set(len(data) > LARGE_BYTES)
            event = await offload(client_event, data)
            lane = event.stream_id
            if event.type != "response.create":
                raise invalid_request("Weir takes only `type: response.create` here.", "type")
            if len(self._calls) >= MAX_LANES:
                message = f"A WebSocket may have {MAX_LANES} calls under way. Wait for one to end."
                raise RefusalError("rate_limit_exceeded", message, 1)
            share.take(len(data))
        except (LlmError, RefusalError) as error:
            await self._refuse(error, lane)
            return
        exchange = Exchange(data, lane, self._send_text, self._has_left)
        call = asyncio.create_task(self._run(event, exchange, share))
        self._calls.add(call)
        call.add_done_callback(self._end)
        self._set_deadline()

    async def _run(self, event: ClientEvent, exchange: Exchange, share: Share) -> None:
        endpoint = replace(RESPONSES, respond=partial(self._session.respond, event.stream_id))
        with share:
            async with self._lanes.setdefault(event.stream_id, asyncio.Lock()):
                await endpoint(dict(self._handshake.scope), exchange.receive, exchange.send)
                if exchange.has_failed:
                    self._session.note_failure(event.stream_id, event.previous_response_id)

    def _end(self, call: asyncio.Task[None]) -> None:
        if not call.cancelled() and (error := call.exception()):
            logger.error("Unexpected %s in a WebSocket's call.", type(error).__name__)
            # The call has had no end, so the client must see the connection break.
            self._is_ending = True
        self._calls.remove(call)
        self._set_deadline()

    def _set_deadline(self) -> None:
        """There is none while a call is under way."""
        wait_s = 0 if self._is_ending else _IDLE_S
        with suppress(RuntimeError):  # It has already passed.
            now = asyncio.get_running_loop().time()
            self._deadline.reschedule(None if self._calls else now + wait_s)

    async def _close(self) -> None:
        code = status.WS_1012_SERVICE_RESTART if self._is_ending else status.WS_1000_NORMAL_CLOSURE
        if self._unread:
            await self._refuse(self._unread, None)
            code = status.WS_1009_MESSAGE_TOO_BIG
        with suppress(WebSocketDisconnect, RuntimeError):
            await self._socket.close(code)

    async def _refuse(self, error: LlmError | RefusalError, lane: str | None) -> None:
        """Through the endpoint, which lists the refusal under its key."""

        async def respond(request: ApiRequest) -> Response:
            response = RESPONSES.error_response(request.refuse(error))
            response.headers["x-request-id"] = request.id
            return response

        exchange = Exchange(b"", lane, self._send_text, self._has_left)
        endpoint = replace(RESPONSES, respond=respond)
        await endpoint(dict(self._handshake.scope), exchange.receive, exchange.send)

    async def _send_text(self, text: bytes) -> None:
        try:
            await self._socket.send_text(text.decode())
        except (WebSocketDisconnect, RuntimeError):
            self._has_left.set()

    def _expect_message(self) -> None:
        self._arriving = self._new_share()
        with self._arriving:
            self._release_arrived = self._arriving.hold()

    def _new_share(self) -> Share:
        return Share(self._budget, self._gateway.table.config)
