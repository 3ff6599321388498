"""Reads a request's JSON within the limits, and checks it against a dialect's types."""

import gc
import re
import sys
from codecs import BOM_UTF8
from collections.abc import Collection
from typing import Final, TypeVar

import msgspec
from fastapi import Request

from adapters import JsonObject, LlmError, Omissions
from adapters.toolkit import (
    ANY_JSON,
    decode,
    invalid_request,
    is_large_request,
    offload,
    without_none,
)
from app.api.memory import BYTES_PER_VALUE, Share, current_share
from app.api.upload import receive_body
from app.call.refusal import RefusalError

T = TypeVar("T")

MAX_NESTING: Final = 100
# Up to these sizes, all the work on a request takes the loop a few tens of milliseconds at worst.
LARGE_BYTES: Final = 512 * 1024
_LARGE_VALUES: Final = 5000
_SLICE_BYTES: Final = 128 * 1024
_COUNTS: Final = frozenset(
    {"max_tokens", "max_completion_tokens", "max_output_tokens", "top_k", "seed", "n", "dimensions"}
)
_MISSING_FIELD: Final = re.compile(r"missing required field `(\w+)`")
_TOO_DEEP: Final = f"The body is nested more than {MAX_NESTING} levels deep. Flatten it."


async def read_json(request: Request, max_bytes: int) -> JsonObject:
    """Whatever the content type says. A top-level `null` counts as left out."""
    share = current_share()
    data = await receive_body(request, max_bytes, share)
    await share.budget.intake.wait_for_turn(min(len(data), LARGE_BYTES))
    is_large_request.set(len(data) > LARGE_BYTES)
    document, values = await offload(_decode, data, share)
    if values > _LARGE_VALUES:
        is_large_request.set(True)
    return document


def convert(value: object, shape: type[T], path: str = "") -> T:
    """Raises a 400 that names the field. `path` is where `value` stands in the request."""
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        reason, _, place = str(error).partition(" - at `$")
        field = path + place.rstrip("`")
        if absent := _MISSING_FIELD.search(reason):
            raise missing(f"{field}.{absent[1]}".lstrip(".")) from None
        field = field.lstrip(".")
        raise invalid_request(f"Invalid `{field}`: {reason[:200]}.", field) from None


def missing(path: str) -> LlmError:
    return invalid_request(f"Invalid `{path}`: It is required.", path)


def note_unknown(fields: JsonObject, known: Collection[str], path: str, into: Omissions) -> None:
    """Reports the fields inside a request that have no place in a call."""
    for name, value in fields.items():
        if name not in known and value:
            into.note(f"{path}.{name}")


def count_values(data: bytes | bytearray) -> int:
    """About as many as there are values and keys in this JSON, without making any of them."""
    count, in_string, carried = 0, 0, b""
    for start in range(0, len(data), _SLICE_BYTES):
        piece = carried + data[start : start + _SLICE_BYTES]
        if b"\\" in piece:
            piece = piece.replace(b"\\\\", b"").replace(b'\\"', b"")
        carried = b"\\" if piece.endswith(b"\\") else b""
        parts = piece.split(b'"')
        outside = b"".join(parts[in_string::2])
        count += len(outside) - len(outside.translate(None, b"[{,:"))
        in_string = (in_string + len(parts) - 1) % 2
    return count


def _decode(data: bytes | bytearray, share: Share) -> tuple[JsonObject, int]:
    """With the number of its values."""
    limit = share.config.max_body_values
    # Each value takes a byte or more. One of three bytes can take thirty times that in memory.
    if len(data) > limit and count_values(data) > limit:
        cause = f"The body has more than {limit} JSON values and keys."
        raise RefusalError("request_too_large", f"{cause} Send less, or raise `max_body_values`.")
    try:
        document = decode(data[3:] if data.startswith(BOM_UTF8) else data, ANY_JSON)
    except RecursionError:
        raise invalid_request(_TOO_DEEP) from None
    except UnicodeError:
        raise invalid_request("The body is not UTF-8. Send JSON as UTF-8.") from None
    except msgspec.DecodeError as error:
        raise invalid_request(f"The body is not valid JSON: {error}.") from None
    if not isinstance(document, dict):
        raise invalid_request("The body must be a JSON object.")
    values = _all_values(document)
    # One emoji makes Python keep its whole text at four bytes a character.
    widening = sum(map(sys.getsizeof, values)) - len(data) if share.is_tight else 0
    share.take(len(values) * BYTES_PER_VALUE + max(widening, 0))
    return _normalised(document), len(values)


def _all_values(document: JsonObject) -> list[object]:
    """Raises if they are nested too deeply."""
    values: list[object] = []
    level: list[object] = [document]
    for _ in range(MAX_NESTING):
        # The values of all its dicts and lists, in C. A loop costs a tenth of a large request.
        level = gc.get_referents(*level)
        if not level:
            return values
        values += level
    if any(isinstance(value, dict | list) for value in level):
        raise invalid_request(_TOO_DEEP)
    return values


def _normalised(document: JsonObject) -> JsonObject:
    for name in _COUNTS.intersection(document):
        # Some languages write 100 as 100.0.
        if type(document[name]) is float and document[name].is_integer():
            document[name] = int(document[name])
    return without_none(document) if None in document.values() else document
