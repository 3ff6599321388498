"""The texts that a model reads in a request which Weir otherwise leaves as it is."""

from collections.abc import Callable, Iterable
from typing import Any, Final

from adapters import JsonObject

TEXT_FIELDS: Final = frozenset(
    {"input", "query", "documents", "texts", "text", "prompt", "instructions"}
)
# Inside a text field, such as a document to rank, every field is text but these.
_NO_TEXT_FIELDS: Final = frozenset({"type", "image", "image_url"})


def texts_in(fields: JsonObject) -> list[str]:
    texts: list[str] = []

    def keep(text: str) -> str:
        texts.append(text)
        return text

    _with_changed(fields, keep)
    return texts


def with_texts(fields: JsonObject, texts: Iterable[str]) -> JsonObject:
    """Puts `texts` in the places of those that `texts_in` gave."""
    remaining = iter(texts)
    return _with_changed(fields, lambda _: next(remaining))


def _with_changed(fields: JsonObject, change: Callable[[str], str]) -> JsonObject:
    return {
        name: _mapped(value, change) if name in TEXT_FIELDS else value
        for name, value in fields.items()
    }


def _mapped(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, list):
        return [_mapped(item, change) for item in value]
    if isinstance(value, dict):
        return {
            name: item if name in _NO_TEXT_FIELDS else _mapped(item, change)
            for name, item in value.items()
        }
    return change(value) if isinstance(value, str) else value
