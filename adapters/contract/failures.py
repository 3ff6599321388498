"""Why a call failed: a stable code for programs, a message for people."""

from enum import StrEnum
from typing import Final

from msgspec import Struct


class FailureCode(StrEnum):
    INVALID_REQUEST = "INVALID_REQUEST"
    UNSUPPORTED_OPTION = "UNSUPPORTED_OPTION"
    UNSUPPORTED_CONTENT = "UNSUPPORTED_CONTENT"
    CONTEXT_WINDOW_EXCEEDED = "CONTEXT_WINDOW_EXCEEDED"
    NO_ADAPTER = "NO_ADAPTER"
    RATE_LIMIT = "RATE_LIMIT"
    QUOTA = "QUOTA"
    AUTH = "AUTH"
    MISSING_CREDENTIAL = "MISSING_CREDENTIAL"
    SERVER = "SERVER"
    TRANSPORT = "TRANSPORT"
    STREAM_CLOSED = "STREAM_CLOSED"
    MALFORMED_RESPONSE = "MALFORMED_RESPONSE"
    TIMEOUT = "TIMEOUT"
    EMPTY_RESPONSE = "EMPTY_RESPONSE"
    ABORTED = "ABORTED"
    BLOCKED = "BLOCKED"

    # Misuse of the runtime. These are raised, and never end a stream.
    DUPLICATE_ADAPTER = "DUPLICATE_ADAPTER"
    INVALID_ADAPTER = "INVALID_ADAPTER"
    REGISTRATION_DISPOSED = "REGISTRATION_DISPOSED"
    INVALID_PREPARED_CALL = "INVALID_PREPARED_CALL"


class Failure(Struct, frozen=True, rename="camel", omit_defaults=True):
    code: FailureCode
    message: str
    status: int | None = None
    """The provider's HTTP status."""
    provider_retry_after_ms: int | None = None
    request_id: str | None = None
    param: str | None = None
    """The request field at fault."""
    permanent: bool = False
    """The same request would fail again, whatever the code suggests."""


CUT_SHORT: Final = Failure(
    FailureCode.STREAM_CLOSED, "The provider closed the stream before the answer was complete."
)


class LlmError(Exception):
    """Raise this in an adapter; the runtime turns it into the stream's `finish`."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure

    @classmethod
    def of(cls, code: FailureCode, message: str, param: str | None = None) -> "LlmError":
        return cls(Failure(code, message, param=param))


def invalid_request(message: str, param: str | None = None) -> LlmError:
    return LlmError.of(FailureCode.INVALID_REQUEST, message, param)


def unsupported_content(what: str, remedy: str = "Remove it or choose another model.") -> LlmError:
    message = f"This model cannot take {what}. {remedy}"
    return LlmError.of(FailureCode.UNSUPPORTED_CONTENT, message, "messages")


def malformed_response(message: str) -> LlmError:
    return LlmError.of(FailureCode.MALFORMED_RESPONSE, message)


def gave_up(reason: str) -> LlmError:
    """For a finish reason that is no proper end."""
    return LlmError.of(FailureCode.SERVER, f"The provider gave up on the answer ({reason}).")


def answer_too_long(limit: int) -> LlmError:
    message = f"The answer is longer than {limit} characters (`max_answer_chars`)."
    return LlmError(Failure(FailureCode.MALFORMED_RESPONSE, message, permanent=True))
