"""The body of an answer that is not streamed."""

from collections.abc import AsyncGenerator
from types import AsyncGeneratorType
from typing import Self

import msgspec
from msgspec import Struct


class WholeBody(Struct):
    content: bytes | AsyncGenerator[bytes]
    """A very long one comes in pieces."""
    media_type: str = "application/json"

    @classmethod
    def of(cls, answer: object) -> Self:
        """`answer` is a body already, the pieces of a JSON text, or a value for JSON."""
        if isinstance(answer, cls):
            return answer
        return cls(answer if type(answer) is AsyncGeneratorType else msgspec.json.encode(answer))
