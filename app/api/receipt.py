"""How a call was served, for the headers and for the `weir` object that ends a stream."""

from typing import Final
from urllib.parse import quote

from msgspec import Struct

from app.dispatch.call import Call

# Clients choose the names, and proxies refuse long headers.
_MAX_DROPPED_CHARS: Final = 2000


class Receipt(Struct, omit_defaults=True):
    """A failover can come after the headers, so the end of a stream repeats them."""

    request_id: str
    provider: str
    model: str
    attempts: int
    dropped: list[str] = []
    estimated: bool = False
    """The provider did not report all of the usage."""
    cost: float | None = None


def receipt_of(call: Call) -> Receipt:
    return Receipt(
        call.id,
        call.target.route.name,
        call.target.name,
        call.attempts_begun,
        call.dropped,
        call.usage_is_estimated,
        call.cost_usd,
    )


def headers_of(call: Call) -> dict[str, str]:
    headers = {
        "x-request-id": call.id,
        "x-weir-provider": call.target.route.name,
        "x-weir-attempts": str(call.attempts_begun),
    }
    if call.dropped:
        headers["x-weir-dropped"] = dropped_header(call.dropped)
    if call.usage_is_estimated:
        headers["x-weir-estimated"] = "true"
    return headers


def dropped_header(names: list[str]) -> str:
    listed = ", ".join([quote(name, safe="") for name in names])
    if len(listed) > _MAX_DROPPED_CHARS:
        return listed[:_MAX_DROPPED_CHARS].rpartition(", ")[0] + ", ..."
    return listed.strip()
