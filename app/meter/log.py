"""The log: one JSON object a line, and one line a call. It holds no prompt, answer or key."""

import asyncio
import logging
import re
import traceback
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from functools import cache
from typing import Final

import msgspec

from adapters import Failure, Usage
from app.call.call import ApiName
from app.call.records import AttemptRecord, CallRecord, Spend
from app.call.refusal import RefusalReason
from app.meter.log_output import LogOutput

logger = logging.getLogger("weir")

_SECRETS: Final = re.compile(r"(resp_)\w+|(\?).+")
_NO_USAGE: Final = Usage(0, 0)


class _JsonLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            message = _encodable(record.getMessage())
        except Exception:
            message = _encodable(str(record.msg))
        fields = {}
        if record.exc_info:
            fields["traceback"] = _encodable(logging.Formatter().formatException(record.exc_info))
        _write(record.levelname.lower(), message, fields)

    def flush(self) -> None:
        standard_error().flush()


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _line(level: str, message: str, fields: Mapping[str, object]) -> bytes:
    line = {"time": datetime.now(UTC), "level": level, "message": message, **fields}
    return msgspec.json.encode(line) + b"\n"


def _dropped(count: int) -> bytes:
    message = f"Dropped {count} line(s) of this log, since standard error did not take them."
    return _line("error", message, {"dropped_lines": count})


@cache
def standard_error() -> LogOutput:
    return LogOutput(2, _dropped)


def configure_logging(level: str) -> None:
    """Libraries stay at `warning` whatever the level: below it they log URLs and bodies."""
    logging.basicConfig(level=logging.WARNING, handlers=[_JsonLines()], force=True)
    logging.captureWarnings(True)
    logger.setLevel(level.upper())
    logging.getLogger("uvicorn.access").addFilter(hide_secrets)


def hide_secrets(record: logging.LogRecord) -> bool:
    """Plain `uvicorn` logs each URL. A response's id opens it, and a query can hold a key."""
    if isinstance(record.args, tuple):
        record.args = tuple(
            _SECRETS.sub(r"\1\2...", one) if isinstance(one, str) else one for one in record.args
        )
    return True


@asynccontextmanager
async def flushing_log() -> AsyncIterator[None]:
    """uvicorn ends the process by the signal that stopped it, so no exit handler runs."""
    try:
        yield
    finally:
        await asyncio.to_thread(standard_error().flush)


def log_call(call: CallRecord) -> None:
    outcome = call.outcome
    if not logger.isEnabledFor(logging.WARNING if outcome == "error" else logging.INFO):
        return
    spend = Spend.of(call.attempts)
    usage = spend.usage or _NO_USAGE
    fields = {
        "request_id": call.id,
        "api": call.api,
        "key": call.key_name,
        "requested": call.requested,
        "provider": call.provider,
        "model": call.model,
        "outcome": outcome,
        "finish": call.finish,
        "failure": call.failure,
        "attempts": len(call.attempts),
        "failed_attempts": [_failed(attempt) for attempt in call.attempts[-10:] if attempt.failure],
        "duration_ms": round(call.duration_s * 1000),
        "first_token_ms": None if call.first_token_s is None else round(call.first_token_s * 1000),
        "input_tokens": usage.input_tokens,
        "cache_read_tokens": usage.cache_read_tokens or 0,
        "cache_write_tokens": usage.cache_write_tokens or 0,
        "output_tokens": usage.output_tokens,
        "estimated": spend.is_estimated,
        "cost_usd": spend.cost_usd if spend.usage else 0.0,
        "least_cost_usd": spend.least_cost_usd,
        "dropped": call.dropped,
    }
    _write("warning" if outcome == "error" else "info", "call", fields)


def log_refusal(
    request_id: str,
    api: ApiName,
    status: int,
    failure: Failure,
    reason: RefusalReason,
    key_name: str | None,
    requested: str | None,
) -> None:
    is_own_fault = reason in ("overload", "unavailable")
    if logger.isEnabledFor(logging.WARNING if is_own_fault else logging.INFO):
        fields = {
            "request_id": request_id,
            "api": api,
            "key": key_name,
            "requested": requested,
            "status": status,
            "failure": failure.code,
            "reason": reason,
            # The message of any other refusal may quote the request.
            "cause": failure.message if is_own_fault else None,
        }
        _write("warning" if is_own_fault else "info", "refused", fields)


def _write(level: str, message: str, fields: Mapping[str, object]) -> None:
    """Past `logging`, whose record and handlers would add 3% to a short call."""
    standard_error().write(_line(level, message, fields))


def _failed(attempt: AttemptRecord) -> str:
    summary = f"{attempt.provider}/{attempt.model}: {attempt.failure}"
    return f"{summary}: {attempt.cause}" if attempt.cause else summary


def log_bug(error: BaseException) -> None:
    """Without the exception's own words, which may quote a prompt or a key."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    logger.error("Unexpected %s at:\n%s", type(error).__name__, frames)
