"""Requests that go to a provider as they are, for the APIs of OpenAI's that Weir does not read."""

from collections.abc import Awaitable, Callable
from typing import Protocol, runtime_checkable

import msgspec
from msgspec import Struct

from adapters.contract.chunks import Usage
from adapters.contract.messages import JsonObject
from adapters.contract.options import Omissions


class Upload(Struct, frozen=True):
    field: str
    filename: str
    media_type: str | None
    content: bytes


class ForwardOptions(Struct, frozen=True, kw_only=True):
    provider: str
    model: str
    path: str
    """Below the route's `base_url`. It must never be a client's own text."""
    fields: JsonObject
    """Without `model`."""
    uploads: list[Upload] | None = None
    """None for a request in JSON. Otherwise it is a form, and each field is a list of texts."""
    omissions: Omissions = msgspec.field(default_factory=Omissions)
    on_read: Callable[[int], Awaitable[None]] | None = None
    """Gets the size of each piece of the answer. No more is read until it returns."""


class Forwarded(Struct, frozen=True):
    """An answer that has arrived whole."""

    body: bytes
    media_type: str
    usage: Usage | None = None


@runtime_checkable
class Forwarder(Protocol):
    """An adapter that has these APIs."""

    async def forward(self, options: ForwardOptions) -> Forwarded:
        """A failure after the answer has begun has the status 200."""
