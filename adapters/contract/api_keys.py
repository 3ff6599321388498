"""Reads a provider's key. That is done for each request, so a key can be rotated."""

import os
from pathlib import Path
from typing import TypeAlias

from adapters.contract.failures import FailureCode, LlmError

KeySource: TypeAlias = str | Path
"""The name of a variable, or a file."""


def read_key_from(source: KeySource) -> str:
    if isinstance(source, str):
        key = os.environ.get(source, "")
        remedy = f"Set {source} in the environment or in .env, and restart."
    else:
        try:
            key = source.expanduser().read_text("utf-8-sig")
        except UnicodeError as error:
            raise _no_key(f"Save the key file {source} as UTF-8.") from error
        except (OSError, RuntimeError) as error:
            raise _no_key(f"Cannot read the key file {source}: {error}") from error
        remedy = f"Put the key in {source}."
    key = key.strip().strip("\"'").strip()
    if not key:
        raise _no_key(f"There is no API key. {remedy}")
    if not (key.isascii() and key.isprintable()):
        raise _no_key(f"The API key is not one line of ASCII. {remedy}")
    return key


def _no_key(message: str) -> LlmError:
    return LlmError.of(FailureCode.MISSING_CREDENTIAL, message)
