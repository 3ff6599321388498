"""`/v1/responses/compact`: the model itself summarizes the conversation, so any route can."""

import secrets
from typing import Final

import msgspec
from fastapi import Response
from msgspec import Struct
from msgspec.structs import replace

from adapters import JsonObject
from adapters.toolkit import offload
from app.api.endpoint import ApiRequest, Endpoint
from app.api.respond import whole
from app.api.responses import summary
from app.api.responses.answer import ResponseUsage, usage_of
from app.api.responses.input_items import listed
from app.api.responses.parse import parse
from app.api.responses.shapes import ResponsesRequest
from app.api.responses.turns import Turns
from app.call.operations import GENERATE, Choices
from app.call.outcome import Answered

# The user's latest messages stay as they are, up to a quarter of the conversation within these.
_LEAST_KEPT_BYTES: Final = 4000
_MOST_KEPT_BYTES: Final = 80_000


class Compaction(Struct, tag="response.compaction", tag_field="object"):
    """`output` takes the place of the conversation in the next request's `input`."""

    id: str
    created_at: int
    output: list[JsonObject]
    usage: ResponseUsage


async def respond(request: ApiRequest) -> Response:
    gateway, body = request.gateway, await request.read_json()
    turns = Turns(gateway.storage.expiring, request.caller.name, gateway.table.config)
    parsed = await parse(body, turns, drop_unsupported=request.drops_unsupported)
    for name in ("stream", "background"):
        if body.get(name):
            parsed.options.omissions.note(name)
    compaction_id = f"resp_{secrets.token_hex(24)}"
    kept = await offload(_kept_items, parsed.items, compaction_id)
    call = replace(request.call(GENERATE, summary.asking(parsed.options)), keeps_reasoning=False)

    async def compacted(answered: Answered[Choices]) -> Compaction:
        output = [*kept, summary.item_of(answered.result[0].answer)]
        return Compaction(compaction_id, int(call.started_at), output, usage_of(answered.record))

    return await whole(request, call, compacted)


def _kept_items(items: list[JsonObject], compaction_id: str) -> list[JsonObject]:
    """Every instruction and declaration of tools, and the user's latest messages."""
    sizes = [len(msgspec.json.encode(item)) for item in items]
    room = min(max(sum(sizes) // 4, _LEAST_KEPT_BYTES), _MOST_KEPT_BYTES)
    kept = []
    for item, size in zip(reversed(items), reversed(sizes), strict=True):
        role = item.get("role") if item.get("type") in (None, "message") else None
        room -= size if role == "user" else 0
        is_standing = role in ("system", "developer") or item.get("type") == "additional_tools"
        if is_standing or (role == "user" and room >= 0):
            kept.append(item)
    return listed(kept[::-1], compaction_id)


COMPACT: Final = Endpoint(
    paths=("/v1/responses/compact", "/responses/compact"),
    api="responses",
    respond=respond,
    summary="Compact a conversation",
    request_type=ResponsesRequest,
    answer_type=Compaction,
    example={"model": "demo/demo-model", "input": "Hello"},
)
