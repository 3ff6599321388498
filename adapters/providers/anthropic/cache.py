"""Prompt cache markers. Anthropic caches nothing that is not marked. Pure."""

from typing import Final

from adapters.contract.messages import JsonObject
from adapters.contract.options import CallOptions
from adapters.providers.anthropic.messages import Conversation
from adapters.providers.anthropic.rules import ClaudeRules

_MAX_MARKERS: Final = 4
_PLAIN: Final = {"type": "ephemeral"}


def place_markers(
    options: CallOptions,
    rules: ClaudeRules,
    tools: list[JsonObject],
    conversation: Conversation,
    *,
    automatic: bool,
) -> JsonObject | None:
    """Marks or unmarks blocks in place, and returns the marker for the request as a whole."""
    turns = conversation.turns
    blocks = [*tools, *conversation.system, *(block for turn in turns for block in turn.content)]
    marked = [block for block in blocks if block.get("cache_control")]
    whole = options.cache_control
    if rules.cache_markers != "any" and (whole or marked):
        _simplify(options, marked, keep=rules.cache_markers == "plain")
    if rules.cache_markers == "none":
        return None
    if not marked and not whole:
        if not (automatic and (tools or len(turns) > 1)):
            return None
        # Other conversations share the tools and the instructions, so those are marked too.
        # A deferred tool is not in the prompt, and a marker on it is an error.
        loaded = [tool for tool in tools[: len(options.tools)] if "defer_loading" not in tool]
        if shared := conversation.system or loaded:
            shared[-1]["cache_control"] = _PLAIN
        whole = _PLAIN
    # The request's marker stands for one on the last block.
    if whole and (last := blocks[-1].get("cache_control")):
        if last != whole:
            options.omissions.note("cache_control")
        whole = None
    room = _MAX_MARKERS - bool(whole)
    # The first marker covers what is shared, and the last ones cover the most.
    for block in marked[1 : max(len(marked) - room + 1, 1)]:
        options.omissions.note("cache_control")
        del block["cache_control"]
    if whole and rules.cache_markers == "plain":
        blocks[-1]["cache_control"] = _PLAIN
        return None
    return whole


def _simplify(options: CallOptions, marked: list[JsonObject], *, keep: bool) -> None:
    markers = [options.cache_control or _PLAIN, *(block.pop("cache_control") for block in marked)]
    if not keep or any(marker != _PLAIN for marker in markers):
        options.omissions.note("cache_control")
    for block in marked if keep else ():
        block["cache_control"] = _PLAIN
