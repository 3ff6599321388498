"""A call's token counts, as Messages has them."""

from typing import Final

import msgspec
from msgspec import Struct

from adapters import JsonObject, UnknownFields, Usage
from app.api.unknown import unknown_in
from app.call.operations import Choices
from app.call.outcome import Answered
from app.call.records import CallRecord

# Anthropic's schema requires these, though each may be null.
_UNREPORTED: Final = dict.fromkeys(
    ("cache_creation", "inference_geo", "output_tokens_details", "server_tool_use", "service_tier")
)


class CacheWrites(Struct):
    ephemeral_5m_input_tokens: int
    ephemeral_1h_input_tokens: int


class OutputDetails(Struct):
    thinking_tokens: int


class MessageUsage(Struct, omit_defaults=True):
    """The three input counts are disjoint. `cost` is in USD, where the price is known."""

    input_tokens: int
    output_tokens: int
    cache_read_input_tokens: int
    cache_creation_input_tokens: int
    cache_creation: CacheWrites | None = None
    output_tokens_details: OutputDetails | None = None
    cost: float | None = None


def usage_of(answered: Answered[Choices]) -> JsonObject:
    return with_unknown_counts(final_counts(answered.record), answered.result[0].answer.unknown)


def with_unknown_counts(counts: MessageUsage, unknown: UnknownFields | None) -> JsonObject:
    own: JsonObject = msgspec.to_builtins(counts)
    return _UNREPORTED | unknown_in("messages", unknown).usage | own


def final_counts(record: CallRecord) -> MessageUsage:
    usage = record.answer.usage
    assert usage is not None, "an answer's usage is reported or estimated"
    return counts_of(usage, record.answer.cost_usd)


def counts_of(usage: Usage, cost_usd: float | None = None) -> MessageUsage:
    written, for_long = usage.cache_write_tokens or 0, usage.long_cache_write_tokens
    return MessageUsage(
        usage.input_tokens,
        usage.output_tokens,
        usage.cache_read_tokens or 0,
        written,
        None if for_long is None else CacheWrites(max(written - for_long, 0), for_long),
        None if usage.reasoning_tokens is None else OutputDetails(usage.reasoning_tokens),
        cost_usd,
    )
