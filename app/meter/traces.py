"""Whether to send traces, as the standard `OTEL_*` variables say. Off, the SDK is not imported."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Final

from adapters.toolkit import how_to_install
from app.call.records import CallRecord
from app.config.problems import SetupError

_PROTOCOL: Final = "http/protobuf"
_HEADER: Final = re.compile(r"""[\w!#$%&'*+.^`|~-]+ *=((?![";\\])[ -~])*""", re.ASCII)
_SWITCH_OFF: Final = "or set OTEL_SDK_DISABLED=true to run without traces."


def check_traces() -> bool:
    """Returns whether traces are asked for. Raises `SetupError` if they cannot be sent."""
    exporter = _read("OTEL_TRACES_EXPORTER")
    if exporter == "none" or _read("OTEL_SDK_DISABLED") == "true":
        return False
    if not (exporter or _read(_otlp_variable("ENDPOINT"))):
        return False
    if exporter not in ("", "otlp"):
        raise SetupError("OTEL_TRACES_EXPORTER: must be `otlp`, or `none` to run without traces.")
    _check_otlp()
    try:
        from app.meter.spans import SpanSender

        SpanSender().close()
    except ImportError as error:
        cause = f"The OTEL_* variables ask for traces, but {error.name} is not installed."
        remedy = f"{how_to_install('otel')}, {_SWITCH_OFF}"
        raise SetupError(f"{cause} {remedy}") from None
    except ValueError as error:
        raise SetupError(f"An OTEL_* variable has a bad value: {error}") from None
    return True


@asynccontextmanager
async def tracing() -> AsyncIterator[list[Callable[[CallRecord], None]]]:
    """The observers that trace calls: one or none. Spans that wait are sent at the end."""
    if not check_traces():
        yield []
        return
    from app.meter.spans import SpanSender

    sender = SpanSender()
    try:
        yield [sender.send]
    finally:
        await asyncio.to_thread(sender.close)


def _check_otlp() -> None:
    """The SDK would start with these, and then lose every span."""
    endpoint, protocol, headers = map(_otlp_variable, ("ENDPOINT", "PROTOCOL", "HEADERS"))
    if _read(endpoint) and not _read(endpoint).startswith(("http://", "https://")):
        raise SetupError(f"{endpoint}: must be a URL such as http://localhost:4318.")
    if _read(protocol) not in ("", _PROTOCOL):
        remedy = f"Use that, with the collector's HTTP port (usually 4318), {_SWITCH_OFF}"
        raise SetupError(f"{protocol}: Weir sends only `{_PROTOCOL}`. {remedy}")
    # It would also log a bad header, with the key in it.
    pairs = [pair.strip() for pair in _read(headers).split(",")]
    if not all(_HEADER.fullmatch(pair) for pair in pairs if pair):
        raise SetupError(f"{headers}: must be name=value pairs, URL-encoded, between commas.")


def _otlp_variable(setting: str) -> str:
    """The variable for traces alone wins over the one for all signals."""
    specific = f"OTEL_EXPORTER_OTLP_TRACES_{setting}"
    return specific if _read(specific) else f"OTEL_EXPORTER_OTLP_{setting}"


def _read(variable: str) -> str:
    return os.environ.get(variable, "").strip().lower()
