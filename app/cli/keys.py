"""`weir keys`. The store is imported where it is used, so that `weir --help` stays quick."""

import argparse
import sys
from datetime import UTC, datetime
from decimal import ROUND_CEILING, Decimal, InvalidOperation
from typing import TYPE_CHECKING, Final

from app.cli.output import add_format_flag, print_csv, print_json, print_table

if TYPE_CHECKING:
    from app.config.settings import Settings
    from app.store.keys import Key

_LONGEST_NAME: Final = 100
_LONGEST_PATTERN: Final = 200
_MOST_USD: Final = 10**9
_MOST_PER_MINUTE: Final = 10**12
_FIELDS: Final = (
    "name",
    "created_at",
    "revoked_at",
    "budget_usd",
    "budget_period",
    "spent_usd",
    "rpm",
    "tpm",
    "models",
)


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    keys = commands.add_parser(
        "keys",
        help="create, list and revoke client keys",
        description="Client keys. A change holds in every running gateway within two seconds.",
    )
    actions = keys.add_subparsers(title="actions", metavar="ACTION", required=True)

    create = actions.add_parser(
        "create",
        help="make a key and print its secret",
        description="Makes a key and prints its secret, which cannot be shown again. "
        "From the first key on, every call needs one.",
        epilog="example: weir keys create search --budget-usd 50 --budget-period month "
        "--model 'deepseek/*'",
    )
    create.add_argument("name", metavar="NAME", type=_name, help="its name in `weir usage`")
    create.add_argument(
        "--budget-usd",
        metavar="X",
        type=_amount,
        help="the most that it may spend; it can then use only models whose price is known",
    )
    create.add_argument(
        "--budget-period",
        choices=("day", "month", "total"),
        help="when the budget starts afresh, in UTC (default: total, which is never)",
    )
    create.add_argument("--rpm", metavar="N", type=_rate, help="calls in any 60 seconds")
    create.add_argument("--tpm", metavar="N", type=_rate, help="tokens in any 60 seconds")
    create.add_argument(
        "--model",
        metavar="PATTERN",
        type=_pattern,
        action="append",
        default=[],
        help="an alias or provider/model that it may use, with * and ? as wildcards; "
        "repeat for more (default: all)",
    )
    create.set_defaults(run=_create)

    summary = "show the keys, their limits and what their budgets have spent"
    listing = actions.add_parser("list", help=summary, description=f"{summary.capitalize()}.")
    add_format_flag(listing)
    listing.set_defaults(run=_list)

    revoke = actions.add_parser(
        "revoke",
        help="stop a key for good",
        description="Stops a key for good. Its calls in flight finish, and its usage is kept.",
    )
    revoke.add_argument("name", metavar="NAME", type=str.strip, help="as `weir keys list` shows it")
    revoke.set_defaults(run=_revoke)


def _create(arguments: argparse.Namespace, settings: "Settings") -> None:
    from app.config.problems import SetupError
    from app.store.database import Database
    from app.store.keys import Key, add_key, digest_of, new_secret
    from app.store.tables import NANOS_PER_USD

    budget_nanos = None
    if arguments.budget_usd is not None:
        budget_nanos = int((arguments.budget_usd * NANOS_PER_USD).to_integral(ROUND_CEILING))
    elif arguments.budget_period:
        raise SetupError("--budget-period needs an amount. Add --budget-usd.")
    secret = new_secret()
    key = Key(
        arguments.name,
        digest_of(secret),
        budget_nanos=budget_nanos,
        budget_period=arguments.budget_period or "total",
        rpm=arguments.rpm,
        tpm=arguments.tpm,
        models=arguments.model,
    )
    with Database(settings) as database:
        add_key(database, key)
        print(secret, flush=True)
    print(f"Created {key.name!r} in {database.name}. The secret is shown once.", file=sys.stderr)


def _revoke(arguments: argparse.Namespace, settings: "Settings") -> None:
    from app.store.database import Database
    from app.store.keys import revoke_key

    with Database(settings) as database:
        revoke_key(database, arguments.name)
    print(f"Revoked {arguments.name!r}.", file=sys.stderr)


def _list(arguments: argparse.Namespace, settings: "Settings") -> None:
    from app.store.database import Database
    from app.store.keys import read_keys, read_spending

    with Database(settings) as database:
        spending = read_spending(database, datetime.now(UTC).date())
        rows = [_row(key, spending.get(key.name)) for key in read_keys(database)]
    if arguments.format == "json":
        print_json(rows)
    elif arguments.format == "csv":
        print_csv(_FIELDS, rows)
    elif rows:
        print_table(_FIELDS, rows)
    else:
        print(f"No keys in {database.name}. Make one with `weir keys create NAME`.")


def _row(key: "Key", spent_nanos: int | None) -> dict[str, object]:
    from app.store.tables import NANOS_PER_USD, SECOND_US

    def usd(nanos: int | None) -> float | None:
        return None if nanos is None else nanos / NANOS_PER_USD

    def moment(time_us: int) -> str:
        return f"{datetime.fromtimestamp(time_us // SECOND_US, UTC):%Y-%m-%dT%H:%M:%SZ}"

    return {
        "name": key.name,
        "created_at": moment(key.created_at_us),
        "revoked_at": key.revoked_at_us and moment(key.revoked_at_us),
        "budget_usd": usd(key.budget_nanos),
        "budget_period": None if key.budget_nanos is None else key.budget_period,
        "spent_usd": usd(spent_nanos),
        "rpm": key.rpm,
        "tpm": key.tpm,
        "models": key.models or ["*"],
    }


def _name(text: str) -> str:
    name = _printable(text, _LONGEST_NAME)
    if name.startswith("("):
        raise argparse.ArgumentTypeError("must not start with (, which marks Weir's own names")
    return name


def _pattern(text: str) -> str:
    pattern = _printable(text, _LONGEST_PATTERN)
    if "," in pattern:
        raise argparse.ArgumentTypeError("takes one pattern. Repeat --model for each")
    return pattern


def _printable(text: str, longest: int) -> str:
    text = text.strip()
    if not (0 < len(text) <= longest and text.isprintable()):
        raise argparse.ArgumentTypeError(f"must be 1 to {longest} printable characters")
    return text


def _amount(text: str) -> Decimal:
    try:
        if 0 <= (amount := Decimal(text)) <= _MOST_USD:
            return amount
    except InvalidOperation:
        pass
    raise argparse.ArgumentTypeError(
        f"{text[:40]!r} is not an amount. Write a number from 0 to {_MOST_USD}, such as 12.50"
    )


def _rate(text: str) -> int:
    digits = text.strip()
    if digits.isdecimal() and len(digits) < 20 and 0 < int(digits) <= _MOST_PER_MINUTE:
        return int(digits)
    raise argparse.ArgumentTypeError(
        f"{text[:40]!r} is not a limit. Write a whole number from 1 to {_MOST_PER_MINUTE}, "
        "or leave the flag out for no limit"
    )
