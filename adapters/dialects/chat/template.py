"""Reads deltas of text by their likeness to the one before.

Many servers send deltas whose bytes differ only in the text. What is the same cannot say anything
new, and comparing it instead of parsing it saves a fifth of a delta's cost.
"""

import re
from collections.abc import Callable
from typing import Final, Self

import msgspec
from msgspec.structs import astuple

from adapters.contract.writer import BlockWriter
from adapters.dialects.chat.shapes import WireChoice, WireDelta
from adapters.http.json import JSON_ERRORS

_LF: Final = ord("\n")
_decode_text: Final = msgspec.json.Decoder(str).decode
PADDING: Final = re.compile(rb',"obfuscation":"\w*"(?=}\n\n)')
"""OpenAI ends each event with random letters. Without them, its deltas are alike too."""


class DeltaTemplate:
    """An SSE event, with a gap between the quotes of its text."""

    __slots__ = ("_after", "_before", "_write", "was_used")

    def __init__(self, before: bytes, after: bytes, write: Callable[[str], None]) -> None:
        self.was_used = False
        self._before = b'data: %b"' % before
        self._after = b'"%b\n\n' % after
        self._write = write

    @classmethod
    def of(cls, choice: WireChoice, event: bytes, out: BlockWriter) -> Self | None:
        """None unless the delta is one text or one thought, and it is plain where that stands."""
        values = astuple(choice.delta) if choice.delta and not choice.logprobs else ()
        filled = list(filter(None, values))
        if len(filled) != 1 or type(filled[0]) is not str or _LF in event:
            return None
        field = WireDelta.__struct_fields__[values.index(filled[0])]
        name = b'"%b":' % field.encode()
        opening, _, rest = event.partition(name)
        space, found, after = rest.partition(msgspec.json.encode(filled[0]))
        if not found or space not in (b"", b" ") or after.find(name) >= 0:
            return None
        return cls(opening + name + space, after, out.text if field == "content" else out.reasoning)

    def read(self, data: bytes, start: int) -> int:
        """Writes the texts of the events that fit, from `start` on. Returns where they end."""
        before, after = self._before, self._after
        while start < len(data) and data.startswith(before, start):
            end = data.find(_LF, start) + 2
            opening_quote, closing_quote = start + len(before) - 1, end - len(after)
            if closing_quote <= opening_quote or data[closing_quote:end] != after:
                break
            try:
                text = _decode_text(data[opening_quote : closing_quote + 1])
            except JSON_ERRORS:
                break
            self._write(text)
            self.was_used, start = True, end
        return start
