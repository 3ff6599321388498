"""The chunks of a chat completions stream, with the oddities of the servers that send them."""

from typing import Any

from msgspec import Struct

from adapters.contract.details import Detail
from adapters.contract.messages import JsonObject


class WireFunction(Struct, gc=False):
    name: str | None = None
    arguments: str | JsonObject | None = None


class WireToolCall(Struct, gc=False):
    index: int | None = None
    id: str | None = None
    function: WireFunction | None = None
    extra_content: JsonObject | None = None


class WireUrl(Struct, gc=False):
    url: str | None = None


class WirePart(Struct, gc=False):
    """Mistral sends `content` as a list of these, and OpenRouter `images`."""

    text: str | None = None
    image_url: WireUrl | str | None = None
    thinking: "list[WirePart] | str | None" = None


class WireAnnotation(Struct, gc=False):
    """OpenAI nests the fields under `url_citation`; others do not."""

    url_citation: "WireAnnotation | None" = None
    url: str | None = None
    title: str | None = None
    content: str | None = None
    start_index: int | None = None
    end_index: int | None = None


class WireDelta(Struct, gc=False):
    content: str | list[WirePart] | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_text: str | None = None
    reasoning_details: list[Detail] | None = None
    refusal: str | None = None
    tool_calls: list[WireToolCall] | None = None
    annotations: list[WireAnnotation] | None = None
    images: list[WirePart] | None = None
    function_call: WireFunction | None = None


class WireLogprob(Struct, gc=False):
    token: str = ""
    logprob: float | None = None
    bytes: list[int] | None = None
    top_logprobs: "list[WireLogprob] | None" = None


class WireLogprobs(Struct, gc=False):
    content: list[WireLogprob] | None = None
    # Those of a completion.
    tokens: Any = None
    token_logprobs: list[float | None] | None = None
    top_logprobs: Any = None


class WireTokenDetails(Struct, gc=False):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    reasoning_tokens: int | None = None
    audio_tokens: int | None = None
    image_tokens: int | None = None
    video_tokens: int | None = None
    cached_tokens_details: "WireTokenDetails | None" = None
    cache_write_tokens_details: "WireTokenDetails | None" = None
    ttl_12h_tokens: int | None = None


class WireCharge(Struct, gc=False):
    """Not OpenAI's, so a server may give any of these another shape."""

    cost: Any = None
    cost_details: Any = None
    cost_in_usd_ticks: Any = None
    is_byok: Any = None


class WireUsage(WireCharge, gc=False):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: WireTokenDetails | None = None
    completion_tokens_details: WireTokenDetails | None = None
    prompt_cache_hit_tokens: int | None = None
    cached_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    reasoning_tokens: int | None = None
    service_tier: Any = None
    num_search_queries: Any = None
    server_tool_use: Any = None
    server_tool_use_details: Any = None
    web_search_usage: Any = None


class WireChoice(Struct, gc=False):
    delta: WireDelta | None = None
    text: Any = None
    message: Any = None
    finish_reason: str | None = None
    native_finish_reason: Any = None
    logprobs: WireLogprobs | None = None
    usage: WireUsage | None = None
    error: Any = None


class WireGroq(Struct, gc=False):
    usage: WireUsage | None = None
    error: Any = None


class WireChunk(Struct, gc=False):
    choices: list[WireChoice] | None = None
    usage: WireUsage | None = None
    model: Any = None
    service_tier: Any = None
    x_groq: WireGroq | None = None
    citations: list[Any] | None = None
    error: Any = None
    object: Any = None
