"""uvicorn's protocol, as the `Connection` of the request that is running."""

import asyncio
from collections.abc import Callable
from typing import cast

from uvicorn._types import ASGI3Application
from uvicorn.protocols.http.httptools_impl import RequestResponseCycle

from app.api.connection import SCOPE_KEY
from app.server.upgrade import PlainHttpProtocol


class DirectProtocol(PlainHttpProtocol):
    _running: RequestResponseCycle
    _on_disconnect: Callable[[], None] | None = None

    def on_disconnect(self, callback: Callable[[], None] | None) -> None:
        self._on_disconnect = callback
        if callback and (self._running.disconnected or self.transport.is_closing()):
            callback()

    def hold_head(self) -> None:
        self._running.transport = cast(asyncio.Transport, _HeadHolder(self._running))

    def write_now(self, data: bytes) -> bool:
        if self.flow.write_paused or self.transport.is_closing():
            return False
        self.transport.write(b"%x\r\n%b\r\n" % (len(data), data))
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self.pipeline:
            # uvicorn tells only the last request that came, and the running one would write on.
            self._running.disconnected = True
            self._running.message_event.set()
        if self._on_disconnect:
            self._on_disconnect()
        if self.cycle and self._running.response_started:
            # Or else each closed connection is a cycle of 6 KB, which waits for the collector.
            cast(dict[str, object], self._running.scope).pop(SCOPE_KEY, None)

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: ASGI3Application) -> None:
        self._running = cycle
        cast(dict[str, object], cycle.scope)[SCOPE_KEY] = self
        super()._start_asgi_task(cycle, app)


class _HeadHolder:
    """Stands in for a response's transport until the second write."""

    def __init__(self, cycle: RequestResponseCycle) -> None:
        self._cycle = cycle
        self._transport = cycle.transport
        self._head = b""

    def write(self, data: bytes) -> None:
        if self._head:
            self._cycle.transport = self._transport
            self._transport.writelines((self._head, data))
        else:
            self._head = data

    def __getattr__(self, name: str) -> object:
        return getattr(self._transport, name)
