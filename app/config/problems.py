"""What stops Weir or a command, in words that need no traceback."""

from collections.abc import Callable, Collection, Sequence
from difflib import get_close_matches

from pydantic import ValidationError
from pydantic_core import ErrorDetails


class OperatorError(Exception):
    """Its message tells the operator the cause and the remedy."""


class SetupError(OperatorError):
    """A setting, a flag or weir.yaml is wrong, and trying again will not help."""


def explain(
    error: ValidationError,
    name_key: Callable[[Sequence[int | str]], str],
    known_keys: Collection[str] = (),
) -> str:
    """One line for each bad key. Values are never quoted, since one may be a secret."""
    lines = [f"{name_key(item['loc'])}: {_reason(item, known_keys)}" for item in error.errors()]
    return "\n".join(lines)


def _reason(item: ErrorDetails, known_keys: Collection[str]) -> str:
    if item["type"] == "missing":
        return "is required; add it"
    if item["type"] in ("tuple_type", "list_type"):
        return "must be a list, such as [a, b]"
    if item["type"] in ("dict_type", "model_type"):
        return "must be a section of `key: value` lines, with a space after each colon"
    if item["type"] != "extra_forbidden":
        return item["msg"].removeprefix("Value error, ")
    if item["loc"][-1] in known_keys:
        return "belongs in another section; check its indentation, or see docs/configuration.md"
    near = get_close_matches(str(item["loc"][-1]), known_keys, n=1)
    remedy = f"did you mean `{near[0]}`?" if near else "remove it, or see docs/configuration.md"
    return f"unknown key; {remedy}"
