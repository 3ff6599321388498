"""Cuts a byte stream into events, wherever the network split it. No I/O."""

from abc import ABC, abstractmethod
from codecs import BOM_UTF8
from typing import ClassVar, Final

from msgspec import Struct

from adapters.contract.failures import malformed_response
from adapters.http.json import is_json

MAX_EVENT_BYTES: Final = 32 * 2**20
_MAX_STRAY_BYTES: Final = 64 * 2**10
_MAX_UNREAD_BYTES: Final = 16 * 2**10
_FIELDS: Final = (b"", b"data", b"event", b"id", b"retry")
# Looking for one byte is several times faster than looking for a string of one.
_CR: Final = ord("\r")
_LF: Final = ord("\n")


class Event(Struct, frozen=True, gc=False):
    data: bytes
    name: bytes = b""


class Framer(ABC):
    media_type: ClassVar[str]
    _separator: ClassVar[bytes]

    def __init__(self) -> None:
        self._pending = bytearray()
        self._at_start = True

    @property
    def is_between_events(self) -> bool:
        return not self._pending

    @abstractmethod
    def feed(self, data: bytes) -> list[Event]:
        """The events that `data` completes."""

    def close(self) -> list[Event]:
        """The events that a clean end of the stream completes."""
        return []

    def stray(self) -> bytes:
        """What was no event. A provider may put a plain JSON error there."""
        return bytes(self._pending[:_MAX_STRAY_BYTES])

    def _split(self, data: bytes) -> list[bytes]:
        pending = self._pending
        if pending:
            # Searching only what is new keeps one huge event linear in time.
            searched = len(pending) - 1
            pending += data
            if pending.find(self._separator, searched) < 0:
                _check_size(pending)
                return []
            data = bytes(pending)
            pending.clear()
        frames = data.split(self._separator)
        pending += frames.pop()
        if len(data) > MAX_EVENT_BYTES:
            for frame in (*frames, bytes(pending)):
                _check_size(frame)
        if self._at_start and frames:
            self._at_start = False
            frames[0] = frames[0].removeprefix(BOM_UTF8)
        return frames


class SseFramer(Framer):
    """Server-sent events. Only CR and LF end a line, and only a blank line ends an event."""

    media_type = "text/event-stream"
    _separator = b"\n\n"

    def __init__(self) -> None:
        super().__init__()
        self._after_cr = False
        self._stray = bytearray()
        self._name, self._data = b"", bytearray()

    def feed(self, data: bytes) -> list[Event]:
        if self._after_cr or _CR in data:
            data = self._with_plain_line_ends(data)
        # While a model writes, a read is nearly always one whole `data` line.
        line, _, rest = data.partition(b"\n")
        is_whole = rest == b"\n" and not self._pending
        if is_whole and line[:6] == b"data: " and len(line) <= MAX_EVENT_BYTES:
            self._at_start = False
            return [Event(line[6:])]
        events = []
        for frame in self._split(data):
            # Nearly every event is one `data` line, alone or after its name.
            first, _, second = frame.partition(b"\n")
            if not second and first[:6] == b"data: ":
                events.append(Event(first[6:]))
            elif first[:7] == b"event: " and second[:6] == b"data: " and _LF not in second:
                events.append(Event(second[6:], first[7:]))
            elif event := self._parse(frame):
                events.append(event)
        if len(self._pending) > _MAX_UNREAD_BYTES and _LF in data[-len(self._pending) :]:
            self._read_ahead()
        return events

    def stray(self) -> bytes:
        lines = super().stray().split(b"\n")
        unfinished = [line for line in lines if line.partition(b":")[0] not in _FIELDS]
        return bytes(self._stray) + b"\n".join(unfinished)

    def _with_plain_line_ends(self, data: bytes) -> bytes:
        # Gemini's reads are one such event each, and searching for CRLF is slow.
        line, _, ending = data.partition(b"\r")
        if ending == b"\n\r\n" and not self._after_cr:
            return line + b"\n\n"
        if not data:
            return data
        ends_split_crlf = self._after_cr and data.startswith(b"\n")
        self._after_cr = data.endswith(b"\r")
        if ends_split_crlf:
            data = data[1:]
        return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")

    def _parse(self, frame: bytes) -> Event | None:
        self._read_lines(frame)
        name, data, self._name, self._data = self._name, self._data, b"", bytearray()
        return Event(bytes(data[:-1]), name) if data else None

    def _read_ahead(self) -> None:
        """Reads the whole lines of an unfinished event. Millions at once would hold the loop."""
        lines, _, rest = bytes(self._pending).rpartition(b"\n")
        self._read_lines(lines.removeprefix(BOM_UTF8) if self._at_start else lines)
        # An empty comment takes their place.
        self._pending[:], self._at_start = b":\n" + rest, False

    def _read_lines(self, lines: bytes) -> None:
        for line in lines.split(b"\n"):
            field, _, value = line.partition(b":")
            if field == b"data":
                self._data += value.removeprefix(b" ") + b"\n"
            elif field == b"event":
                self._name = value.removeprefix(b" ")
            elif field not in _FIELDS and len(self._stray) < _MAX_STRAY_BYTES:
                self._stray += line[:_MAX_STRAY_BYTES] + b"\n"
        _check_size(self._data)


class NdjsonFramer(Framer):
    """One JSON value a line."""

    media_type = "application/x-ndjson"
    _separator = b"\n"

    def feed(self, data: bytes) -> list[Event]:
        return [Event(line) for line in self._split(data) if line.strip()]

    def close(self) -> list[Event]:
        """The last line may lack its line end. Whole JSON shows that it was not cut."""
        return self.feed(b"\n") if is_json(bytes(self._pending).removeprefix(BOM_UTF8)) else []


def _check_size(frame: bytes | bytearray) -> None:
    if len(frame) > MAX_EVENT_BYTES:
        raise malformed_response(f"One event is larger than {MAX_EVENT_BYTES // 2**20} MiB.")
