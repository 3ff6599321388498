"""From the name that a client gave to the targets that may answer."""

import hashlib
import math
from functools import lru_cache
from typing import Any, Final, NamedTuple

from adapters import FailureCode, LlmError
from adapters.toolkit import invalid_request
from app.call.operations import Operation, Options
from app.config.routes import Alias, Route, RouteTable, Target

MAX_NAME_CHARS: Final = 256


class Destination(NamedTuple):
    name: str
    """The alias, or `provider/model`."""
    targets: list[Target]
    weights: dict[Target, float] | None = None
    hedge_ms: int | None = None
    pattern: str | None = None
    """Of the alias that `name` matched."""
    keeps_name: bool = False
    """Each target's model is made from `name`, so another name would be another model."""


@lru_cache(maxsize=256)
def find(table: RouteTable, model: str, provider: str | None = None) -> Destination:
    _check_name(model, "model")
    if alias := table.alias_for(model, provider):
        if alias.pattern:
            return _matched(alias, alias.pattern, model)
        return Destination(model, alias.targets, alias.weights, alias.hedge_ms)
    target = _named_target(table, model, provider) if provider else _implied_target(table, model)
    _check_served(target)
    return Destination(target.name, [target])


def in_order(
    destination: Destination, operation: Operation[Options, Any], options: Options
) -> list[Target]:
    """The targets as they are to be tried."""
    targets = destination.targets
    if operation.needs_one_model:
        targets = [target for target in targets if target.model == targets[0].model]
    weights = destination.weights
    if weights is None:
        return targets
    affinity = affinity_of(operation, options)
    return sorted(targets, key=lambda one: rank(affinity, one.name, weights[one]))


def affinity_of(operation: Operation[Options, Any], options: Options) -> bytes:
    """The same for every call of a conversation."""
    return hashlib.sha256(operation.affinity(options).encode()).digest()


def rank(affinity: bytes, name: str, weight: float = 1) -> float:
    """Weighted rendezvous hashing: each name ranks lowest for its share of all conversations.

    Few of them move when a name is added or removed, or a weight is changed.
    """
    draw = int.from_bytes(hashlib.sha256(affinity + name.encode()).digest()[:6]) / 2**48
    return -math.log1p(-draw) / weight if weight else math.inf


def _matched(alias: Alias, pattern: str, name: str) -> Destination:
    start, _, end = pattern.partition("*")
    text = name.removeprefix(start).removesuffix(end)
    filled = {one: Target(one.route, one.model.replace("*", text)) for one in alias.targets}
    served = {
        listed: target
        for listed, target in filled.items()
        if listed == target or target.route.serves(target.model)
    }
    if not served:
        _check_served(filled[alias.targets[0]])
    weights = alias.weights and {target: alias.weights[one] for one, target in served.items()}
    keeps_name = all("*" in one.model for one in alias.targets)
    targets = list(dict.fromkeys(served.values()))
    return Destination(name, targets, weights or None, alias.hedge_ms, pattern, keeps_name)


def _check_served(target: Target) -> None:
    route = target.route
    if not route.serves(target.model):
        listed = ", ".join(model.id for model in route.adapter.settings.models) or "none"
        message = (
            f"The route {route.name!r} serves only its listed models (`only_listed`): {listed}."
        )
        raise LlmError.of(FailureCode.NO_ADAPTER, message, "model")


def _named_target(table: RouteTable, model: str, provider: str) -> Target:
    _check_name(provider, "provider")
    if provider not in table.routes:
        raise _not_found(table, f"There is no route {provider!r}.", "provider")
    return Target(table.routes[provider], model)


def _implied_target(table: RouteTable, model: str) -> Target:
    prefix, slash, rest = model.partition("/")
    if slash and prefix in table.routes:
        if not rest:
            raise invalid_request(f"Name a model after `{model}`.", "model")
        return Target(table.routes[prefix], rest)
    if default := table.config.default_provider:
        return Target(table.routes[default], model)
    if not slash and (route := _maker_of(table, model)):
        return Target(route, model)
    raise _not_found(table, f"No route serves {model!r}. Name the model as ROUTE/MODEL.", "model")


def _maker_of(table: RouteTable, model: str) -> Route | None:
    makers = [one for one in table.routes.values() if model.startswith(one.info.model_prefixes)]
    if len(makers) > 1:
        makers = [route for route in makers if route.name == route.adapter_name]
    return makers[0] if len(makers) == 1 else None


def _check_name(name: str, field: str) -> None:
    if not (0 < len(name) <= MAX_NAME_CHARS and name.isprintable()):
        message = f"`{field}` must be one line of 1 to {MAX_NAME_CHARS} characters."
        raise invalid_request(message, field)


def _not_found(table: RouteTable, cause: str, field: str) -> LlmError:
    message = f"{cause} The routes are: {', '.join(table.routes)}."
    if table.aliases:
        message += f" The aliases are: {', '.join(table.aliases)}."
    return LlmError.of(FailureCode.NO_ADAPTER, message, field)
