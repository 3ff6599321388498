"""Request fields that several APIs share."""

import base64
import mimetypes
import re
from collections.abc import Collection
from typing import Annotated, Final, Literal, TypeAlias
from urllib.parse import unquote_to_bytes

import msgspec
from msgspec import Meta, Struct

from adapters import Effort, JsonObject, MediaBlock, Omissions, ProviderTool, Tool, ToolChoice
from adapters.toolkit import HINTS, MediaKind, invalid_request, is_json
from app.api.memory import COPIES, current_share

EffortWord: TypeAlias = Effort | Literal["none", "auto", "default"]

Name = Annotated[str, Meta(min_length=1)]
TokenLimit = Annotated[int, Meta(ge=0, le=2**31)]
ModelName = Annotated[str, Meta(description="An alias, or ROUTE/MODEL.")]
Provider = Annotated[str | JsonObject, Meta(description="A route for `model`, taken whole.")]

MAX_CHOICES: Final = 16
JSON_SPACE: Final = " \t\r\n"
# These would send the call, or the provider's key, somewhere else.
_REDIRECTING_FIELDS: Final = frozenset({"models", "base_url", "api_base", "api_key"})
# From another API than their own, these would add prompts or answers that Weir has not seen.
_OF_ANOTHER_API: Final = (
    "messages",
    "input",
    "instructions",
    "previous_response_id",
    "conversation",
    "background",
    "n",
)
# These tell LiteLLM what to do, or hold credentials for it. No provider may see them.
_LITELLM_FIELDS: Final = re.compile(
    r"(litellm|mock|aws|vertex|azure|s3|gcs)_\w+|\w*(fallbacks|_cost_per_\w+|_token_cost\w*)"
    r"|(langfuse|langsmith|arize|dd|humanloop|newrelic|posthog|signoz|wandb|weave)_\w+"
    r"|client_secret|ssl_verify|base_model|routing_strategy|region_name|allowed_model_region"
    r"|ensure_alternating_roles|(user|assistant)_continue_message|enable_json_schema_validation"
    r"|guardrails?|guardrail_config|policies|cache|caching|caching_groups|preset_cache_key|ttl"
    r"|no[-_]log|tags|num_retries|max_retries|retry_policy|retry_strategy|cooldown_time"
    r"|(request_|stream_|force_)?timeout|(additional_)?drop_params|allowed_openai_params"
    r"|user_config|model_list|model_info|custom_llm_provider|api_version|(extra_)?headers"
    r"|(success|failure)_callback|turn_off_message_logging|prompt_(id|variables|version|label)"
    r"|merge_reasoning_content_in_choices|cache_control_injection_points|fastest_response"
)
# Unquoting makes an object of each escape, so a long text is taken in pieces that end before one.
_QUOTED_PIECE: Final = re.compile(r".{1,65536}[^%]*", re.DOTALL)
_LARGEST_BUDGETS: Final[tuple[tuple[int, Effort], ...]] = ((4095, "low"), (16383, "medium"))


class GenerationRequest(Struct, kw_only=True):
    """The fields that chat, Responses and Messages all have."""

    model: ModelName
    stream: bool = False
    temperature: int | float | None = None
    top_p: int | float | None = None
    top_k: int | None = None
    cache_control: JsonObject | None = None

    def shared_options(self) -> JsonObject:
        """Those of the fields that `CallOptions` takes as they are."""
        return {
            "model": self.model,
            "temperature": self.temperature,
            "top_p": self.top_p,
            "top_k": self.top_k,
            "cache_control": self.cache_control,
        }


class OpenAiRequest(GenerationRequest, kw_only=True):
    """The fields that chat and Responses both have."""

    provider: Provider = ""
    parallel_tool_calls: bool | None = None
    top_logprobs: Annotated[int, Meta(ge=0, le=20)] = 0
    presence_penalty: int | float | None = None
    frequency_penalty: int | float | None = None
    seed: int | None = None

    def shared_options(self) -> JsonObject:
        return super().shared_options() | {
            "parallel_tool_calls": self.parallel_tool_calls,
            "presence_penalty": self.presence_penalty,
            "frequency_penalty": self.frequency_penalty,
            "seed": self.seed,
        }


def unknown_fields(body: JsonObject, known: Collection[str], omissions: Omissions) -> JsonObject:
    """Top-level fields that Weir does not know, for routes that may."""
    unknown = {}
    for name, value in body.items():
        if name in known:
            continue
        if name in _REDIRECTING_FIELDS or _LITELLM_FIELDS.fullmatch(name[:100]):
            omissions.note(name)
        else:
            unknown[name] = value
    return unknown


def other_fields(sent: JsonObject, known: Collection[str]) -> JsonObject:
    """Those of an object inside a request that Weir does not know. A null counts as left out."""
    return {name: value for name, value in sent.items() if not (name in known or value is None)}


def route_and_extra(body: JsonObject, known: Collection[str], omissions: Omissions) -> JsonObject:
    """The options `provider` and `extra`. An object in `provider` is OpenRouter's preferences."""
    extra, provider = unknown_fields(body, known, omissions), body.get("provider", "")
    for name in _OF_ANOTHER_API:
        if extra.pop(name, None):
            omissions.note(name)
    if isinstance(provider, str):
        return {"provider": provider, "extra": extra}
    return {"provider": "", "extra": extra | {"provider": provider}}


def picked(body: JsonObject, names: tuple[str, ...]) -> JsonObject:
    """Those of the fields that are there. Most requests have none."""
    if body.keys().isdisjoint(names):
        return {}
    return {name: body[name] for name in names if name in body}


def providers_metadata(metadata: JsonObject, omissions: Omissions) -> JsonObject:
    """LiteLLM also takes its fields in there. A provider's own metadata has only texts."""
    kept = {}
    for name, value in metadata.items():
        if not isinstance(value, str) and _LITELLM_FIELDS.fullmatch(name[:100]):
            omissions.note(f"metadata.{name}")
        else:
            kept[name] = value
    return kept


def hints_in(body: JsonObject, omissions: Omissions) -> JsonObject:
    hints = picked(body, HINTS)
    if isinstance(hints.get("metadata"), dict):
        hints["metadata"] = providers_metadata(hints["metadata"], omissions)
    if hints.get("service_tier") == "auto":
        del hints["service_tier"]
    return hints


def effort_of(
    word: EffortWord | None, budget: int | None = None
) -> Effort | Literal["auto"] | None:
    """A budget also gives a level, for providers that take no budget."""
    if word == "none" or (word is None and budget == 0):
        return "off"
    if word not in (None, "auto", "default"):
        return word
    if budget:
        return next((level for most, level in _LARGEST_BUDGETS if budget <= most), "high")
    return None if word is None else "auto"


def media_at(kind: MediaKind, url: str, path: str) -> MediaBlock:
    """From a data URL, or from an address that is left for the provider to fetch."""
    if url[:5].lower() != "data:":
        if not url:
            raise invalid_request(f"`{path}` is empty. Give a URL or a data URL.", path)
        return MediaBlock(kind, url=url)
    header, _, data = url.partition(",")
    media_type, _, parameters = header[5:].lower().partition(";")
    if not data:
        raise invalid_request(f"`{path}` must read data:TYPE;base64,DATA.", path)
    if ";base64;" not in f";{parameters};":
        pieces = [unquote_to_bytes(found[0]) for found in _QUOTED_PIECE.finditer(data)]
        data = base64.b64encode(b"".join(pieces)).decode()
    return MediaBlock(kind, media_type or "text/plain", data)


def inline_file(data: str, filename: str | None, path: str) -> MediaBlock:
    """OpenAI takes a file's content as a data URL, or as bare base64."""
    if data[:5].lower() == "data:":
        media = media_at("file", data, path)
        return MediaBlock("file", media.media_type, media.data, filename=filename)
    media_type = mimetypes.guess_type(filename or "")[0] or "application/pdf"
    return MediaBlock("file", media_type, data, filename=filename)


def cache_marker(control: JsonObject | None, breakpoint: JsonObject | None) -> JsonObject | None:
    """From a part's `cache_control`, or else its `prompt_cache_breakpoint`."""
    return control or ({"type": "ephemeral"} if breakpoint else None)


def arguments_text(arguments: str | JsonObject | None) -> str:
    """Some clients send an earlier call's arguments as an object."""
    arguments = arguments or ""
    return arguments if isinstance(arguments, str) else msgspec.json.encode(arguments).decode()


def is_object(arguments: str) -> bool:
    return arguments.lstrip(JSON_SPACE).startswith("{") and is_json(arguments.encode())


def arguments_object(arguments: str) -> bytes:
    """For an API that needs an object. The agent must be able to tell the model of its mistake."""
    if not arguments.strip():
        return b"{}"
    if is_object(arguments):
        return arguments.encode()
    return msgspec.json.encode({"invalid_json": arguments})


def reserve_for_choices(choices: int) -> None:
    """Each further choice is one more request to the provider, from the same text."""
    if choices > 1:
        share = current_share()
        share.take((choices - 1) * share.size * (COPIES - 1) // COPIES)


def check_tool_choice(choice: ToolChoice | None, tools: list[Tool | ProviderTool]) -> None:
    if choice is None or choice.mode != "required":
        return
    if choice.name and choice.name not in [tool.name for tool in tools]:
        message = f"`tool_choice` names {choice.name[:100]!r}, which is not in `tools`."
        raise invalid_request(message, "tool_choice")
    if not tools:
        raise invalid_request("`tool_choice` asks for a tool, but `tools` has none.", "tool_choice")
