"""A failure as HTTP sees it, and its form in OpenAI's APIs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final

from fastapi import Response
from msgspec import Struct
from msgspec.structs import replace

from adapters import Failure, FailureCode, LlmError
from app.api.json_response import json_response
from app.call.headroom import Headroom
from app.call.refusal import RefusalCode, RefusalError

_STATUS_AND_CODE: Final[dict[FailureCode, tuple[int, str | None]]] = {
    FailureCode.INVALID_REQUEST: (400, None),
    FailureCode.UNSUPPORTED_OPTION: (400, "unsupported_parameter"),
    FailureCode.UNSUPPORTED_CONTENT: (400, "unsupported_value"),
    FailureCode.CONTEXT_WINDOW_EXCEEDED: (400, "context_length_exceeded"),
    FailureCode.BLOCKED: (400, "content_policy_violation"),
    FailureCode.NO_ADAPTER: (404, "model_not_found"),
    FailureCode.RATE_LIMIT: (429, "rate_limit_exceeded"),
    FailureCode.QUOTA: (429, "insufficient_quota"),
    FailureCode.TIMEOUT: (504, None),
    FailureCode.ABORTED: (503, None),
}
_REFUSALS: Final[dict[RefusalCode, tuple[int, FailureCode]]] = {
    "invalid_api_key": (401, FailureCode.AUTH),
    "permission_denied": (403, FailureCode.AUTH),
    "not_found": (404, FailureCode.NO_ADAPTER),
    "request_too_large": (413, FailureCode.INVALID_REQUEST),
    "idempotency_key_reused": (422, FailureCode.INVALID_REQUEST),
    "insufficient_quota": (429, FailureCode.QUOTA),
    "rate_limit_exceeded": (429, FailureCode.RATE_LIMIT),
    "unavailable": (503, FailureCode.SERVER),
}
_TYPES: Final = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


@dataclass(frozen=True)
class Problem:
    status: int
    failure: Failure
    code: str | None
    """OpenAI's, where it has one."""
    headers: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of_failure(cls, failure: Failure, *, client_may_retry: bool = False) -> "Problem":
        # A rejected provider key is a 502 too: a 401 would blame the client's own key.
        status, code = _STATUS_AND_CODE.get(failure.code, (502, None))
        if failure.code is FailureCode.INVALID_REQUEST and failure.status in (404, 413, 504):
            status, code = failure.status, "model_not_found" if failure.status == 404 else None
        elif failure.code is FailureCode.SERVER and failure.status in (503, 529):
            status = 503
        headers = {}
        if failure.provider_retry_after_ms:
            headers["retry-after"] = str(math.ceil(failure.provider_retry_after_ms / 1000))
        # Weir has done the retries. A client's own would multiply them.
        if not (client_may_retry or failure.code is FailureCode.ABORTED):
            headers["x-should-retry"] = "false"
        return cls(status, failure, code, headers)

    @classmethod
    def of(cls, error: LlmError | RefusalError) -> "Problem":
        if isinstance(error, LlmError):
            return cls.of_failure(error.failure)
        status, failure_code = _REFUSALS[error.code]
        if error.retry_after_s is None:
            headers = {"x-should-retry": "false"}
        else:
            headers = {"retry-after": str(max(math.ceil(error.retry_after_s), 1))}
        headers |= rate_limit_headers(error.headroom)
        if status == 401:
            headers["www-authenticate"] = "Bearer"
        return cls(status, Failure(failure_code, str(error)), error.code, headers)


def in_own_words(failure: Failure, own_names: Mapping[str, str]) -> Failure:
    """Routes name an option as chat completions do. Another API may have its own name for it."""
    if name := own_names.get(failure.param or ""):
        message = failure.message.replace(f"`{failure.param}`", f"`{name}`")
        return replace(failure, message=message, param=name)
    return failure


def rate_limit_headers(headroom: Sequence[Headroom]) -> dict[str, str]:
    """In OpenAI's form. Of a key's limit and its team's, the one with less left is shown."""
    headers = {}
    for one in sorted(headroom, key=lambda one: one.remaining, reverse=True):
        headers[f"x-ratelimit-limit-{one.unit}"] = str(one.limit)
        headers[f"x-ratelimit-remaining-{one.unit}"] = str(one.remaining)
        headers[f"x-ratelimit-reset-{one.unit}"] = f"{one.reset_s}s"
    return headers


class Error(Struct):
    message: str
    type: str
    param: str | None
    code: str | None
    failure: FailureCode


class ErrorBody(Struct):
    error: Error


def openai_error(problem: Problem) -> Error:
    failure = problem.failure
    general = "server_error" if problem.status >= 500 else "invalid_request_error"
    kind = _TYPES.get(problem.status, general)
    if failure.code is FailureCode.QUOTA:
        kind = "insufficient_quota"
    return Error(failure.message, kind, failure.param, problem.code, failure.code)


def openai_error_response(problem: Problem) -> Response:
    return json_response(ErrorBody(openai_error(problem)), problem.status, problem.headers)
