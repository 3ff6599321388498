"""The routes under `/v1/responses/{id}`."""

import asyncio
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from adapters.toolkit import offload
from app.api.auth import caller_of, gateway_of
from app.api.json_response import json_response
from app.api.responses.input_items import page_of
from app.api.responses.kept import Responses
from app.api.responses.replay import events_of

router = APIRouter(prefix="/responses/{response_id}")


@router.get("", summary="Get a response, or stream it again")
async def get_response(
    request: Request,
    response_id: str,
    stream: bool = False,
    starting_after: Annotated[int | None, Query(ge=-1, lt=2**63)] = None,
) -> Response:
    responses = await _responses(request)
    kept = await responses.get(response_id)
    if not stream:
        return json_response(kept.response)
    position = 0 if starting_after is None else starting_after + 1
    if kept.response.get("background"):
        return await responses.stream(request, response_id, position)
    events = await asyncio.to_thread(events_of, kept.response, position, kept.outline)
    return Response(events, media_type="text/event-stream")


@router.delete("", summary="Delete a response")
async def delete_response(request: Request, response_id: str) -> Response:
    await (await _responses(request)).delete(response_id)
    return json_response({"id": response_id, "object": "response", "deleted": True})


@router.post("/cancel", summary="Cancel a background response")
async def cancel_response(request: Request, response_id: str) -> Response:
    kept = await (await _responses(request)).cancel(response_id)
    return json_response(kept.response)


@router.get("/input_items", summary="List what the model was given for a response")
async def list_input_items(
    request: Request,
    response_id: str,
    after: str | None = None,
    limit: Annotated[int, Query(ge=1, le=100)] = 20,
    order: Literal["asc", "desc"] = "desc",
) -> Response:
    items = await (await _responses(request)).turns.input_of(response_id)
    return json_response(await offload(page_of, items, response_id, after, limit, order))


async def _responses(request: Request) -> Responses:
    return Responses(gateway_of(request), (await caller_of(request)).name)
