"""`weir usage`. The store is imported where it is used, so that `weir --help` stays quick."""

import argparse
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Final

from app.cli.fields import Commands
from app.cli.output import Figure, add_format_flag, print_csv, print_json, print_table
from app.cli.queries import add_filter_flags, add_parameter, parameters_of, up_to_date
from app.config.settings import Settings

if TYPE_CHECKING:
    from app.store.report import Group

_COUNT_TITLES: Final = {
    "requests": "requests",
    "failed_requests": "failed",
    "input_tokens": "input",
    "cache_read_tokens": "cache read",
    "cache_write_tokens": "cache write",
    "output_tokens": "output",
}


def add_parser(commands: Commands) -> None:
    usage = commands.add_parser(
        "usage",
        help="show who used and spent what",
        description="Sums up the ledger: calls, tokens, cache hits and cost in US dollars. "
        "Failed and abandoned attempts are included. The gateway need not be running.",
        epilog="example: weir usage --by team,model --since 2026-01-01 --format csv",
    )
    add_parameter(
        usage,
        "by",
        "GROUPS",
        "what each row stands for, with commas between: key, team, user, provider, model, "
        "day, month, label:NAME (default: key)",
    )
    add_filter_flags(usage)
    add_format_flag(usage)
    usage.set_defaults(run=_run)


def _run(arguments: argparse.Namespace, settings: Settings) -> None:
    from app.store.report import PARAMETERS, Report

    with up_to_date(settings) as database:
        report = Report.parse(parameters_of(arguments, PARAMETERS))
        if arguments.format == "json":
            print_json(report.rows(database))
        elif arguments.format == "csv":
            print_csv(report.fields, report.rows(database))
        elif sums := report.sums(database):
            _print_readable(report.by, sums)
        else:
            is_narrowed = report.filters or arguments.since or arguments.until
            print(f"No calls in {database.name}{' match' if is_narrowed else ''}.")


def _print_readable(by: Sequence[str], sums: Mapping["Group", Mapping[str, int]]) -> None:
    total: Counter[str] = Counter()
    for counts in sums.values():
        total.update(counts)
    last = ("(total)", *[" "] * (len(by) - 1))
    groups = [*sums.items(), (last, total)] if len(sums) > 1 else sums.items()
    rows = [dict(zip(by, names, strict=True)) | _readable(counts) for names, counts in groups]
    print_table(list(rows[0]), rows)
    if unpriced := total["unpriced_tokens"]:
        print(
            f"\n* Leaves out {unpriced:,} tokens whose price is not known, "
            "except for what budgets paid for them. "
            "Give their models a `price` in weir.yaml."
        )
    if estimated := total["estimated_tokens"]:
        print(f"\n{estimated:,} of the tokens are estimates: the provider did not report them.")


def _readable(counts: Mapping[str, int]) -> dict[str, Figure]:
    from app.store.report import figures

    row = figures(counts)
    mark = "*" if counts["unpriced_tokens"] else ""
    return {
        **{title: Figure(f"{counts[name]:,}") for name, title in _COUNT_TITLES.items()},
        "hit rate": Figure(f"{row['cache_hit_rate']:.0%}"),
        "saved usd": Figure(_dollars(row["cache_savings_usd"])),
        "cost usd": Figure(_dollars(row["cost_usd"]) + mark),
    }


def _dollars(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    return "<0.0001" if 0 < usd < 0.0001 else f"{usd:,.4f}"
