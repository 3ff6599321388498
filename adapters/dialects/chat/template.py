"""Reads a delta of text by its likeness to the one before.

Most servers send deltas whose bytes differ only in the text. Comparing the rest takes a fifth of
the time that reading it does, and what is the same cannot say anything new.
"""

from collections.abc import Callable
from typing import Final, Self

import msgspec

from adapters.http.json import JSON_ERRORS

_decode_text: Final = msgspec.json.Decoder(str).decode


class DeltaTemplate:
    """An event with a gap where its text stood."""

    __slots__ = ("_after", "_before", "_gap", "_write", "was_used")

    def __init__(self, before: bytes, after: bytes, write: Callable[[str], None]) -> None:
        self.was_used = False
        self._before = before
        self._after = after
        self._gap = slice(len(before), -len(after))
        self._write = write

    @classmethod
    def of(cls, event: bytes, field: str, text: str, write: Callable[[str], None]) -> Self | None:
        """None unless it is plain to see where `text` stands."""
        name, value = b'"%b":' % field.encode(), msgspec.json.encode(text)
        opening, _, rest = event.partition(name)
        space, found, after = rest.partition(value)
        if not found or space not in (b"", b" ") or name in after:
            return None
        return cls(opening + name + space, after, write)

    def read(self, event: bytes) -> bool:
        """Writes the event's text, if that is all that it has of its own."""
        if not (event.startswith(self._before) and event.endswith(self._after)):
            return False
        try:
            text = _decode_text(event[self._gap])
        except JSON_ERRORS:
            return False
        self._write(text)
        self.was_used = True
        return True
