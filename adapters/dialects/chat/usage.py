"""Usage in OpenAI's dialects, from wherever a server puts each count."""

from typing import Final

from msgspec.structs import replace

from adapters.contract.billing import Billing, Unit, unless_standard, used
from adapters.contract.chunks import Usage
from adapters.dialects.chat.shapes import WireCharge, WireTokenDetails, WireUsage

NO_DETAILS: Final = WireTokenDetails()
_TICKS_PER_USD: Final = 10**10
# No call costs this much, and the ledger's sums must fit 64 bits.
_ABSURD_USD: Final = 100_000


def read_usage(usage: WireUsage, model: object = None, tier: object = None) -> Usage:
    inputs = usage.prompt_tokens_details or NO_DETAILS
    outputs = usage.completion_tokens_details or NO_DETAILS
    prompt, output = usage.prompt_tokens or 0, usage.completion_tokens or 0
    reasoning = _reported(outputs.reasoning_tokens, usage.reasoning_tokens)
    cache_read = _reported(
        inputs.cached_tokens,
        usage.prompt_cache_hit_tokens,
        usage.cache_read_input_tokens,
        usage.cached_tokens,
    )
    cache_write = _reported(
        inputs.cache_write_tokens,
        inputs.cache_creation_input_tokens,
        usage.cache_creation_input_tokens,
    )
    counts = Usage.from_totals(
        prompt, output, cache_read=cache_read, cache_write=cache_write, reasoning=reasoning
    )
    counts = up_to_total(counts, prompt, usage.total_tokens)
    units = token_units(inputs, outputs)
    if searches := _searches(usage):
        units |= used({"web_searches": searches})
    return counts.billed(read_billing(model, tier or usage.service_tier, units, usage))


def up_to_total(counts: Usage, prompt: int, total: int | None) -> Usage:
    """Adds the tokens that are in the total, but in neither the prompt nor the output.

    xAI and Gemini count reasoning beside the output, and some proxies the cache beside the prompt.
    """
    if not total or total <= prompt + counts.output_tokens:
        return counts
    rest = total - prompt - counts.output_tokens
    cached = (counts.cache_read_tokens or 0) + (counts.cache_write_tokens or 0)
    is_cache = rest == cached and rest != counts.reasoning_tokens
    if is_cache or not prompt:
        return replace(counts, input_tokens=max(prompt + rest - cached, 0))
    return replace(counts, output_tokens=counts.output_tokens + rest)


def read_billing(
    model: object, tier: object, units: dict[Unit, int], charge: WireCharge | None = None
) -> Billing:
    return Billing(
        model=model if isinstance(model, str) and model else None,
        tier=unless_standard(tier),
        units=units,
        cost_usd=_cost(charge) if charge else None,
    )


def token_units(inputs: WireTokenDetails, outputs: WireTokenDetails) -> dict[Unit, int]:
    if inputs is NO_DETAILS and outputs is NO_DETAILS:
        return {}
    cached = inputs.cached_tokens_details or NO_DETAILS
    written = inputs.cache_write_tokens_details or NO_DETAILS
    return used(
        {
            "input_audio_tokens": inputs.audio_tokens,
            "input_image_tokens": inputs.image_tokens,
            "input_video_tokens": inputs.video_tokens,
            "cache_audio_read_tokens": cached.audio_tokens,
            "cache_image_read_tokens": cached.image_tokens,
            "cache_write_12h_tokens": written.ttl_12h_tokens,
            "output_audio_tokens": outputs.audio_tokens,
            "output_image_tokens": outputs.image_tokens,
        }
    )


def _reported(*counts: int | None) -> int | None:
    """A server may fill in one of a count's places, and leave 0 in another."""
    most = None
    for count in counts:
        if count is not None and (most is None or count > most):
            most = count
    return most


def _searches(usage: WireUsage) -> int | None:
    if not (usage.server_tool_use or usage.server_tool_use_details or usage.web_search_usage):
        return usage.num_search_queries if isinstance(usage.num_search_queries, int) else None
    counts = (
        usage.num_search_queries,
        _field(usage.server_tool_use, "web_search_requests"),
        _field(usage.server_tool_use_details, "web_search_requests"),
        _field(usage.web_search_usage, "tool_usage"),
    )
    return _reported(*[count for count in counts if isinstance(count, int)])


def _cost(charge: WireCharge) -> float | None:
    ticks = charge.cost_in_usd_ticks
    if isinstance(ticks, int) and 0 <= ticks < _ABSURD_USD * _TICKS_PER_USD:
        return ticks / _TICKS_PER_USD
    # Perplexity itemises its cost.
    cost = _usd(_field(charge.cost, "total_cost") if isinstance(charge.cost, dict) else charge.cost)
    if cost is None or not charge.is_byok:
        return cost
    # With the account's own key behind a reseller, `cost` is only the reseller's fee.
    upstream = _usd(_field(charge.cost_details, "upstream_inference_cost"))
    return None if upstream is None else cost + upstream


def _usd(amount: object) -> float | None:
    if isinstance(amount, bool) or not isinstance(amount, int | float):
        return None
    return float(amount) if 0 <= amount < _ABSURD_USD else None


def _field(parent: object, name: str) -> object:
    return parent.get(name) if isinstance(parent, dict) else None
