"""Stored values as text, and others' text as values that are safe to store or to export."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Final

_LONGEST_NAME: Final = 200
_EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
# Spreadsheets in many countries begin a new cell at a semicolon.
_FORMULA_START: Final = re.compile(r"""(^|;)(?=[\s"]*[=+\-@＝＋－＠])""")


def storable(name: str) -> str:
    """Short and printable. A name that the database refused would hold up every later call."""
    name = name[:_LONGEST_NAME]
    return name if name.isprintable() else name.encode("unicode_escape").decode()[:_LONGEST_NAME]


def time_text(time_us: int | None, precision: str = "seconds") -> str | None:
    if time_us is None:
        return None
    moment = _EPOCH + timedelta(microseconds=time_us)
    return moment.isoformat(timespec=precision).replace("+00:00", "Z")


def parse_time(text: object) -> int:
    """In UTC, unless it names an offset. Raises `ValueError`."""
    written = text.strip() if isinstance(text, str) else ""
    # Any character may part the day from the hour, so 1801011200000 would be a day in 1801.
    is_epoch = written.isdecimal() and len(written) > len("YYYYMMDD")
    try:
        moment = datetime.fromisoformat("" if is_epoch else written)
        moment = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        remedy = "Write it as 2026-01-31 or 2026-01-31T12:00:00Z"
        raise ValueError(f"{str(text)[:40]!r} is not a time. {remedy}") from None
    return (moment - _EPOCH) // timedelta(microseconds=1)


def cell_text(value: object) -> str:
    match value:
        case None:
            return ""
        case float():
            return f"{Decimal(repr(value)).normalize():f}"
        case list():
            return " ".join(value)
        case dict():
            return ", ".join(f"{name}={cell_text(item)}" for name, item in value.items())
    return str(value)


def csv_text(fields: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    """No cell starts as a formula."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(fields)
    for row in rows:
        writer.writerow([_FORMULA_START.sub(r"\1'", cell_text(row[field])) for field in fields])
    return text.getvalue()
