"""One loaded configuration. A call keeps the one that it began with."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias
from urllib.parse import urlsplit

from adapters import LlmAdapter, LlmError, Middleware, ProviderInfo
from app.config.schema import AliasParams, CircuitPolicy, Config

KeyState: TypeAlias = Literal["set", "missing", "unneeded"]


@dataclass(frozen=True, eq=False)
class Route:
    name: str
    adapter_name: str
    adapter: LlmAdapter
    info: ProviderInfo
    circuit: CircuitPolicy
    only_listed: bool = False

    def serves(self, model: str) -> bool:
        """Whether a client may name this model."""
        return not self.only_listed or self.adapter.settings.model(model) is not None

    @cached_property
    def server(self) -> tuple[str, int] | None:
        """The host and port of its `base_url`."""
        try:
            url = urlsplit(self.adapter.settings.base_url or "")
            port = url.port or (443 if url.scheme == "https" else 80)
        except ValueError:
            return None
        return (url.hostname, port) if url.hostname else None

    @property
    def key_state(self) -> KeyState:
        """A route can name a variable and still do without it, as on a local server."""
        try:
            return "set" if self.adapter.settings.read_key() else "unneeded"
        except LlmError:
            return "missing"


@dataclass(frozen=True)
class Target:
    route: Route
    model: str

    @cached_property
    def name(self) -> str:
        return f"{self.route.name}/{self.model}"


@dataclass(frozen=True)
class Alias:
    targets: list[Target]
    weights: dict[Target, float] | None = None
    """Only a balanced alias has them."""
    hedge_ms: int | None = None
    params: AliasParams | None = None
    description: str | None = None
    cache_ttl_ms: int = 0
    pattern: str | None = None
    """Its name, if that has a `*`. A `*` in a target then stands for the same text."""


@dataclass(frozen=True, eq=False)
class RouteTable:
    config: Config
    routes: dict[str, Route]
    aliases: dict[str, Alias]
    middleware: tuple[Middleware, ...] = ()

    @property
    def adapters(self) -> dict[str, LlmAdapter]:
        return {name: route.adapter for name, route in self.routes.items()}

    def alias_for(self, model: str, provider: str | None = None) -> Alias | None:
        """An exact name wins, then the most specific pattern."""
        alias = self.aliases.get(model)
        if alias and not alias.pattern:
            return alias
        if provider or not self._patterns:
            return None
        # ROUTE/MODEL is an exact name too, unless a pattern is written for that route.
        route, slash, _ = model.partition("/")
        least = route + slash if slash and route in self.routes else ""
        for start, end, alias in self._patterns:
            fits = model.startswith(start) and model[len(start) :].endswith(end)
            if fits and start.startswith(least) and len(model) > len(start + end):
                return alias
        return None

    @cached_property
    def _patterns(self) -> list[tuple[str, str, Alias]]:
        """With the text before and after the `*`, the longest first."""
        patterns = []
        for name, alias in self.aliases.items():
            if alias.pattern:
                start, _, end = name.partition("*")
                patterns.append((start, end, alias))
        return sorted(patterns, key=lambda one: (-len(one[0] + one[1]), -len(one[0])))

    def lists(self, target: Target) -> bool:
        """Whether the configuration names this model, rather than a client alone."""
        in_alias = any(target in alias.targets for alias in self.aliases.values())
        return in_alias or target.route.adapter.settings.model(target.model) is not None
