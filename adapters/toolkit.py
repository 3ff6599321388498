"""What a server that stands on this library needs besides its stable API.

These names are offered on purpose, but may change in any release.
"""

from adapters.contract.assembler import block_chunks, blocks_of, is_cut
from adapters.contract.billing import Billing, Unit
from adapters.contract.counts import believable
from adapters.contract.details import (
    ANTHROPIC_FORMAT,
    GEMINI_FORMAT,
    RESPONSES_FORMAT,
    Detail,
    from_details,
    to_details,
)
from adapters.contract.failures import answer_too_long, invalid_request
from adapters.contract.messages import MediaKind
from adapters.contract.options import HINTS
from adapters.contract.sender import current_sender
from adapters.contract.settings import StrictModel
from adapters.http.errors import request_id_in
from adapters.http.json import ANY_JSON, JSON_ERRORS, decode, is_json
from adapters.offload import is_large_request, offload
from adapters.runtime.plugins import DEFAULT_ROUTES
from adapters.runtime.runtime import batches_of, check_vectors, embed_batch, with_middleware
from adapters.translate.history import all_blocks
from adapters.translate.policy import without_none
from adapters.version import how_to_install

__all__ = [
    "ANTHROPIC_FORMAT",
    "ANY_JSON",
    "DEFAULT_ROUTES",
    "GEMINI_FORMAT",
    "HINTS",
    "JSON_ERRORS",
    "RESPONSES_FORMAT",
    "Billing",
    "Detail",
    "MediaKind",
    "StrictModel",
    "Unit",
    "all_blocks",
    "answer_too_long",
    "batches_of",
    "believable",
    "block_chunks",
    "blocks_of",
    "check_vectors",
    "current_sender",
    "decode",
    "embed_batch",
    "from_details",
    "how_to_install",
    "invalid_request",
    "is_cut",
    "is_json",
    "is_large_request",
    "offload",
    "request_id_in",
    "to_details",
    "with_middleware",
    "without_none",
]
