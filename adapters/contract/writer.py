"""Turns a provider's pieces into chunks that keep the grammar. Every decoder writes through it."""

import secrets
from dataclasses import dataclass, field
from io import StringIO
from typing import Literal

from adapters.contract.chunks import (
    BlockEnd,
    BlockStart,
    BlockType,
    Finish,
    FinishKind,
    FinishReason,
    ReasoningDelta,
    StreamChunk,
    TextDelta,
    ToolCallDelta,
    Usage,
    UsageChunk,
)
from adapters.contract.failures import Failure
from adapters.contract.messages import (
    AnswerBlock,
    Citation,
    Logprob,
    ProviderBlock,
    ReasoningBlock,
    ReplayState,
    TextBlock,
    ToolCallBlock,
)

_Prose = Literal["text", "refusal", "reasoning"]


@dataclass(slots=True)
class OpenCall:
    index: int
    id: str
    name: str
    arguments: StringIO = field(default_factory=StringIO)
    replay_state: ReplayState | None = None


class BlockWriter:
    """Write what arrived, then `take` the chunks.

    One block of prose (text, refusal or reasoning) is open at a time, and anything else that is
    written closes it. Tool calls stay open until `end_call` or `finish`.
    """

    def __init__(self) -> None:
        self.finished = False
        self.succeeded = False
        self._ready: list[StreamChunk] = []
        self._block_count = 0
        self._prose: _Prose | None = None
        self._prose_index = 0
        self._prose_text = StringIO()
        self._citations: list[Citation] = []
        self._logprobs: list[Logprob] = []
        self._open_calls: dict[int, OpenCall] = {}
        self._call_ids: set[str] = set()

    @property
    def open_text(self) -> str:
        """What the open text block holds so far."""
        return self._prose_text.getvalue() if self._prose == "text" else ""

    def take(self) -> list[StreamChunk]:
        ready, self._ready = self._ready, []
        return ready

    def text(self, text: str, logprobs: tuple[Logprob, ...] = ()) -> None:
        if text or logprobs:
            if self._prose != "text":
                self._open_prose("text")
            if logprobs:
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

    def end_prose(self, state: ReplayState | None = None) -> None:
        if self._prose is None:
            return
        text = self._prose_text.getvalue()
        block: AnswerBlock
        if self._prose == "reasoning":
            block = ReasoningBlock(text)
        else:
            block = TextBlock(
                text,
                refusal=self._prose == "refusal",
                citations=tuple(self._citations),
                logprobs=tuple(self._logprobs),
            )
            self._citations, self._logprobs = [], []
        self._ready.append(BlockEnd(self._prose_index, block, state))
        self._prose, self._prose_text = None, StringIO()

    def start_call(self, call_id: str | None, name: str, arguments: str = "") -> OpenCall:
        """A call whose id is missing, or already used in this answer, gets a new one."""
        if not call_id or call_id in self._call_ids:
            call_id = f"call_{secrets.token_hex(12)}"
        self._call_ids.add(call_id)
        call = OpenCall(self._open("tool-call"), call_id, name)
        call.arguments.write(arguments)
        self._open_calls[call.index] = call
        self._ready.append(ToolCallDelta(call.index, call_id, arguments, name))
        return call

    def call_arguments(self, call: OpenCall, arguments: str) -> None:
        if arguments:
            call.arguments.write(arguments)
            self._ready.append(ToolCallDelta(call.index, call.id, arguments))

    def end_call(self, call: OpenCall, state: ReplayState | None = None) -> None:
        if self._open_calls.pop(call.index, None):
            block = ToolCallBlock(call.id, call.name, call.arguments.getvalue())
            self._ready.append(BlockEnd(call.index, block, state or call.replay_state))

    def provider_block(self, block: ProviderBlock, state: ReplayState | None = None) -> None:
        index = self._open("provider")
        self._ready.append(BlockEnd(index, block, state))

    def usage(self, usage: Usage) -> None:
        self._ready.append(UsageChunk(usage))

    def finish(
        self,
        kind: FinishKind,
        *,
        stop_sequence: str | None = None,
        paused: bool = False,
        explanation: str | None = None,
    ) -> None:
        """Closes whatever is open. Call it only at the provider's own sign of a complete answer."""
        self.end_prose()
        for call in list(self._open_calls.values()):
            self.end_call(call)
        if self._citations:
            self._open_prose("text")
            self.end_prose()
        self._ready.append(Finish(FinishReason(kind, None, stop_sequence, paused, explanation)))
        self.finished = self.succeeded = True

    def fail(self, failure: Failure) -> None:
        self._ready.append(Finish.failed(failure))
        self.finished = True

    def _open(self, block_type: BlockType, refusal: bool = False) -> int:
        self.end_prose()
        index = self._block_count
        self._block_count += 1
        self._ready.append(BlockStart(index, block_type, refusal))
        return index

    def _open_prose(self, prose: _Prose) -> None:
        block_type: BlockType = "reasoning" if prose == "reasoning" else "text"
        self._prose_index = self._open(block_type, refusal=prose == "refusal")
        self._prose = prose
