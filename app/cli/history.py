"""`weir calls` and `weir audit`. The store is imported where it is used."""

import argparse
import json
import sys
from typing import Any, Final

from app.cli.fields import Commands
from app.cli.output import add_format_flag, print_csv, print_json, print_rows, print_table
from app.cli.queries import (
    add_filter_flags,
    add_page_flags,
    add_parameter,
    parameters_of,
    up_to_date,
)
from app.config.problems import SetupError
from app.config.settings import Settings

_CALLS: Final = (
    *("started_at", "id", "key", "requested", "model"),
    *("outcome", "failure", "duration_ms", "cost_usd", "least_cost_usd"),
)
_CHANGES: Final = ("at", "actor", "action", "subject", "changes")


def add_parser(commands: Commands) -> None:
    calls = commands.add_parser(
        "calls",
        help="list single calls, or explain one",
        description="Lists calls and refusals, the newest first. With an ID, shows one call and "
        "each of its attempts.",
        epilog="example: weir calls --key search --failed",
    )
    calls.add_argument("id", metavar="ID", nargs="?", help="Weir's x-request-id, or the client's")
    add_filter_flags(calls)
    add_parameter(calls, "requested", "NAME", "only the calls that asked for this")
    add_parameter(calls, "client_id", "ID", "only those sent with this x-request-id")
    add_parameter(calls, "failure", "CODE", "only those with this, such as TIMEOUT")
    calls.add_argument(
        "--failed", action="append_const", const="true", help="only those that did not end well"
    )
    add_page_flags(calls)
    add_format_flag(calls)
    calls.set_defaults(run=_calls)

    audit = commands.add_parser(
        "audit",
        help="show who changed what",
        description="Lists the changes to keys and teams, and the reloads, the newest first.",
    )
    for name in ("actor", "action", "subject"):
        add_parameter(audit, name, "NAME", f"only those with this {name}")
    add_page_flags(audit)
    add_format_flag(audit)
    audit.set_defaults(run=_audit)


def _calls(arguments: argparse.Namespace, settings: Settings) -> None:
    from app.store.calls import PARAMETERS, find_call, list_calls

    parameters = parameters_of(arguments, PARAMETERS)
    if arguments.id is not None and parameters:
        raise SetupError("An ID names one call. Leave out either the ID or the filters.")
    with up_to_date(settings) as database:
        if arguments.id is not None:
            _print_call(arguments.format, find_call(database, arguments.id))
            return
        page = list_calls(database, parameters)
    print_rows(arguments.format, page.data, _CALLS, f"No such calls in {database.name}.")
    _print_next(page.next)


def _print_call(form: str, call: dict[str, Any]) -> None:
    from app.store.text import cell_text

    if form == "json":
        print_json(call)
    elif form == "csv":
        print_csv(_CALLS, [call])
    else:
        attempts = call.pop("attempts")
        call["skipped"] = [f"{one['model']} ({one['reason']})" for one in call["skipped"]]
        for name, value in call.items():
            if text := cell_text(value):
                print(f"{name.replace('_', ' '):20}{text}")
        if attempts:
            print()
            print_table(list(attempts[0]), attempts)


def _audit(arguments: argparse.Namespace, settings: Settings) -> None:
    from app.store.audit import PARAMETERS, read_audit

    with up_to_date(settings) as database:
        page = read_audit(database, parameters_of(arguments, PARAMETERS))
    if arguments.format != "json":
        for entry in page.data:
            entry["changes"] = "; ".join(map(_change_text, entry["changes"].items()))
    print_rows(arguments.format, page.data, _CHANGES, f"No such changes in {database.name}.")
    _print_next(page.next)


def _change_text(change: tuple[str, dict[str, object]]) -> str:
    name, values = change
    old, new = (json.dumps(values[end], ensure_ascii=False) for end in ("from", "to"))
    return f"{name}: {new}" if values["from"] is None else f"{name}: {old} -> {new}"


def _print_next(cursor: str | None) -> None:
    if cursor:
        print(f"There are more. Add --before {cursor}", file=sys.stderr)
