"""uvicorn, as `weir serve` runs it."""

import socket
import sys
from typing import Final

import uvicorn

from app.meter.replica import sharing_metrics
from app.server.supervisor import Supervisor

_ACCEPTS_PER_TURN: Final = 16
# Longer than a load balancer keeps an idle connection, so that it is never we who close first.
_KEEP_ALIVE_S: Final = 75


def serve(listener: socket.socket, others: list[socket.socket], workers: int, backlog: int) -> None:
    """`others` are further listeners, which take few connections."""
    config = uvicorn.Config(
        "app.main:app",
        workers=workers,
        lifespan="on",
        # By name, which spares a supervisor the 11 MB of FastAPI and the APIs.
        http="app.server.protocol:HttpProtocol",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        backlog=backlog,
        timeout_keep_alive=_KEEP_ALIVE_S,
    )
    # uvloop accepts one connection a socket at each turn, and a busy turn takes many milliseconds.
    sockets = [listener, *(listener.dup() for _ in range(_ACCEPTS_PER_TURN - 1)), *others]
    if workers > 1:
        with sharing_metrics():
            supervisor = Supervisor(config, sockets)
            supervisor.run()
        sys.exit(1 if supervisor.has_failed else 0)
    server = uvicorn.Server(config)
    server.run(sockets)
    if not server.started:
        sys.exit(1)
