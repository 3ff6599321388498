"""The events of a Responses stream, as far as they are read."""

from typing import Any

from msgspec import Raw, Struct

from adapters.contract.messages import JsonObject
from adapters.dialects.chat.shapes import WireCharge, WireLogprob, WireTokenDetails


class WirePart(Struct, gc=False, omit_defaults=True):
    type: str = ""
    text: str | None = None
    refusal: str | None = None
    annotations: list[JsonObject] | None = None
    logprobs: list[WireLogprob] | None = None


class WireItem(Struct, gc=False):
    """A message, reasoning or a function call. Other items are passed on unread."""

    id: str | None = None
    content: list[WirePart] | None = None
    phase: str | None = None
    summary: list[WirePart] | None = None
    encrypted_content: str | None = None
    call_id: str | None = None
    name: str | None = None
    namespace: str | None = None
    arguments: str | None = None


class WireAnnotation(Struct, gc=False):
    url: str | None = None
    title: str | None = None
    filename: str | None = None
    start_index: int | None = None
    end_index: int | None = None


class WireUsage(WireCharge, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    input_tokens_details: WireTokenDetails | None = None
    output_tokens_details: WireTokenDetails | None = None


class WireIncomplete(Struct, gc=False):
    reason: str | None = None


class WireResponse(Struct, gc=False):
    status: str | None = None
    model: Any = None
    service_tier: Any = None
    output: list[JsonObject] | None = None
    usage: WireUsage | None = None
    incomplete_details: WireIncomplete | None = None
    error: Any = None


class WireUnread(Struct):
    response: dict[str, Raw]


class WireHeader(Struct, gc=False):
    type: str = ""


class WireEvent(WireHeader, gc=False):
    output_index: int | None = None
    item_id: str | None = None
    delta: str | None = None
    logprobs: list[WireLogprob] | None = None
    summary_index: int | None = None
    arguments: str | None = None
    item: JsonObject | None = None
    response: WireResponse | None = None
    error: Any = None
