"""`weir launch`."""

import argparse
import os
import shlex
import shutil
import signal
import sys
from collections.abc import Mapping
from typing import Final
from urllib.parse import quote, urlsplit

import httpx
import msgspec
from msgspec import Struct

from app.access.loopback import is_loopback
from app.cli.fields import Commands
from app.cli.launch.clients import CLIENTS, KEY_VARIABLE, OTHER_NAMES, Setup, Wanted
from app.config.problems import SetupError
from app.config.settings import Settings

# Every client insists on a key, and a gateway without keys takes any.
_NO_KEY: Final = "no-key"
_LOOPBACK_OF: Final = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_WAIT_S: Final = 10


class _Model(Struct):
    context_window: int | None = None


class _Error(Struct):
    message: str


class _Refusal(Struct):
    error: _Error


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser(
        "launch",
        help="start a coding agent that uses the running gateway",
        usage="weir launch CLIENT [--model MODEL] [--port N | --url URL] [--print] [-- ARGS]",
        description="Starts a coding agent that uses the running gateway, and changes none of "
        f"its files. The key is {KEY_VARIABLE}. What follows `--` goes to the agent.",
    )
    parser.add_argument(
        "client", type=_program, choices=CLIENTS, metavar="CLIENT", help=", ".join(CLIENTS)
    )
    parser.add_argument("--model", help="for all of its calls (default: the names that it picks)")
    parser.add_argument("--port", type=int, help="that of `weir serve` (default: WEIR_PORT, 4000)")
    parser.add_argument("--url", help="the address of a gateway on another machine")
    parser.add_argument("--print", action="store_true", help="show the settings, for a shell")
    # Taken before .env is read, since the providers' keys in it are not for the agent.
    parser.set_defaults(run=run, environment=dict(os.environ))


def split_arguments(words: list[str]) -> tuple[list[str], list[str]]:
    """Weir's and the agent's. argparse cannot take a list behind both a name and options."""
    if words[:1] != ["launch"] or "--" not in words:
        return words, []
    end = words.index("--")
    return words[:end], words[end + 1 :]


def run(arguments: argparse.Namespace, settings: Settings) -> None:
    client, url = CLIENTS[arguments.client], _address(arguments.url, settings)
    inherited: Mapping[str, str] = arguments.environment
    key = settings.api_key.get_secret_value() if settings.api_key else _NO_KEY
    try:
        context_window = _ask_gateway(url, key, arguments.model)
    except SetupError as error:
        if not arguments.print:
            raise
        context_window = None
        print(error, file=sys.stderr)
    setup = client.set_up(Wanted(url, arguments.model, context_window, inherited))
    command = [arguments.client, *setup.arguments, *arguments.passed_on]
    if arguments.print:
        print(_script(setup, command))
        return
    if (program := shutil.which(arguments.client)) is None:
        raise SetupError(f"`{arguments.client}` is not on PATH. Install it: {client.install}")
    environment = {name: value for name, value in inherited.items() if name not in setup.unset}
    # Python ignores this signal, and the agent's own commands would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execve(program, command, environment | setup.variables | {setup.key_variable: key})
    except OSError as error:
        raise SetupError(f"{program} cannot be started: {error.strerror}.") from None


def _program(name: str) -> str:
    return OTHER_NAMES.get(name, name)


def _address(given: str | None, settings: Settings) -> str:
    if given is None:
        host = _LOOPBACK_OF.get(settings.host, settings.host)
        return f"http://{f'[{host}]' if ':' in host else host}:{settings.port}"
    if not given.startswith(("http://", "https://")):
        raise SetupError("--url must begin with http:// or https://.")
    return given.rstrip("/").removesuffix("/v1")


def _script(setup: Setup, command: list[str]) -> str:
    lines = [f"unset {' '.join(setup.unset)}"] if setup.unset else []
    lines += [f"export {name}={shlex.quote(value)}" for name, value in setup.variables.items()]
    lines.append(f'export {setup.key_variable}="${{{KEY_VARIABLE}:-{_NO_KEY}}}"')
    return "\n".join([*lines, shlex.join(command)])


def _ask_gateway(url: str, key: str, model: str | None) -> int | None:
    """The model's context window. An agent meets a wrong address or key with minutes of retries."""
    path = f"/v1/models/{quote(model)}" if model else "/v1/models"
    try:
        response = httpx.get(
            url + path,
            headers={b"authorization": f"Bearer {key}".encode()},
            timeout=_WAIT_S,
            trust_env=not is_loopback(urlsplit(url).hostname or ""),
        )
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        cause = f"No gateway answers at {url} ({type(error).__name__})."
        raise SetupError(f"{cause} Start one with `weir serve`, or give --port or --url.") from None
    answered = f"{url} answered {response.status_code}"
    try:
        if response.is_success:
            return msgspec.json.decode(response.content, type=_Model).context_window
        reason = msgspec.json.decode(response.content, type=_Refusal).error.message
    except msgspec.DecodeError:
        raise SetupError(f"{answered}, but not as Weir does. Give its address in --url.") from None
    remedy = f" Set {KEY_VARIABLE} to your key." if response.status_code == 401 else ""
    raise SetupError(f"{answered}: {reason}{remedy}")
