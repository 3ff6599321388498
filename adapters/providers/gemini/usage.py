"""Gemini's usage, gathered from events that may each leave any of it out."""

from collections import Counter
from collections.abc import Mapping
from typing import Final

from msgspec.structs import asdict, replace

from adapters.contract.billing import Billing, Unit, unless_standard, used
from adapters.contract.chunks import Usage
from adapters.contract.messages import JsonObject
from adapters.providers.gemini.shapes import WireGrounding, WireModalityCount, WireUsage

_INPUT: Final[Mapping[str, Unit]] = {
    "AUDIO": "input_audio_tokens",
    "IMAGE": "input_image_tokens",
    "VIDEO": "input_video_tokens",
}
_CACHED: Final[Mapping[str, Unit]] = {
    "AUDIO": "cache_audio_read_tokens",
    "IMAGE": "cache_image_read_tokens",
    "VIDEO": "cache_video_read_tokens",
}
_OUTPUT: Final[Mapping[str, Unit]] = {
    "AUDIO": "output_audio_tokens",
    "IMAGE": "output_image_tokens",
    "VIDEO": "output_video_tokens",
}


class UsageReader:
    def __init__(self) -> None:
        self._counts = WireUsage()
        self._queries: set[str] = set()
        self._used_maps = False
        self._changed = False

    def count(self, counts: WireUsage) -> None:
        if counts != self._counts:
            news = {name: value for name, value in asdict(counts).items() if value}
            earlier, self._counts = self._counts, replace(self._counts, **news)
            self._changed |= self._counts != earlier

    def ground(self, grounding: WireGrounding) -> None:
        """Google bills each distinct query that is not empty."""
        self._queries.update(filter(None, grounding.web_search_queries))
        self._queries.update(filter(None, grounding.image_search_queries))
        self._used_maps |= any(chunk.maps for chunk in grounding.grounding_chunks)
        self._changed |= bool(self._queries) or self._used_maps

    def tool_call(self, call: JsonObject) -> None:
        """An answer that searches and then calls a function has no grounding."""
        arguments = call.get("args")
        queries = arguments.get("queries") if isinstance(arguments, dict) else None
        if call.get("toolType") == "GOOGLE_SEARCH_WEB" and isinstance(queries, list):
            self.ground(WireGrounding(web_search_queries=tuple(map(str, queries))))

    def take(self, model: str | None) -> Usage | None:
        """The running totals, if they have changed."""
        if not self._changed:
            return None
        self._changed = False
        counts = self._counts
        tools = counts.tool_use_prompt_token_count or 0
        cached, thoughts = counts.cached_content_token_count, counts.thoughts_token_count
        uncached = max(prompt_count(counts) - (cached or 0), 0) + tools
        tier = unless_standard(counts.service_tier or counts.traffic_type)
        billing = Billing(model=model, tier=tier, units=self._units())
        usage = Usage(uncached, _output_count(counts), cached, None, thoughts).billed(billing)
        return usage if usage.total_tokens or not billing.is_plain else None

    def _units(self) -> dict[Unit, int]:
        counts = self._counts
        units: Counter[Unit] = Counter()
        _add(units, _INPUT, counts.prompt_tokens_details)
        _add(units, _INPUT, counts.tool_use_prompt_tokens_details)
        _add(units, _CACHED, counts.cache_tokens_details)
        _add(units, _OUTPUT, counts.candidates_tokens_details)
        units["web_searches"], units["map_searches"] = len(self._queries), int(self._used_maps)
        return used(units)


def _output_count(counts: WireUsage) -> int:
    """The total shows where the candidates' count is missing, or includes the thoughts."""
    said, thoughts = counts.candidates_token_count or 0, counts.thoughts_token_count or 0
    prompt = prompt_count(counts) + (counts.tool_use_prompt_token_count or 0)
    rest = (counts.total_token_count or 0) - prompt
    return rest if rest >= thoughts and said in (0, rest) else said + thoughts


def prompt_count(counts: WireUsage) -> int:
    """With a file by URL, only the total has the prompt."""
    if counts.prompt_token_count:
        return counts.prompt_token_count
    output = (counts.candidates_token_count or 0) + (counts.thoughts_token_count or 0)
    rest = output + (counts.tool_use_prompt_token_count or 0)
    return max((counts.total_token_count or 0) - rest, 0)


def _add(
    units: Counter[Unit], names: Mapping[str, Unit], details: list[WireModalityCount] | None
) -> None:
    for detail in details or ():
        if unit := names.get(detail.modality):
            units[unit] += detail.token_count
