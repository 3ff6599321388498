"""A `compaction` item that holds the model's own summary, which every route can write and read.

Clients ask for one at `/v1/responses/compact`, or, as Codex does, by ending a request's `input`
with a `compaction_trigger`. OpenAI's models get that item, and compact in their own way.
"""

import secrets
from typing import Final

from msgspec.structs import replace

from adapters import (
    Answer,
    CallOptions,
    FailureCode,
    FinishKind,
    JsonObject,
    LlmError,
    Message,
    ProviderBlock,
    TextBlock,
    ToolChoice,
)
from app.api.envelope import Envelope, pack
from app.call.operations import Choices
from app.call.outcome import Answered

_TRIGGER: Final = "compaction_trigger"
_ASK: Final = TextBlock(
    "The conversation above is about to be removed. Write the summary from which you will go on: "
    "what the user wants, each decision and constraint, what has been done and found, the exact "
    "names, paths and values that are still needed, and what remains to do. Answer with the "
    "summary alone, and call no tool."
)
_FRAME: Final = "The conversation so far was replaced by this summary. Go on from it.\n\n{}"


def is_trigger(item: JsonObject) -> bool:
    return item.get("type") == _TRIGGER


def asking(options: CallOptions, trigger: JsonObject | None = None) -> CallOptions:
    """The tools stay, since they are a part of the prompt that the provider has cached."""
    ask = ProviderBlock("responses", trigger, stand_in=(_ASK,)) if trigger else _ASK
    has_tools = options.tools or options.provider_tools
    return replace(
        options,
        messages=[*options.messages, Message("user", [ask])],
        tool_choice=ToolChoice("none") if has_tools else None,
        response_format=None,
    )


def is_triggered(options: CallOptions) -> bool:
    match options.messages[-1:]:
        case [Message(content=[ProviderBlock(data=item)])]:
            return is_trigger(item)
    return False


def compacted(answered: Answered[Choices]) -> Answered[Choices]:
    """The answer to a trigger, as one item. A provider that got the trigger has seen to that."""
    if f"messages.{_TRIGGER}" not in answered.record.dropped:
        return answered
    [choice] = answered.result
    answer = Answer([ProviderBlock("responses", item_of(choice.answer))], choice.answer.reason)
    return replace(answered, result=[choice._replace(answer=answer)])


def item_of(answer: Answer) -> JsonObject:
    """The client throws its conversation away for this, so half a summary is worse than none."""
    kind = answer.reason.kind
    if kind is not FinishKind.STOP or not answer.text.strip() or answer.refusal:
        message = (
            f"The model wrote no complete summary (it ended with `{kind.value}`). Keep the "
            "conversation, and try again with a higher `max_output_tokens` or another model."
        )
        raise LlmError.of(FailureCode.MALFORMED_RESPONSE, message)
    content = pack(Envelope(block=TextBlock(answer.text)))
    return {
        "type": "compaction",
        "id": f"cmp_{secrets.token_hex(24)}",
        "encrypted_content": content,
    }


def as_turn(summary: TextBlock) -> Message:
    return Message.of("user", _FRAME.format(summary.text))
