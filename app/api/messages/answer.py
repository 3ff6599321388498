"""A finished call, as a message."""

from collections.abc import Collection
from typing import Any, Final, Literal, TypeAlias

import msgspec
from msgspec import Raw, Struct

from adapters import (
    Answer,
    AnswerBlock,
    Citation,
    FinishKind,
    JsonObject,
    ProviderBlock,
    ReasoningBlock,
    ReplayState,
    TextBlock,
    ToolCallBlock,
    UnknownFields,
    Usage,
)
from adapters.toolkit import ANTHROPIC_FORMAT
from app.api.envelope import Envelope, is_signed, pack
from app.api.fields import arguments_object
from app.api.messages.usage import MessageUsage, counts_of, final_counts, with_unknown_counts
from app.api.unknown import unknown_in, with_unknown
from app.call.events import AttemptChosen
from app.call.operations import Choices
from app.call.outcome import Answered

DIRECT: Final = {"type": "direct"}
"""The caller of a tool that the model calls itself, and not from the provider's code."""

_STOP_REASONS: Final = {
    FinishKind.TOOL_CALLS: "tool_use",
    FinishKind.MAX_TOKENS: "max_tokens",
    FinishKind.CONTENT_FILTER: "refusal",
}


class Text(Struct, tag="text"):
    text: str
    citations: list[JsonObject] | None = None


class Thinking(Struct, tag="thinking"):
    thinking: str
    signature: str


class RedactedThinking(Struct, tag="redacted_thinking"):
    data: str


class ToolUse(Struct, tag="tool_use", omit_defaults=True):
    """`signature` is Weir's addition, for the providers that sign their calls."""

    id: str
    name: str
    input: Raw
    caller: JsonObject
    toolset_name: str | None = None
    signature: str | None = None


ContentBlock: TypeAlias = Text | Thinking | RedactedThinking | ToolUse | JsonObject


class Refusal(Struct, tag="refusal"):
    explanation: str | None
    category: None = None


class Ending(Struct, kw_only=True):
    stop_reason: str | None = None
    stop_sequence: str | None = None
    stop_details: Refusal | None = None
    container: JsonObject | None = None


class AssistantMessage(Ending, tag="message"):
    """With `stream: true` the answer is SSE, from `message_start` to `message_stop`."""

    id: str
    role: Literal["assistant"]
    model: str
    content: list[Any]
    usage: MessageUsage


def opening_message(call_id: str, chosen: AttemptChosen) -> JsonObject:
    """As a stream begins. Many providers count only at the end."""
    usage = counts_of(chosen.usage or Usage(0, 0))
    usage.output_tokens, usage.output_tokens_details = 0, None
    return _message(call_id, chosen.target.name, usage, chosen.unknown)


async def whole_message(answered: Answered[Choices]) -> JsonObject:
    answer, record = answered.result[0].answer, answered.record
    written = [with_unknown(content_block(block), "messages", block) for block in answer.blocks]
    blocks = [*filter(None, written), *closing_blocks(answer)]
    message = _message(record.id, record.target, final_counts(record), answer.unknown)
    ending = unknown_in("messages", answer.unknown).ending | delta_of(answer)
    own = {name: message[name] for name in ("id", "type", "role", "model", "usage")}
    return message | ending | own | {"content": blocks}


def delta_of(answer: Answer) -> JsonObject:
    """How the message ended, with all that Anthropic said of it."""
    ending: JsonObject = msgspec.to_builtins(ending_of(answer))
    unknown = unknown_in("messages", answer.unknown)
    return ending | {"container": unknown.answer.get("container")} | unknown.delta


def _message(
    call_id: str, model: str, counts: MessageUsage, unknown: UnknownFields | None
) -> JsonObject:
    message_id = f"msg_{call_id.removeprefix('req_')}"
    own: JsonObject = msgspec.to_builtins(
        AssistantMessage(message_id, "assistant", model, [], counts)
    )
    return (
        own
        | unknown_in("messages", unknown).answer
        | {"usage": with_unknown_counts(counts, unknown)}
    )


def content_block(block: AnswerBlock) -> ContentBlock | None:
    """None for a block with nothing in it that this API can show."""
    if isinstance(block, TextBlock):
        citations = list(filter(None, map(_citation, block.citations)))
        return Text(block.text, citations or None) if block.text or citations else None
    if isinstance(block, ReasoningBlock):
        return _thought(block.text, block.replay_state)
    if isinstance(block, ToolCallBlock):
        return _tool_use(block)
    return block.data if type(block) is ProviderBlock and block.dialect == "messages" else None


def closing_blocks(answer: Answer, unsigned_calls: Collection[str] = ()) -> list[ContentBlock]:
    """The signatures that had no place on their own blocks, as redacted thinking.

    Only behind tool calls, which need them. Clients take the last block of any other answer for
    its text.
    """
    if not answer.tool_calls:
        return []
    detached = []
    texts = 0
    for block in answer.blocks:
        state = block.replay_state if is_signed(block.replay_state) else None
        if isinstance(block, TextBlock):
            is_shown = content_block(block) is not None
            detached.append(Envelope(state, text_number=texts if is_shown else None))
            texts += is_shown
        elif isinstance(block, ToolCallBlock) and block.id in unsigned_calls:
            detached.append(Envelope(state, call_id=block.id))
    detached.append(Envelope(answer.replay_state))
    return [RedactedThinking(pack(envelope)) for envelope in detached if envelope.state]


def ending_of(answer: Answer) -> Ending:
    reason = answer.reason
    word = _STOP_REASONS.get(reason.kind) or ("refusal" if answer.refusal else None)
    if word == "refusal":
        return Ending(stop_reason=word, stop_details=Refusal(reason.explanation))
    if word:
        return Ending(stop_reason=word)
    if reason.stop_sequence:
        return Ending(stop_reason="stop_sequence", stop_sequence=reason.stop_sequence)
    return Ending(stop_reason="pause_turn" if reason.paused else "end_turn")


def _thought(text: str, state: ReplayState | None) -> Thinking | RedactedThinking | None:
    if text or (state and state.signature):
        return Thinking(text, pack(Envelope(state)))
    return RedactedThinking(pack(Envelope(state))) if is_signed(state) else None


def _tool_use(call: ToolCallBlock) -> ToolUse:
    use = ToolUse(call.id, call.name, Raw(arguments_object(call.arguments)), DIRECT)
    state = call.replay_state
    if is_signed(state):
        use.signature = pack(Envelope(state))
    if state and state.format == ANTHROPIC_FORMAT and state.extra:
        use.caller = state.extra.get("caller") or DIRECT
        use.toolset_name = state.extra.get("toolset_name")
    return use


def _citation(citation: Citation) -> JsonObject | None:
    if citation.dialect == "messages" and citation.native:
        return citation.native
    if not citation.url:
        return None
    return {
        "type": "web_search_result_location",
        "url": citation.url,
        "title": citation.title,
        "cited_text": citation.cited_text or "",
        "encrypted_index": "",
    }
