"""Gathers the fields of an answer that a decoder does not read, for a client of its dialect."""

from collections.abc import Mapping, Set
from itertools import chain
from typing import Any, Literal, TypeAlias

import msgspec

from adapters.contract.chunks import UnknownFields
from adapters.contract.messages import BlockFields, Dialect, JsonObject
from adapters.contract.prose import CHARS_PER_ENTRY
from adapters.contract.writer import BlockWriter
from adapters.http.json import ANY_JSON, JSON_ERRORS, decode

Place: TypeAlias = Literal["answer", "choice", "delta", "ending", "usage"]


class UnknownCollector:
    def __init__(self, out: BlockWriter, dialect: Dialect) -> None:
        self._out = out
        self._dialect = dialect
        self._pieces: dict[tuple[Place, str], list[Any]] = {}
        self._sizes: dict[tuple[Place, str], int] = {}

    def replace(self, place: Place, fields: object, known: Set[str]) -> None:
        """A later value of a field stands for the earlier ones."""
        for name, value in unknown_of(fields, known).items():
            size = _size(name, value)
            self._out.keep(size - self._sizes.get((place, name), 0))
            self._pieces[place, name], self._sizes[place, name] = [value], size

    def extend(self, place: Place, fields: object, known: Set[str]) -> bool:
        """Later values continue earlier ones, as deltas do. Returns whether there were any."""
        found = unknown_of(fields, known)
        for name, value in found.items():
            self._out.keep(_size(name, value))
            self._pieces.setdefault((place, name), []).append(value)
        return bool(found)

    def fields(self) -> UnknownFields | None:
        places: dict[str, JsonObject] = {}
        for (place, name), pieces in self._pieces.items():
            places.setdefault(place, {})[name] = _joined(pieces)
        return UnknownFields(self._dialect, **places) if places else None


def read_object(data: bytes | msgspec.Raw) -> JsonObject:
    """Empty for anything else. A field that nobody reads never fails an answer."""
    document = _decoded(data)
    return document if isinstance(document, dict) else {}


def _decoded(data: bytes | msgspec.Raw) -> object:
    try:
        return decode(bytes(data), ANY_JSON)
    except JSON_ERRORS:
        return None


def unknown_of(fields: object, known: Set[str]) -> JsonObject:
    if not isinstance(fields, dict) or fields.keys() <= known:
        return {}
    unknown = {}
    for name, sent in fields.items():
        if name not in known:
            value = _decoded(sent) if type(sent) is msgspec.Raw else sent
            if value is not None:
                unknown[name] = value
    return unknown


def _size(name: str, value: object) -> int:
    return CHARS_PER_ENTRY + len(name) + len(msgspec.json.encode(value))


def _joined(pieces: list[Any]) -> object:
    """As OpenAI's SDKs join deltas, except that a value which every delta repeats comes once."""
    last = pieces[-1]
    if pieces.count(last) == len(pieces) or any(type(piece) is not type(last) for piece in pieces):
        return last
    if isinstance(last, str):
        return "".join(pieces)
    if isinstance(last, list):
        return list(chain.from_iterable(pieces))
    if isinstance(last, Mapping):
        inner: dict[str, list[Any]] = {}
        for name, value in chain.from_iterable(piece.items() for piece in pieces):
            inner.setdefault(name, []).append(value)
        return {name: _joined(values) for name, values in inner.items()}
    return last


def block_fields(
    out: BlockWriter, dialect: Dialect, block: JsonObject, known: Set[str]
) -> BlockFields | None:
    fields = unknown_of(block, known)
    if not fields:
        return None
    out.keep(_size("", fields))
    return BlockFields(dialect, fields)
