"""Our call, as the body of a chat completions request. Pure."""

from typing import assert_never

from msgspec.structs import replace

from adapters.contract.messages import JsonObject, Message
from adapters.contract.options import CallOptions, Effort, Tool, ToolChoice
from adapters.dialects.chat import fields
from adapters.dialects.chat.messages import MessageWriter
from adapters.dialects.chat.prefill import mark_prefill, prefill_way
from adapters.dialects.chat.rules import ChatRules
from adapters.translate import policy
from adapters.translate.prompts import json_in_words, without_tool_choice
from adapters.translate.schemas import SchemaWriter


def build_body(options: CallOptions, rules: ChatRules) -> JsonObject:
    options = _with_possible_tool_choice(options, rules)
    schemas = SchemaWriter(options.omissions, rules.schemas)
    messages, response_format = _response_format(options, rules, schemas)
    effort = fields.fitted_effort(options, rules)
    prefill = prefill_way(options, rules)
    writer = MessageWriter(options, replace(rules, prefill=prefill))
    ours = {
        "model": options.model,
        "messages": writer.write(messages),
        "stream": True,
        "stream_options": {"include_usage": True} if rules.stream_usage else None,
        "max_tokens": policy.max_tokens(options, rules.max_output_tokens),
        "response_format": response_format,
        **_tools(options, rules, schemas),
        **_reasoning(effort, options, rules),
        **binding_options(effort, options, rules),
        **_cache_control(options.cache_control, options, rules),
        **sampling(effort, options, rules),
        **fields.fitted_hints(options, rules),
    }
    body = with_foreign_fields(ours, options, rules)
    mark_prefill(body, prefill)
    return body


def with_foreign_fields(ours: JsonObject, options: CallOptions, rules: ChatRules) -> JsonObject:
    """Those of `ours` that are set, by the server's names, over the fields that Weir passes on."""
    body = policy.foreign_fields(options, "chat")
    for name, value in ours.items():
        if value is not None:
            body[rules.renamed.get(name, name)] = value
    return body


def _with_possible_tool_choice(options: CallOptions, rules: ChatRules) -> CallOptions:
    if not rules.tool_choice:
        return without_tool_choice(options)
    if not rules.named_tool_choice:
        options = _with_only_the_named_tool(options)
    if rules.forced_tool_while_thinking or not policy.forces_call(options):
        return options
    if "off" not in rules.efforts:
        return without_tool_choice(options)
    if options.reasoning_effort != "off":
        options.omissions.note("reasoning_effort")
    return replace(options, reasoning_effort="off")


def _with_only_the_named_tool(options: CallOptions) -> CallOptions:
    name = options.tool_choice.name if options.tool_choice else None
    named = [tool for tool in options.tools if tool.name == name]
    if not named:
        return options
    if len(named) < len(options.tools):
        options.omissions.note("tool_choice")
    return replace(options, tools=named, tool_choice=ToolChoice("required"))


def sampling(effort: Effort | None, options: CallOptions, rules: ChatRules) -> JsonObject:
    knobs = policy.knobs(options, fields.accepted_knobs(effort, rules), rules.max_temperature)
    if knobs.get("temperature") == 0 and not rules.top_p_when_greedy:
        if knobs.get("top_p", 1) != 1:
            options.omissions.note("top_p")
        knobs["top_p"] = 1
    return knobs


def binding_options(effort: Effort | None, options: CallOptions, rules: ChatRules) -> JsonObject:
    """Those that change what the answer is, so that a caller must hear if they cannot be had."""
    binding: JsonObject = {}
    if options.stop and rules.stop:
        binding["stop"] = options.stop
    elif options.stop:
        options.omissions.refuse("stop")
    if options.logit_bias and fields.allows("logit_bias", options, effort, rules):
        binding["logit_bias"] = options.logit_bias
    if options.logprobs is not None and fields.allows("logprobs", options, effort, rules):
        binding |= {"logprobs": True, "top_logprobs": options.logprobs or None}
    return binding


def _cache_control(marker: JsonObject | None, options: CallOptions, rules: ChatRules) -> JsonObject:
    if marker and rules.cache_control:
        return {"cache_control": marker}
    if marker:
        options.omissions.note("cache_control")
    return {}


def _tools(options: CallOptions, rules: ChatRules, schemas: SchemaWriter) -> JsonObject:
    if not (options.tools or options.provider_tools):
        return {}
    tools = [_tool(schemas.tool(tool), options, rules) for tool in options.tools]
    tools += [tool.spec for tool in policy.provider_tools(options, "chat")]
    if not tools:
        return {}
    body: JsonObject = {"tools": tools}
    if choice := options.tool_choice:
        named = {"type": "function", "function": {"name": choice.name}}
        body["tool_choice"] = named if choice.name else choice.mode
    if rules.parallel_tool_calls:
        body["parallel_tool_calls"] = options.parallel_tool_calls
    elif options.parallel_tool_calls is False:
        options.omissions.note("parallel_tool_calls")
    return body


def _tool(tool: Tool, options: CallOptions, rules: ChatRules) -> JsonObject:
    function = fields.function_fields(tool)
    if tool.strict is not None and rules.strict_tools:
        function["strict"] = tool.strict
    elif tool.strict:
        options.omissions.note("tools.strict")
    marker = _cache_control(tool.cache_control, options, rules)
    return {"type": "function", "function": function, **marker}


def _response_format(
    options: CallOptions, rules: ChatRules, schemas: SchemaWriter
) -> tuple[list[Message], JsonObject | None]:
    wanted, messages = options.response_format, options.messages
    if wanted is None:
        return messages, None
    if options.tools and not rules.json_with_tools:
        return json_in_words(options, enforced=False), None
    if wanted.schema is None:
        return fields.asking_for_json(options), {"type": "json_object"}
    if rules.json_schema == "prompt":
        return json_in_words(options, enforced=False), {"type": "json_object"}
    if rules.json_schema == "native-and-prompt":
        messages = json_in_words(options, enforced=True)
    return messages, {"type": "json_schema", "json_schema": fields.schema_fields(wanted, schemas)}


def _reasoning(effort: Effort | None, options: CallOptions, rules: ChatRules) -> JsonObject:
    if effort is None:
        return {}
    is_on = effort != "off"
    budget = options.reasoning_budget if is_on else None
    switch = {"thinking": {"type": "enabled" if is_on else "disabled"}}
    match rules.effort_field:
        case "reasoning_effort":
            return {"reasoning_effort": fields.effort_word(effort)}
        case "reasoning" if budget:
            return {"reasoning": {"max_tokens": budget}}
        case "reasoning":
            return {"reasoning": {"effort": fields.effort_word(effort)}}
        case "thinking":
            return {**switch, "reasoning_effort": effort if is_on else None}
        case "thinking-switch":
            return switch
        case "enable_thinking":
            return {"enable_thinking": is_on, "thinking_budget": budget}
        case other:
            assert_never(other)
