"""`weir teams`. The store is imported where it is used, so that `weir --help` stays quick."""

import argparse
import sys
from typing import Final

from app.cli.fields import (
    LIMITS,
    Commands,
    add_action,
    add_clear_flag,
    add_limit_flags,
    editor_for,
    form_of,
)
from app.cli.output import add_format_flag, print_rows
from app.config.settings import Settings

_COLUMNS: Final = (
    "name",
    "budget_usd",
    "budget_period",
    "spent_usd",
    "rpm",
    "tpm",
    "models",
    "keys",
)


def add_parser(commands: Commands) -> None:
    teams = commands.add_parser(
        "teams",
        help="create, list, change and delete teams",
        description="A team's keys share its limits. `weir keys update --team` moves a key to it.",
    )
    actions = teams.add_subparsers(title="actions", metavar="ACTION", required=True)

    create = add_action(actions, "create", "make a team")
    add_limit_flags(create)
    create.set_defaults(run=_create)

    summary = "show the teams, their limits and their keys"
    listing = actions.add_parser("list", help=summary, description=f"{summary.capitalize()}.")
    add_format_flag(listing)
    listing.set_defaults(run=_list)

    update = add_action(actions, "update", "change a team's limits", "Its spend stays.")
    add_limit_flags(update)
    add_clear_flag(update, LIMITS)
    update.set_defaults(run=_update)

    delete = add_action(actions, "delete", "delete a team that has no keys", "Its usage is kept.")
    delete.set_defaults(run=_delete)


def _create(arguments: argparse.Namespace, settings: Settings) -> None:
    from app.access.forms import NewTeam

    form = form_of(arguments, NewTeam)
    with editor_for(settings) as editor:
        editor.create_team(form)
    print(f"Created {form.name!r} in {editor.database.name}.", file=sys.stderr)


def _update(arguments: argparse.Namespace, settings: Settings) -> None:
    from app.access.forms import TeamChange

    form = form_of(arguments, TeamChange)
    with editor_for(settings) as editor:
        editor.update_team(arguments.name, form)
    print(f"Changed {arguments.name!r}.", file=sys.stderr)


def _delete(arguments: argparse.Namespace, settings: Settings) -> None:
    with editor_for(settings) as editor:
        editor.delete_team(arguments.name)
    print(f"Deleted {arguments.name!r}.", file=sys.stderr)


def _list(arguments: argparse.Namespace, settings: Settings) -> None:
    from app.access.views import list_teams
    from app.store.database import Database

    with Database(settings) as database:
        rows = list_teams(database)
    nothing = f"No teams in {database.name}. Make one with `weir teams create NAME`."
    print_rows(arguments.format, rows, _COLUMNS, nothing)
