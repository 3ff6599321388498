"""From the name that a client gave to the targets that may answer."""

import hashlib
from typing import Final, NamedTuple

from adapters import CallOptions, EmbedOptions, FailureCode, LlmError
from adapters.contract.failures import invalid_request
from app.config.setup import Route, Setup, Target

MAX_NAME_CHARS: Final = 256


class Destination(NamedTuple):
    name: str
    """The alias, or `provider/model`."""
    targets: list[Target]
    balance: bool = False


def find(setup: Setup, model: str, provider: str | None = None) -> Destination:
    _check_name(model, "model")
    if alias := setup.aliases.get(model):
        return Destination(model, alias.targets, alias.balance)
    target = _named_target(setup, model, provider) if provider else _implied_target(setup, model)
    return Destination(target.name, [target])


def in_order(destination: Destination, options: CallOptions | EmbedOptions) -> list[Target]:
    """The targets as they are to be tried."""
    targets = destination.targets
    if isinstance(options, EmbedOptions):
        # Another model's vectors would not be comparable with those the client has.
        targets = [target for target in targets if target.model == targets[0].model]
    if not destination.balance:
        return targets
    # Ranking by a hash moves few conversations when a target is added or removed.
    opening = hashlib.sha256(_opening(options).encode()).digest()
    return sorted(targets, key=lambda one: hashlib.sha256(opening + one.name.encode()).digest())


def _opening(options: CallOptions | EmbedOptions) -> str:
    """What stays the same from turn to turn. Clients rewrite system prompts, as with the time."""
    if isinstance(options, EmbedOptions):
        return str(options.inputs[0])
    return next((message.text for message in options.messages if message.role == "user"), "")


def _named_target(setup: Setup, model: str, provider: str) -> Target:
    _check_name(provider, "provider")
    if provider not in setup.routes:
        raise _not_found(setup, f"There is no route {provider!r}.", "provider")
    return Target(setup.routes[provider], model)


def _implied_target(setup: Setup, model: str) -> Target:
    prefix, slash, rest = model.partition("/")
    if slash and prefix in setup.routes:
        if not rest:
            raise invalid_request(f"Name a model after `{model}`.", "model")
        return Target(setup.routes[prefix], rest)
    if default := setup.config.default_provider:
        return Target(setup.routes[default], model)
    if not slash and (route := _maker_of(setup, model)):
        return Target(route, model)
    raise _not_found(setup, f"No route serves {model!r}. Name the model as ROUTE/MODEL.", "model")


def _maker_of(setup: Setup, model: str) -> Route | None:
    makers = [one for one in setup.routes.values() if model.startswith(one.info.model_prefixes)]
    if len(makers) > 1:
        makers = [route for route in makers if route.name == route.adapter_name]
    return makers[0] if len(makers) == 1 else None


def _check_name(name: str, field: str) -> None:
    if not (0 < len(name) <= MAX_NAME_CHARS and name.isprintable()):
        message = f"`{field}` must be one line of 1 to {MAX_NAME_CHARS} characters."
        raise invalid_request(message, field)


def _not_found(setup: Setup, cause: str, field: str) -> LlmError:
    message = f"{cause} The routes are: {', '.join(setup.routes)}."
    if setup.aliases:
        message += f" The aliases are: {', '.join(setup.aliases)}."
    return LlmError.of(FailureCode.NO_ADAPTER, message, field)
