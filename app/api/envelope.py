"""Any route's replay state, inside an opaque string that clients send back.

Messages has `signature` and `data` for it, Responses has `encrypted_content`, and Google's API has
`thoughtSignature`. Clients keep these strings in their saved conversations, so the format only
ever grows.
"""

import base64
from typing import Final

import msgspec
from msgspec import Struct

from adapters import ProviderBlock, ReasoningBlock, ReplayState, TextBlock
from adapters.toolkit import JSON_ERRORS
from app.api.body import count_values
from app.api.memory import BYTES_PER_VALUE, current_share

_PREFIX: Final = "weir1."
# Saved conversations also hold this one, before base64 in the standard alphabet.
_EARLIER_PREFIX: Final = "weir1:"


class Envelope(Struct, omit_defaults=True):
    """`state` belongs to the reasoning that holds it, unless another field says otherwise."""

    state: ReplayState | None = None
    call_id: str | None = None
    """It belongs to this tool call."""
    text_number: int | None = None
    """It belongs to this text, counted from 0 among the texts of its turn."""
    of_message: bool = False
    """It belongs to the message before."""
    block: TextBlock | ProviderBlock | None = None
    """The envelope stands for this block, which has no form in the API."""
    reasoning: list[ReasoningBlock] = []
    """All the reasoning of its turn. The first tool call has this, or else the last part."""


_ENVELOPE: Final = msgspec.json.Decoder(Envelope)


def is_signed(state: ReplayState | None) -> bool:
    """Whether it holds more than ids, which a provider can do without."""
    return bool(state and (state.signature or state.encrypted))


def pack(envelope: Envelope) -> str:
    """Never empty: clients drop thinking without a signature, or turn it into text."""
    return _PREFIX + base64.urlsafe_b64encode(msgspec.json.encode(envelope)).decode()


def is_envelope(opaque: str) -> bool:
    """Any other string is a provider's own."""
    return opaque.startswith((_PREFIX, _EARLIER_PREFIX))


def unpack(opaque: str) -> Envelope | None:
    """None if it is damaged."""
    try:
        # It reads both alphabets.
        data = base64.urlsafe_b64decode(opaque[len(_PREFIX) :])
        # To the body's own count, all of this was one string.
        current_share().take(count_values(data) * BYTES_PER_VALUE)
        return _ENVELOPE.decode(data)
    except (ValueError, *JSON_ERRORS):
        return None
