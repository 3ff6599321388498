"""Lets the gateway hear the signals that stop uvicorn, and drain before it goes.

SIGHUP stops nothing: it reloads weir.yaml.
"""

import asyncio
import signal
import threading
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Final

import uvicorn
from sse_starlette.sse import AppStatus

from app.gateway import Gateway

# After the drain, the error events still have to reach their clients.
_FAREWELL_S: Final = 3


def drain_on_signals(gateway: Gateway) -> None:
    # sse-starlette would end each stream at once and cleanly, so a cut answer would look whole.
    AppStatus.disable_automatic_graceful_drain()  # type: ignore[no-untyped-call]
    if threading.current_thread() is not threading.main_thread():
        return
    loop = asyncio.get_running_loop()

    def on_signal(stop_server: Callable[..., object], number: int, frame: FrameType | None) -> None:
        loop.call_soon_threadsafe(gateway.drain)
        server = getattr(stop_server, "__self__", None)
        if isinstance(server, uvicorn.Server):
            wait_s = gateway.table.config.drain_ms // 1000 + _FAREWELL_S
            loop.call_soon_threadsafe(loop.call_later, wait_s, _drop_connections, server)
            # The last resort: it cancels the requests, and logs a traceback for each.
            server.config.timeout_graceful_shutdown = wait_s + 1
        stop_server(number, frame)

    signal.signal(signal.SIGHUP, lambda number, frame: gateway.reloader.ask())
    for number in (signal.SIGTERM, signal.SIGINT):
        if callable(stop_server := signal.getsignal(number)):
            signal.signal(number, partial(on_signal, stop_server))


def _drop_connections(server: uvicorn.Server) -> None:
    """Or else uvicorn waits for a client that has stopped reading, or sending."""
    for connection in list(server.server_state.connections):
        connection.transport.abort()
