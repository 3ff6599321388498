from collections.abc import AsyncGenerator
from typing import NamedTuple


class RawBody(NamedTuple):
    """An answer that is no JSON."""

    content: bytes | AsyncGenerator[bytes]
    media_type: str
