"""`weir keys`. The store is imported where it is used, so that `weir --help` stays quick."""

import argparse
import re
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Final

from app.call.attribution import LABEL_NAME
from app.cli.fields import (
    LIMITS,
    Commands,
    add_action,
    add_clear_flag,
    add_limit_flags,
    editor_for,
    form_of,
    label_flag,
)
from app.cli.output import add_format_flag, print_rows

if TYPE_CHECKING:
    from app.access.views import View
    from app.config.settings import Settings

_OWN: Final = ("role", "team", "labels", "priority", "expires_at")
_LIMITS: Final = ("budget_usd", "budget_period", "spent_usd", "rpm", "tpm", "models")
_COLUMNS: Final = ("name", "state", "role", "team", "last_used_at", *_LIMITS)
_CSV_FIELDS: Final = ("name", "created_at", "revoked_at", *_LIMITS, *_OWN, "state", "last_used_at")


def add_parser(commands: Commands) -> None:
    keys = commands.add_parser(
        "keys",
        help="create, list, change and revoke client keys",
        description="Client keys. A change holds in every running gateway within two seconds.",
    )
    actions = keys.add_subparsers(title="actions", metavar="ACTION", required=True)

    more = "The secret cannot be shown again. From the first key on, every call needs one."
    create = add_action(actions, "create", "make a key and print its secret", more)
    create.epilog = (
        "example: weir keys create search --budget-usd 50 --budget-period month "
        "--model 'deepseek/*'"
    )
    _add_key_flags(create)
    create.set_defaults(run=_create)

    summary = "show the keys, their limits and what their budgets have spent"
    listing = actions.add_parser("list", help=summary, description=f"{summary.capitalize()}.")
    add_format_flag(listing)
    listing.set_defaults(run=_list)

    more = "Its secret and its spend stay. --model and --label replace all that it had."
    update = add_action(actions, "update", "change a key", more)
    _add_key_flags(update)
    add_clear_flag(update, (*LIMITS, *_OWN))
    update.set_defaults(run=_update)

    more = "The key keeps its name, limits and spend."
    rotate = add_action(actions, "rotate", "give a key a new secret and print that", more)
    rotate.add_argument(
        "--overlap-seconds", metavar="N", help="how long the old secret still works (default: 0)"
    )
    rotate.set_defaults(run=_rotate)

    more = "Its calls in flight finish, and its usage is kept."
    add_action(actions, "revoke", "stop a key for good", more).set_defaults(run=_revoke)

    bring = actions.add_parser(
        "import",
        help="take over LiteLLM's keys and teams",
        description="Takes over LiteLLM's keys and teams, all or none. Clients keep their secrets.",
    )
    bring.add_argument(
        "file", metavar="FILE", type=Path, help="the CSV from the query in docs/from-litellm.md"
    )
    bring.set_defaults(run=_import)


def _add_key_flags(parser: argparse.ArgumentParser) -> None:
    add_limit_flags(parser)
    parser.add_argument(
        "--role",
        choices=("client", "viewer", "admin"),
        help="a viewer reads /admin and calls no model; an admin may do all (default: client)",
    )
    parser.add_argument("--team", metavar="NAME", help="the team whose limits it shares")
    parser.add_argument(
        "--label",
        dest="labels",
        metavar="NAME=VALUE",
        type=_one_label,
        action="append",
        help="booked with each of its calls; repeat for more",
    )
    parser.add_argument(
        "--priority", choices=("normal", "low"), help="in a route's queue (default: normal)"
    )
    parser.add_argument(
        "--expires-at", metavar="TIME", help="when it stops, as 2026-01-31 or 2026-01-31T12:00:00Z"
    )


def _one_label(pair: str) -> str:
    """x-weir-labels takes a list, which here would become the first label's value."""
    if re.search(rf",\s*{LABEL_NAME.pattern}\s*=", pair):
        raise argparse.ArgumentTypeError("takes one label. Repeat the flag for each")
    return label_flag(pair)


def _create(arguments: argparse.Namespace, settings: "Settings") -> None:
    from app.access.forms import NewKey

    form = form_of(arguments, NewKey)
    with editor_for(settings) as editor:
        key = editor.create_key(form)
    _print_secret(key)
    where = editor.database.name
    print(f"Created {form.name!r} in {where}. The secret is shown once.", file=sys.stderr)


def _update(arguments: argparse.Namespace, settings: "Settings") -> None:
    from app.access.forms import KeyChange

    form = form_of(arguments, KeyChange)
    with editor_for(settings) as editor:
        editor.update_key(arguments.name, form)
    print(f"Changed {arguments.name!r}.", file=sys.stderr)


def _rotate(arguments: argparse.Namespace, settings: "Settings") -> None:
    from app.access.forms import Rotation

    form = form_of(arguments, Rotation)
    with editor_for(settings) as editor:
        key = editor.rotate_key(arguments.name, form)
    _print_secret(key)
    until = key["old_secret_expires_at"]
    old = f"works until {until}" if until else "stops within two seconds"
    print(f"The new secret is shown once. The old one {old}.", file=sys.stderr)


def _print_secret(key: "View") -> None:
    try:
        print(key["secret"], flush=True)
    except OSError:
        # A closed pipe alone would end the command without a word.
        remedy = f"Get another with: weir keys rotate {shlex.quote(key['name'])}"
        print(f"The new secret is in force, but could not be printed. {remedy}", file=sys.stderr)
        raise


def _revoke(arguments: argparse.Namespace, settings: "Settings") -> None:
    with editor_for(settings) as editor:
        editor.revoke_key(arguments.name)
    print(f"Revoked {arguments.name!r}.", file=sys.stderr)


def _import(arguments: argparse.Namespace, settings: "Settings") -> None:
    from app.access.importing import import_keys, read_export

    rows = read_export(arguments.file)
    with editor_for(settings) as editor:
        notes = import_keys(editor, rows)
    print(*notes, sep="\n", file=sys.stderr)


def _list(arguments: argparse.Namespace, settings: "Settings") -> None:
    from app.access.views import list_keys
    from app.store.database import Database

    with Database(settings) as database:
        rows = list_keys(database)
    nothing = f"No keys in {database.name}. Make one with `weir keys create NAME`."
    print_rows(arguments.format, rows, _COLUMNS, nothing, _CSV_FIELDS)
