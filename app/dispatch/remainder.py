"""The request for the rest of an answer that was cut."""

import re
from typing import Final, NamedTuple

from msgspec.structs import replace

from adapters import CallOptions, LlmError, Message, PreparedCall, TextBlock
from app.config.routes import Target
from app.config.schema import Continuation
from app.dispatch.seam import QUOTED_CHARS

# An object or an array, but not a link or a footnote such as `[1]`.
_OPENS_JSON: Final = re.compile(r'\s*(\{|\[\s*([\[{"]|-?[\d.]+,|$))')
_ASK: Final = (
    "Your answer was cut off. Write the rest of it, with no remark and no new start. "
    "Begin by repeating its last words exactly. They were:\n"
)


class Remainder(NamedTuple):
    options: CallOptions
    is_in_words: bool = False
    is_echoed: bool = False
    """The provider has repeated the client's own prefix, so it will repeat this one."""


def ask_for_remainder(
    options: CallOptions, target: Target, level: Continuation, sent: str, tokens_spent: int
) -> Remainder | None:
    """None if `level` leaves no way to ask this target, or the token limit is used up."""
    route = target.route
    limit = options.max_tokens or route.adapter.resolve_model(route.name, target.model).max_tokens
    # Log probabilities would be those of another conversation.
    if (limit and limit <= tokens_spent) or options.logprobs is not None:
        return None
    options = replace(
        options,
        provider=route.name,
        model=target.model,
        max_tokens=limit and limit - tokens_spent,
        omissions=options.omissions.copy(),
    )
    if not (text := sent.rstrip()):
        return Remainder(options)
    turn = whole_turn(options, text)
    is_echoed = bool(options.prefix_flag) and turn == text
    options = replace(options, messages=_ending_in(options, turn))
    if _takes_prefix(options, target):
        return Remainder(options, is_echoed=is_echoed)
    # Several providers take a prefix only without thinking, and the thinking has been done.
    unthinking = replace(options, reasoning_effort="off", reasoning_budget=None)
    if _takes_prefix(unthinking, target):
        options.omissions.note("continuation.reasoning")
        return Remainder(unthinking, is_echoed=is_echoed)
    is_json = options.response_format or _OPENS_JSON.match(text) or _OPENS_JSON.match(turn)
    # In an infill, the words would be taken for the suffix.
    if level != "prompt" or is_json or options.completion == "infill":
        return None
    messages = [*options.messages, Message.of("user", _ASK + text[-QUOTED_CHARS:])]
    return Remainder(replace(options, messages=messages, prefix_flag=None), is_in_words=True)


def whole_turn(options: CallOptions, text: str) -> str:
    """A client may have begun the turn itself, and some providers echo that."""
    last = options.messages[-1]
    was_echoed = options.prefix_flag and text.startswith(last.text)
    return text if last.role != "assistant" or last.tool_calls or was_echoed else last.text + text


def _ending_in(options: CallOptions, turn: str) -> list[Message]:
    *earlier, last = options.messages
    if last.role != "assistant" or last.tool_calls:
        return [*options.messages, Message.of("assistant", turn)]
    others = [block for block in last.content if type(block) is not TextBlock]
    return [*earlier, replace(last, content=[*others, TextBlock(turn)])]


def _takes_prefix(options: CallOptions, target: Target) -> bool:
    adapter = target.route.adapter
    try:
        prepared = PreparedCall(replace(options, omissions=options.omissions.copy()), adapter)
    except LlmError:
        return False
    return adapter.continues_prefix(prepared.options)
