"""Facts about this installation of Weir."""

import shlex
import sys

__version__ = "0.1.0"


def how_to_install(extra: str) -> str:
    # A bare `pip` is often another Python's, as after `make run`.
    command = [sys.executable, "-m", "pip", "install", "--editable", f".[{extra}]"]
    return f"Run `{shlex.join(command)}` in your clone of Weir"
