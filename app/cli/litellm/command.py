"""`weir import litellm`."""

import argparse
import sys
from pathlib import Path

import yaml

from adapters import JsonObject
from app.cli.litellm.convert import convert
from app.config.problems import SetupError
from app.config.settings import Settings
from app.config.yaml_reader import parse_yaml


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "import",
        help="convert another gateway's configuration",
        description="Prints a weir.yaml. Standard error names what was not carried over.",
        epilog="Example: weir import litellm config.yaml > weir.yaml",
    )
    parser.add_argument("gateway", choices=["litellm"])
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace, settings: Settings) -> None:
    config, report = convert(_with_includes(arguments.file))
    text = yaml.dump(
        config,
        Dumper=_Dumper,
        sort_keys=False,
        default_flow_style=None,
        width=100,
        allow_unicode=True,
    )
    print(text, end="")
    for line in report.lines():
        print(f"- {line}", file=sys.stderr)
    print(f"Names carried over: {len(config['aliases'])}. Next: weir check", file=sys.stderr)


def _with_includes(path: Path) -> JsonObject:
    """As in LiteLLM, an included list is added to, and any other value is replaced."""
    document = _read(path)
    included = document.pop("include", None) or []
    for name in included if isinstance(included, list) else [included]:
        for key, value in _read(path.parent / str(name)).items():
            own = document.get(key)
            document[key] = (
                own + value if isinstance(own, list) and isinstance(value, list) else value
            )
    if not document.get("model_list"):
        raise SetupError(
            f"{path}: has no `model_list`. Give the config.yaml of a LiteLLM proxy, "
            "and add to it the models that are in LiteLLM's database."
        )
    return document


def _read(path: Path) -> JsonObject:
    try:
        document = parse_yaml(path.read_bytes(), yaml.SafeLoader)
    except OSError as error:
        raise SetupError(f"{path}: cannot be read ({error.strerror}).") from None
    except SetupError as error:
        raise SetupError(f"{path}: {error}") from None
    return document if isinstance(document, dict) else {}
