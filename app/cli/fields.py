"""What the commands share, above all the flags of limits and the way to make a change."""

import argparse
import getpass
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Final, TypeAlias, TypeVar

from app.config.problems import SetupError
from app.config.settings import Settings

if TYPE_CHECKING:
    from app.access.forms import Form
    from app.access.operations import Editor

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
AForm = TypeVar("AForm", bound="Form")

LIMITS: Final = ("budget_usd", "budget_period", "rpm", "tpm", "models")
_FLAGS: Final = {"name": "NAME", "models": "--model", "labels": "--label"}


def add_action(
    actions: Commands, name: str, summary: str, more: str = ""
) -> argparse.ArgumentParser:
    """An action on the key or team that its first argument names."""
    parser = actions.add_parser(name, help=summary, description=f"{summary.capitalize()}. {more}")
    parser.add_argument("name", metavar="NAME", type=str.strip, help="its name")
    parser.set_defaults(parser=parser)
    return parser


def add_limit_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--budget-usd",
        metavar="X",
        help="the most that it may spend; it can then use only models whose price is known",
    )
    parser.add_argument(
        "--budget-period",
        choices=("day", "week", "month", "total"),
        help="when the budget starts afresh, in UTC (default: total, which is never)",
    )
    parser.add_argument("--rpm", metavar="N", help="calls in any 60 seconds")
    parser.add_argument("--tpm", metavar="N", help="tokens in any 60 seconds")
    parser.add_argument(
        "--model",
        dest="models",
        metavar="PATTERN",
        action="append",
        help="an alias or provider/model that it may use, with * and ? as wildcards; "
        "repeat for more (default: all)",
    )


def add_clear_flag(parser: argparse.ArgumentParser, fields: tuple[str, ...]) -> None:
    parser.add_argument(
        "--clear",
        choices=[flag_of(field).removeprefix("--") for field in fields],
        action="append",
        default=[],
        help="take this back to its default; repeat for more",
    )


def label_flag(pair: str) -> str:
    """An unset shell variable must not clear a key's labels, or lift a report's filter."""
    if not pair.strip():
        raise argparse.ArgumentTypeError("is empty. Write NAME=VALUE, or leave it out")
    return pair


def flag_of(field: str) -> str:
    return _FLAGS.get(field, f"--{field.replace('_', '-')}")


def form_of(arguments: argparse.Namespace, form: type[AForm]) -> AForm:
    """From the flags that were given. A bad value ends the command before anything is opened."""
    from app.call.attribution import parse_labels
    from app.store.errors import FieldError

    parser: argparse.ArgumentParser = arguments.parser
    fields: dict[str, object] = {}
    try:
        for name, field in form.model_fields.items():
            name = field.alias or name
            value = getattr(arguments, name)
            is_cleared = flag_of(name).removeprefix("--") in getattr(arguments, "clear", ())
            if value is not None and is_cleared:
                raise FieldError(name, "cannot be both set and cleared.")
            if value is not None or is_cleared:
                fields[name] = parse_labels(value) if value and name == "labels" else value
        if "clear" in arguments and not fields:
            parser.error("nothing to change. Give a flag")
        return form.parse(fields)
    except FieldError as error:
        parser.error(f"{flag_of(error.field)}: {error.reason}")
    except ValueError as error:
        parser.error(f"--label: {error}")


@contextmanager
def naming_flags() -> Iterator[None]:
    """An error about a field names its flag instead."""
    from app.store.errors import FieldError

    try:
        yield
    except FieldError as error:
        flag = "--label" if error.field.startswith("label:") else flag_of(error.field)
        raise SetupError(f"{flag}: {error.reason}") from None


@contextmanager
def editor_for(settings: Settings) -> Iterator["Editor"]:
    from app.access.operations import editing
    from app.store.database import Database

    with naming_flags(), Database(settings) as database, editing(database, _actor()) as editor:
        yield editor


def _actor() -> str:
    try:
        return f"(command) {getpass.getuser()}"
    except (KeyError, OSError):
        # A container's user often has no name.
        return "(command)"
