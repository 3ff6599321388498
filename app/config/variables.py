"""Fills `${VARIABLE}` in the values of weir.yaml from the environment."""

import os
import re
from typing import Final

from app.config.problems import SetupError

_REFERENCE: Final = re.compile(
    r"\$\$\{|\$\{((?P<name>[A-Za-z_]\w*)(:-(?P<default>([^$}]|\$(?!\{))*))?\})?", re.ASCII
)


def with_variables(value: object, path: str = "") -> object:
    """It works on the parsed file, so that no variable's text is ever read as YAML."""
    if isinstance(value, dict):
        return {key: with_variables(item, f"{path}.{key}") for key, item in value.items()}
    if isinstance(value, list):
        return [with_variables(item, f"{path}.{at}") for at, item in enumerate(value)]
    if isinstance(value, str):
        return _REFERENCE.sub(lambda reference: _value_of(reference, path.lstrip(".")), value)
    return value


def _value_of(reference: re.Match[str], path: str) -> str:
    name, default = reference["name"], reference["default"]
    if reference[0] == "$${":
        return "${"
    if name is None:
        forms = "${VARIABLE} or ${VARIABLE:-default}, and $${ for the characters ${"
        raise SetupError(f"{path}: has a ${{ that Weir cannot fill in. Write {forms}.")
    value = os.environ.get(name, "").strip() or default
    if value is None:
        raise SetupError(f"{path}: the variable {name} is not set. Export it, or put it in .env.")
    # Errors show the name of a missing key's variable, also to clients.
    if "api_key_env" in path.split(".") and not (
        value.isupper() or value in os.environ or value == default
    ):
        raise SetupError(f"{path}: takes the variable's name. Write {name}, without ${{…}}.")
    return value
