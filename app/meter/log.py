"""The log: one JSON object a line, and one line a call. It holds no prompt, answer or key."""

import logging
import sys
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import reduce
from operator import add
from typing import Final

import msgspec

from adapters import FailureCode, Usage
from app.meter.records import ApiName, AttemptRecord, CallRecord

logger = logging.getLogger("weir")

_NO_USAGE: Final = Usage(0, 0)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage().encode(errors="replace").decode()
        fields = {"traceback": self.formatException(record.exc_info)} if record.exc_info else {}
        return _line(record.levelname.lower(), message, fields)


def _line(level: str, message: str, fields: Mapping[str, object]) -> str:
    line = {"time": datetime.now(UTC), "level": level, "message": message, **fields}
    return msgspec.json.encode(line).decode()


def configure_logging(level: str) -> None:
    """Libraries stay at `warning` whatever the level: below it they log URLs and bodies."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logger.setLevel(level.upper())


def log_call(call: CallRecord) -> None:
    outcome = call.outcome
    if not logger.isEnabledFor(logging.WARNING if outcome == "error" else logging.INFO):
        return
    usages = [attempt.usage for attempt in call.attempts if attempt.usage]
    usage = reduce(add, usages) if usages else _NO_USAGE
    costs = [attempt.cost.nanos for attempt in call.attempts if attempt.cost]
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
        "estimated": any(attempt.estimated for attempt in call.attempts),
        "cost_usd": sum(costs) / 10**9 if len(costs) == len(usages) else None,
    }
    _write("warning" if outcome == "error" else "info", "call", fields)


def log_refusal(request_id: str, api: ApiName, status: int, failure: FailureCode) -> None:
    if logger.isEnabledFor(logging.INFO):
        fields = {"request_id": request_id, "api": api, "status": status, "failure": failure}
        _write("info", "refused", fields)


def _write(level: str, message: str, fields: Mapping[str, object]) -> None:
    """Past `logging`, whose record and handlers would add 3% to a short call."""
    # A reader of the log that has died must not fail calls.
    with suppress(OSError):
        sys.stderr.write(_line(level, message, fields) + "\n")


def _failed(attempt: AttemptRecord) -> str:
    summary = f"{attempt.provider}/{attempt.model}: {attempt.failure}"
    return f"{summary}: {attempt.cause}" if attempt.cause else summary
