from functools import partial
from typing import Final

from fastapi import Response
from msgspec.structs import replace

from app.api.endpoint import ApiRequest, Endpoint
from app.api.respond import stream, whole
from app.api.responses import answer, background
from app.api.responses.encode import ResponsesEncoder
from app.api.responses.items import ItemMaker
from app.api.responses.parse import parse
from app.api.responses.shapes import ResponsesRequest
from app.api.responses.turns import Turns
from app.call.operations import GENERATE


async def respond(request: ApiRequest) -> Response:
    gateway = request.gateway
    turns = Turns(gateway.storage.expiring, request.caller.name, gateway.table.config)
    body = await request.read_json()
    parsed = await parse(body, turns, drop_unsupported=request.drops_unsupported)
    call = request.call(GENERATE, parsed.options, streamed=parsed.stream or parsed.background)
    if parsed.turn is None:
        # The client has the reasoning, as `encrypted_content`.
        call = replace(call, keeps_reasoning=False)
    keep_turn = partial(background.keep, gateway, turns) if parsed.background else turns.keep
    keep = partial(keep_turn, parsed.turn) if parsed.turn else None
    response = answer.ResponseMaker(call, ItemMaker(parsed.toolbox), parsed.echo, keep)
    if parsed.background:
        return await background.begin(request, call, response, streamed=parsed.stream)
    if parsed.stream:
        outline = parsed.turn.outline if parsed.turn else None
        return await stream(request, call, ResponsesEncoder(response, outline))
    return await whole(request, call, response.whole)


RESPONSES: Final = Endpoint(
    paths=("/v1/responses", "/responses"),
    api="responses",
    respond=respond,
    summary="Create a response",
    request_type=ResponsesRequest,
    answer_type=answer.Response,
    example={"model": "demo/demo-model", "input": "Hello"},
)
