"""Our call, as the body of a Messages request. Pure."""

import hashlib
from typing import Final

from msgspec.structs import replace

from adapters.contract.messages import JsonObject, Message
from adapters.contract.options import CallOptions
from adapters.providers.anthropic.cache import place_markers
from adapters.providers.anthropic.demand import demand_in_words
from adapters.providers.anthropic.messages import Conversation, ConversationWriter
from adapters.providers.anthropic.rules import ClaudeRules
from adapters.providers.anthropic.schema import Enforcer
from adapters.providers.anthropic.thinking import Thinking, choose_thinking
from adapters.providers.anthropic.tools import write_tool_choice, write_tools
from adapters.translate import policy
from adapters.translate.prompts import json_in_words
from adapters.translate.schemas import SchemaWriter

_SERVICE_TIERS: Final = {
    "auto": "auto",
    "default": "standard_only",
    "standard_only": "standard_only",
}
_MAX_USER_ID_CHARS: Final = 256


def build_body(options: CallOptions, rules: ClaudeRules, *, mark_cache: bool) -> JsonObject:
    if options.logprobs is not None:
        options.omissions.refuse("logprobs")
    if options.logit_bias:
        options.omissions.refuse("logit_bias")
    schemas = SchemaWriter(options.omissions, rules.schemas)
    enforcer = Enforcer(schemas) if rules.structured_output else None
    messages, output_format = _response_format(options, enforcer)
    deferred = policy.deferred(options, "messages", can_search=rules.tool_search)
    tools = write_tools(options, rules, schemas, enforcer, deferred)
    writer = ConversationWriter(options.omissions, rules)
    conversation = writer.write(messages, prefill=takes_prefill(options, rules))
    for name in options.native.nested if options.native and not rules.unknown_fields else ():
        options.omissions.note(name)
    forced = _force_tool(conversation, options, rules) if tools else False
    max_tokens = policy.max_tokens(options, rules.max_output_tokens) or rules.max_output_tokens
    budget_allowed = not (forced or conversation.in_loop_without_thinking)
    thinking = choose_thinking(options, rules, max_tokens, budget_allowed=budget_allowed)
    output_config = policy.without_none({"effort": thinking.effort, "format": output_format})
    fields = {
        "model": options.model,
        "max_tokens": max_tokens,
        "stream": True,
        "cache_control": place_markers(options, rules, tools, conversation, automatic=mark_cache),
        "system": conversation.system or None,
        "messages": [
            {"role": t.role, "content": t.content, **t.unknown} for t in conversation.turns
        ],
        "tools": tools or None,
        "tool_choice": write_tool_choice(options, rules) if tools else None,
        "thinking": thinking.config,
        "output_config": output_config or None,
        "stop_sequences": _stop_sequences(options) or None,
        **_sampling(options, rules, thinking),
        **_hints(options),
    }
    body = _with_native_fields(policy.without_none(fields), options, thinking)
    if conversation.container:
        body.setdefault("container", conversation.container)
    if rules.replay == "fitting":
        if not thinking.is_on:
            # The provider drops stale blocks only as a part of thinking.
            return build_body(options, replace(rules, replay="none"), mark_cache=mark_cache)
        options.omissions.note("reasoning_details")
        body["thinking"]["block_binding"] = {"prefix_mismatch_behavior": "drop_block"}
    return body


def _response_format(
    options: CallOptions, enforcer: Enforcer | None
) -> tuple[list[Message], JsonObject | None]:
    wanted = options.response_format
    if wanted is None:
        return options.messages, None
    strict = enforcer.admit(wanted.schema) if enforcer and wanted.schema else None
    if strict is None:
        return json_in_words(options, enforced=False), None
    if strict.weakened:
        options.omissions.note("response_format")
    described = {"description": wanted.description} if wanted.description else {}
    return options.messages, {"type": "json_schema", "schema": described | strict.schema}


def takes_prefill(options: CallOptions, rules: ClaudeRules) -> bool:
    """Thinking and an enforced schema each rule it out."""
    thinks = rules.thinking != "none" and policy.wanted_effort(options) not in (None, "off")
    wanted = options.response_format
    is_enforced = rules.structured_output and wanted is not None and wanted.schema is not None
    return rules.prefill and not thinks and not is_enforced


def _force_tool(conversation: Conversation, options: CallOptions, rules: ClaudeRules) -> bool:
    """Whether the provider forces a call. Where it cannot, the model is asked for one."""
    choice = options.tool_choice
    if not choice or choice.mode != "required":
        return False
    if not rules.forced_tool:
        options.omissions.note("tool_choice")
        # At the end, so that the cached prefix stays as it is.
        conversation.say(demand_in_words(choice.name))
    elif options.reasoning_effort not in (None, "off"):
        # No model thinks before a forced call.
        options.omissions.note("reasoning_effort")
    return rules.forced_tool


def _stop_sequences(options: CallOptions) -> list[str]:
    if any(sequence.isspace() for sequence in options.stop):
        options.omissions.refuse("stop", "This model cannot stop at white space alone.")
    return [sequence for sequence in options.stop if sequence.strip()]


def _sampling(options: CallOptions, rules: ClaudeRules, thinking: Thinking) -> JsonObject:
    accepted = set() if thinking.is_on else set(rules.sampling)
    if options.temperature is not None and "temperature" in accepted:
        accepted.discard("top_p")
    return policy.knobs(options, accepted, max_temperature=1)


def _hints(options: CallOptions) -> JsonObject:
    hints = policy.hints(options, ("user", "safety_identifier", "metadata", "service_tier"))
    metadata = dict(hints["metadata"]) if isinstance(hints.get("metadata"), dict) else {}
    user = metadata.pop("user_id", None) or hints.get("safety_identifier") or hints.get("user")
    if metadata:
        options.omissions.note("metadata")
    tier = _SERVICE_TIERS.get(str(hints.get("service_tier")))
    if hints.get("service_tier") and not tier:
        options.omissions.note("service_tier")
    return {"metadata": {"user_id": _opaque(str(user))} if user else None, "service_tier": tier}


def _opaque(user: str) -> str:
    """The provider wants an id that is short, and no one's address."""
    if "@" in user or len(user) > _MAX_USER_ID_CHARS:
        return hashlib.sha256(user.encode()).hexdigest()
    return user


def _with_native_fields(body: JsonObject, options: CallOptions, thinking: Thinking) -> JsonObject:
    """A Messages client's own fields. They add to the translation, and never undo it."""
    native = policy.foreign_fields(options, "messages")
    # Another model would answer, at another price and past the key's list of models.
    if native.pop("fallbacks", None):
        options.omissions.note("fallbacks")
    preferences = native.pop("thinking", None)
    if thinking.is_on and isinstance(preferences, dict):
        mode = ("type", "budget_tokens")
        body["thinking"] |= {name: value for name, value in preferences.items() if name not in mode}
    if not thinking.is_on and "context_management" in native:
        native["context_management"] = _without_thinking_edits(native["context_management"])
    if "tool_choice" in native and "tool_choice" not in body:
        del native["tool_choice"]
    for name, value in native.items():
        if isinstance(value, dict) and isinstance(body.get(name), dict):
            body[name] = value | body[name]
        else:
            body.setdefault(name, value)
    return body


def _without_thinking_edits(management: object) -> object:
    """An edit that clears old thinking is rejected while thinking is off."""
    match management:
        case {"edits": list(edits), **others}:
            return others | {"edits": [edit for edit in edits if not _clears_thinking(edit)]}
    return management


def _clears_thinking(edit: object) -> bool:
    return isinstance(edit, dict) and str(edit.get("type")).startswith("clear_thinking")
