"""One entry of LiteLLM's `model_list`, in Weir's terms."""

import math
from dataclasses import dataclass
from typing import Final

from adapters import JsonObject, RetryPolicy
from adapters.toolkit import without_none
from app.cli.litellm.params import request_params
from app.cli.litellm.providers import OTHER_DIALECTS
from app.cli.litellm.report import NotImportedError, Section
from app.cli.litellm.routes import ImportedRoute, route_of

_PER_MILLION: Final = 10**6
_PRICES: Final = {
    "input": ("input_cost_per_token", _PER_MILLION),
    "output": ("output_cost_per_token", _PER_MILLION),
    "cache_read": ("cache_read_input_token_cost", _PER_MILLION),
    "cache_write": ("cache_creation_input_token_cost", _PER_MILLION),
    "cache_write_1h": ("cache_creation_input_token_cost_above_1hr", _PER_MILLION),
    "request": ("input_cost_per_request", 1),
}
_LIMITS: Final = {"rpm": "rpm", "tpm": "tpm", "concurrency": "max_parallel_requests"}
_FORWARDED_MODES: Final = (
    "audio_speech",
    "audio_transcription",
    "image_edit",
    "image_generation",
    "moderation",
    "rerank",
)
_UNSERVED_MODES: Final = ("batch", "ocr", "realtime", "search", "video_generation")
_WITHOUT_EMBEDDINGS: Final = ("anthropic", "bedrock", "vertex")


@dataclass
class Deployment:
    route: ImportedRoute
    model_settings: JsonObject
    params: JsonObject
    description: str | None
    shares: tuple[float, ...]
    """Its `weight`, `rpm` and `tpm`, each 0 if it is not set."""
    order: float
    drops_params: bool
    embeds: bool


def read_deployment(entry: Section, name: str, credentials: JsonObject) -> Deployment:
    """Raises `NotImportedError`."""
    report, given = entry.report, entry.take("litellm_params")
    if isinstance(given, dict) and "litellm_credential_name" in given:
        given = dict(given)
        credential = str(given.pop("litellm_credential_name"))
        if credential not in credentials:
            # Without its address, a private server's prompts would go to the provider's own.
            raise NotImportedError(
                "Its credential is in LiteLLM's database. Add it to `credential_list`, "
                "and import again."
            )
        given = credentials[credential] | given
    params = Section(given, "", report, owner=name)
    info = entry.section("model_info")
    if params.take("mock_response"):
        raise NotImportedError("It is a mock, and would call a real model. Use the route `demo`.")
    mode = info.take("mode")
    route = route_of(params, mode)
    adapter, embeds = route.settings["adapter"], mode == "embedding" or "embed" in route.model
    if mode in _FORWARDED_MODES and adapter in OTHER_DIALECTS:
        advice = "Weir serves this API only on routes of OpenAI's dialect; see docs/forwarded.md."
        report.note(info.place_of("mode"), advice)
    if mode in _UNSERVED_MODES or (embeds and adapter in _WITHOUT_EMBEDDINGS):
        report.note(name, "Weir does not serve this model's API here. Call the provider itself.")
    route.settings.update(recovery_settings(params))
    limits = {ours: params.count(theirs) or entry.count(theirs) for ours, theirs in _LIMITS.items()}
    limits = {name: limit for name, limit in limits.items() if limit}
    window = info.count("max_input_tokens") or params.count("max_input_tokens")
    if adapter == "ollama":
        window = params.count("num_ctx") or window
    model_settings = {
        "context_window": window or None,
        "price": _price(params, info) or None,
        "limits": limits or None,
    }
    order, description = params.number("order"), info.take("description")
    deployment = Deployment(
        route,
        without_none(model_settings),
        request_params(params, adapter),
        report.text(description) if description else None,
        shares=(params.number("weight") or 0, limits.get("rpm") or 0, limits.get("tpm") or 0),
        # LiteLLM passes over a deployment without an order while another has one.
        order=math.inf if order is None else order,
        drops_params=params.is_on("drop_params"),
        embeds=embeds,
    )
    # It only names the deployment to LiteLLM itself.
    info.take("id")
    for section in (entry, params, info):
        section.report_rest()
    return deployment


def recovery_settings(section: Section) -> JsonObject:
    """Timeouts, retries and circuits, which LiteLLM takes for one deployment or for all."""
    delay_ms = section.count("retry_after", scale=1000)
    retry = {
        "max_retries": section.count("num_retries", "max_retries"),
        "initial_delay_ms": delay_ms,
        "max_delay_ms": delay_ms if (delay_ms or 0) > RetryPolicy().max_delay_ms else None,
    }
    allowed_fails = section.count("allowed_fails")
    circuit = {
        "failures": None if allowed_fails is None else allowed_fails + 1,
        "cooldown_ms": section.count("cooldown_time", scale=1000),
    }
    settings = {
        "first_token_timeout_ms": section.count("timeout", "request_timeout", scale=1000) or None,
        "stream_idle_timeout_ms": section.count("stream_timeout", scale=1000) or None,
        "retry": without_none(retry) or None,
        "circuit": without_none(circuit) or None,
    }
    return without_none(settings)


def _price(params: Section, info: Section) -> JsonObject:
    price = {}
    for ours, (theirs, scale) in _PRICES.items():
        given = [section.number(theirs, scale=scale) for section in (params, info)]
        price[ours] = next((rate for rate in given if rate is not None), None)
    price = without_none(price)
    if price and not price.keys() & {"input", "request"}:
        # In Weir the missing rates would be 0, and not the listed ones.
        advice = "Without it, its other rates were left out. Give the model a whole `price`."
        params.report.note(params.place_of("input_cost_per_token"), advice)
        return {}
    return price
