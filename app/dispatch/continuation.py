"""Lets a further attempt write the rest of an answer that was cut after its text had begun."""

from io import StringIO
from typing import Any, Final

from msgspec.structs import replace

from adapters import (
    BlockAssembler,
    BlockEnd,
    BlockStart,
    CallOptions,
    Citation,
    Delta,
    Failure,
    FailureCode,
    FinishKind,
    LlmError,
    Repair,
    TextBlock,
    TextDelta,
)
from adapters.toolkit import RESPONSES_FORMAT, is_json
from app.call.call import Generation
from app.call.events import Sink
from app.config.routes import Target
from app.dispatch.remainder import Remainder, ask_for_remainder, whole_turn
from app.dispatch.seam import Seam
from app.dispatch.splice import Splicer

_MOST_CONTINUATIONS: Final = 3
_BROKEN_JSON: Final = Failure(
    FailureCode.MALFORMED_RESPONSE,
    "The answer was cut, and its continuation does not complete the JSON. Try again.",
    permanent=True,
)


class ContinuingSplicer(Splicer):
    """Makes the attempts at a continued answer look like one to the splicer that it extends.

    The client's last text block stays open until something is sent after it, so that the next
    attempt can write on in it. Tool calls are withheld, so those of a cut attempt can be forgotten.
    A continuation's own reasoning is left out, since it was signed for another conversation.
    """

    def __init__(self, sink: Sink[Any], choice: int, call: Generation) -> None:
        super().__init__(sink, choice, "tool-calls")
        self._call = call
        self._continuations = 0
        self._tokens_spent = 0
        self._can_continue = True
        self._text = StringIO()
        """All that the client has."""
        self._text_at_begin = 0
        self._last_text: int | None = None
        """The index of the text block that is kept open."""
        self._last_text_at = 0
        self._last_text_end: BlockEnd | None = None
        self._citations: list[Citation] = []
        self._offset = self._next_index = 0
        self._seam: Seam | None = None

    @property
    def is_final(self) -> bool:
        return self.is_committed and not self._can_continue

    def may_ask(self, target: Target, repairs: tuple[Repair, ...] = ()) -> bool:
        if not self.is_committed:
            return True
        return self._remainder(replace(self._call.options, repairs=repairs), target) is not None

    def options_for(self, options: CallOptions, target: Target) -> CallOptions:
        remainder = self._remainder(options, target) if self.is_committed else None
        if remainder is None:
            return options
        self._omissions = remainder.options.omissions
        self._seam = Seam(
            self._text.getvalue(),
            asked_in_words=remainder.is_in_words,
            is_echoed=remainder.is_echoed,
        )
        return remainder.options

    def keeps_output(self, failure: Failure, output_tokens: int) -> bool:
        wrote = self._text.tell() > self._text_at_begin
        if wrote:
            self._continuations += 1
            self._tokens_spent += output_tokens
        if self.is_committed:
            may_go_on = not failure.permanent and self._continuations <= _MOST_CONTINUATIONS
            self._can_continue &= may_go_on and any(map(self.may_ask, self._call.targets))
        return wrote and self._can_continue

    def begin(self, target: Target, assembler: BlockAssembler) -> None:
        self._text_at_begin = self._text.tell()
        self._left_out: set[int] = set()
        self._first_block: int | None = None
        """The continuation's first, unless that is reasoning. Its text meets the seam."""
        if not self.is_committed:
            self._last_text = self._last_text_end = None
            self._can_continue = True
            super().begin(target, assembler)
            return
        self._offset = self._next_index
        self._end_last_text()
        self.resume(target, assembler)

    def start(self, start: BlockStart) -> None:
        is_text = start.block_type == "text" and not start.refusal
        if self._seam and start.block_type == "reasoning":
            self._left_out.add(start.index)
            self._omissions.note("continuation.reasoning")
            return
        if self._seam and self._first_block is None:
            self._first_block = start.index
            if is_text and self._last_text is not None:
                # It writes on in the block that the client has open.
                self._last_text_end = None
                return
        index = start.index + self._offset
        self._next_index = max(self._next_index, index + 1)
        if not self._withheld and start.block_type != "tool-call":
            self._close_last_text()
            self._can_continue &= is_text or start.block_type == "reasoning"
            if is_text:
                self._last_text, self._last_text_at = index, self._text.tell()
        super().start(replace(start, index=index))

    def add(self, delta: Delta) -> None:
        if delta.index in self._left_out:
            return
        if self._seam and delta.index == self._first_block and type(delta) is TextDelta:
            self._write(self._seam.feed(delta.text))
            return
        if self._offset:
            delta = replace(delta, index=delta.index + self._offset)
        if delta.index == self._last_text and type(delta) is TextDelta:
            self._text.write(delta.text)
        super().add(delta)

    def end(self, end: BlockEnd, has_content: bool) -> None:
        if end.index in self._left_out:
            return
        if self._seam and end.index == self._first_block and type(end.block) is TextBlock:
            self._write(self._seam.close())
            shift = self._text_at_begin - self._last_text_at - self._seam.chars_cut
            self._citations += [_shifted(citation, shift) for citation in end.block.citations]
            self._end_last_text()
            return
        state = end.replay_state
        # OpenAI takes an item's id back only together with the reasoning that led to it.
        if self._seam and state and state.format == RESPONSES_FORMAT:
            state = None
        end = BlockEnd(end.index + self._offset, end.block, state)
        if end.index == self._last_text and type(end.block) is TextBlock:
            self._last_text_end, self._citations = end, [*end.block.citations]
        else:
            super().end(end, has_content)

    def finish(self, kind: FinishKind) -> None:
        needs_json = self._seam and self._call.options.response_format and kind is FinishKind.STOP
        if needs_json:
            text = self._text.getvalue()
            turn = whole_turn(self._call.options, text)
            if not (is_json(text.encode()) or is_json(turn.encode())):
                raise LlmError(_BROKEN_JSON)
        self._close_last_text()

    def _remainder(self, options: CallOptions, target: Target) -> Remainder | None:
        sent, level = self._text.getvalue(), self._call.continuation
        return ask_for_remainder(options, target, level, sent, self._tokens_spent)

    def _write(self, text: str) -> None:
        if text and self._last_text is not None:
            self._text.write(text)
            super().add(TextDelta(self._last_text, text))

    def _end_last_text(self) -> None:
        """Gives it an end with all of its text so far. No one attempt has signed that."""
        if self._last_text is not None:
            text = self._text.getvalue()[self._last_text_at :]
            block = TextBlock(text, citations=tuple(self._citations))
            self._last_text_end = BlockEnd(self._last_text, block)

    def _close_last_text(self) -> None:
        if end := self._last_text_end:
            super().end(end, has_content=type(end.block) is TextBlock and bool(end.block.text))
        elif self._last_text is not None:
            # Two blocks that are open at once have no one end to go on from.
            self._can_continue = False
        self._last_text, self._last_text_end, self._citations = None, None, []


def _shifted(citation: Citation, by: int) -> Citation:
    if citation.start_index is None or citation.end_index is None:
        return citation
    start, end = max(citation.start_index + by, 0), max(citation.end_index + by, 0)
    return replace(citation, start_index=start, end_index=end, native=None)
