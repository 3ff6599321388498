"""Replay state as `reasoning_details`, OpenRouter's form, which clients and servers both use."""

from collections.abc import Iterable, Sequence
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from adapters.contract.messages import (
    AnswerBlock,
    Block,
    ReasoningBlock,
    ReplayState,
    ToolCallBlock,
)

ANTHROPIC_FORMAT: Final = "anthropic-claude-v1"
GEMINI_FORMAT: Final = "google-gemini-v1"
RESPONSES_FORMAT: Final = "openai-responses-v1"
UNKNOWN_FORMAT: Final = "unknown"
NO_SIGNATURE: Final = "skip_thought_signature_validator"
"""Google's own stand-in for the signature of a call that Gemini did not make."""


class Detail(Struct, omit_defaults=True):
    type: str = ""
    text: str | None = None
    summary: str | None = None
    signature: str | None = None
    data: str | None = None
    id: str | None = None
    format: str | None = None
    index: int | None = None
    route: str | None = None
    """Weir's addition, so that state goes back only to where it came from."""

    @property
    def state(self) -> ReplayState:
        format_ = self.format or UNKNOWN_FORMAT
        return ReplayState(format_, self.signature, self.data, self.id, route=self.route)


def to_details(blocks: Iterable[AnswerBlock], *, with_route: bool = True) -> list[Detail]:
    """The signatures and encrypted reasoning of `blocks`, numbered."""
    details: list[Detail] = []
    for block in blocks:
        state = block.replay_state
        if state is None or not (state.signature or state.encrypted):
            continue
        for detail in _details_of(block, state):
            detail.format, detail.index = state.format, len(details)
            detail.route = state.route if with_route else None
            details.append(detail)
    return details


def _details_of(block: AnswerBlock, state: ReplayState) -> list[Detail]:
    if isinstance(block, ToolCallBlock):
        return [Detail("reasoning.encrypted", data=state.signature or state.encrypted, id=block.id)]
    if not isinstance(block, ReasoningBlock):
        return [Detail("reasoning.encrypted", data=state.signature or state.encrypted)]
    if state.signature:
        return [Detail("reasoning.text", block.text, signature=state.signature, id=state.id)]
    encrypted = Detail("reasoning.encrypted", data=state.encrypted, id=state.id)
    if not block.text:
        return [encrypted]
    return [Detail("reasoning.summary", summary=block.text, id=state.id), encrypted]


def from_details(
    details: Sequence[Detail], calls: Sequence[ToolCallBlock]
) -> tuple[list[Block], list[ToolCallBlock]]:
    """The reasoning blocks that `details` hold, and `calls` with their signatures put back."""
    thoughts: list[Block] = []
    signed = {call.id: call for call in calls}
    summary = ""
    for detail in details:
        if detail.summary is not None:
            summary += detail.summary
        elif detail.data and detail.id in signed:
            state = replace(detail.state, signature=detail.data, encrypted=None, id=None)
            signed[detail.id] = replace(signed[detail.id], replay_state=state)
        elif detail.data or detail.signature:
            thoughts.append(ReasoningBlock(detail.text or summary, detail.state))
            summary = ""
        elif detail.text:
            thoughts.append(ReasoningBlock(detail.text))
    if summary:
        thoughts.append(ReasoningBlock(summary))
    return thoughts, [replace(call, replay_state=signed[call.id].replay_state) for call in calls]
