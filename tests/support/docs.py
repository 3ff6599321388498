"""Reads the manual, so that tests can run its examples."""

import re
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]


def page(name):
    return (REPOSITORY / "docs" / name).read_text("utf-8")


def examples(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def section(text, heading):
    """From this heading to the next of any level."""
    return re.search(rf"^#+ {re.escape(heading)}\n(.*?)(?=^##|\Z)", text, re.M | re.S)[1]
