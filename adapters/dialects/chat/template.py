"""Reads deltas of text by their likeness to the one before.

Many servers send deltas whose bytes differ only in the text. What is the same cannot say anything
new, and comparing it instead of parsing it saves a seventh of a delta's cost.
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
_decode_texts: Final = msgspec.json.Decoder(str).decode_lines
PADDING: Final = re.compile(rb',"obfuscation":"\w*"(?=}\n\n)')
"""OpenAI ends each event with random letters. Without them, its deltas are alike too."""


class DeltaTemplate:
    """An SSE event, with a gap between the quotes of its text."""

    __slots__ = ("_after", "_before", "_between", "_write", "was_used")

    def __init__(self, before: bytes, after: bytes, write: Callable[[str], None]) -> None:
        self.was_used = False
        self._before = b'data: %b"' % before
        self._after = b'"%b\n\n' % after
        self._between = self._after + self._before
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
        """Writes the texts of the events from `start` on, if all fit. Returns where they end."""
        first_quote, last_quote = start + len(self._before) - 1, data.rfind(self._after, start)
        if last_quote <= first_quote or not data.startswith(self._before, start):
            return start
        run = data[first_quote : last_quote + 1]
        try:
            # All at once, each on a line. An event that does not fit leaves no JSON string there.
            texts = _decode_texts(run.replace(self._between, b'"\n"'))
        except JSON_ERRORS:
            return start
        if len(texts) > 1 and len(texts) != run.count(self._between) + 1:
            return start
        for text in texts:
            self._write(text)
        self.was_used = True
        return last_quote + len(self._after)
