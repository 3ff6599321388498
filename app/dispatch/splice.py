"""Joins the attempts at one choice into one stream, and withholds what `hold` says."""

from io import StringIO
from typing import Any, Final

from msgspec.structs import replace

from adapters import (
    AnswerBlock,
    BlockAssembler,
    BlockEnd,
    BlockStart,
    BlockType,
    CallOptions,
    Delta,
    Failure,
    FinishKind,
    ReasoningBlock,
    ReasoningDelta,
    Repair,
)
from adapters.toolkit import block_chunks
from app.call.events import AttemptChosen, AttemptDiscarded, CallEvent, Sink
from app.call.operations import Choices
from app.config.routes import Target
from app.config.schema import Hold

_WITHHELD: Final[dict[Hold, tuple[BlockType, ...]]] = {
    "live": (),
    "tool-calls": ("tool-call",),
    "answer": ("tool-call", "text", "provider", "media"),
}


def send_answers(choices: Choices, sink: Sink[Choices]) -> None:
    """Sends the events that would have led to answers which are whole already."""
    for number, (answer, target) in enumerate(choices):
        sink.send(AttemptChosen(target, answer.usage, answer.unknown), number)
        for index, block in enumerate(answer.blocks):
            for chunk in block_chunks(index, block):
                assert isinstance(chunk, CallEvent)
                sink.send(chunk, number)


class Splicer:
    """The client's blocks are numbered from 0 across all attempts."""

    attempt_number: int | None = None

    def __init__(self, sink: Sink[Any], choice: int, hold: Hold | None) -> None:
        self.sink = sink
        self.choice = choice
        self.is_committed = False
        """The client has text or a tool call, which cannot be taken back."""
        self._hold = hold
        self._blocks_sent = 0
        self._is_announced = False
        self._open_thoughts: dict[int, StringIO] = {}
        self._signed_thoughts: list[BlockEnd] = []
        """A client sends a signature back, so it gets one only once the attempt is sure to stay."""

    @property
    def is_final(self) -> bool:
        """No other attempt can follow this one."""
        return self.is_committed

    def may_ask(self, target: Target, repairs: tuple[Repair, ...] = ()) -> bool:
        return True

    def options_for(self, options: CallOptions, target: Target) -> CallOptions:
        """What the next attempt is to ask for."""
        return options

    def keeps_output(self, failure: Failure, output_tokens: int) -> bool:
        """Hears that the attempt failed. Returns whether the next is to go on from its text."""
        return False

    def finish(self, kind: FinishKind) -> None:
        """Hears that the attempt is complete. Raises `LlmError` if the answer as a whole is not."""

    def begin(self, target: Target, assembler: BlockAssembler) -> None:
        """Closes, unsigned, the reasoning that the client has of the attempt before."""
        if self._is_announced:
            for end in self._signed_thoughts:
                self.sink.send(BlockEnd(end.index, end.block), self.choice)
            self._close_open_thoughts()
            self.sink.send(AttemptDiscarded(), self.choice)
        self._target, self._assembler, self._is_announced = target, assembler, False
        self._signed_thoughts = []
        self._unsent_starts: dict[int, BlockStart] = {}
        self._numbers: dict[int, int] = {}
        """The client's index for each of this attempt's blocks that it has seen."""
        self._withheld: set[int] = set()

    def resume(self, target: Target, assembler: BlockAssembler) -> None:
        """For an attempt that goes on from what the client has. What was withheld is forgotten."""
        self._close_open_thoughts()
        for index, block in self._assembler.blocks().items():
            if index not in self._withheld:
                assembler.add(BlockEnd(index, block))
        self._target, self._assembler, self._is_announced = target, assembler, False
        self._withheld = set()
        self._announce()

    def start(self, start: BlockStart) -> None:
        if self._hold is None:
            return
        # Whatever follows a withheld block is withheld too, so that the order stays.
        if self._withheld or start.block_type in _WITHHELD[self._hold]:
            self._withheld.add(start.index)
        else:
            # A block without content must not keep the attempt from being retried unseen.
            self._unsent_starts[start.index] = start

    def open_unsent(self) -> None:
        """Sends the start of each block that still waits for its content."""
        for index, start in self._unsent_starts.items():
            self._numbers[index] = self._open(start, has_content=False)
        self._unsent_starts = {}

    def add(self, delta: Delta) -> None:
        number = self._numbers.get(delta.index)
        if number is None:
            if delta.index not in self._unsent_starts:
                return
            start = self._unsent_starts.pop(delta.index)
            self._numbers[delta.index] = number = self._open(start)
        if type(delta) is ReasoningDelta:
            self._open_thoughts[number].write(delta.text)
        if number != delta.index:
            delta = replace(delta, index=number)
        self.sink.send(delta, self.choice)

    def end(self, end: BlockEnd, has_content: bool) -> None:
        self._assembler.add(end)
        if self._unsent_starts.pop(end.index, None):
            self._send_whole(replace(end.block, replay_state=end.replay_state), has_content)
        elif (number := self._numbers.get(end.index)) is not None:
            self._close(BlockEnd(number, end.block, end.replay_state))

    def release(self) -> None:
        """The answer is complete, so all that was withheld can go."""
        if self._hold is None:
            return
        self._announce()
        self._commit()
        if self._withheld:
            for index, block in self._assembler.blocks().items():
                if index in self._withheld:
                    self._send_whole(block, has_content=True)

    def _send_whole(self, block: AnswerBlock, has_content: bool) -> None:
        start, *deltas, end = block_chunks(self._blocks_sent, block)
        assert type(start) is BlockStart and type(end) is BlockEnd
        self._open(start, has_content)
        for delta in deltas:
            assert isinstance(delta, Delta)
            self.sink.send(delta, self.choice)
        self._close(end)

    def _open(self, start: BlockStart, has_content: bool = True) -> int:
        self._announce()
        number = self._blocks_sent
        self._blocks_sent += 1
        if start.block_type == "reasoning":
            self._open_thoughts[number] = StringIO()
        elif has_content:
            self._commit()
        self.sink.send(replace(start, index=number), self.choice)
        return number

    def _close(self, end: BlockEnd) -> None:
        self._open_thoughts.pop(end.index, None)
        if end.replay_state and not self.is_committed:
            self._signed_thoughts.append(end)
        else:
            self.sink.send(end, self.choice)

    def _close_open_thoughts(self) -> None:
        for number, thought in self._open_thoughts.items():
            self.sink.send(BlockEnd(number, ReasoningBlock(thought.getvalue())), self.choice)
        self._open_thoughts = {}

    def _announce(self) -> None:
        if not self._is_announced:
            self._is_announced = True
            chosen = AttemptChosen(
                self._target,
                self._assembler.usage,
                self._assembler.early_unknown,
                self.attempt_number,
            )
            self.sink.send(chosen, self.choice)

    def _commit(self) -> None:
        self.is_committed = True
        for end in self._signed_thoughts:
            self.sink.send(end, self.choice)
        self._signed_thoughts = []
