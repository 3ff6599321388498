"""Finds the `<think>` block that opens an answer, however the deltas cut its tags."""

from enum import Enum, auto
from io import StringIO
from typing import Final

from adapters.contract.chunks import BlockType
from adapters.contract.messages import Logprob
from adapters.contract.writer import BlockWriter

_OPENING: Final = "<think>"
_CLOSING: Final = "</think>"
# An answer that opens with more white space than this is passed on as it is.
_MOST_SPACE: Final = 256


class _Place(Enum):
    BEFORE = auto()
    JUST_INSIDE = auto()
    INSIDE = auto()
    JUST_AFTER = auto()
    IN_TEXT = auto()


class _Splitter:
    """The white space that follows either tag is left out with it."""

    def __init__(self) -> None:
        self._place = _Place.BEFORE
        self._held = ""
        """What may be the beginning of a tag."""

    @property
    def found(self) -> bool:
        return self._place not in (_Place.BEFORE, _Place.IN_TEXT)

    def is_passed_by(self, piece: str) -> bool:
        """Whether this is the answer's first piece, and can be no part of a tag or its opening."""
        return (
            self._place is _Place.BEFORE and not self._held and piece[:1].strip() not in ("", "<")
        )

    def split(self, piece: str) -> tuple[str, str]:
        """The reasoning and the text that `piece` settles. Once there is text, all else is."""
        rest, self._held, thought = self._held + piece, "", ""
        if self._place is _Place.BEFORE:
            bare = rest.lstrip()
            if bare.startswith(_OPENING):
                self._place, rest = _Place.JUST_INSIDE, bare.removeprefix(_OPENING)
            elif _OPENING.startswith(bare) and len(rest) <= _MOST_SPACE:
                self._held, rest = rest, ""
        if self._place is _Place.JUST_INSIDE and (rest := rest.lstrip()):
            self._place = _Place.INSIDE
        if self._place is _Place.INSIDE:
            thought, rest = self._until_closing(rest)
        if self._place is _Place.JUST_AFTER:
            rest = rest.lstrip()
        if rest:
            self._place = _Place.IN_TEXT
        return thought, rest

    def end(self) -> tuple[str, str]:
        """The reasoning and the text that were held back."""
        return (self._held, "") if self.found else ("", self._held)

    def _until_closing(self, text: str) -> tuple[str, str]:
        thought, tag, rest = text.partition(_CLOSING)
        if tag:
            self._place = _Place.JUST_AFTER
        elif (start := text.rfind("<")) >= 0 and _CLOSING.startswith(text[start:]):
            thought, self._held = text[:start], text[start:]
        return thought, rest


class ThinkTagWriter(BlockWriter):
    """Writes that block as reasoning. Once the text has begun, a delta costs nothing more."""

    def __init__(self) -> None:
        super().__init__()
        self._splitter: _Splitter | None = _Splitter()
        self._early_logprobs: tuple[Logprob, ...] = ()
        self._is_thinking = False
        self._copy = StringIO()
        """Tagged reasoning that follows other reasoning. MiniMax sends all of it both ways."""

    def end_opening(self) -> None:
        if splitter := self._splitter:
            thought, text = splitter.end()
            self._think(thought)
            self._leave_opening(text)

    def _begin_text(self, text: str, logprobs: tuple[Logprob, ...]) -> None:
        if self._splitter and self._splitter.is_passed_by(text):
            self._splitter = None
        if self._splitter is None:
            super()._begin_text(text, logprobs)
            return
        thought, said = self._splitter.split(text)
        self._think(thought)
        if self._splitter.found:
            self._early_logprobs = ()
        else:
            self._early_logprobs += logprobs
        # A token without text is a part of a character, and so of no tag.
        if said:
            self._leave_opening(said)
        elif not (text or self._splitter.found):
            self.end_opening()

    def _think(self, thought: str) -> None:
        if thought and not self.block_count:
            self._is_thinking = True
        if self._is_thinking:
            self.reasoning(thought)
        else:
            self.keep(self._copy.write(thought))

    def _leave_opening(self, text: str) -> None:
        self._splitter = None
        if (copy := self._copy.getvalue()) and not self.has_thought(copy):
            self.reasoning(copy)
        self.text(text, self._early_logprobs)

    def _open(self, block_type: BlockType, refusal: bool = False) -> int:
        if block_type != "reasoning":
            self.end_opening()
        return super()._open(block_type, refusal)
