"""A Messages request, as the options of a call."""

from collections.abc import Iterable
from typing import Final, Literal, NamedTuple

from msgspec import Struct

from adapters import (
    CallOptions,
    Dialect,
    Effort,
    JsonObject,
    Message,
    NativeFields,
    Omissions,
    ProviderTool,
    ResponseFormat,
    Tool,
    ToolChoice,
)
from adapters.toolkit import all_blocks, invalid_request
from app.api.body import convert, missing, note_unknown
from app.api.fields import (
    check_tool_choice,
    effort_of,
    other_fields,
    providers_metadata,
    unknown_fields,
)
from app.api.messages.content import own_fields
from app.api.messages.conversation import read_history
from app.api.messages.shapes import (
    CountRequest,
    OutputConfig,
    OutputFormat,
    ThinkingConfig,
    ToolChoiceParam,
    ToolParam,
)

_DIALECT: Final = "messages"
_SERVICE_TIERS: Final = {"standard_only": "default"}
_PARTLY_READ: Final[dict[str, type[Struct]]] = {
    "thinking": ThinkingConfig,
    "output_config": OutputConfig,
    "tool_choice": ToolChoiceParam,
}


class ParsedMessages(NamedTuple):
    options: CallOptions
    stream: bool


def parse(body: JsonObject, shape: type[CountRequest], *, drop_unsupported: bool) -> ParsedMessages:
    request = convert(body, shape)
    omissions = Omissions(drop_unsupported)
    tools, provider_tools = _tools(request, body)
    choice, parallel = _tool_choice(request)
    check_tool_choice(choice, [*tools, *provider_tools])
    effort, budget = _reasoning(request, omissions)
    wanted = (request.output_config and request.output_config.format) or request.output_format
    messages = read_history(request, body["messages"], omissions)
    native, nested = _native_fields(body, omissions), _nested_names(tools, messages)
    if request.max_tokens == 0:
        # It asks only to fill the prompt cache. One token is the nearest that any route has.
        omissions.note("max_tokens")
    options = CallOptions(
        **request.shared_options(),
        provider=request.provider,
        messages=messages,
        tools=tools,
        provider_tools=provider_tools,
        tool_choice=choice,
        parallel_tool_calls=parallel,
        response_format=ResponseFormat(wanted.schema) if wanted else None,
        max_tokens=1 if request.max_tokens == 0 else request.max_tokens,
        stop=[sequence for sequence in request.stop_sequences if sequence],
        reasoning_effort=effort,
        reasoning_budget=budget,
        hints=_hints(request, omissions),
        native=NativeFields(_DIALECT, native, nested) if native or nested else None,
        omissions=omissions,
    )
    return ParsedMessages(options, request.stream)


def _tools(request: CountRequest, body: JsonObject) -> tuple[list[Tool], list[ProviderTool]]:
    tools, provider_tools = [], []
    for position, tool in enumerate(request.tools):
        sent = body["tools"][position]
        if tool.type == "function":
            path = f"tools[{position}]"
            message = f"`{path}` is in OpenAI's form. Give it `name` and `input_schema`, no `type`."
            raise invalid_request(message, path)
        if tool.type not in (None, "custom"):
            provider_tools.append(ProviderTool(_DIALECT, tool.name or tool.type, sent))
        elif tool.name:
            declared = (tool.name, tool.description, tool.input_schema, tool.strict)
            deferred: Dialect | None = _DIALECT if tool.defer_loading else None
            tools.append(Tool(*declared, tool.cache_control, deferred, own_fields(sent, ToolParam)))
        else:
            raise missing(f"tools[{position}].name")
    return tools, provider_tools


def _tool_choice(request: CountRequest) -> tuple[ToolChoice | None, bool | None]:
    """With whether calls may be parallel."""
    choice = request.tool_choice
    if choice is None:
        return None, None
    parallel = False if choice.disable_parallel_tool_use else None
    if choice.type != "tool":
        return ToolChoice("required" if choice.type == "any" else choice.type), parallel
    if not choice.name:
        raise missing("tool_choice.name")
    return ToolChoice("required", choice.name), parallel


def _reasoning(
    request: CountRequest, omissions: Omissions
) -> tuple[Effort | Literal["auto"] | None, int | None]:
    """The level and the budget."""
    thinking, word = request.thinking, (request.output_config or OutputConfig()).effort
    if thinking is None:
        return effort_of(word), None
    if thinking.type in ("disabled", "between_tools"):
        if word:
            omissions.note("output_config.effort")
        return "off", None
    return effort_of(word or "auto", thinking.budget_tokens), thinking.budget_tokens or None


def _hints(request: CountRequest, omissions: Omissions) -> JsonObject:
    metadata = request.metadata and providers_metadata(request.metadata, omissions)
    hints: JsonObject = {"metadata": metadata} if metadata else {}
    if request.service_tier != "auto":
        hints["service_tier"] = _SERVICE_TIERS.get(request.service_tier, request.service_tier)
    return hints


def _native_fields(body: JsonObject, omissions: Omissions) -> JsonObject:
    """What Weir does not know is Anthropic's, and would only be rejected by other dialects."""
    native = unknown_fields(body, CountRequest.__struct_fields__, omissions)
    wanted = body.get("output_config", {}).get("format") or body.get("output_format", {})
    note_unknown(wanted, OutputFormat.__struct_fields__, "output_config.format", omissions)
    for name, shape in _PARTLY_READ.items():
        others = other_fields(body.get(name, {}), shape.__struct_fields__)
        # Every route shows what it can of its thinking.
        if others.get("display") == "summarized":
            del others["display"]
        if others:
            native[name] = others
    return native


def _nested_names(tools: list[Tool], messages: list[Message]) -> tuple[str, ...]:
    """What a route of another dialect reports as left out. Empty values ask for nothing."""
    places: dict[str, Iterable[object]] = {
        "tools": tools,
        "messages": messages,
        "messages.content": all_blocks(messages),
    }
    names = Omissions()
    for path, items in places.items():
        for item in items:
            if unknown := getattr(item, "unknown", None):
                note_unknown(unknown.fields, (), path, names)
    return tuple(names.names)
