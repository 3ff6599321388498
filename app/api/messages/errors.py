"""A failure, in Anthropic's form."""

from typing import Final

from fastapi import Response
from msgspec import Struct

from adapters import FailureCode
from app.api.errors import Problem, in_own_words
from app.api.json_response import json_response

_TYPES: Final = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    422: "invalid_request_error",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
}
_OWN_NAMES: Final = {
    "stop": "stop_sequences",
    "reasoning_effort": "thinking",
    "response_format": "output_config.format",
    "parallel_tool_calls": "tool_choice.disable_parallel_tool_use",
}
# Agents shorten the conversation when they read these words.
_OVERFLOW: Final = "prompt is too long"


class MessagesError(Struct):
    type: str
    message: str
    param: str | None
    failure: FailureCode


class MessagesErrorBody(Struct, tag="error"):
    error: MessagesError


def error_of(problem: Problem) -> MessagesError:
    failure = in_own_words(problem.failure, _OWN_NAMES)
    kind, message, param = _TYPES.get(problem.status, "api_error"), failure.message, failure.param
    if failure.code is FailureCode.QUOTA:
        kind = "billing_error"
    elif failure.code is FailureCode.CONTEXT_WINDOW_EXCEEDED:
        message = f"{_OVERFLOW}: {message}"
    return MessagesError(kind, message, param, failure.code)


def error_response(problem: Problem) -> Response:
    return json_response(MessagesErrorBody(error_of(problem)), problem.status, problem.headers)
