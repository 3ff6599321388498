"""Reads any provider's error, from a response or from inside a stream, as a `Failure`."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Final

from adapters.contract.failures import Failure
from adapters.contract.messages import JsonObject
from adapters.http.json import ANY_JSON, JSON_ERRORS, decode
from adapters.http.meanings import meaning_of

# An error inside a stream has no status, so its code or type stands in for one.
_STATUS_BY_LABEL: Final = (
    (re.compile("rate_?limit|resource_exhausted|too_many_requests"), 429),
    (re.compile("overloaded|unavailable|slow_down"), 503),
    (re.compile("authentication|unauthenticated|permission"), 401),
    (re.compile("not_found"), 404),
    (re.compile("too_large"), 413),
    (re.compile("timeout|deadline_exceeded"), 408),
    (re.compile("invalid|bad_?request|failed_precondition|content_filter|_policy"), 400),
)
_MESSAGE_FIELDS: Final = ("message", "error", "detail", "msg", "status_msg")
_REQUEST_ID_HEADERS: Final = (
    "x-request-id",
    "request-id",
    "x-amzn-requestid",
    "x-deepseek-request-id",
)


def classify(
    body: bytes | JsonObject, status: int | None = None, headers: Mapping[str, str] | None = None
) -> Failure:
    """`status` and `headers` are the response's, and are left out for an error in a stream."""
    headers = headers or {}
    document = _parse(body) if isinstance(body, bytes) else body
    inner = document.get("error") or document.get("base_resp")
    error: JsonObject = inner if isinstance(inner, dict) else document
    message = (
        _message(error) or _plain_text(body) or f"The provider answered {status or 'an error'}."
    )
    if status and 300 <= status < 400:
        message = f"The provider answered with a redirect ({status}). Check the route's `base_url`."
    labels = _labels(error)
    meaning = meaning_of(status or _status_in(error, labels), labels, message)
    if status == 404 and not re.search("model|deployment", f"{labels} {message}", re.I):
        message = f"{message.rstrip('.')}. Check the route's `base_url`."
    param = error.get("param")
    return Failure(
        meaning.code,
        message,
        status=meaning.status,
        provider_retry_after_ms=_retry_after_ms(headers, error),
        request_id=request_id_in(headers),
        param=param if isinstance(param, str) and param else None,
        permanent=meaning.permanent or headers.get("x-should-retry") == "false",
    )


def request_id_in(headers: Mapping[str, str]) -> str | None:
    """The id that the provider's support knows a request by."""
    for name in _REQUEST_ID_HEADERS:
        if name in headers:
            return headers[name]
    return None


def is_error_body(body: bytes) -> bool:
    document = _parse(body)
    if document.get("error") or document.get("object") == "error":
        return True
    # Z.ai and MiniMax send these with a 200.
    codes = [status.get("status_code") for status in _objects(document.get("base_resp"))]
    return document.get("success") is False or any(codes)


def _parse(body: bytes) -> JsonObject:
    try:
        document = decode(body, ANY_JSON)
    except JSON_ERRORS:
        return {}
    # Google wraps an error in a list.
    if isinstance(document, list) and document:
        document = document[0]
    return document if isinstance(document, dict) else {}


def _message(error: JsonObject) -> str:
    said = next(filter(None, map(error.get, _MESSAGE_FIELDS)), "")
    if isinstance(said, list):
        said = "; ".join(map(_complaint, _objects(said)))
    # OpenRouter's own message is "Provider returned error".
    upstream = [str(item["raw"]) for item in _objects(error.get("metadata")) if item.get("raw")]
    return ": ".join([str(said), *upstream]).strip()


def _complaint(item: JsonObject) -> str:
    """One of FastAPI's, which names the field only in `loc`."""
    place, words = item.get("loc"), str(item.get("msg", item))
    return f"{'.'.join(map(str, place))}: {words}" if place and isinstance(place, list) else words


def _plain_text(body: bytes | JsonObject) -> str:
    if not isinstance(body, bytes) or body.lstrip().startswith(b"<"):
        return ""
    return body.decode(errors="replace").strip()


def _labels(error: JsonObject) -> str:
    """Every code and type in the error, as one text to search."""
    labels = [error.get(name) for name in ("code", "type", "status", "reason")]
    for detail in _objects(error.get("details")):
        labels += [detail.get("reason"), detail.get("error_code")]
        labels += [violation.get("quotaId") for violation in _objects(detail.get("violations"))]
    return " ".join(str(label) for label in labels if isinstance(label, str | int))[:2000].lower()


def _status_in(error: JsonObject, labels: str) -> int | None:
    for name in ("status_code", "status", "code"):
        if re.fullmatch(r"[45][0-9][0-9]", str(error.get(name))):
            return int(error[name])
    return next((status for pattern, status in _STATUS_BY_LABEL if pattern.search(labels)), None)


def _retry_after_ms(headers: Mapping[str, str], error: JsonObject) -> int | None:
    after = headers.get("retry-after", "")
    hints = [_number(headers.get("retry-after-ms", ""), 1), _number(after, 1000), _until(after)]
    for detail in _objects(error.get("details")):
        hints.append(_number(str(detail.get("retryDelay")).removesuffix("s"), 1000))
    return next((hint for hint in hints if hint is not None), None)


def _number(text: str, scale: int) -> int | None:
    with suppress(ValueError, OverflowError):
        if float(text) >= 0:
            return math.ceil(float(text) * scale)
    return None


def _until(http_date: str) -> int | None:
    with suppress(ValueError, OverflowError):
        return max(
            math.ceil((parsedate_to_datetime(http_date).timestamp() - time.time()) * 1000), 0
        )
    return None


def _objects(value: Any) -> list[JsonObject]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, dict)]
