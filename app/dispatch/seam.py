"""Joins a continuation to the text that the client has: nothing twice, and the spaces right."""

from typing import Final
from unicodedata import east_asian_width

from adapters import FailureCode, LlmError

# By repeating these, a model that is asked in words shows where its text joins on.
QUOTED_CHARS: Final = 40
# How much of the end a model that was asked in words may repeat.
_TAIL_CHARS: Final = 1000
# Below this, a repeat that does not begin with a word is taken for chance.
_SURE_CHARS: Final = 8
# A continuation that opens with this much of the text has begun the answer again.
_RESTART_CHARS: Final = 40


class Seam:
    """Holds the start of a continuation back until it is clear how much of it is a repeat.

    Any model may echo the whole text. One that was asked in words may also repeat its end. Models
    are shown the text without its trailing white space, which some providers refuse.
    """

    def __init__(self, sent: str, *, asked_in_words: bool, is_echoed: bool = False) -> None:
        self.chars_cut = 0
        self._sent = sent.strip()
        self._sent_space = sent[len(sent.rstrip()) :]
        self._tail = self._sent[-_TAIL_CHARS:] if asked_in_words else ""
        self._is_open = True
        self._held: list[str] = []
        self._length = 0
        """Of what is held, without the white space that it begins with."""
        self._may_echo = asked_in_words or is_echoed or len(self._sent) >= _SURE_CHARS

    def feed(self, text: str) -> str:
        """The part that is new. Raises `LlmError` if the model has begun another answer."""
        if not self._is_open:
            return self._without_sent_space(text)
        self._held.append(text)
        words = text if self._length else text.lstrip()
        unechoed = len(self._sent) - self._length
        self._may_echo = self._may_echo and self._sent.startswith(words[:unechoed], self._length)
        self._length += len(words)
        if self._may_echo and self._length < len(self._sent):
            return ""
        if self._length <= len(self._tail) and "".join(self._held).lstrip() in self._tail:
            return ""
        return self.close()

    def close(self) -> str:
        """What is still held back, at the end of the continuation's text."""
        start, self._held, self._is_open = "".join(self._held), [], False
        words = start.lstrip()
        is_echo = self._may_echo and words.startswith(self._sent)
        repeated = len(self._sent) if is_echo else self._overlap(start)
        restarts = len(self._sent) > _RESTART_CHARS and words.startswith(
            self._sent[:_RESTART_CHARS]
        )
        if self._tail and restarts and not repeated:
            message = "Asked for the rest of its answer, the model began another."
            raise LlmError.of(FailureCode.STREAM_CLOSED, message)
        rest = words[repeated:] if repeated else start
        self.chars_cut += len(start) - len(rest)
        return self._without_sent_space(rest)

    def _overlap(self, start: str) -> int:
        """The length of the end of the sent text that the words of `start` begin with."""
        tail, words = self._tail, start.lstrip()
        space = start[: len(start) - len(words)]
        # In a row of dashes or zeros, a longer match would take new text for a repeat.
        if words.startswith(quoted := tail[-QUOTED_CHARS:].lstrip()):
            return len(quoted)
        for length in range(min(len(tail), len(words)), 1, -1):
            if tail.endswith(words[:length]):
                before = tail[-length - 1 : -length]
                # Chinese and Japanese have no spaces, so a word can begin anywhere.
                begins_word = not before.isalnum() or east_asian_width(before) == "W"
                # In "an" and " answer", the space says that the word is a new one.
                is_other_word = space and words[length : length + 1].isalnum()
                indent = len(space) if tail.endswith(space + words[:length]) else 0
                if indent + length >= _SURE_CHARS or (begins_word and not is_other_word):
                    return length
        return 0

    def _without_sent_space(self, text: str) -> str:
        space, repeated = self._sent_space, 0
        while repeated < min(len(space), len(text)) and space[repeated] == text[repeated]:
            repeated += 1
        self._sent_space = space[repeated:] if repeated == len(text) else ""
        self.chars_cut += repeated
        return text[repeated:]
