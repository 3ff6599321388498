"""From the bytes of weir.yaml to a `RouteTable`, or to a `SetupError` that names the key."""

import re
import sys
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import repeat
from pathlib import Path

from pydantic import ValidationError

from adapters import JsonObject, Limits, LlmError, RetryPolicy, RouteSettings, load_adapter
from adapters.toolkit import DEFAULT_ROUTES
from app.config.middleware import load_middleware
from app.config.problems import SetupError, explain
from app.config.routes import Alias, Route, RouteTable, Target
from app.config.schema import AliasEntry, AliasParams, Config, RouteEntry
from app.config.settings import DEFAULT_CONFIG, Settings
from app.config.variables import with_variables
from app.config.yaml_reader import parse_yaml

_ROUTE_NAME = re.compile(r"[\w.-]+", re.ASCII)
_FURTHER_ROUTE = re.compile(r"[\s,]([\w.-]+)/")
_BETWEEN_TARGETS = re.compile(r"[\s,]+(?:- )?")
_ROUTE_KEYS = [
    key
    for section in (RouteEntry, RouteSettings, RetryPolicy, Limits)
    for key in section.model_fields
]
_SERVICE_KEYS = [*Config.model_fields, *AliasEntry.model_fields, *AliasParams.model_fields]
_LITELLM_KEYS = frozenset({"model_list", "litellm_settings", "router_settings", "general_settings"})


class _Defaults(RouteSettings, RouteEntry):
    """Only to check `defaults`, so that a mistake is reported where it stands."""


# No address, key or header, which would then go to every provider.
_DEFAULT_KEYS = (
    "retry",
    "circuit",
    "limits",
    "only_listed",
    "max_tokens",
    "reasoning_effort",
    "default_context_window",
    "stream_idle_timeout_ms",
    "first_token_timeout_ms",
    "queue_timeout_ms",
)


class ConfigFile:
    def __init__(self, settings: Settings) -> None:
        self.path = settings.config or DEFAULT_CONFIG
        self._required = settings.config is not None

    def read(self) -> bytes | None:
        """None where there is no file and none was asked for."""
        try:
            return self.path.read_bytes()
        except OSError as error:
            remedy = "Check `--config` and WEIR_CONFIG."
            if isinstance(error, FileNotFoundError):
                if self.path.is_symlink():
                    remedy = "It is a link to a file that does not exist. Mend the link."
                elif not self._required:
                    return None
            raise SetupError(f"{self.path}: cannot be read ({error.strerror}). {remedy}") from error

    def load(self, content: bytes | None) -> RouteTable:
        try:
            return build_route_table(parse_yaml(content or b""))
        except SetupError as error:
            source = "The built-in routes" if content is None else self.path
            lines = [f"{source}: {line}" for line in str(error).splitlines()]
            raise SetupError("\n".join(lines)) from None


def build_route_table(document: object) -> RouteTable:
    if isinstance(document, dict) and _LITELLM_KEYS.intersection(document):
        raise SetupError(
            "is a LiteLLM configuration. Convert it: weir import litellm FILE > NEW.yaml"
        )
    try:
        config = Config.model_validate({} if document is None else with_variables(document))
    except ValidationError as error:
        raise SetupError(explain(error, _key, _SERVICE_KEYS)) from None
    entries = config.providers or dict.fromkeys(DEFAULT_ROUTES, RouteEntry())
    defaults = config.defaults or {}
    _check_defaults(defaults)
    routes = {
        name: _route(name, _with_defaults(entry, defaults)) for name, entry in entries.items()
    }
    if config.default_provider and config.default_provider not in routes:
        raise SetupError(f"default_provider: must be one of the routes: {', '.join(routes)}")
    aliases = {name: _alias(name, entry, routes) for name, entry in (config.aliases or {}).items()}
    if config.middleware:
        _import_from_here()
    return RouteTable(config, routes, aliases, tuple(map(load_middleware, config.middleware or ())))


def _check_defaults(defaults: JsonObject) -> None:
    for key in defaults.keys() - _DEFAULT_KEYS:
        raise SetupError(
            f"defaults.{key}: set it on a route. Defaults are: {', '.join(_DEFAULT_KEYS)}"
        )
    try:
        _Defaults.model_validate(defaults)
    except ValidationError as error:
        raise SetupError(
            explain(error, lambda path: _key(["defaults", *path]), _ROUTE_KEYS)
        ) from None


def _with_defaults(entry: RouteEntry, defaults: JsonObject) -> RouteEntry:
    """A section such as `retry` is merged key by key."""
    merged = defaults | entry.model_dump(exclude_unset=True)
    for key, default in defaults.items():
        if isinstance(default, dict) and isinstance(merged[key], dict):
            merged[key] = default | merged[key]
    return RouteEntry.model_validate(merged)


def _route(name: str, entry: RouteEntry) -> Route:
    if not _ROUTE_NAME.fullmatch(name):
        raise SetupError(f"providers.{name}: a route's name takes letters, digits, `.`, `_`, `-`")
    adapter_name = entry.adapter or name
    if ":" in adapter_name:
        _import_from_here()
    try:
        adapter = load_adapter(adapter_name, entry.model_extra)
    except ValidationError as error:
        raise SetupError(explain(error, partial(_key, route=name), _ROUTE_KEYS)) from None
    except LlmError as error:
        raise SetupError(f"providers.{name}: {error}") from None
    info = adapter.provider_info(name)
    return Route(name, adapter_name, adapter, info, entry.circuit, entry.only_listed)


def _import_from_here() -> None:
    # Last, so that the folder's own `app/` cannot shadow Weir's.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def _alias(name: str, entry: AliasEntry, routes: dict[str, Route]) -> Alias:
    if name.count("*") > 1:
        raise SetupError(f"aliases.{name}: a pattern has one `*`")
    weights: defaultdict[Target, float] = defaultdict(float)
    for target, weight in zip(entry.targets, entry.weights or repeat(1), strict=False):
        route, _, model = map(str.strip, target.partition("/"))
        if route not in routes or not model:
            known = ", ".join(routes)
            raise SetupError(f"aliases.{name}: `{target}` must be ROUTE/MODEL. The routes: {known}")
        # YAML joins lines that lack their dash, or that are indented too far.
        if ", " in model or routes.keys() & _FURTHER_ROUTE.findall(model):
            listed = ", ".join(_BETWEEN_TARGETS.split(target))
            raise SetupError(f"aliases.{name}: put several targets in brackets: [{listed}]")
        if "*" in model and "*" not in name:
            raise SetupError(f"aliases.{name}: `{target}` has a `*`, so the alias's name needs one")
        weights[Target(routes[route], model)] += weight
    return Alias(
        list(weights),
        dict(weights) if entry.balance else None,
        entry.hedge_ms,
        entry.params,
        entry.description,
        cache_ttl_ms=entry.cache_ttl_ms,
        pattern=name if "*" in name else None,
    )


def _key(path: Sequence[int | str], route: str | None = None) -> str:
    parts = ["providers", route, *path] if route else path
    return ".".join(map(str, parts)) or "the top level"
