"""`weir serve`."""

import argparse
import errno
import json
import resource
import signal
import socket
from contextlib import ExitStack, nullcontext, suppress
from typing import Final

from app.access.loopback import OPEN_REMEDY, is_loopback
from app.cli.fields import Commands
from app.config.loading import ConfigFile
from app.config.problems import SetupError
from app.config.routes import RouteTable
from app.config.settings import Settings
from app.gc_tuning import collect_less_often

_BACKLOG: Final = 8192
_UNSENT_BYTES: Final = 128 * 1024


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("serve", help="run the gateway", description="Runs the gateway.")
    parser.add_argument("--config", metavar="FILE", help="default: weir.yaml, if there is one")
    parser.add_argument("--host", help="the address to listen on (default: 127.0.0.1)")
    parser.add_argument("--port", type=int, help="default: 4000")
    parser.add_argument("--workers", type=int, metavar="N", help="processes (default: 1)")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace, settings: Settings) -> None:
    # Until there is a configuration to reload.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    # Already now, since it also slows the imports.
    collect_less_often()
    # Late, so that the other commands start quickly.
    from app.config.reloading import sharing_last_good
    from app.meter.log import configure_logging
    from app.meter.traces import check_traces
    from app.server.run import serve
    from app.store.storage import prepare_database

    configure_logging(settings.log_level)
    check_traces()
    file = ConfigFile(settings)
    content = file.read()
    table = file.load(content)
    needs_key = prepare_database(settings) or settings.api_key is not None
    if not (needs_key or settings.allow_anonymous or is_loopback(settings.host)):
        raise SetupError(f"Listening on {settings.host} needs a key. {OPEN_REMEDY}")
    shared = sharing_last_good(content) if settings.workers > 1 else nullcontext()
    with shared, ExitStack() as sockets:
        listener = sockets.enter_context(_listen(settings.host, settings.port, "--port"))
        others = []
        if port := settings.metrics_port:
            others.append(sockets.enter_context(_listen(settings.host, port, "WEIR_METRICS_PORT")))
        _allow_many_connections()
        print(_greeting(settings, table, needs_key), flush=True)
        serve(listener, others, settings.workers, _BACKLOG)


def _listen(host: str, port: int, option: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            remedy = f"Stop what uses it, or choose another with {option}."
            raise SetupError(f"Port {port} is already in use. {remedy}") from None
        cause = f"Cannot listen on {host}:{port}: {error.strerror}."
        raise SetupError(f"{cause} Check --host and {option}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # Or else the kernel takes megabytes for a stalled reader before Weir learns to slow down.
    # Not every system has the option, and not every build of Python names it.
    with suppress(AttributeError, OSError):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _UNSENT_BYTES)
    return listener


def _allow_many_connections() -> None:
    """A stream takes two descriptors, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # macOS calls its hard limit infinite, and then refuses more than a number of its own.
    for wanted in (hard, 2**16, 10_240):
        if wanted != resource.RLIM_INFINITY and wanted > soft:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                return


def _greeting(settings: Settings, table: RouteTable, needs_key: bool) -> str:
    host = "localhost" if settings.host in ("0.0.0.0", "::") else settings.host
    url = f"http://[{host}]:{settings.port}" if ":" in host else f"http://{host}:{settings.port}"
    ready = [name for name, route in table.routes.items() if route.adapter.has_key()]
    body = {
        "model": _model_to_try(table, ready),
        "stream": True,
        "messages": [{"role": "user", "content": "Hello"}],
    }
    key = ' -H "Authorization: Bearer $WEIR_API_KEY"' if needs_key else ""
    lines = [
        f"Weir is at {url}. Point OpenAI clients at {url}/v1",
        f"Routes that are ready: {', '.join(ready) or 'none'}",
    ]
    if len(ready) < len(table.routes):
        lines.append("The others lack their key; `weir check` names the variables.")
    lines.append(f"Try: curl -N {url}/v1/chat/completions{key} -d '{json.dumps(body)}'")
    return "\n".join(lines)


def _model_to_try(table: RouteTable, ready: list[str]) -> str:
    """A free one if there is any."""
    routes = sorted([table.routes[name] for name in ready], key=lambda route: not route.info.free)
    listed = [f"{r.name}/{model.id}" for r in routes for model in r.adapter.settings.models]
    aliases = [name for name, alias in table.aliases.items() if not alias.pattern]
    return next(iter([*listed, *aliases]), f"{next(iter(ready or table.routes))}/MODEL")
