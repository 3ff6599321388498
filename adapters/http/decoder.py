"""The frame of every provider's decoder: bytes in, chunks out, no I/O."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, Final, TypeVar

import msgspec

from adapters.contract.chunks import StreamChunk
from adapters.contract.failures import CUT_SHORT, Failure, FailureCode, LlmError, malformed_response
from adapters.contract.options import Omissions, Served
from adapters.contract.think_tags import ThinkTagWriter
from adapters.contract.writer import BlockWriter
from adapters.http.errors import classify, is_error_body
from adapters.http.framing import Event, Framer, SseFramer
from adapters.http.json import JSON_ERRORS, PairJoiner, decode_answer, is_json
from adapters.http.served import find_served

T = TypeVar("T")

_SIGNS_OF_LIFE: Final = ("", "ping", "keepalive", "keep-alive", "keep_alive", "heartbeat")


class StreamDecoder(ABC):
    """One for each response. A subclass reads events, writes to `out`, and raises `LlmError`."""

    framer_type: ClassVar[type[Framer]] = SseFramer

    def __init__(self, *, think_tags: bool = False) -> None:
        """With `think_tags`, a `<think>` block that opens the text is reasoning."""
        self.out = ThinkTagWriter() if think_tags else BlockWriter()
        self.on_served: Callable[[Served], None] | None = None
        self.omissions = Omissions()
        self._framer = self.framer_type()
        self._pairs = PairJoiner()

    @abstractmethod
    def on_event(self, event: Event) -> None:
        """Calls `out.finish` at the dialect's terminator. Later events are not read."""

    def on_end(self) -> None:  # noqa: B027
        """The body ended cleanly. A dialect that has no terminator may finish here."""

    def pass_over(self, event_type: str) -> None:
        """An event that is not read reaches no client, so its loss is named."""
        if event_type.rpartition(".")[2] not in _SIGNS_OF_LIFE:
            self.omissions.note(f"events.{event_type}")

    def parse(self, data: bytes, decoder: msgspec.json.Decoder[T]) -> T:
        try:
            return decoder.decode(data)
        except JSON_ERRORS:
            pass
        try:
            return decode_answer(self._pairs.mend(data), decoder)
        except JSON_ERRORS as error:
            raise malformed_response(f"The provider sent a broken event: {error}") from None

    def feed(self, data: bytes) -> list[StreamChunk]:
        try:
            self._read_events(data)
        except LlmError as error:
            self.out.fail(error.failure)
        return self.out.take()

    def _read_events(self, data: bytes) -> None:
        for event in self._framer.feed(data):
            if self.out.finished:
                break
            # An event without data is a keep-alive.
            if event.data:
                if self.on_served and (served := find_served(event.data)):
                    self.on_served(served)
                    self.on_served = None
                self.on_event(event)

    def close(self) -> list[StreamChunk]:
        """The chunks at a clean end of the body, with a `Finish` unless one has been given."""
        try:
            if not self.out.finished:
                self._end()
        except LlmError as error:
            self.out.fail(error.failure)
        return self.out.take()

    def _end(self) -> None:
        for event in self._framer.close():
            self.on_event(event)
        if self.out.finished:
            return
        stray = self._framer.stray().strip()
        if is_error_body(stray):
            raise LlmError(classify(stray))
        self.on_end()
        if not self.out.finished:
            self.out.fail(_unfinished(stray, self._framer))


def _unfinished(stray: bytes, framer: Framer) -> Failure:
    if stray.startswith(b"<") or is_json(stray):
        message = f"The answer is not {framer.media_type}. Check the route's `base_url`."
        return Failure(FailureCode.MALFORMED_RESPONSE, message)
    return CUT_SHORT
