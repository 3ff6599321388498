"""`weir check`."""

import argparse
import asyncio
from typing import Final, NamedTuple

from adapters import LlmError, LlmRuntime
from app.cli.fields import Commands
from app.config.loading import ConfigFile
from app.config.problems import SetupError
from app.config.routes import Route, RouteTable
from app.config.settings import Settings
from app.meter.traces import check_traces

_WAIT_S: Final = 15


class _Verdict(NamedTuple):
    words: str
    failed: bool = False


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser(
        "check",
        help="validate the configuration and list the routes",
        description="Validates the configuration, and lists the routes with which keys are set.",
    )
    parser.add_argument("--config", metavar="FILE", help="default: weir.yaml, if there is one")
    parser.add_argument(
        "--live",
        action="store_true",
        help="also ask each provider that has its key for its models, which costs nothing",
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace, settings: Settings) -> None:
    check_traces()
    if settings.database_url:
        # Late, since it is slow to import. This checks the URL and its driver, and opens nothing.
        from app.store.engines import engine_for

        engine_for(settings)
    file = ConfigFile(settings)
    content = file.read()
    table = file.load(content)
    verdicts = asyncio.run(_ask_all(table)) if arguments.live else {}
    if content is None:
        print("There is no weir.yaml, so the built-in routes apply.\n")
    else:
        print(f"{file.path} is valid.\n")
    rows = [("ROUTE", "ADAPTER", "KEY", "PROVIDER" if verdicts else "")]
    for name, route in table.routes.items():
        verdict = verdicts.get(name, _Verdict(""))
        rows.append((name, route.adapter_name, _key_state(route), verdict.words))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    for name, alias in table.aliases.items():
        print(f"alias {name}: {', '.join(target.name for target in alias.targets)}")
    if failed := [name for name, verdict in verdicts.items() if verdict.failed]:
        raise SetupError(f"\nThese providers did not answer: {', '.join(failed)}.")


def _key_state(route: Route) -> str:
    settings = route.adapter.settings
    source, pool = settings.key_source, len(settings.key_sources)
    if pool > 1:
        return f"{len(settings.read_keys())} of {pool} are set: {source}"
    absent = "is missing, unreadable or empty" if settings.api_key_file else "is not set"
    words = {"set": f"{source} is set", "missing": f"{source} {absent}"}
    return words.get(route.key_state, "none needed")


async def _ask_all(table: RouteTable) -> dict[str, _Verdict]:
    ready = [name for name, route in table.routes.items() if route.adapter.has_key()]
    async with LlmRuntime() as runtime:
        runtime.register_routes(table.adapters)
        verdicts = await asyncio.gather(*[_ask(runtime, name) for name in ready])
    return dict(zip(ready, verdicts, strict=True))


async def _ask(runtime: LlmRuntime, route: str) -> _Verdict:
    try:
        async with asyncio.timeout(_WAIT_S):
            models = await runtime.list_models(route, live=True)
    except TimeoutError:
        return _Verdict(f"TIMEOUT: no answer in {_WAIT_S} s", failed=True)
    except LlmError as error:
        return _Verdict(f"{error.failure.code}: {' '.join(str(error).split())}", failed=True)
    return _Verdict(f"ok, {len(models)} model{'' if len(models) == 1 else 's'}")
