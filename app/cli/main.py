"""The `weir` command."""

import argparse
import errno
import io
import os
import sys

from adapters import __version__
from app.cli import check, history, keys, serve, teams, usage
from app.cli.launch import command as launch
from app.cli.litellm import command as import_litellm
from app.config.problems import OperatorError
from app.config.settings import load_settings

_SETTING_FLAGS = ("config", "host", "port", "workers")


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="weir",
        description="An OpenAI-compatible LLM gateway. Start it with `weir serve`.",
        epilog="Settings come from flags, then WEIR_* variables, then .env.",
    )
    parser.add_argument("--version", action="version", version=f"weir {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for command in (serve, check, launch, keys, teams, usage, history, import_litellm):
        command.add_parser(commands)
    words, passed_on = launch.split_arguments(sys.argv[1:])
    arguments = parser.parse_args(words, argparse.Namespace(passed_on=passed_on))
    if "run" not in arguments:
        parser.print_help()
        sys.exit(2)
    # Through the environment, which the workers inherit.
    for flag in _SETTING_FLAGS:
        if (value := getattr(arguments, flag, None)) is not None:
            os.environ[f"WEIR_{flag.upper()}"] = str(value)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The locale's encoding may lack the letters of a name.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        arguments.run(arguments, load_settings())
        sys.stdout.flush()
    except OperatorError as error:
        sys.exit(str(error))
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.ENOSPC, errno.EDQUOT):
            raise
        # Python would fail again when it flushes at the exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        # A closed pipe, as after `| head`, needs no words.
        sys.exit(141 if error.errno == errno.EPIPE else f"Cannot write: {error}. Free some space.")
    except KeyboardInterrupt:
        sys.exit(130)
