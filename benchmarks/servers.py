"""Runs servers on loopback, in a scrubbed environment, and reads what they cost."""

import os
import resource
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final

import psutil

ROOT: Final = Path(__file__).parents[1]
OUTPUT: Final = ROOT / ".cache" / "bench"
_START_TIMEOUT_S: Final = 180


@dataclass
class Usage:
    cpu_s: float = 0
    peak_mb: float = 0


class Server:
    """A process that listens on one port, with its descendants."""

    def __init__(self, process: psutil.Process, port: int) -> None:
        self.process = process
        self.address = f"127.0.0.1:{port}"

    def tree(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    def memory_mb(self) -> float:
        return _memory_mb(self.tree())

    def wait_until_idle(self, at_most_s: float) -> None:
        tree, deadline = self.tree(), time.monotonic() + at_most_s
        while time.monotonic() < deadline:
            before = _cpu_s(tree)
            time.sleep(0.3)
            if _cpu_s(tree) - before < 0.015:
                return

    @contextmanager
    def watch(self) -> Iterator[Usage]:
        """Fills in what the block cost, with the work that the server does just after it."""
        tree, usage, over = self.tree(), Usage(), threading.Event()

        def sample() -> None:
            while not over.wait(0.025):
                usage.peak_mb = max(usage.peak_mb, _memory_mb(tree))

        # A thread goes on sampling while the driver checks a long answer.
        sampler = threading.Thread(target=sample)
        before = _cpu_s(tree)
        sampler.start()
        try:
            yield usage
            self.wait_until_idle(at_most_s=5)
        finally:
            over.set()
            sampler.join()
        usage.cpu_s = _cpu_s(self.tree()) - before


@dataclass(frozen=True)
class Target:
    """Where the driver sends a call."""

    server: Server
    url: str
    model: str
    headers: Mapping[str, str] = field(default_factory=dict)


class Lab(ExitStack):
    """Owns the servers of one run, and their folders."""

    def __init__(self) -> None:
        super().__init__()
        OUTPUT.mkdir(parents=True, exist_ok=True)
        # Not the system's temporary folder, which may be in memory: a ledger is written to disk.
        self._root = self.enter_context(tempfile.TemporaryDirectory(dir=OUTPUT))
        _raise_descriptor_limit()

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._root))

    def start(
        self, name: str, command: Sequence[str | Path], folder: Path, **variables: str
    ) -> Server:
        log = folder / "server.log"
        with log.open("wb") as output:
            child = subprocess.Popen(
                command,
                cwd=folder,
                env=environment(folder, **variables),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        self.callback(_stop, child)
        port = _listening_port(child)
        if port is None:
            raise SystemExit(f"{name} did not start:\n{log.read_text(errors='replace')[-4000:]}")
        server = Server(psutil.Process(child.pid), port)
        server.wait_until_idle(at_most_s=20)
        progress(f"Started {name}: pid {child.pid}, {server.address}")
        return server

    def start_provider(self, authority_file: Path | None = None) -> Target:
        """The mock provider: behind TLS, if there is a file to write its authority to."""
        tls = [authority_file] if authority_file else []
        command: list[str | Path] = [sys.executable, "-m", "benchmarks.mock.server", *tls]
        server = self.start("the mock provider", command, self.folder(), PYTHONPATH=str(ROOT))
        return Target(server, f"{'https' if tls else 'http'}://{server.address}/v1", "mock")


def environment(home: Path, **variables: str) -> dict[str, str]:
    """Inherits no provider's key or address, and no proxy."""
    basics = {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8"}
    return {**basics, "DO_NOT_TRACK": "1", **variables}


def free_port() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _listening_port(child: subprocess.Popen[bytes]) -> int | None:
    deadline = time.monotonic() + _START_TIMEOUT_S
    while child.poll() is None and time.monotonic() < deadline:
        with suppress(psutil.Error):
            for connection in psutil.Process(child.pid).net_connections("tcp4"):
                if connection.status == psutil.CONN_LISTEN and connection.laddr:
                    return connection.laddr.port
        time.sleep(0.1)
    return None


def _stop(child: subprocess.Popen[bytes]) -> None:
    if child.poll() is not None:
        return
    process = psutil.Process(child.pid)
    tree = [process, *process.children(recursive=True)]
    child.terminate()
    for survivor in psutil.wait_procs(tree, timeout=5)[1]:
        survivor.kill()
    child.wait()


def _cpu_s(tree: list[psutil.Process]) -> float:
    total = 0.0
    for process in tree:
        with suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total


def _memory_mb(tree: list[psutil.Process]) -> float:
    total = 0
    for process in tree:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total / 2**20


def _raise_descriptor_limit() -> None:
    """A gateway holds two sockets for each stream. Servers inherit the limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 65_536 if hard == resource.RLIM_INFINITY else min(65_536, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
