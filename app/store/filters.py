"""The parameters that reports and lists share. They are text, from a URL or from flags."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Final, TypeAlias

from sqlalchemy import JSON, ColumnElement, FromClause, cast, func

from app.call.attribution import LABEL_NAME
from app.store.database import Database
from app.store.errors import FieldError, suggestion
from app.store.text import storable

Parameters: TypeAlias = Mapping[str, str]

LABEL: Final = "label:"
DIMENSIONS: Final = ("key", "team", "user", "provider", "model", f"{LABEL}NAME")
_COLUMNS: Final = {"key": "key_name", "user": "end_user"}
_PAGE: Final = 50
_LARGEST_PAGE: Final = 1000


@dataclass(frozen=True)
class Page:
    data: list[dict[str, Any]]
    next: str | None


def is_among(name: str, known: Collection[str]) -> bool:
    if name.startswith(LABEL):
        return f"{LABEL}NAME" in known and bool(LABEL_NAME.fullmatch(name.removeprefix(LABEL)))
    return name in known


def check_names(parameters: Parameters, known: Collection[str]) -> None:
    """A filter that is ignored would return more than was asked for."""
    for name in parameters:
        if not is_among(name, known):
            listed = f"Use: {', '.join(known)}." if known else "This route takes none."
            raise FieldError(name, f"is not a known parameter. {suggestion(name, known, listed)}")


def filters_in(parameters: Parameters, known: Collection[str]) -> dict[str, str]:
    filters = {name: value.strip() for name, value in parameters.items() if is_among(name, known)}
    for name, value in filters.items():
        if not value:
            raise FieldError(name, "is empty. Give a value, or leave it out.")
    return {name: storable(value) for name, value in filters.items()}


def column_of(database: Database, table: FromClause, name: str) -> ColumnElement[Any]:
    """Where a table has the value that a group or a filter names."""
    if name == "model":
        return table.c.provider + "/" + table.c.model
    if not name.startswith(LABEL):
        return table.c[_COLUMNS.get(name, name)]
    label = name.removeprefix(LABEL)
    if database.is_file:
        return func.json_extract(table.c.labels, f'$."{label}"')
    value: ColumnElement[str] = cast(table.c.labels, JSON)[label].as_string()
    return value


def page_size(parameters: Parameters) -> int:
    return whole_number("limit", parameters.get("limit", str(_PAGE)), _LARGEST_PAGE)


def whole_number(name: str, text: str, most: int) -> int:
    digits = text.strip()
    if digits.isdecimal() and len(digits) < 20 and 0 < int(digits) <= most:
        return int(digits)
    raise FieldError(name, f"must be a whole number from 1 to {most}.")
