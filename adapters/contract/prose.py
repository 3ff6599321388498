"""The part of `BlockWriter` that numbers blocks, and writes text, refusals and reasoning."""

from io import StringIO
from typing import Final, Literal

import msgspec

from adapters.contract.chunks import (
    BlockEnd,
    BlockStart,
    BlockType,
    ReasoningDelta,
    StreamChunk,
    TextDelta,
)
from adapters.contract.failures import answer_too_long
from adapters.contract.messages import (
    AnswerBlock,
    BlockFields,
    Citation,
    Logprob,
    ReasoningBlock,
    ReplayState,
    TextBlock,
)

_Prose = Literal["text", "refusal", "reasoning"]

CHARS_PER_ENTRY: Final = 64
"""What anything that is kept costs beyond its own length, so that empty things add up too."""
_UNJOINED_CHARS: Final = 64
# Joining holds the text twice for a moment, which would double what a flood takes.
_MOST_JOINED_CHARS: Final = 2**17


class ProseWriter:
    """One block of prose is open at a time, and anything else that is written closes it."""

    def __init__(self) -> None:
        self.block_count = 0
        self.max_chars: int | None = None
        """Bounds what is kept without being streamed, which no consumer can count."""
        self.block_fields: BlockFields | None = None
        """While it is set, prose and calls that start or end get it."""
        self._chars = 0
        self._ready: list[StreamChunk] = []
        self._prose: _Prose | None = None
        self._prose_index = 0
        self._prose_text = StringIO()
        self._join_at = _UNJOINED_CHARS
        self._latest_thought: StringIO | None = None
        self._citations: list[Citation] = []
        self._logprobs: list[Logprob] = []

    @property
    def open_text(self) -> str:
        """What the open text block holds so far."""
        return self._prose_text.getvalue() if self._prose == "text" else ""

    def take(self) -> list[StreamChunk]:
        if self._join_at < self._prose_text.tell() < _MOST_JOINED_CHARS:
            # Until it is read, Python 3.11's `StringIO` keeps every piece: 70 bytes a token.
            self._join_at = len(self._prose_text.getvalue()) * 9 // 8 + _UNJOINED_CHARS
        ready, self._ready = self._ready, []
        return ready

    def keep(self, chars: int) -> None:
        """Counts what is held in memory for this answer, and is in no delta."""
        self._chars += chars
        if self.max_chars and self._chars + self._prose_text.tell() > self.max_chars:
            raise answer_too_long(self.max_chars)

    def text(self, text: str, logprobs: tuple[Logprob, ...] = ()) -> None:
        if text or logprobs:
            if self._prose != "text":
                self._begin_text(text, logprobs)
                return
            if logprobs:
                self.keep(sum([1 + len(logprob.alternatives) for logprob in logprobs]))
                self._logprobs += logprobs
            self._prose_text.write(text)
            self._ready.append(TextDelta(self._prose_index, text, logprobs))

    def refusal(self, text: str) -> None:
        if text:
            if self._prose != "refusal":
                self._open_prose("refusal")
            self._prose_text.write(text)
            self._ready.append(TextDelta(self._prose_index, text))

    def reasoning(self, text: str) -> None:
        if text:
            if self._prose != "reasoning":
                self._open_prose("reasoning")
            self._prose_text.write(text)
            self._ready.append(ReasoningDelta(self._prose_index, text))

    def cite(self, citation: Citation) -> None:
        """The citation goes on the open text block, or else on the next."""
        self.keep(CHARS_PER_ENTRY + len(msgspec.json.encode(citation)))
        self._citations.append(citation)

    def sign_reasoning(self, state: ReplayState) -> None:
        """Closes the open reasoning with `state`. If none is open, `state` gets an empty block."""
        if self._prose != "reasoning":
            self._open_prose("reasoning")
        self.end_prose(state)

    def sign_text(self, state: ReplayState) -> None:
        if self._prose not in ("text", "refusal"):
            self._open_prose("text")
        self.end_prose(state)

    def has_thought(self, text: str) -> bool:
        """Whether `text` is the latest reasoning once more, white space aside."""
        latest = self._latest_thought
        if latest is None or latest.tell() > 2 * len(text):
            return False
        return latest.getvalue().split() == text.split()

    def end_opening(self) -> None:
        """Writes what is held back at the opening of the text. Only `ThinkTagWriter` holds any."""

    def end_prose(self, state: ReplayState | None = None) -> None:
        if self._prose is None:
            return
        text = self._prose_text.getvalue()
        self._chars += len(text)
        block: AnswerBlock
        if self._prose == "reasoning":
            block = ReasoningBlock(text, unknown=self.block_fields)
        else:
            block = TextBlock(
                text,
                refusal=self._prose == "refusal",
                citations=tuple(self._citations),
                logprobs=tuple(self._logprobs),
                unknown=self.block_fields,
            )
            self._citations, self._logprobs = [], []
        self._prose, self._prose_text, self._join_at = None, StringIO(), _UNJOINED_CHARS
        self._end(self._prose_index, block, state)

    def _open(self, block_type: BlockType, refusal: bool = False) -> int:
        self.end_prose()
        index = self.block_count
        self.block_count += 1
        self._ready.append(BlockStart(index, block_type, refusal, self.block_fields))
        return index

    def _end(self, index: int, block: AnswerBlock, state: ReplayState | None) -> None:
        if state:
            self.keep(len(msgspec.json.encode(state)))
        self._ready.append(BlockEnd(index, block, state))

    def _begin_text(self, text: str, logprobs: tuple[Logprob, ...]) -> None:
        self._open_prose("text")
        self.text(text, logprobs)

    def _open_prose(self, prose: _Prose) -> None:
        block_type: BlockType = "reasoning" if prose == "reasoning" else "text"
        self._prose_index = self._open(block_type, refusal=prose == "refusal")
        self._prose = prose
        if prose == "reasoning":
            self._latest_thought = self._prose_text
