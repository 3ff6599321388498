"""Reads the sections of LiteLLM's file, and keeps what the user must be told of them."""

import os
import re
from collections import defaultdict
from collections.abc import Container
from decimal import Decimal, InvalidOperation
from typing import Any, Final, Self

from adapters import JsonObject

_SECRET_NAME: Final = re.compile("auth|key|token|secret|cookie|passw|credential|sig", re.IGNORECASE)
_SECRET_TEXT: Final = re.compile(r"[A-Za-z0-9]{24}|\bsk-")
# Many files also have `${NAME}`, which a script fills in before LiteLLM reads them.
_REFERENCE: Final = re.compile(r"os\.environ/(\w+)|\$\{(\w+)\}", re.ASCII)
_ADDRESS_WITH_REFERENCE: Final = re.compile(r"(https?://[\w/:.-]*)?(\$\{\w+\}[\w/:.-]*)+", re.ASCII)
_NO_COUNTERPART: Final = "Weir has no such setting. Check that you can do without it."
_ADVICE: Final = (
    ("master_key", "Set WEIR_API_KEY to it."),
    ("database_url", "Set WEIR_DATABASE_URL to a new database, or leave it unset for SQLite."),
    ("store_model_in_db", "Add the models in LiteLLM's database to the file, and import again."),
    (
        "custom_auth|allowed_ips|allowed_routes|enable_(jwt|oauth2).*|litellm_jwtauth",
        "Weir checks only its own keys. Create some, or put a proxy in front that checks this.",
    ),
    ("ssl_verify", "Weir always checks certificates. SSL_CERT_FILE can name your own authority."),
    ("redis.*", "Weir needs no Redis: replicas share their database."),
    (
        "routing_strategy.*",
        "A balanced alias spreads conversations by weight, and keeps each on one.",
    ),
    ("cache|cache_params", "To cache answers, set `cache_ttl_ms` on an alias."),
    (".*callback.*", "Weir has /metrics, traces and a ledger, and logs no prompts."),
    ("guardrails?|.*injection.*", "Write it as middleware; see docs/middleware.md."),
    (".*budget.*", "Set budgets on keys and teams: `weir keys --help`."),
    ("environment_variables", "Put those that you need in the environment, or in .env."),
    ("api_version", "Weir uses Azure's v1 API, which needs none."),
    ("aws_.*", "Give AWS its credentials in the environment or in a profile."),
    ("base_model", "Give the model a `price` if its key has a budget."),
    (
        "max_tokens|max_output_tokens",
        "In Weir it would be sent with each call: the model's `max_tokens`.",
    ),
    (".*cost.*", "See `price` in docs/configuration.md."),
    ("content_policy_fallbacks", "Weir does not ask another model for what one has refused."),
    ("set_verbose|json_logs|.*debug", "Weir logs JSON, at the level WEIR_LOG_LEVEL."),
    ("supports_.*|modify_params", "Weir finds out what a model takes, and names what it changes."),
)


class NotImportedError(Exception):
    """A deployment cannot be carried over. The message says what to do."""

    @classmethod
    def without(cls, setting: str, written: object) -> Self:
        variable = variable_in(written)
        return cls(f"Set {variable}, and import again." if variable else f"It has no `{setting}`.")


class Report:
    """It names settings and never quotes their values, any of which may be a secret."""

    def __init__(self, document: JsonObject) -> None:
        own = document.get("environment_variables")
        self._environment = own if isinstance(own, dict) else {}
        self._taken_names = {found[1] or found[2] for found in _REFERENCE.finditer(str(document))}
        self._notes: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._variables: dict[str, str] = {}
        """By the secret that each stands for."""

    def note(self, place: str, advice: str) -> None:
        self._notes[advice][place] = None

    def lines(self) -> list[str]:
        return [f"{', '.join(places)}: {advice}" for advice, places in self._notes.items()]

    def variable_for(self, secret: str, stem: str, place: str) -> str:
        """A name that neither the file nor the environment uses for something else."""
        if secret not in self._variables:
            stem = re.sub(r"\W+", "_", stem, flags=re.ASCII).strip("_").upper()
            # Another model may be using a provider's variable without naming it.
            in_use = {*os.environ, *self._environment}
            taken = {name for name in in_use if self.value_now(f"os.environ/{name}") != secret}
            stem = f"KEY_{stem}" if stem[:1].isdigit() else stem
            name = free_name(stem, "_", taken | self._taken_names)
            self._taken_names.add(name)
            self._variables[secret] = name
        name = self._variables[secret]
        self.note(place, f"The secret was not copied. Put it in the variable {name}.")
        return name

    def reference_for(self, secret: str, stem: str, place: str) -> str:
        """It may stay unset, like a key's variable, without stopping the other routes."""
        return "${" + self.variable_for(secret, stem, place) + ":-}"

    def value_now(self, value: object) -> object:
        """For a value that is needed to convert the file. None if its variable is not set."""
        name = variable_in(value)
        return value if name is None else self._environment.get(name, os.environ.get(name))

    def text(self, value: object) -> str:
        """A value for weir.yaml, in which a variable stays one."""
        if name := variable_in(value):
            return "${" + name + "}"
        text = str(value)
        return text if _ADDRESS_WITH_REFERENCE.fullmatch(text) else text.replace("${", "$${")


class Section:
    """A mapping whose keys are taken one by one, so that those left over can be reported."""

    def __init__(self, fields: object, place: str, report: Report, *, owner: str = "") -> None:
        self.report = report
        self._place = place
        self.owner = owner
        self._fields: JsonObject = {}
        if isinstance(fields, dict):
            self._fields = {str(name): value for name, value in fields.items() if value is not None}
        elif fields is not None:
            report.note(self.place_of(""), "It must be a mapping, and was left out.")

    def place_of(self, name: str) -> str:
        path = f"{self._place}.{name}".strip(".")
        return f"{path} of {self.owner}" if self.owner else path

    def take(self, *names: str) -> Any:
        """The first that is set."""
        found = {name: self._fields.pop(name) for name in names if name in self._fields}
        first = next(iter(found.values()), None)
        for name, value in found.items():
            if value != first:
                self.report.note(self.place_of(name), f"Left out, as `{next(iter(found))}` is set.")
        return first

    def section(self, name: str) -> "Section":
        return Section(self.take(name), f"{self._place}.{name}", self.report, owner=self.owner)

    def mapping(self, name: str) -> JsonObject:
        return self.section(name).take_rest()

    def take_rest(self) -> JsonObject:
        rest, self._fields = self._fields, {}
        return rest

    def value(self, *names: str) -> Any:
        """Like `take`, with what a variable holds now."""
        given = [name for name in names if name in self._fields]
        value = self.report.value_now(self.take(*names))
        if given and value is None:
            self.report.note(self.place_of(given[0]), "Its variable is not set, so it is left out.")
        return value

    def is_on(self, name: str) -> bool:
        return str(self.value(name)).lower() in ("true", "1")

    def number(self, *names: str, scale: float = 1) -> float | None:
        value = self.value(*names)
        if value is None:
            return None
        try:
            number = Decimal(str(value)) * Decimal(str(scale))
            if number.is_finite() and number >= 0:
                return float(number)
        except InvalidOperation:
            pass
        self.report.note(self.place_of(names[0]), "It is no number from 0 up, and was left out.")
        return None

    def count(self, *names: str, scale: float = 1) -> int | None:
        number = self.number(*names, scale=scale)
        return None if number is None else round(number)

    def report_rest(self) -> None:
        for name in self._fields:
            advice = next((words for form, words in _ADVICE if re.fullmatch(form, name)), None)
            self.report.note(self.place_of(name), f"Not carried over. {advice or _NO_COUNTERPART}")


def variable_in(value: object) -> str | None:
    """None also for a key that was pasted in the place of a variable's name."""
    found = _REFERENCE.fullmatch(str(value).strip())
    if found is None:
        return None
    name = found[1] or found[2]
    is_key = any(len(word) >= 20 and not word.isalpha() for word in name.split("_"))
    return None if is_key else name


def looks_secret(name: str, text: str) -> bool:
    return not variable_in(text) and bool(_SECRET_NAME.search(name) or _SECRET_TEXT.search(text))


def free_name(wanted: str, separator: str, taken: Container[str]) -> str:
    name, number = wanted, 1
    while name in taken:
        number += 1
        name = f"{wanted}{separator}{number}"
    return name
