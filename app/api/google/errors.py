"""A failure, in Google's form."""

from typing import Final

from fastapi import Response
from msgspec import Struct

from adapters import JsonObject
from adapters.toolkit import without_none
from app.api.errors import Problem, in_own_words
from app.api.json_response import json_response

_STATUSES: Final = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
_OWN_NAMES: Final = {
    "stop": "generationConfig.stopSequences",
    "logprobs": "generationConfig.responseLogprobs",
    "reasoning_effort": "generationConfig.thinkingConfig",
    "response_format": "generationConfig.responseMimeType",
    "tool_choice": "toolConfig",
    "messages": "contents",
    "dimensions": "outputDimensionality",
}
_RPC: Final = "type.googleapis.com/google.rpc."


class GoogleError(Struct):
    """The `reason` of the first detail is Weir's failure code."""

    code: int
    message: str
    status: str
    details: list[JsonObject]


class GoogleErrorBody(Struct):
    error: GoogleError


def error_of(problem: Problem) -> GoogleError:
    failure = in_own_words(problem.failure, _OWN_NAMES)
    cause = {"reason": failure.code, "domain": "weir"}
    metadata = without_none({"param": failure.param})
    details: list[JsonObject] = [{"@type": f"{_RPC}ErrorInfo", **cause, "metadata": metadata}]
    if wait_s := problem.headers.get("retry-after"):
        details.append({"@type": f"{_RPC}RetryInfo", "retryDelay": f"{wait_s}s"})
    general = "INTERNAL" if problem.status >= 500 else "INVALID_ARGUMENT"
    status = _STATUSES.get(problem.status, general)
    return GoogleError(problem.status, failure.message, status, details)


def error_response(problem: Problem) -> Response:
    return json_response(GoogleErrorBody(error_of(problem)), problem.status, problem.headers)
