"""HTTP/1.1 with limits on what a client may take before any route has seen its key.

uvicorn bounds neither a request's head nor the time to send it. Here each connection has one
deadline, which progress moves on, and one timer that looks at it. A request sets no timer.
"""

import asyncio
from functools import cache, lru_cache
from http import HTTPStatus
from typing import Final

import httptools
import msgspec

from adapters import Failure, FailureCode
from app.api.errors import ErrorBody, Problem, openai_error
from app.api.intake import Intake
from app.server.direct import DirectProtocol
from app.server.waiting import WaitingRoom

MAX_HEAD_BYTES: Final = 128 * 1024
MAX_HEADERS: Final = 500
MAX_PIPELINED: Final = 64
_MIN_BYTES_PER_S: Final = 4096
_FIELD_OVERHEAD_BYTES: Final = 150
_SMALL_READ_BYTES: Final = 4096
_LARGE_READ_BYTES: Final = 64 * 1024
_READ_BYTES_PER_TURN: Final = 8 * 2**20
_LINGER_S: Final = 5

waiting_room: Final = cache(WaitingRoom)


@lru_cache(maxsize=1)
def _reads_of(loop: asyncio.AbstractEventLoop) -> Intake:
    return Intake(_READ_BYTES_PER_TURN)


class HttpProtocol(DirectProtocol):
    send_timeout_s: float = 60
    read_timeout_s: float = 600

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.url, self.headers = b"", []
        self._unparsed = b""
        self._in_head = False
        self._deaf = False
        """No further request is read."""
        self._framing_bytes = 0
        """Received since the last piece of a body, or the end of a head or of a request."""
        self._head_bytes = 0
        self._unsent_bytes = 0
        self._last_read_at = self.loop.time()
        self._deadline = self._last_read_at + self.send_timeout_s
        self._longest_wait_s = min(self.send_timeout_s, self.timeout_keep_alive)
        self._timer = self.loop.call_later(self._longest_wait_s, self._check_deadlines)
        waiting_room().enter(transport, 0)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        waiting_room().leave(self.transport)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._unparsed:
            self._parse(self._take_unparsed() + data)
        elif len(data) >= _LARGE_READ_BYTES and (turn := _reads_of(self.loop).enter(len(data))):
            # Hundreds of connections have each brought a large read in this turn of the loop.
            self._unset_keepalive_if_required()
            self._unparsed = data
            self.flow.pause_reading()
            turn.add_done_callback(self._parse_late)
        else:
            self._parse(data)

    def _take_unparsed(self) -> bytes:
        data, self._unparsed = self._unparsed, b""
        return data

    def _parse_late(self, _: object) -> None:
        if self._unparsed and not self.transport.is_closing():
            self.flow.resume_reading()
            self._parse(self._take_unparsed())

    def _parse(self, data: bytes) -> None:
        if self._deaf:
            return
        self._unset_keepalive_if_required()
        self._framing_bytes += len(data)
        try:
            self.feed(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._refuse(HTTPStatus.BAD_REQUEST, "This is not an HTTP/1.1 request.")
        if self._framing_bytes:
            self._check_unfinished_head()
        if len(data) >= _LARGE_READ_BYTES and not self.flow.read_paused:
            # Or else the loop reads on, up to 32 times, before any other connection has a turn.
            self.flow.pause_reading()
            self.loop.call_soon(self._resume_reading)

    def on_message_begin(self) -> None:
        if len(self.pipeline) >= MAX_PIPELINED:
            self._stop_listening()
        if self._deaf:
            raise httptools.HttpParserError
        super().on_message_begin()
        self._in_head = True
        self._deadline = self.loop.time() + self.send_timeout_s
        # How much of this read is left for the head is not known, only that some is.
        self._framing_bytes = self._framing_bytes or _SMALL_READ_BYTES + 1

    def on_headers_complete(self) -> None:
        size = self._framing_bytes
        if size > _SMALL_READ_BYTES:
            size = len(self.url) + sum([len(name) + len(value) for name, value in self.headers])
        if not self._head_fits(size):
            raise httptools.HttpParserError
        self._in_head, self._framing_bytes = False, 0
        waiting_room().leave(self.transport)
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._framing_bytes = 0
        earned = self._deadline + len(body) / _MIN_BYTES_PER_S
        self._deadline = min(earned, self.loop.time() + self.send_timeout_s)
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._framing_bytes = 0
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._deadline = self.loop.time() + self.timeout_keep_alive
        if self.pipeline or self.flow.read_paused or self.transport.is_closing():
            super().on_response_complete()
        else:
            # All else that uvicorn would do is to set a timer for the same deadline.
            self.server_state.total_requests += 1
        if self.cycle.response_complete and not self.transport.is_closing():
            waiting_room().enter(self.transport, self._head_bytes)

    def handle_websocket_upgrade(self) -> None:
        self._timer.cancel()
        super().handle_websocket_upgrade()

    def resume_writing(self) -> None:
        self._last_read_at = self.loop.time()
        super().resume_writing()

    def _resume_reading(self) -> None:
        if not self.transport.is_closing():
            self.flow.resume_reading()

    def _check_unfinished_head(self) -> None:
        """Trailers count as a head too."""
        self._head_fits(self._framing_bytes)
        if self.cycle is None or self.cycle.response_complete:
            waiting_room().enter(self.transport, self._head_bytes)

    def _head_fits(self, size: int) -> bool:
        self._head_bytes = size + len(self.headers) * _FIELD_OVERHEAD_BYTES
        if size <= MAX_HEAD_BYTES and len(self.headers) <= MAX_HEADERS:
            return True
        limit = f"{MAX_HEAD_BYTES} bytes in {MAX_HEADERS} fields"
        message = f"The URL and the headers may have {limit}. Send fewer or shorter headers."
        self._refuse(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, message)
        return False

    def _check_deadlines(self) -> None:
        now, unsent = self.loop.time(), self.transport.get_write_buffer_size()
        if not self._unsent_bytes or unsent < self._unsent_bytes:
            self._last_read_at = now
        self._unsent_bytes = unsent
        if now - self._last_read_at >= self.read_timeout_s:
            self.transport.abort()
            return
        if self._is_our_turn():
            self._deadline = now + self.send_timeout_s
        elif now >= self._deadline:
            self._time_out()
        left_s = self._deadline - now
        wait_s = left_s if 0 < left_s < self._longest_wait_s else self._longest_wait_s
        self._timer = self.loop.call_later(wait_s, self._check_deadlines)

    def _is_our_turn(self) -> bool:
        cycle = self.cycle
        if cycle is None or cycle.response_complete:
            return False
        return bool(not cycle.more_body or self.flow.read_paused or self.pipeline)

    def _time_out(self) -> None:
        if self._in_head or (self.cycle and not self.cycle.response_complete):
            message = (
                f"The request came too slowly. Send its headers within {self.send_timeout_s:g} "
                f"seconds, and its body at {_MIN_BYTES_PER_S} bytes a second or more."
            )
            self._refuse(HTTPStatus.REQUEST_TIMEOUT, message)
        else:
            self.transport.close()

    def _stop_listening(self) -> None:
        """The requests that have come whole are answered, and then the connection closes."""
        self._deaf = True
        self.cycle.keep_alive = False

    def _refuse(self, status: HTTPStatus, message: str) -> None:
        if self._deaf or self.transport.is_closing():
            return
        cycle, self._deaf = self.cycle, True
        if self._is_our_turn() and not cycle.more_body:
            self._stop_listening()
            return
        if cycle and not cycle.response_complete:
            if cycle.response_started or self.pipeline:
                self.transport.close()
                return
            cycle.disconnected = True
            cycle.message_event.set()
        self.transport.write(_refusal(status, message))
        # A close while the client still sends is a reset, which would lose it the answer.
        self.transport.write_eof()
        self.flow.resume_reading()
        self.loop.call_later(_LINGER_S, self.transport.close)


def _refusal(status: HTTPStatus, message: str) -> bytes:
    problem = Problem(status, Failure(FailureCode.INVALID_REQUEST, message), None)
    body = msgspec.json.encode(ErrorBody(openai_error(problem)))
    head = (
        f"HTTP/1.1 {status.value} {status.phrase}\r\ncontent-type: application/json\r\n"
        f"content-length: {len(body)}\r\nconnection: close\r\n\r\n"
    )
    return head.encode() + body
