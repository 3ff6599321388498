"""What Bedrock's Converse API rejects and the library would send all the same. Pure."""

from itertools import takewhile
from typing import Any, Final

from msgspec.structs import replace
from pydantic_ai.messages import BinaryContent
from pydantic_ai.profiles.anthropic import ANTHROPIC_THINKING_BUDGET_MAP

from adapters.contract.details import ANTHROPIC_FORMAT
from adapters.contract.failures import unsupported_content
from adapters.contract.messages import Block, JsonObject, MediaBlock, Message, ReasoningBlock
from adapters.contract.options import CallOptions, Tool, ToolChoice
from adapters.providers.cloud.request import cache_markers
from adapters.translate.history import all_blocks
from adapters.translate.media import with_notes_for_media
from adapters.translate.policy import forces_call, wanted_effort

_MEDIA_FORMATS: Final = (
    *("jpeg", "png", "gif", "webp"),
    *("pdf", "txt", "csv", "doc", "docx", "xls", "xlsx", "html", "md"),
    *("mkv", "mov", "mp4", "webm", "flv", "mpeg", "mpg", "wmv", "three_gp"),
)
_CACHE_SETTINGS: Final = (
    "bedrock_cache_tool_definitions",
    "bedrock_cache_instructions",
    "bedrock_cache_messages",
)


def fit_to_converse(options: CallOptions, profile: JsonObject) -> tuple[CallOptions, JsonObject]:
    """`profile` is what the library knows of the model. Also returns Bedrock's own settings."""
    messages = with_notes_for_media(options.messages, _check_media, options.omissions)
    options = replace(options, messages=messages)
    for block in all_blocks(messages):
        if isinstance(block, MediaBlock):
            _check_media(block)
    forced = forces_call(options)
    if forced and not profile.get("bedrock_supports_tool_choice"):
        options.omissions.refuse("tool_choice")
        options, forced = replace(options, tool_choice=None), False
    thinks = wanted_effort(options) not in (None, "off")
    if thinks and (forced or _rejects_budget(options, profile)):
        options.omissions.note("reasoning_effort")
        options = replace(options, reasoning_effort="off")
    if options.top_k is not None and not profile.get("bedrock_top_k_variant"):
        options.omissions.note("top_k")
    if (options.temperature or 0) > 1:
        options.omissions.note("temperature")
        options = replace(options, temperature=1)
    return _with_past_tools(options), _cache_settings(options, profile)


def _check_media(media: MediaBlock) -> None:
    if media.media_type and not _is_taken(media.media_type):
        raise unsupported_content(f"media of type {media.media_type!r}")


def _is_taken(media_type: str) -> bool:
    try:
        return BinaryContent(b"", media_type=media_type).format in _MEDIA_FORMATS
    except ValueError:
        return False


def _rejects_budget(options: CallOptions, profile: JsonObject) -> bool:
    """A budget for Claude must be below the token limit, and cannot begin inside a tool loop."""
    is_claude = profile.get("bedrock_thinking_variant") == "anthropic"
    if not is_claude or profile.get("bedrock_supports_adaptive_thinking"):
        return False
    effort = wanted_effort(options)
    level: Any = True if effort == "auto" else effort
    if options.max_tokens and ANTHROPIC_THINKING_BUDGET_MAP[level] >= options.max_tokens:
        return True
    return _in_loop_without_thinking(options.messages)


def _in_loop_without_thinking(messages: list[Message]) -> bool:
    """The loop is every answer since the last one that called no tool."""
    answers = [message for message in messages if message.role == "assistant"]
    loop = list(takewhile(lambda answer: answer.tool_calls, reversed(answers)))
    return bool(loop) and not any(map(_is_signed_thought, loop[-1].content))


def _is_signed_thought(block: Block) -> bool:
    state = block.replay_state if isinstance(block, ReasoningBlock) else None
    return state is not None and state.format == ANTHROPIC_FORMAT


def _with_past_tools(options: CallOptions) -> CallOptions:
    """A history that has tool calls is rejected unless the request declares tools."""
    if options.tools:
        return options
    names = [call.name for message in options.messages for call in message.tool_calls]
    tools = [Tool(name, "No longer available. Do not call it.") for name in dict.fromkeys(names)]
    return replace(options, tools=tools, tool_choice=ToolChoice("none")) if tools else options


def _cache_settings(options: CallOptions, profile: JsonObject) -> JsonObject:
    """Any marker caches the tools, the instructions and the conversation."""
    markers = cache_markers(options)
    if markers and profile.get("bedrock_supports_prompt_caching"):
        return dict.fromkeys(_CACHE_SETTINGS, "1h" if markers[0].get("ttl") == "1h" else True)
    if markers:
        options.omissions.note("cache_control")
    return {}
