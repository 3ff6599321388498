"""Our call, as the body of a chat completions request. Pure."""

from adapters.chat.messages import MessageWriter
from adapters.chat.rules import ChatRules
from adapters.contract.messages import JsonObject, Message
from adapters.contract.options import CallOptions, Tool
from adapters.translate import policy
from adapters.translate.history import json_instruction, with_instruction


def build_body(options: CallOptions, rules: ChatRules) -> JsonObject:
    messages, response_format = _response_format(options, rules)
    fields = {
        "model": options.model,
        "messages": MessageWriter(options, rules).write(messages),
        "stream": True,
        "stream_options": {"include_usage": True} if rules.stream_usage else None,
        "max_tokens": _max_tokens(options, rules),
        "response_format": response_format,
        **_tools(options, rules),
        **_reasoning(options, rules),
        **_strict_options(options, rules),
        **policy.knobs(options, rules.sampling),
        **policy.hints(options, rules.hints),
    }
    body = policy.foreign_fields(options, "chat")
    for name, value in fields.items():
        if value is not None:
            body[rules.renamed.get(name, name)] = value
    return body


def _max_tokens(options: CallOptions, rules: ChatRules) -> int | None:
    wanted, limit = options.max_tokens, rules.max_output_tokens
    if wanted and limit and wanted > limit:
        options.omissions.note("max_tokens")
        return limit
    return wanted


def _strict_options(options: CallOptions, rules: ChatRules) -> JsonObject:
    """Those that change what the answer is, so that a caller must hear if they cannot be had."""
    fields: JsonObject = {}
    if options.stop:
        fields["stop"] = options.stop
    if options.logit_bias:
        fields["logit_bias"] = options.logit_bias
    if options.logprobs is not None:
        fields["logprobs"] = True
    for name in list(fields):
        if not getattr(rules, name):
            options.omissions.refuse(name)
            del fields[name]
    if "logprobs" in fields and options.logprobs:
        fields["top_logprobs"] = options.logprobs
    if options.cache_control and rules.cache_control:
        fields["cache_control"] = options.cache_control
    elif options.cache_control:
        options.omissions.note("cache_control")
    return fields


def _tools(options: CallOptions, rules: ChatRules) -> JsonObject:
    tools = [_tool(tool, options, rules) for tool in options.tools]
    tools += [tool.spec for tool in policy.provider_tools(options, "chat")]
    if not tools:
        return {}
    fields: JsonObject = {"tools": tools}
    if choice := options.tool_choice:
        named = {"type": "function", "function": {"name": choice.name}}
        fields["tool_choice"] = named if choice.name else choice.mode
    if rules.parallel_tool_calls:
        fields["parallel_tool_calls"] = options.parallel_tool_calls
    elif options.parallel_tool_calls is False:
        options.omissions.note("parallel_tool_calls")
    return fields


def _tool(tool: Tool, options: CallOptions, rules: ChatRules) -> JsonObject:
    function = {
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.parameters or {"type": "object", "properties": {}},
        "strict": tool.strict,
    }
    wire: JsonObject = {"type": "function", "function": policy.without_none(function)}
    if tool.cache_control and rules.cache_control:
        wire["cache_control"] = tool.cache_control
    elif tool.cache_control:
        options.omissions.note("cache_control")
    return wire


def _response_format(
    options: CallOptions, rules: ChatRules
) -> tuple[list[Message], JsonObject | None]:
    wanted = options.response_format
    if wanted is None:
        return options.messages, None
    instructed = with_instruction(options.messages, json_instruction(wanted))
    if options.tools and not rules.json_with_tools:
        options.omissions.note("response_format")
        return instructed, None
    if wanted.schema is None:
        # OpenAI and DeepSeek reject JSON mode unless the prompt has the word.
        asked = any("json" in message.text.lower() for message in options.messages)
        return options.messages if asked else instructed, {"type": "json_object"}
    if rules.json_schema == "prompt":
        options.omissions.note("response_format")
        return instructed, {"type": "json_object"}
    schema = {
        "name": wanted.name,
        "description": wanted.description,
        "schema": wanted.schema,
        "strict": wanted.strict,
    }
    native = {"type": "json_schema", "json_schema": policy.without_none(schema)}
    return options.messages if rules.json_schema == "native" else instructed, native


def _reasoning(options: CallOptions, rules: ChatRules) -> JsonObject:
    wanted = options.reasoning_effort
    forced = options.tools and options.tool_choice and options.tool_choice.mode == "required"
    if forced and not rules.forced_tool_while_thinking and wanted != "off":
        options.omissions.note("reasoning_effort")
        wanted = "off"
    if wanted is None:
        return {}
    if not rules.efforts:
        if wanted != "off":
            options.omissions.note("reasoning_effort")
        return {}
    effort = policy.nearest_effort("medium" if wanted == "auto" else wanted, rules.efforts)
    if wanted == "off" and effort != "off":
        options.omissions.note("reasoning_effort")
    if rules.effort_field == "thinking":
        if effort == "off":
            return {"thinking": {"type": "disabled"}}
        return {"thinking": {"type": "enabled"}, "reasoning_effort": effort}
    word = "none" if effort == "off" else effort
    if rules.effort_field == "reasoning":
        budget = options.reasoning_budget
        return {"reasoning": {"max_tokens": budget} if budget else {"effort": word}}
    return {"reasoning_effort": word}
