"""The parts of a request that chat completions and Responses have in common."""

import hashlib
import re
from typing import Final

from msgspec.structs import replace

from adapters.contract.messages import Dialect, JsonObject, Message
from adapters.contract.options import CallOptions, Effort, ResponseFormat, Tool
from adapters.dialects.chat.rules import CommonRules
from adapters.translate import policy
from adapters.translate.history import HistoryForm
from adapters.translate.prompts import json_in_words
from adapters.translate.schemas import SchemaWriter

_USER_IDS: Final = ("user", "safety_identifier", "prompt_cache_key")
_KNOBS_WHILE_THINKING: Final = ("seed", "verbosity")


def fitted_effort(options: CallOptions, rules: CommonRules) -> Effort | None:
    """The level to send, if any."""
    effort = policy.effort(options, rules.efforts, thinks_unasked=rules.thinks_by_default)
    return policy.nearest_effort("medium", rules.efforts) if effort == "auto" else effort


def effort_word(effort: Effort) -> str:
    return "none" if effort == "off" else effort


def thinks(effort: Effort | None, rules: CommonRules) -> bool:
    return rules.thinks_by_default if effort is None else effort != "off"


def can_sample(effort: Effort | None, rules: CommonRules) -> bool:
    return rules.sampling_while_thinking or not thinks(effort, rules)


def accepted_knobs(effort: Effort | None, rules: CommonRules) -> set[str]:
    if can_sample(effort, rules):
        return set(rules.sampling)
    return set(rules.sampling).intersection(_KNOBS_WHILE_THINKING)


def allows(name: str, options: CallOptions, effort: Effort | None, rules: CommonRules) -> bool:
    """For `logprobs` and `logit_bias`, which change what the answer is. Refuses if it cannot."""
    if not getattr(rules, name):
        options.omissions.refuse(name)
    elif not can_sample(effort, rules):
        options.omissions.refuse(name, f"This model cannot honour `{name}` while it reasons.")
    else:
        return True
    return False


def fitted_hints(options: CallOptions, rules: CommonRules) -> JsonObject:
    hints = policy.hints(options, rules.hints)
    for name in _USER_IDS:
        given = hints.get(name)
        if isinstance(given, str) and not re.fullmatch(rules.user_id_pattern, given):
            hints[name] = hashlib.sha256(given.encode()).hexdigest()
    return hints


def history_form(options: CallOptions, rules: CommonRules, dialect: Dialect) -> HistoryForm:
    # A client that flags the turn expects it to be continued, which only words can then bring.
    needs_words = options.prefix_flag and (rules.prefill == "accepted" or dialect == "responses")
    return replace(
        rules.history_form(dialect), prefill=rules.prefill != "never" and not needs_words
    )


def function_fields(tool: Tool) -> JsonObject:
    fields = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return policy.without_none(fields)


def schema_fields(wanted: ResponseFormat, schemas: SchemaWriter) -> JsonObject:
    fields = {
        "name": wanted.name,
        "description": wanted.description,
        "schema": wanted.schema and schemas.answer(wanted.schema),
        "strict": wanted.strict,
    }
    return policy.without_none(fields)


def asking_for_json(options: CallOptions) -> list[Message]:
    """OpenAI and DeepSeek reject JSON mode unless the prompt has the word."""
    # Only the opening counts: a later mention must not change a prefix that is in the cache.
    for message in options.messages:
        if message.role == "assistant":
            break
        if "json" in message.text.lower():
            return options.messages
    return json_in_words(options, enforced=True)
