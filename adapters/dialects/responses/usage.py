"""A response's usage, with the uses of tools that are billed beside its tokens."""

from collections import Counter
from collections.abc import Mapping
from typing import Final

from adapters.contract.billing import Unit
from adapters.contract.chunks import Usage
from adapters.contract.messages import JsonObject
from adapters.dialects.chat.usage import NO_DETAILS, read_billing, token_units, up_to_total
from adapters.dialects.responses.shapes import WireResponse, WireUsage

_PAID_TOOLS: Final[Mapping[str, Unit]] = {
    "web_search_call": "web_searches",
    "file_search_call": "storage_searches",
    "code_interpreter_call": "code_executions",
    "image_generation_call": "image_generations",
}
_FREE_ACTIONS: Final = ("open_page", "find", "find_in_page")


class UsageReader:
    """The counts come last. What is known before them is given early, in case of a cut."""

    def __init__(self) -> None:
        self._model: object = None
        self._tier: object = None
        self._tools: Counter[Unit] = Counter()

    def item_done(self, item: JsonObject | None) -> Usage | None:
        unit = _paid_tool(item or {})
        if unit is None:
            return None
        self._tools[unit] += 1
        return self._usage(WireUsage())

    def read(self, response: WireResponse) -> Usage | None:
        self._model = response.model or self._model
        self._tier = response.service_tier or self._tier
        # The last event repeats the items, on most servers.
        self._tools |= Counter(filter(None, map(_paid_tool, response.output or ())))
        return self._usage(response.usage or WireUsage())

    def _usage(self, usage: WireUsage) -> Usage | None:
        inputs = usage.input_tokens_details or NO_DETAILS
        outputs = usage.output_tokens_details or NO_DETAILS
        prompt, output = usage.input_tokens or 0, usage.output_tokens or 0
        counts = Usage.from_totals(
            prompt,
            output,
            cache_read=inputs.cached_tokens,
            cache_write=inputs.cache_write_tokens,
            reasoning=outputs.reasoning_tokens,
        )
        counts = up_to_total(counts, prompt, usage.total_tokens)
        units = token_units(inputs, outputs) | self._tools
        billing = read_billing(self._model, self._tier, units, usage)
        return counts.billed(billing) if counts.total_tokens or not billing.is_plain else None


def _paid_tool(item: JsonObject) -> Unit | None:
    action = item.get("action")
    if isinstance(action, dict) and action.get("type") in _FREE_ACTIONS:
        return None
    return None if item.get("status") == "failed" else _PAID_TOOLS.get(str(item.get("type")))
