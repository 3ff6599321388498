"""What a call costs: by the configuration, by the provider's own word, or by the price list."""

import asyncio
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, Final, TypeAlias

from adapters import Price, Usage
from adapters.toolkit import Billing
from app.call.records import NANOS_PER_USD, Cost
from app.config.routes import Route, Target
from app.meter.rates import FREE, Prices, Rates, scaled

if TYPE_CHECKING:
    from app.meter.price_list import Conditions, Steps

# Clients choose the names, and the cache keeps them.
_LONGEST_CACHED_NAME: Final = 256
_MEDIA_AND_TOOLS: Final = re.compile("audio|image|video|search")


_Tariff: TypeAlias = list[tuple[int, Rates]]
"""Rates with the smallest prompt that they apply to, largest first. Empty if unknown."""

_loaded_lists: Final[set[str]] = set()


def cost_of(target: Target, usage: Usage, at: float) -> Cost | None:
    """One attempt's cost at a time in seconds since the epoch, or None if any of it is unknown."""
    if not usage.steps:
        return _cost_of_request(target.route, target.model, usage, at)
    total = Cost(0)
    for step in usage.steps:
        cost = _cost_of_request(target.route, _model_of(step, usage, target), step, at)
        if cost is None:
            return None
        total += cost
    return total


def least_cost_of(target: Target, usage: Usage, at: float) -> Cost | None:
    """For a call of unknown cost: the part that has a price, with the rest of its tokens as text.

    A budget is charged this, so that a tool or a tier without a price is no way around it.
    """
    billing = usage.billing
    as_served = _rates(target.route, target.model, billing, usage.prompt_tokens, at)
    rates = as_served or _rates(target.route, target.model, Billing(), usage.prompt_tokens, at)
    return Cost(rates.nanos(usage), rates.saved_nanos(usage)) if rates else None


def charges_by_request(target: Target) -> bool:
    """Whether a call's cost is known without its tokens."""
    price = _configured_price(target.route, target.model, None)
    return bool(price.request) if price else target.route.info.free


async def prepare_prices(targets: Sequence[Target]) -> None:
    """Loads the price list off the event loop, when a call first needs it."""
    for target in targets:
        info = target.route.info
        if info.price_list and not info.free and info.price_list not in _loaded_lists:
            await asyncio.to_thread(_load, info.price_list)
            _loaded_lists.add(info.price_list)


def _load(list_id: str) -> None:
    from app.meter import price_list

    if list_id == "deepseek":
        price_list.chinese_holidays()


def _model_of(step: Usage, whole: Usage, target: Target) -> str:
    """What is configured for the target does not hold for another model that it consulted."""
    model = step.billing.model
    return model if model and model != whole.billing.model else target.model


def _cost_of_request(route: Route, asked: str, usage: Usage, at: float) -> Cost | None:
    billing = usage.billing
    rates = _rates(route, asked, billing, usage.prompt_tokens, at)
    saved = rates.saved_nanos(usage) if rates and usage.cache_read_tokens else 0
    if billing.cost_usd is not None and not _is_priced_by_owner(route, asked, usage):
        return Cost(round(billing.cost_usd * NANOS_PER_USD), saved)
    if rates is None or (billing.units and not rates.knows(usage)):
        return None
    return Cost(rates.nanos(usage), saved)


def _is_priced_by_owner(route: Route, asked: str, usage: Usage) -> bool:
    """A price for tokens says nothing of an answer that counts none."""
    price = _configured_price(route, asked, usage.billing.model)
    return route.info.free or (price is not None and bool(usage.total_tokens or price.request))


def _configured_price(route: Route, asked: str, served: str | None) -> Price | None:
    resolve = route.adapter.resolve_model
    price = resolve(route.name, served).price if served else None
    return price or resolve(route.name, asked).price


def _rates(route: Route, asked: str, billing: Billing, prompt: int, at: float) -> Rates | None:
    served = billing.model if len(billing.model or "") <= _LONGEST_CACHED_NAME else None
    find = _cached_tariff if len(asked) <= _LONGEST_CACHED_NAME else _tariff
    minute = int(at // 60)
    tariff = find(route, asked, served, billing.tier, billing.speed, billing.region, minute)
    for smallest_prompt, rates in tariff:
        if prompt >= smallest_prompt:
            return rates
    return None


def _tariff(
    route: Route,
    asked: str,
    served: str | None,
    tier: str | None,
    speed: str | None,
    region: str | None,
    minute: int,
) -> _Tariff:
    """Listed prices change by date and by time of day, always on a full minute."""
    price = _configured_price(route, asked, served)
    if route.info.free and price is None:
        return [(0, FREE)]
    named = {"service_tier": tier, "speed": speed, "inference_geo": region}
    conditions = tuple((name, value) for name, value in named.items() if value)
    at = datetime.fromtimestamp(minute * 60, UTC)
    if price is None:
        steps = _listed(route, asked, served, conditions, at)
        return [(size, Rates.of(prices)) for size, prices in steps]
    standard = _listed(route, asked, served, (), at)
    # The list fills in the tools and the media, and what a tier costs in relation to the standard.
    listed = standard[-1][1] if standard else {}
    factor = Decimal(1)
    for condition in conditions:
        ratio = price.tiers.get(condition[1])
        if ratio is None:
            ratio = _ratio(_listed(route, asked, served, (condition,), at), listed)
        if ratio is None:
            return []
        factor *= ratio
    return [(0, Rates.of(scaled(_laid_over(listed, price), factor)))]


_cached_tariff = lru_cache(maxsize=1024)(_tariff)


def _listed(
    route: Route, asked: str, served: str | None, conditions: "Conditions", at: datetime
) -> "Steps":
    list_id = route.info.price_list
    if list_id is None or route.info.free or len(asked) > _LONGEST_CACHED_NAME:
        return []
    from app.meter import price_list

    model = price_list.find(list_id, served) if served else None
    if model is None and not (served and _is_another_model(served, asked)):
        model = price_list.find(list_id, asked)
    return price_list.steps_of(list_id, model, conditions, at) if model else []


def _is_another_model(served: str, asked: str) -> bool:
    """A snapshot is the same model, and a name outside the family is a server's own label."""
    is_same = served.startswith(asked) or asked.startswith(served)
    return not is_same and served.partition("-")[0] == asked.partition("-")[0]


def _ratio(special: "Steps", standard: Prices) -> Decimal | None:
    usual = standard.get("input_mtok")
    return special[-1][1]["input_mtok"] / usual if special and usual else None


def _laid_over(listed: Prices, price: Price) -> Prices:
    configured = {
        "input_mtok": price.input,
        "output_mtok": price.output,
        "cache_read_mtok": price.cache_read,
        "cache_write_mtok": price.cache_write,
        "cache_write_1h_mtok": price.cache_write_1h,
        "input_audio_mtok": price.input_audio,
        "output_audio_mtok": price.output_audio,
        "output_image_mtok": price.output_image,
        "requests_kcount": price.request * 1000,
    }
    kept = {name: usd for name, usd in listed.items() if _MEDIA_AND_TOOLS.search(name)}
    if "input_audio_mtok" in kept and kept["input_audio_mtok"] == listed.get("input_mtok"):
        kept["input_audio_mtok"] = price.input
    if price.web_search is not None:
        configured["web_searches_kcount"] = price.web_search * 1000
        configured["searching_requests_kcount"] = Decimal(0)
    return kept | {name: usd for name, usd in configured.items() if usd is not None}
