"""Rows on standard output: a table for people, CSV for spreadsheets, JSON for programs."""

import argparse
import csv
import json
import re
import sys
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Final, TypeAlias

Rows: TypeAlias = Sequence[Mapping[str, object]]

# Spreadsheets in many countries begin a new cell at a semicolon.
_FORMULA_START: Final = re.compile(r"""(^|;)(?=[\s"]*[=+\-@＝＋－＠])""")


class Figure(str):
    """A number that is already written out. A table aligns it to the right."""


def add_format_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--format",
        choices=("table", "csv", "json"),
        default="table",
        help="how to print the rows (default: table)",
    )


def print_json(rows: Rows) -> None:
    print(json.dumps(rows, indent=2))


def print_csv(fields: Sequence[str], rows: Rows) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(fields)
    for row in rows:
        writer.writerow([_FORMULA_START.sub(r"\1'", _text(row[field])) for field in fields])


def print_table(fields: Sequence[str], rows: Rows) -> None:
    columns = []
    for field in fields:
        values = [row[field] for row in rows]
        cells = [field.replace("_", " ").upper(), *(_text(value) or "-" for value in values)]
        width = max(map(len, cells))
        is_numeric = any(isinstance(value, int | float | Figure) for value in values)
        columns.append([cell.rjust(width) if is_numeric else cell.ljust(width) for cell in cells])
    for line in zip(*columns, strict=True):
        print("  ".join(line).rstrip())


def _text(value: object) -> str:
    match value:
        case None:
            return ""
        case float():
            return f"{Decimal(repr(value)).normalize():f}"
        case list():
            return " ".join(value)
    return str(value)
