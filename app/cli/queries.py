"""What `weir usage`, `weir calls` and `weir audit` share. Their flags are /admin's parameters."""

import argparse
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from app.cli.fields import naming_flags
from app.config.problems import SetupError
from app.config.settings import Settings

if TYPE_CHECKING:
    from app.store.database import Database


def add_filter_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--since", metavar="DATE", help="the first day, as YYYY-MM-DD in UTC")
    parser.add_argument("--until", metavar="DATE", help="the last day")
    for name in ("key", "team", "user", "provider", "model"):
        parser.add_argument(f"--{name}", metavar="NAME", help=f"only the calls of this {name}")
    parser.add_argument(
        "--label",
        metavar="NAME=VALUE",
        action="append",
        default=[],
        help="only the calls with this label; repeat for more",
    )


def add_page_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--limit", metavar="N", help="how many to show (default: 50)")
    parser.add_argument("--before", metavar="CURSOR", help="go on from an earlier page")


def parameters_of(arguments: argparse.Namespace, names: Collection[str]) -> dict[str, str]:
    from app.call.attribution import parse_labels

    try:
        labels = parse_labels(getattr(arguments, "label", []))
    except ValueError as error:
        raise SetupError(f"--label: {error}.") from None
    given = {name: value for name in names if (value := vars(arguments).get(name)) is not None}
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
