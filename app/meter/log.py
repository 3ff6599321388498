"""The log: one JSON object a line, and one line a call. It holds no prompt, answer or key."""

import logging
from datetime import UTC, datetime
from typing import Final

import msgspec

from adapters import FailureCode, Usage
from app.meter.records import ApiName, AttemptRecord, CallRecord

logger = logging.getLogger("weir")

_NO_USAGE: Final = Usage(0, 0)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "message": record.getMessage().encode(errors="replace").decode(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return msgspec.json.encode(line).decode()


def configure_logging(level: str) -> None:
    """Libraries stay at `warning` whatever the level: below it they log URLs and bodies."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logger.setLevel(level.upper())


def log_call(call: CallRecord) -> None:
    level = logging.WARNING if call.outcome == "error" else logging.INFO
    if not logger.isEnabledFor(level):
        return
    billed = [attempt for attempt in call.attempts if attempt.usage]
    usage = sum([attempt.usage or _NO_USAGE for attempt in billed], _NO_USAGE)
    costs = [attempt.cost.nanos for attempt in billed if attempt.cost]
    fields = {
        "request_id": call.id,
        "api": call.api,
        "key": call.key_name,
        "requested": call.requested,
        "provider": call.provider,
        "model": call.model,
        "outcome": call.outcome,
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
        "estimated": any(attempt.estimated for attempt in billed),
        "cost_usd": sum(costs) / 10**9 if len(costs) == len(billed) else None,
    }
    # `logger.log` would search the stack for a caller that no line shows.
    record = logging.LogRecord(logger.name, level, "", 0, "call", None, None)
    record.fields = fields
    logger.handle(record)


def log_refusal(request_id: str, api: ApiName, status: int, failure: FailureCode) -> None:
    fields = {"request_id": request_id, "api": api, "status": status, "failure": failure}
    logger.info("refused", extra={"fields": fields})


def _failed(attempt: AttemptRecord) -> str:
    summary = f"{attempt.provider}/{attempt.model}: {attempt.failure}"
    return f"{summary}: {attempt.cause}" if attempt.cause else summary
