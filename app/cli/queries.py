"""What `weir usage`, `weir calls` and `weir audit` share. Their flags are /admin's parameters."""

import argparse
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from app.cli.fields import flag_of, label_flag, naming_flags
from app.config.problems import SetupError
from app.config.settings import Settings

if TYPE_CHECKING:
    from app.store.database import Database


def add_parameter(parser: argparse.ArgumentParser, name: str, metavar: str, summary: str) -> None:
    """Keeps each value, so that `parameters_of` can refuse a second one as /admin does."""
    parser.add_argument(flag_of(name), metavar=metavar, action="append", help=summary)


def add_filter_flags(parser: argparse.ArgumentParser) -> None:
    add_parameter(parser, "since", "DATE", "the first day, as YYYY-MM-DD in UTC")
    add_parameter(parser, "until", "DATE", "the last day")
    for name in ("key", "team", "user", "provider", "model"):
        add_parameter(parser, name, "NAME", f"only the calls of this {name}")
    parser.add_argument(
        "--label",
        metavar="NAME=VALUE",
        type=label_flag,
        action="append",
        default=[],
        help="only the calls with this label; repeat for more",
    )


def add_page_flags(parser: argparse.ArgumentParser) -> None:
    add_parameter(parser, "limit", "N", "how many to show (default: 50)")
    add_parameter(parser, "before", "CURSOR", "go on from an earlier page")


def parameters_of(arguments: argparse.Namespace, names: Collection[str]) -> dict[str, str]:
    from app.call.attribution import parse_labels

    try:
        labels = parse_labels(getattr(arguments, "label", []))
    except ValueError as error:
        raise SetupError(f"--label: {error}.") from None
    given: dict[str, str] = {}
    for name in names:
        for value in vars(arguments).get(name) or ():
            if given.setdefault(name, value) != value:
                remedy = "Put commas between the groups." if name == "by" else "Give it once."
                raise SetupError(f"{flag_of(name)}: is given twice. {remedy}")
    return given | {f"label:{name}": value for name, value in labels.items()}


@contextmanager
def up_to_date(settings: Settings) -> Iterator["Database"]:
    """The database, with the calls that dead workers left in their journals."""
    from app.store.database import Database
    from app.store.errors import StorageError
    from app.store.journal import recover

    with naming_flags(), Database(settings) as database:
        try:
            recover(database)
        except StorageError as error:
            print(f"Calls that are still in a journal are left out. {error}", file=sys.stderr)
        yield database
