"""Sends the client what middleware yields for one choice, as the output of its attempts."""

from collections.abc import Iterable

from adapters import (
    Answer,
    AnswerBlock,
    BlockAssembler,
    BlockEnd,
    BlockStart,
    Delta,
    Finish,
    ReasoningBlock,
    ReasoningDelta,
    StreamChunk,
    UsageChunk,
)
from adapters.toolkit import block_chunks
from app.call.events import AttemptChosen
from app.call.operations import Choices
from app.dispatch.middleware.channel import Author
from app.dispatch.running import RunningCall
from app.dispatch.splice import Splicer


class ChoiceWriter:
    def __init__(self, running: RunningCall[Choices], choice: int) -> None:
        self.choice = choice
        self._running = running
        self._splicer = Splicer(running.sink, choice, running.call.hold)
        self._assembler: BlockAssembler | None = None
        """None until the choice has begun."""
        self._has_content = False
        """It has more than reasoning, which no retry may take away."""
        self._expected: list[tuple[StreamChunk, Author]] = []
        """The attempts that the client has not heard of, each with its first chunk."""

    def expect(self, first: StreamChunk, author: Author) -> None:
        """Middleware has read the first chunk of an attempt."""
        self._expected.append((first, author))

    def write(self, chunk: BlockStart | Delta | BlockEnd, *, is_late: bool) -> None:
        """`is_late`: middleware has read a whole answer, so it may be yielding older chunks."""
        splicer = self._splicer
        if self._expected and (splicer.is_committed or type(chunk) is BlockStart):
            self.follow(self._author_from(chunk, is_late))
        if self._assembler is None:
            self._begin(None)
        if isinstance(chunk, BlockStart):
            # The end of a signed block can come late, and the block must keep its place.
            splicer.open_unsent()
            splicer.start(chunk)
        elif isinstance(chunk, BlockEnd):
            has_content = bool(getattr(chunk.block, "text", True))
            self._has_content |= has_content and type(chunk.block) is not ReasoningBlock
            splicer.end(chunk, has_content)
        else:
            self._has_content |= type(chunk) is not ReasoningDelta
            splicer.add(chunk)

    def write_if_empty(self, blocks: Iterable[AnswerBlock]) -> None:
        if self._assembler is None:
            for index, block in enumerate(blocks):
                for chunk in block_chunks(index, block):
                    assert not isinstance(chunk, UsageChunk | Finish)
                    self.write(chunk, is_late=False)

    def follow(self, author: Author | None) -> None:
        """What comes next is this attempt's."""
        if author is None:
            return
        if self._assembler is None or (author.follows_discard and not self._has_content):
            self._begin(author.chosen)
        elif self._splicer.is_committed:
            # A continuation, which another target may write.
            self._splicer.sink.send(author.chosen, self.choice)

    def end(self, finish: Finish) -> Answer:
        assembler = self._assembler or self._begin(None)
        assembler.add(finish)
        self._splicer.release()
        return assembler.answer()

    def _author_from(self, chunk: StreamChunk, is_late: bool) -> Author | None:
        """The attempt whose output begins with this chunk, which middleware may have held back."""
        for at, (first, _) in enumerate(self._expected):
            if first is chunk:
                return self._expected.pop(at)[1]
        if is_late and self._assembler:
            return None
        # Middleware has changed that chunk or left it out, so this is the attempt that it reads.
        _, latest = self._expected[-1]
        self._expected.clear()
        return latest

    def _begin(self, chosen: AttemptChosen | None) -> BlockAssembler:
        self._assembler = assembler = BlockAssembler()
        if chosen:
            assembler.usage, assembler.early_unknown = chosen.usage, chosen.unknown
        self._splicer.begin(chosen.target if chosen else self._running.target, assembler)
        self._splicer.attempt_number = chosen.number if chosen else None
        return assembler
