"""The option policy: pass what the route takes, report what it leaves out, refuse the rest."""

from collections.abc import Collection, Iterator, Sequence
from typing import Final, Literal, get_args

from adapters.contract.failures import FailureCode, LlmError
from adapters.contract.messages import Dialect, JsonObject
from adapters.contract.options import (
    CallOptions,
    Effort,
    EmbedOptions,
    NativeFields,
    ProviderTool,
    ToolChoice,
)
from adapters.translate.history import all_blocks

# Clients send these to every model, so they are never a reason to refuse. With the value that
# changes nothing, leaving one out is not worth a word.
_KNOBS: Final[dict[str, object]] = {
    "temperature": None,
    "top_p": 1,
    "top_k": None,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "seed": None,
    "verbosity": None,
}
KNOBS: Final = tuple(_KNOBS)
# Weir reads most of each of these objects, so what it leaves out is named field by field.
_PARTLY_READ: Final = ("thinking", "output_config", "tool_choice", "reasoning", "text")
_EFFORTS: Final[tuple[Effort, ...]] = get_args(Effort)


def knobs(
    options: CallOptions, accepted: Collection[str], max_temperature: float | None = None
) -> JsonObject:
    """The sampling options that are set and `accepted`. The others are reported."""
    passed = {}
    for name, neutral in _KNOBS.items():
        value = getattr(options, name)
        if value is None:
            continue
        if name in accepted:
            passed[name] = value
        elif value != neutral:
            options.omissions.note(name)
    if max_temperature is not None and passed.get("temperature", 0) > max_temperature:
        options.omissions.note("temperature")
        passed["temperature"] = max_temperature
    return passed


def max_tokens(options: CallOptions, most: int | None, least: int = 1) -> int | None:
    wanted = options.max_tokens
    if not wanted:
        return None
    fitted = max(min(wanted, most or wanted), least)
    if fitted != wanted:
        options.omissions.note("max_tokens")
    return fitted


def wanted_effort(options: CallOptions) -> Effort | Literal["auto"] | None:
    return options.reasoning_effort or ("auto" if options.reasoning_budget else None)


def effort(
    options: CallOptions, levels: Sequence[Effort], *, thinks_unasked: bool = False
) -> Effort | Literal["auto"] | None:
    """The nearest of `levels`, if one is to be sent. Reports thinking that cannot go on or off."""
    wanted = wanted_effort(options)
    if wanted is None:
        return None
    fitted: Effort | Literal["auto"] | None = None
    if wanted == "off":
        fitted = nearest_effort(wanted, levels) if levels else None
        honoured = fitted == "off" or not (levels or thinks_unasked)
    elif honoured := any(level != "off" for level in levels):
        fitted = wanted if wanted == "auto" else nearest_effort(wanted, levels)
    if not honoured:
        options.omissions.note("reasoning_effort")
    return fitted


def forces_call(options: CallOptions) -> bool:
    return bool(options.tools and options.tool_choice and options.tool_choice.mode == "required")


def hints(options: CallOptions, accepted: Collection[str]) -> JsonObject:
    """The hints that are `accepted`. The others are reported, unless they ask for nothing."""
    passed = {}
    for name, value in options.hints.items():
        if name in accepted:
            passed[name] = value
        elif value:
            options.omissions.note(name)
    return passed


def foreign_fields(options: CallOptions, dialect: Dialect | None) -> JsonObject:
    """The fields without a neutral form that a route of `dialect` takes. The rest is reported."""
    passed: JsonObject = {}
    unsent: list[str] = []
    if dialect in ("chat", "responses"):
        passed |= options.extra
    else:
        unsent += options.extra
    if options.native and options.native.dialect == dialect:
        passed |= options.native.fields
    elif options.native:
        unsent += _names_in(options.native)
    for name in unsent:
        options.omissions.note(name)
    return passed


def _names_in(native: NativeFields) -> Iterator[str]:
    for name, value in native.fields.items():
        if name in _PARTLY_READ and isinstance(value, dict):
            yield from (f"{name}.{inner}" for inner in value)
        else:
            yield name
    yield from native.nested


def provider_tools(options: CallOptions, dialect: Dialect | None) -> list[ProviderTool]:
    """The provider's own tools. Another dialect's are reported, or refused if one is needed.

    Agents make a call with web search as its only tool, and show any text as what was found.
    """
    own = [tool for tool in options.provider_tools if tool.dialect == dialect]
    if any(tool.deferred_in not in (None, dialect) for tool in options.tools):
        options.omissions.note("tools.defer_loading")
    choice = options.tool_choice or ToolChoice("auto")
    has_no_other = not (options.tools or own)
    for tool in options.provider_tools:
        if tool.dialect == dialect:
            continue
        if choice.mode == "required" and (choice.name == tool.name or has_no_other):
            message = (
                f"The request forces `{tool.name}`, which only its own provider can run. "
                "Change `tool_choice` or choose another model."
            )
            raise LlmError.of(FailureCode.UNSUPPORTED_OPTION, message, "tool_choice")
        if choice.mode == "auto" and has_no_other:
            message = (
                f"Only its own provider can run `{tool.name}`, and the request has no tool that "
                "this model can use. Remove it from `tools` or choose another model."
            )
            raise LlmError.of(FailureCode.UNSUPPORTED_OPTION, message, "tools")
        options.omissions.note(f"tools.{tool.name}")
    return own


def deferred(options: CallOptions, dialect: Dialect, *, can_search: bool) -> set[str]:
    """The names of the tools that the model is not to see until a search finds them."""
    names = {tool.name for tool in options.tools if tool.deferred_in == dialect}
    if names and not can_search:
        options.omissions.note("tools.defer_loading")
    return names if can_search else set()


def honour_only(options: CallOptions, *honoured: str) -> None:
    """The whole policy in one call, for a simple adapter that names the options it sends."""
    knobs(options, honoured)
    hints(options, honoured)
    foreign_fields(options, None)
    provider_tools(options, None)
    choice = options.tool_choice
    needed = {
        "tools": options.tools,
        "tool_choice": options.tools and choice and choice.mode != "auto",
        "response_format": options.response_format,
        "max_tokens": options.max_tokens,
        "stop": options.stop,
        "logprobs": options.logprobs is not None,
        "logit_bias": options.logit_bias,
    }
    preferred = {
        "reasoning_effort": options.reasoning_effort not in (None, "off"),
        "parallel_tool_calls": options.tools and options.parallel_tool_calls is False,
        "cache_control": options.cache_control,
    }
    for name, is_set in (needed | preferred).items():
        if is_set and name not in honoured:
            (options.omissions.refuse if name in needed else options.omissions.note)(name)


def note_unsent_markup(options: CallOptions) -> None:
    """For a provider that has no place for cache markers and image detail."""
    blocks = list(all_blocks(options.messages))
    if any(getattr(item, "cache_control", None) for item in (options, *options.tools, *blocks)):
        options.omissions.note("cache_control")
    if any(getattr(block, "detail", None) not in (None, "auto") for block in blocks):
        options.omissions.note("messages.detail")


def texts_to_embed(options: EmbedOptions) -> list[str]:
    """For a provider that takes only text and `dimensions`. Other fields are reported."""
    texts = [item for item in options.inputs if isinstance(item, str)]
    if len(texts) < len(options.inputs):
        message = (
            "This model cannot embed token ids, which are another tokenizer's. Send text "
            "(in LangChain, set `check_embedding_ctx_length=False`)."
        )
        raise LlmError.of(FailureCode.UNSUPPORTED_CONTENT, message, "input")
    for name in options.hints | options.extra:
        options.omissions.note(name)
    return texts


def nearest_effort(wanted: Effort, levels: Sequence[Effort]) -> Effort:
    """The closest of `levels`, the higher on a tie. Only a request for `off` gets `off`."""
    if wanted in levels:
        return wanted
    rank = _EFFORTS.index
    thinking = [level for level in levels if level != "off"] or levels
    return min(thinking, key=lambda level: (abs(rank(level) - rank(wanted)), -rank(level)))


def without_none(fields: JsonObject) -> JsonObject:
    return {name: value for name, value in fields.items() if value is not None}
