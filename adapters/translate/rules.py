"""What each model accepts, as data that the configuration can override."""

import re
from collections.abc import Sequence
from typing import Generic, Literal, TypeAlias, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from adapters.contract.failures import FailureCode, LlmError
from adapters.contract.messages import Dialect
from adapters.contract.options import CallOptions, Effort
from adapters.contract.settings import RouteSettings
from adapters.translate.history import HistoryForm
from adapters.translate.repairs import COMMON_REMEDIES, Remedy, with_repairs

SchemaLevel: TypeAlias = Literal["any", "portable-patterns", "no-patterns", "plain"]


class Rules(Struct, frozen=True, forbid_unknown_fields=True):
    """The base of a provider's rules. Its field names are configuration keys."""

    efforts: tuple[Effort, ...] = ("off", "minimal", "low", "medium", "high", "xhigh", "max")
    """Empty for a model that takes no effort."""
    max_output_tokens: int | None = None
    tool_name_pattern: str = r".+"
    schemas: SchemaLevel = "any"
    """How much of JSON Schema it takes. The rest moves into descriptions."""

    def output_limit(self, asked: int | None) -> int | None:
        """The count of tokens at which an answer is cut."""
        most = self.max_output_tokens
        return min(asked, most) if asked and most else asked or most


class TemplateRules(Rules, frozen=True):
    """For servers of open models, whose chat templates each demand their own order of turns."""

    system_role: bool = True
    single_system: bool = False
    """True where the template allows one system message only, at the start."""
    alternating_roles: bool = False
    """True where the user must speak first, and nobody twice in a row."""

    def history_form(self, dialect: Dialect | None) -> HistoryForm:
        strict = self.alternating_roles
        form = HistoryForm(dialect=dialect, user_first=strict, alternating=strict)
        if not self.system_role:
            return replace(form, system="nowhere")
        return replace(form, system="first") if self.single_system or strict else form


R = TypeVar("R", bound=Rules)


class RuleBook(Generic[R]):
    """The first row whose pattern is found in the model's name wins; else `newest` does."""

    def __init__(
        self,
        settings: RouteSettings,
        table: Sequence[tuple[str, R]],
        newest: R,
        remedies: Sequence[Remedy] = (),
    ) -> None:
        self.remedies = (*remedies, *COMMON_REMEDIES)
        self._table = [(re.compile(pattern, re.IGNORECASE), rules) for pattern, rules in table]
        self._newest = newest
        self._overridden: dict[str, R] = {}
        for model in settings.models:
            rules = self.of(model.id)
            try:
                merged = msgspec.structs.asdict(rules) | model.rules
                self._overridden[model.id] = msgspec.convert(merged, type(rules))
            except msgspec.ValidationError as error:
                known = ", ".join(rules.__struct_fields__)
                message = f"The `rules` of model {model.id!r}: {error}. The rules are: {known}."
                raise LlmError.of(FailureCode.INVALID_ADAPTER, message) from None

    def for_call(self, options: CallOptions) -> R:
        """The model's rules, with what the call's repairs have revealed."""
        rules = self.of(options.model)
        return with_repairs(rules, options.repairs, self.remedies) if options.repairs else rules

    def of(self, model: str) -> R:
        if model in self._overridden:
            return self._overridden[model]
        for pattern, rules in self._table:
            if pattern.search(model):
                return rules
        return self._newest
