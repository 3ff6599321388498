"""A chat completions request, as the options of a call."""

from typing import Final, Literal, NamedTuple

from adapters import (
    CallOptions,
    FailureCode,
    JsonObject,
    LlmError,
    NativeFields,
    Omissions,
    ProviderTool,
    ResponseFormat,
    Tool,
    ToolChoice,
)
from adapters.toolkit import HINTS
from app.api.body import convert, missing, note_unknown
from app.api.chat.conversation import function_call_id, read_history
from app.api.chat.shapes import (
    ChatMessage,
    ChatReasoning,
    ChatRequest,
    ChatResponseFormat,
    ChatThinking,
    ChatTool,
    FunctionDefinition,
    JsonSchema,
)
from app.api.fields import (
    EffortWord,
    check_tool_choice,
    effort_of,
    hints_in,
    picked,
    reserve_for_choices,
    route_and_extra,
)

_ONLY_IN_CHAT: Final = ("web_search_options", "prediction", "moderation")
_KNOWN: Final = frozenset({*ChatRequest.__struct_fields__, *HINTS, *_ONLY_IN_CHAT, "audio"})
_MODES: Final[dict[str, Literal["auto", "none", "required"]]] = {
    "auto": "auto",
    "none": "none",
    "required": "required",
    "any": "required",
}
_TOOL_FIELDS: Final = ChatTool.__struct_fields__
_FUNCTION_FIELDS: Final = FunctionDefinition.__struct_fields__


class ParsedChat(NamedTuple):
    options: CallOptions
    stream: bool
    include_usage: bool
    choices: int
    function_call_id: str | None
    """With `functions` alone: the id that the answer's call will have in the next request."""


def parse(body: JsonObject, *, drop_unsupported: bool) -> ParsedChat:
    request = convert(body, ChatRequest)
    reserve_for_choices(request.n)
    omissions = Omissions(drop_unsupported)
    _refuse_what_no_route_has(request, body, omissions)
    tools, provider_tools = _tools(request, body, omissions)
    call_id = None
    if request.functions and not request.tools:
        call_id = function_call_id(1 + sum(bool(one.function_call) for one in request.messages))
        request.parallel_tool_calls = False
    choice = _tool_choice(request)
    check_tool_choice(choice, [*tools, *provider_tools])
    word, budget = _reasoning(request, body, omissions)
    native = picked(body, _ONLY_IN_CHAT)
    stop = [request.stop] if isinstance(request.stop, str) else request.stop
    options = CallOptions(
        **request.shared_options(),
        **route_and_extra(body, _KNOWN, omissions),
        messages=read_history(request.messages, body["messages"], omissions),
        prefix_flag=_prefix_flag(request.messages[-1]),
        tools=tools,
        provider_tools=provider_tools,
        tool_choice=choice,
        response_format=_response_format(request.response_format, body, omissions),
        max_tokens=request.max_completion_tokens or request.max_tokens or None,
        stop=list(filter(None, stop)),
        logprobs=request.top_logprobs if request.logprobs or request.top_logprobs else None,
        logit_bias=request.logit_bias,
        reasoning_effort=effort_of(word, budget),
        reasoning_budget=budget or None,
        verbosity=request.verbosity,
        hints=hints_in(body, omissions),
        native=NativeFields("chat", native) if native else None,
        omissions=omissions,
    )
    if options.max_tokens is None and 0 in (request.max_tokens, request.max_completion_tokens):
        omissions.note("max_tokens")
    note_unknown(body.get("stream_options", {}), ("include_usage",), "stream_options", omissions)
    include_usage = bool(request.stream_options and request.stream_options.include_usage)
    return ParsedChat(options, request.stream, include_usage, request.n, call_id)


def _refuse_what_no_route_has(request: ChatRequest, body: JsonObject, omissions: Omissions) -> None:
    if "audio" in body:
        omissions.refuse("audio", "Weir answers in text only.")
    if request.modalities and set(request.modalities) != {"text"}:
        omissions.refuse("modalities", "Weir answers in text only.")


def _prefix_flag(last: ChatMessage) -> Literal["prefix", "partial"] | None:
    if last.role != "assistant":
        return None
    return "prefix" if last.prefix else "partial" if last.partial else None


def _tools(
    request: ChatRequest, body: JsonObject, omissions: Omissions
) -> tuple[list[Tool], list[ProviderTool]]:
    tools: list[Tool] = []
    provider_tools: list[ProviderTool] = []
    if not (request.tools or request.functions):
        return tools, provider_tools
    for position, tool in enumerate(request.tools):
        sent = body["tools"][position]
        if function := tool.function:
            note_unknown(sent, _TOOL_FIELDS, "tools", omissions)
            note_unknown(sent["function"], _FUNCTION_FIELDS, "tools.function", omissions)
            schema, marker = function.parameters, tool.cache_control
            tools.append(Tool(function.name, function.description, schema, function.strict, marker))
        elif tool.type == "function":
            raise missing(f"tools[{position}].function")
        elif tool.type == "custom":
            message = "Custom tools work on /v1/responses. Here, declare a function instead."
            raise LlmError.of(FailureCode.UNSUPPORTED_OPTION, message, f"tools[{position}]")
        else:
            provider_tools.append(ProviderTool("chat", tool.type, sent))
    for declared, sent in zip(request.functions, body.get("functions", ()), strict=True):
        note_unknown(sent, _FUNCTION_FIELDS, "functions", omissions)
        tools.append(
            Tool(declared.name, declared.description, declared.parameters, declared.strict)
        )
    choice = request.tool_choice
    if choice and not isinstance(choice, str) and choice.allowed_tools:
        allowed = {tool.function.name for tool in choice.allowed_tools.tools if tool.function}
        tools = [tool for tool in tools if tool.name in allowed]
    return tools, provider_tools


def _tool_choice(request: ChatRequest) -> ToolChoice | None:
    choice = request.tool_choice or request.function_call
    if isinstance(choice, FunctionDefinition):
        return ToolChoice("required", choice.name)
    if choice is None:
        return None
    if isinstance(choice, str):
        return ToolChoice(_MODES[choice])
    if choice.allowed_tools:
        return ToolChoice(choice.allowed_tools.mode)
    if choice.function:
        return ToolChoice("required", choice.function.name)
    if choice.type == "function":
        raise missing("tool_choice.function")
    # Cursor writes the mode as Anthropic does.
    if choice.type in _MODES:
        return ToolChoice(_MODES[choice.type])
    return ToolChoice("required", choice.type)


def _response_format(
    wanted: ChatResponseFormat | None, body: JsonObject, omissions: Omissions
) -> ResponseFormat | None:
    if wanted is None or wanted.type == "text":
        return None
    sent, path = body["response_format"], "response_format.json_schema"
    if wanted.type == "json_object":
        note_unknown(sent, ("type", "schema"), "response_format", omissions)
        return ResponseFormat(wanted.schema)
    if (given := wanted.json_schema) is None:
        raise missing(path)
    note_unknown(sent, ("type", "json_schema"), "response_format", omissions)
    note_unknown(sent["json_schema"], JsonSchema.__struct_fields__, path, omissions)
    return ResponseFormat(given.schema, given.name, given.description, given.strict)


def _reasoning(
    request: ChatRequest, body: JsonObject, omissions: Omissions
) -> tuple[EffortWord | None, int | None]:
    """The level and the budget, from OpenAI's field, OpenRouter's or Anthropic's."""
    reasoning, thinking = request.reasoning or ChatReasoning(), request.thinking
    if request.reasoning:
        note_unknown(body["reasoning"], ChatReasoning.__struct_fields__, "reasoning", omissions)
    enabled, budget = reasoning.enabled, reasoning.max_tokens
    if isinstance(thinking, ChatThinking):
        note_unknown(body["thinking"], ChatThinking.__struct_fields__, "thinking", omissions)
        enabled, budget = thinking.type != "disabled", thinking.budget_tokens or budget
    elif thinking is not None:
        enabled = thinking
    if enabled is False:
        return "off", None
    return request.reasoning_effort or reasoning.effort or ("auto" if enabled else None), budget
