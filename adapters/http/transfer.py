"""One request, and its response as libcurl pushes it.

A reader gets each read straight from the socket's callback, so no task wakes for it. While there
is no reader, a little is kept, and then the transfer pauses, which holds the provider back.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextvars import Context, copy_context
from io import BytesIO
from typing import Final, TypeAlias

import httpx
import pycurl

from adapters.http.endings import error_before_head, error_before_sending, error_in_body
from adapters.http.pool import Handle, Pool

Reader: TypeAlias = Callable[[bytes], bool]
"""Takes the bytes of one read, and returns whether it wants more."""

# Also the most that is decoded in one turn of the loop, however well a flood was compressed.
_MAX_UNREAD_BYTES: Final = 64 * 1024
_LINGER_S: Final = 2
_CALLBACKS: Final = (
    pycurl.PREREQFUNCTION,
    pycurl.READFUNCTION,
    pycurl.HEADERFUNCTION,
    pycurl.WRITEFUNCTION,
)


class Transfer(httpx.AsyncByteStream):
    def __init__(self, pool: Pool, handle: Handle, body: bytes, timeout_s: float) -> None:
        self.headers: dict[str, str] = {}
        """By lower-case names. httpx would go through all of them at each look-up."""
        self._pool = pool
        self._handle: Handle | None = handle
        self._loop = pool.loop
        self._timeout_s = timeout_s
        self._upload = BytesIO(body)
        self._unsent_bytes = len(body)
        self._has_prompt = bool(body)
        self._was_sent = False
        self._status = 0
        self._raw_headers: list[tuple[bytes, bytes]] = []
        self._has_head = False
        self._unread: list[bytes] = []
        self._unread_bytes = 0
        self._paused = False
        self._lingers = False
        self._error: httpx.TransportError | None = None
        self._reader: Reader | None = None
        self._context: Context
        self._waiter: asyncio.Future[None] | None = None
        self._heard_at = self._loop.time()
        handle.setopt(pycurl.PREREQFUNCTION, self._on_sending)
        handle.setopt(pycurl.READFUNCTION, self._read_upload)
        handle.setopt(pycurl.HEADERFUNCTION, self._on_header)
        handle.setopt(pycurl.WRITEFUNCTION, self._on_body)
        pool.add(handle, self)
        # One timer watches every read: a timer for each costs a tenth more per delta.
        self._timer = self._loop.call_later(timeout_s, self._check_silence)

    async def response(self) -> httpx.Response:
        try:
            await self._wait()
        except BaseException:
            self._abort("the caller left")
            raise
        if not self._has_head:
            self._raise_any_error()
        return httpx.Response(
            self._status,
            headers=self._raw_headers,
            stream=self,
            extensions={"transfer": self},
        )

    async def push_to(self, reader: Reader) -> bool:
        """Returns False at the end of the body, and True if `reader` wanted no more before it."""
        while True:
            if self._unread and not reader(self._take()):
                return True
            if self._handle is None:
                self._raise_any_error()
                return False
            self._reader, self._heard_at = reader, self._loop.time()
            # The reader sees the context variables of its own task.
            self._context = copy_context()
            try:
                await self._wait()
                if self._reader is None:
                    return True
            finally:
                self._reader = None

    def __aiter__(self) -> AsyncIterator[bytes]:
        # No generator: httpx would not close it, and the loop would spend a task on that.
        return self

    async def __anext__(self) -> bytes:
        reads: list[bytes] = []

        def take_one(data: bytes) -> bool:
            reads.append(data)
            return False

        if not await self.push_to(take_one):
            raise StopAsyncIteration
        return reads[0]

    def linger(self) -> None:
        """The answer is complete: let the body's last bytes arrive, and keep the connection."""
        self._lingers = True

    async def aclose(self) -> None:
        self._unread.clear()
        if self._handle is not None and self._lingers:
            self._timer.cancel()
            self._timer = self._loop.call_later(_LINGER_S, self._abort, "the body did not end")
        else:
            self._abort("the caller left")

    def on_read(self) -> None:
        reader, waiter = self._reader, self._waiter
        if reader is None or waiter is None or waiter.done():
            return
        self._heard_at = self._loop.time()
        try:
            if not self._context.run(reader, self._take()):
                self._reader = None
                self._wake()
        except Exception as error:
            if not waiter.done():
                waiter.set_exception(error)

    def on_end(self, code: int, message: str) -> None:
        handle, self._handle = self._handle, None
        assert handle is not None
        self._timer.cancel()
        self._upload.close()
        # The handle is used again, and must not keep this call in memory.
        for callback in _CALLBACKS:
            handle.unsetopt(callback)
        if code and not self._error:
            self._error = self._error_for(code, message)
        self._wake()

    def _error_for(self, code: int, message: str) -> httpx.TransportError | None:
        if self._has_head:
            return error_in_body(message, self.headers)
        # A request without a body is free, so it may start over.
        if self._was_sent and self._has_prompt:
            return error_before_head(code, message)
        return error_before_sending(code, message)

    def _on_sending(self, *addresses: object) -> int:
        """If a kept connection breaks, libcurl would send the prompt again, and uncounted."""
        if self._was_sent and self._has_prompt:
            return pycurl.PREREQFUNC_ABORT
        self._was_sent = True
        return pycurl.PREREQFUNC_OK

    def _read_upload(self, size: int) -> bytes:
        data = self._upload.read(size) if self._unsent_bytes else b""
        self._unsent_bytes -= len(data)
        if not self._unsent_bytes:
            # Or else the prompt would stay in memory for as long as the answer takes.
            self._upload.close()
        return data

    def _on_header(self, line: bytes) -> None:
        # A proxy's answer to `CONNECT` comes before the request, and trailers after the body.
        if self._has_head or not self._was_sent:
            return
        name, colon, value = line.partition(b":")
        if line.startswith(b"HTTP/"):
            self._status, self._raw_headers, self.headers = int(line.split()[1]), [], {}
        elif colon:
            name, value = name.lower(), value.strip()
            # libcurl decompresses the body.
            if name != b"content-encoding":
                self._raw_headers.append((name, value))
                self.headers[name.decode("latin-1")] = value.decode("latin-1")
        elif self._status >= 200:
            self._has_head = True
            self._wake()

    def _on_body(self, data: bytes) -> int | None:
        if not self._unread:
            self._pool.have_read.append(self)
        elif self._unread_bytes > _MAX_UNREAD_BYTES:
            self._paused = True
            return pycurl.WRITEFUNC_PAUSE
        self._unread.append(data)
        self._unread_bytes += len(data)
        return None

    def _take(self) -> bytes:
        data = b"".join(self._unread)
        self._unread.clear()
        self._unread_bytes = 0
        if self._paused:
            self._paused = False
            # In the next turn, so that other streams are served between.
            self._loop.call_soon(self._resume)
        return data

    def _resume(self) -> None:
        if self._handle is not None:
            self._pool.resume(self._handle)

    def _wait(self) -> asyncio.Future[None]:
        self._waiter = self._loop.create_future()
        return self._waiter

    def _wake(self) -> None:
        waiter, self._waiter = self._waiter, None
        if waiter is not None and not waiter.done():
            waiter.set_result(None)

    def _raise_any_error(self) -> None:
        if self._error:
            # A copy: the traceback holds this transfer, and the cycle would hold the prompt.
            raise type(self._error)(str(self._error))

    def _abort(self, why: str) -> None:
        if self._handle is not None:
            self._pool.remove(self._handle, pycurl.E_ABORTED_BY_CALLBACK, why)

    def _check_silence(self) -> None:
        # A slow consumer is not a silent provider.
        silence_s = 0 if self._waiter is None else self._loop.time() - self._heard_at
        if silence_s >= self._timeout_s:
            self._error = httpx.ReadTimeout("the provider was silent")
            self._abort("silence")
        else:
            wait_s = max(self._timeout_s - silence_s, 0.001)
            self._timer = self._loop.call_later(wait_s, self._check_silence)
