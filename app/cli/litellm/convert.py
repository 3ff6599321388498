"""A whole LiteLLM configuration, as the content of a weir.yaml."""

import json
import os
import re
from collections import defaultdict
from typing import Final

from adapters import JsonObject, load_adapter
from adapters.toolkit import without_none
from app.cli.litellm.aliases import Groups, Member, aliases_of
from app.cli.litellm.deployments import Deployment, read_deployment, recovery_settings
from app.cli.litellm.providers import SAME_NAMES
from app.cli.litellm.report import NotImportedError, Report, Section, free_name
from app.config.loading import build_route_table
from app.config.problems import SetupError

_SETTINGS: Final = ("litellm_settings", "router_settings", "general_settings")
_DAYS: Final = re.compile(r"(\d+)\s*d")
_VARIABLE: Final = re.compile(r"(?<!\$)\$\{")
_NEEDED_VARIABLE: Final = re.compile(r"(?<!\$)\$\{(\w+)\}")
# What stands in for a variable while a route is checked.
_SAMPLES: Final = {"base_url": "https://server.example"}


def convert(document: JsonObject) -> tuple[JsonObject, Report]:
    report = Report(document)
    top = Section(document, "", report)
    litellm, router, general = map(top.section, _SETTINGS)
    importer = _Importer(report)
    importer.read_models(top)
    importer.extend_catch_all()
    aliases = aliases_of(importer.groups, litellm, router)
    if not aliases:
        raise SetupError("\n".join(["No model could be carried over.", *report.lines()]))
    config = {
        # As in LiteLLM, clients reach only the models that the file names.
        "defaults": _defaults(litellm, router) | {"only_listed": True},
        "providers": importer.routes,
        "aliases": aliases,
        "unsupported": "drop" if litellm.is_on("drop_params") or importer.drops_params else None,
        "max_calls_in_flight": general.count("global_max_parallel_requests") or None,
        "max_body_bytes": general.count("max_request_size_mb", scale=2**20) or None,
        "ledger_retention_days": _retention_days(general),
    }
    for section in (top, litellm, router, general):
        section.report_rest()
    for name in _NEEDED_VARIABLE.findall(str(config)):
        if not os.environ.get(name, "").strip():
            report.note(name, "Weir does not start without it. Export it, or put it in .env.")
    return without_none(config), report


def _defaults(litellm: Section, router: Section) -> JsonObject:
    """The router's settings win, key by key."""
    defaults = recovery_settings(litellm)
    for name, value in recovery_settings(router).items():
        defaults[name] = (defaults.get(name, {}) | value) if isinstance(value, dict) else value
    return defaults


def _retention_days(general: Section) -> int | None:
    name = "maximum_spend_logs_retention_period"
    days = _DAYS.fullmatch(str(general.take(name) or "0d"))
    if days is None:
        general.report.note(general.place_of(name), "Give it in days.")
        return None
    return int(days[1]) or None


class _Importer:
    def __init__(self, report: Report) -> None:
        self.routes: dict[str, JsonObject] = {}
        self.drops_params = False
        self._report = report
        self._route_names: defaultdict[str, list[str]] = defaultdict(list)
        """By the JSON of a route's settings, so that deployments share a route where they can."""
        self._model_settings: dict[tuple[str, str], JsonObject] = {}
        """By route and model."""
        self.groups: Groups = defaultdict(list)

    def read_models(self, top: Section) -> None:
        credentials = {
            str(one.get("credential_name")): one["credential_values"]
            for one in _mappings(top.take("credential_list"))
            if isinstance(one.get("credential_values"), dict)
        }
        entries = _mappings(top.take("model_list"))
        for position, fields in enumerate(_with_catch_all_spelled_out(entries)):
            written = fields.pop("model_name", None)
            name = str(self._report.value_now(written) or "").strip()
            place = name or f"model_list[{position}]"
            try:
                if not name:
                    raise NotImportedError.without("model_name", written)
                deployment = read_deployment(
                    Section(fields, "", self._report, owner=name), name, credentials
                )
                target = self._target(name, deployment)
            except NotImportedError as error:
                self._report.note(place, f"The model was not carried over. {error}")
            else:
                self.groups[name].append(Member(target, deployment))
                self.drops_params |= deployment.drops_params

    def extend_catch_all(self) -> None:
        """In Weir `*` leaves a name such as anthropic/MODEL to the route `anthropic`."""
        for name, route in self.routes.items():
            if "*" in self.groups and name in SAME_NAMES and route.get("only_listed", True):
                self.groups[f"{name}/*"] = self.groups[f"{name}/*"] or [
                    Member(target.replace("*", f"{name}/*"), deployment)
                    for target, deployment in self.groups["*"]
                ]

    def _target(self, name: str, deployment: Deployment) -> str:
        model, model_settings = deployment.route.model, deployment.model_settings
        if name.count("*") > 1 or ("*" in model and "*" not in name):
            raise NotImportedError("A pattern in Weir has one `*`, which its target may repeat.")
        route = self._route_for(deployment)
        if "*" in model:
            self.routes[route]["only_listed"] = False
            if model_settings:
                advice = "Its price or limits were left out: set them on a route's `models`."
                self._report.note(name, advice)
        elif model_settings and (route, model) not in self._model_settings:
            self.routes[route].setdefault("models", []).append({"id": model, **model_settings})
        self._model_settings[route, model] = model_settings
        return f"{route}/{self._report.text(model)}"

    def _route_for(self, deployment: Deployment) -> str:
        """A route has one price and one limit for a model, so a second needs another route."""
        wanted, settings, model = deployment.route
        alike = self._route_names[json.dumps(_with_own_defaults(settings), sort_keys=True)]
        for route in alike:
            if self._model_settings.get((route, model)) in (None, deployment.model_settings):
                return route
        _check(settings)
        route = free_name(wanted, "-", self.routes)
        alike.append(route)
        self.routes[route] = dict(settings)
        if settings["adapter"] == route:
            del self.routes[route]["adapter"]
        return route


def _with_catch_all_spelled_out(entries: list[JsonObject]) -> list[JsonObject]:
    """With `*` for both name and model, LiteLLM serves any PROVIDER/MODEL that it has a key for."""
    spelled_out = []
    for entry in entries:
        if entry.get("model_name") == "*" and entry.get("litellm_params") == {"model": "*"}:
            taken = [one.get("model_name") for one in entries]
            patterns = [f"{name}/*" for name in SAME_NAMES if f"{name}/*" not in taken]
            spelled_out += [
                {"model_name": one, "litellm_params": {"model": one}} for one in patterns
            ]
        else:
            spelled_out.append(entry)
    return spelled_out


def _with_own_defaults(route: JsonObject) -> JsonObject:
    """One deployment may spell out the address and the key that another has anyway."""
    if route["adapter"] not in SAME_NAMES:
        return route
    own = load_adapter(route["adapter"]).settings
    return {"base_url": own.base_url, "api_key_env": own.api_key_env} | route


def _check(route: JsonObject) -> None:
    """So that one bad entry does not make the whole file invalid."""
    plain = {name: value for name, value in route.items() if not _VARIABLE.search(str(value))}
    samples = {name: sample for name, sample in _SAMPLES.items() if name in route}
    try:
        build_route_table({"providers": {"route": samples | plain}})
    except SetupError as error:
        if "`cloud` extra" not in str(error):
            raise NotImportedError(str(error).replace("providers.route.", "Its route's ")) from None


def _mappings(entries: object) -> list[JsonObject]:
    if not isinstance(entries, list):
        return []
    return [dict(one) if isinstance(one, dict) else {} for one in entries]
