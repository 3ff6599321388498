"""What a deployment adds to each request, as the `params` of an alias."""

from typing import Final

from pydantic import ValidationError

from adapters import JsonObject
from adapters.toolkit import without_none
from app.cli.litellm.providers import OTHER_DIALECTS
from app.cli.litellm.report import Report, Section, looks_secret
from app.config.schema import AliasParams

_THINKING: Final = {"disabled": "off", "adaptive": "auto", "enabled": "auto"}
# LiteLLM passes these on to a server of OpenAI's dialect, also from outside `extra_body`.
_SERVER_FIELDS: Final = (
    "chat_template_kwargs", "enable_thinking", "include_reasoning", "input_type", "min_p",
    "provider", "reasoning", "reasoning_format", "repeat_penalty", "repetition_penalty",
    "service_tier", "thinking_budget", "transforms",
)  # fmt: skip


def request_params(params: Section, adapter: str) -> JsonObject:
    body = params.section("extra_body")
    given = {
        "max_tokens": params.value("max_completion_tokens", "max_tokens"),
        **_reasoning(params),
        "extra": None if adapter in OTHER_DIALECTS else _extra(params, body),
    }
    if adapter == "ollama":
        given |= without_none(_ollama_params(params, body))
    body.report_rest()
    given |= {name: params.value(name) for name in AliasParams.model_fields if name not in given}
    valid: JsonObject = {}
    for name, value in without_none(given).items():
        try:
            valid |= AliasParams.model_validate({name: value}).model_dump(exclude_none=True)
        except ValidationError:
            advice = "Weir does not take this value, and left it out."
            params.report.note(params.place_of(name), advice)
    return valid


def _reasoning(params: Section) -> JsonObject:
    effort, thinking = params.value("reasoning_effort"), params.section("thinking")
    if isinstance(effort, dict):
        fields = Section(effort, "reasoning_effort", params.report, owner=params.owner)
        effort = fields.take("effort")
        fields.report_rest()
    # YAML reads a bare `off` as false.
    effort = "off" if effort is False else effort
    kind, budget = thinking.take("type"), thinking.count("budget_tokens") or None
    if effort is None and not (budget and kind == "enabled"):
        effort = _THINKING.get(str(kind), kind)
    thinking.report_rest()
    return {"reasoning_effort": effort, "reasoning_budget": budget}


def _ollama_params(params: Section, body: Section) -> JsonObject:
    """Ollama's own words for two of them."""
    think, in_body = params.value("think"), body.value("think")
    think = think if in_body is None else in_body
    if isinstance(think, bool):
        think = "auto" if think else "off"
    return {"reasoning_effort": think, "max_tokens": params.count("num_predict") or None}


def _extra(params: Section, body: Section) -> object:
    fields = without_none({name: params.take(name) for name in _SERVER_FIELDS}) | body.take_rest()
    return _without_secrets(fields, "", body.place_of(""), params.report) or None


def _without_secrets(value: object, name: str, place: str, report: Report) -> object:
    """`name` is that of the field which holds the value, or the list that it is in."""
    if isinstance(value, dict):
        return {key: _without_secrets(item, str(key), place, report) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_secrets(item, name, place, report) for item in value]
    if not isinstance(value, str):
        return value
    if looks_secret(name, value):
        return report.reference_for(value, name, place)
    return report.text(value)
