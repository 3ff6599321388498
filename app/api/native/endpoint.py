"""`/v1/stream`: a chat request in, and each chunk out as an event."""

from typing import Final

from fastapi import Response
from msgspec.structs import replace

from adapters import Finish, StreamChunk
from adapters.toolkit import invalid_request, offload
from app.api.chat.endpoint import CHAT
from app.api.chat.parse import parse
from app.api.endpoint import ApiRequest, Endpoint
from app.api.errors import Problem
from app.api.native.attempts import AttemptsEncoder
from app.api.native.encode import NativeEncoder, event_of
from app.api.respond import stream
from app.call.operations import GENERATE


async def respond(request: ApiRequest) -> Response:
    parsed = await offload(
        parse, await request.read_json(), drop_unsupported=request.drops_unsupported
    )
    if parsed.choices > 1:
        raise invalid_request("This stream holds one answer. Make a call for each.", "n")
    call = request.call(GENERATE, parsed.options, streamed=True)
    if request.level("x-weir-events", ("chunks", "attempts"), "chunks") == "attempts":
        encoder = AttemptsEncoder(has_middleware=bool(call.table.middleware))
        return await stream(request, replace(call, reports_attempts=True), encoder)
    return await stream(request, call, NativeEncoder())


def error_response(problem: Problem) -> Response:
    body = event_of(Finish.failed(problem.failure))
    return Response(body, problem.status, problem.headers, "text/event-stream")


STREAM: Final = Endpoint(
    paths=("/v1/stream",),
    api="stream",
    respond=respond,
    summary="Stream an answer as Weir's own chunks",
    request_type=CHAT.request_type,
    answer_type=StreamChunk,
    example=CHAT.example,
    error_response=error_response,
    error_type=Finish,
)
