"""What a request asks the mock provider to answer, and so what the driver must receive."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from itertools import chain, cycle, islice
from typing import Final, Self

MARK: Final = "benchmark-filler"
"""Is in each filler message and tool, so that the mock can count how many reached it."""

_PROMPT: Final = re.compile(rb"SCRIPT kind=(\w+) deltas=(\d+) gap_ms=(\d+) call=(\d+)")
_WORDS: Final = (" a", " river", " déjà", ' "flows"', " over\n", " 水门", " the", " spillway")
_ARGUMENT: Final = "thirty-two bytes of an argument "
_KILOBYTE: Final = "0123456789" * 100


class Kind(StrEnum):
    TEXT = "text"
    TOOL = "tool"
    """One tool call, whose arguments are the deltas."""
    FLOOD = "flood"
    """Text in deltas of a kilobyte."""
    CUT = "cut"
    """Text that breaks off without a finish reason."""
    LIMITED = "limited"
    """A 429 whose wait is too long to sit out."""


@dataclass(frozen=True)
class Script:
    kind: Kind
    deltas: int
    gap_ms: int
    call: int
    marks: int

    @property
    def prompt(self) -> str:
        return f"SCRIPT kind={self.kind} deltas={self.deltas} gap_ms={self.gap_ms} call={self.call}"

    @classmethod
    def find(cls, body: bytes) -> Self | None:
        """The script in a request of any dialect, which need not be parsed for it."""
        found = _PROMPT.match(body, body.rfind(b"SCRIPT "))
        if found is None:
            return None
        kind, deltas, gap_ms, call = found.groups()
        marks = body.count(MARK.encode())
        return cls(Kind(kind.decode()), int(deltas), int(gap_ms), int(call), marks)

    @property
    def opening(self) -> str:
        """Starts the answer, so that one meant for another call, or a shortened prompt, shows."""
        return f"#{self.call}-{self.marks}#"

    def pieces(self) -> Iterator[str]:
        if self.kind is Kind.TOOL:
            middle = [_ARGUMENT] * (self.deltas - 2)
            return chain([f'{{"text":"{self.opening}'], middle, ['"}'])
        words = [_KILOBYTE] if self.kind is Kind.FLOOD else _WORDS
        return chain([self.opening], islice(cycle(words), self.deltas - 1))
