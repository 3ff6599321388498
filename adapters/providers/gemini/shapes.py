"""Gemini's answers, in Gemini's words."""

from typing import Any

from msgspec import Struct

from adapters.contract.messages import JsonObject
from adapters.http.vectors import WireVector


class _Wire(Struct, gc=False, rename="camel", omit_defaults=True):
    pass


class WireCall(_Wire):
    name: str
    id: str | None = None
    args: JsonObject | None = None


class WirePart(_Wire):
    text: str | None = None
    thought: bool | None = None
    thought_signature: str | None = None
    function_call: WireCall | None = None
    # The work of Google's own tools, and generated media.
    executable_code: JsonObject | None = None
    code_execution_result: JsonObject | None = None
    tool_call: JsonObject | None = None
    tool_response: JsonObject | None = None
    inline_data: JsonObject | None = None
    file_data: JsonObject | None = None


class WireContent(_Wire):
    parts: list[WirePart] | None = None


class WireSource(_Wire):
    uri: str | None = None
    title: str | None = None
    text: str | None = None
    start_index: int = 0
    end_index: int | None = None


class WireGroundingChunk(_Wire):
    web: WireSource | None = None
    retrieved_context: WireSource | None = None
    maps: WireSource | None = None


class WireSupport(_Wire):
    segment: WireSource | None = None
    grounding_chunk_indices: tuple[int, ...] = ()


class WireGrounding(_Wire):
    grounding_chunks: tuple[WireGroundingChunk, ...] = ()
    grounding_supports: tuple[WireSupport, ...] = ()
    web_search_queries: tuple[str, ...] = ()
    image_search_queries: tuple[str, ...] = ()


class WireRecitations(_Wire):
    citation_sources: tuple[WireSource, ...] = ()


class WireCandidate(_Wire):
    content: WireContent | None = None
    finish_reason: str | None = None
    finish_message: str | None = None
    grounding_metadata: WireGrounding | None = None
    citation_metadata: WireRecitations | None = None


class WireModalityCount(_Wire):
    modality: str = ""
    token_count: int = 0


class WireUsage(_Wire):
    prompt_token_count: int | None = None
    tool_use_prompt_token_count: int | None = None
    cached_content_token_count: int | None = None
    candidates_token_count: int | None = None
    thoughts_token_count: int | None = None
    total_token_count: int | None = None
    prompt_tokens_details: list[WireModalityCount] | None = None
    tool_use_prompt_tokens_details: list[WireModalityCount] | None = None
    cache_tokens_details: list[WireModalityCount] | None = None
    candidates_tokens_details: list[WireModalityCount] | None = None
    service_tier: str | None = None
    traffic_type: str | None = None


class WireFeedback(_Wire):
    block_reason: str | None = None


class WireResponse(_Wire):
    candidates: list[WireCandidate] | None = None
    usage_metadata: WireUsage | None = None
    model_version: str | None = None
    prompt_feedback: WireFeedback | None = None
    error: Any = None


class WireModel(_Wire):
    name: str
    display_name: str | None = None
    description: str | None = None
    input_token_limit: int | None = None
    supported_generation_methods: tuple[str, ...] = ("generateContent",)


class WireModelPage(_Wire):
    models: tuple[WireModel, ...] = ()
    next_page_token: str | None = None


class WireEmbedding(_Wire):
    values: WireVector


class WireVectors(_Wire):
    embeddings: list[WireEmbedding]
    usage_metadata: WireUsage | None = None


class WireCount(_Wire):
    total_tokens: int
