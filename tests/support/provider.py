"""A scripted provider on a loopback socket. It runs in a thread, so any test can use it."""

import asyncio
import json
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal


@dataclass
class Reply:
    """`parts` are bytes to send, seconds to sleep, or a `threading.Event` to wait for."""

    parts: Iterable = ()
    status: int = 200
    headers: dict = field(default_factory=dict)
    content_type: str = "text/event-stream"
    ending: Literal["clean", "cut", "hang"] = "clean"

    @classmethod
    def json(cls, body, status=200, headers=None):
        return cls([json.dumps(body).encode()], status, headers or {}, "application/json")

    @classmethod
    def error(cls, status, message="It failed.", headers=None):
        return cls.json({"error": {"message": message}}, status, headers)


@dataclass
class Received:
    method: str
    path: str
    headers: dict
    body: bytes
    connection: int
    abandoned: threading.Event = field(default_factory=threading.Event)
    """Set when the caller closes the connection before the reply has ended."""

    @property
    def json(self):
        return json.loads(self.body)


def sse(data, event=None):
    text = data if isinstance(data, str) else json.dumps(data)
    return ((f"event: {event}\n" if event else "") + f"data: {text}\n\n").encode()


class Provider:
    """Answers with the replies queued by `script`, and after those with `respond(request)`."""

    def __init__(self, ssl_context=None):
        self.requests = []
        self.respond = lambda request: Reply.error(500, "The script has run out.")
        self._script = deque()
        self._connections = 0
        self._ssl_context = ssl_context
        self._started = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()), daemon=True)

    def script(self, *replies):
        self._script.extend(replies)

    def __enter__(self):
        self._thread.start()
        self._started.wait()
        return self

    def __exit__(self, *exception):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    async def _run(self):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(
            self._serve, "127.0.0.1", 0, ssl=self._ssl_context, backlog=2048
        )
        self.port = server.sockets[0].getsockname()[1]
        self.url = f"{'https' if self._ssl_context else 'http'}://127.0.0.1:{self.port}"
        self._started.set()
        await self._stop.wait()
        server.close()

    async def _serve(self, reader, writer):
        self._connections += 1
        connection = self._connections
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            while await self._exchange(await _read_request(reader, connection), reader, writer):
                pass
        writer.close()

    async def _exchange(self, request, reader, writer):
        """Returns whether the connection can carry another request."""
        self.requests.append(request)
        reply = self._script.popleft() if self._script else self.respond(request)
        sending = asyncio.create_task(_send(reply, writer))
        leaving = asyncio.create_task(reader.read(1))
        await asyncio.wait([sending, leaving], return_when=asyncio.FIRST_COMPLETED)
        sending.cancel()
        leaving.cancel()
        sent, _ = await asyncio.gather(sending, leaving, return_exceptions=True)
        if sent is not None:
            request.abandoned.set()
        elif reply.ending == "clean":
            writer.write(b"0\r\n\r\n")
            return True
        return False


async def _read_request(reader, connection):
    start, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").strip().split("\r\n")
    method, path, _ = start.split(" ")
    pairs = (line.partition(":") for line in lines)
    headers = {name.lower(): value.strip() for name, _, value in pairs}
    body = await reader.readexactly(int(headers.get("content-length", 0)))
    return Received(method, path, headers, body, connection)


async def _send(reply, writer):
    headers = {"content-type": reply.content_type, "transfer-encoding": "chunked", **reply.headers}
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    writer.write(f"HTTP/1.1 {reply.status} Scripted\r\n{lines}\r\n".encode())
    for part in reply.parts:
        if isinstance(part, threading.Event):
            while not part.is_set():
                await asyncio.sleep(0.005)
        elif not isinstance(part, bytes):
            await asyncio.sleep(part)
        elif part:
            writer.write(b"%x\r\n%b\r\n" % (len(part), part))
            await writer.drain()
    if reply.ending == "hang":
        await asyncio.Future()
