"""Runs a call through the pipeline, and answers its request: whole, or as a stream."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Generic

from fastapi import Response
from fastapi.responses import StreamingResponse

from adapters import LlmError
from app.api.connection import CLIENT_LEFT, DisconnectWatch
from app.api.encoder import Encoder
from app.api.endpoint import ApiRequest
from app.api.errors import Problem
from app.api.headers import call_headers, failure_response
from app.api.outbox import Outbox
from app.api.resume.once import stream_once, whole_once
from app.api.streaming import SSE_HEADERS, LiveResponse, keep_alive
from app.api.whole_body import WholeBody
from app.call.call import Call
from app.call.events import CallEvent
from app.call.operations import Result
from app.call.outcome import Answered, Failed, Outcome
from app.call.refusal import RefusalError
from app.dispatch.running import RunningCall


async def whole(
    request: ApiRequest,
    call: Call[Any, Result],
    answer_of: Callable[[Answered[Result]], Awaitable[object]],
) -> Response:
    """`answer_of` gives what `WholeBody.of` takes."""
    if key := request.idempotency_key:
        return await whole_once(request, key, call, answer_of)
    sink = _WholeSink(answer_of)
    running = RunningCall(await call.estimated(), sink)
    with DisconnectWatch(request.http.scope, request.http.receive, running):
        outcome = await request.gateway.pipeline.run(running)
    if isinstance(outcome, Failed):
        return failure_response(request, running, outcome)
    body, headers = sink.body, call_headers(running, outcome)
    if isinstance(body.content, bytes):
        return Response(body.content, 200, headers, body.media_type)
    return StreamingResponse(body.content, 200, headers, body.media_type)


async def stream(
    request: ApiRequest, call: Call[Any, Result], encoder: Encoder[Result]
) -> Response:
    """Holds the response back until there is output, so that a failure keeps its status."""
    if key := request.idempotency_key:
        return await stream_once(request, key, call, encoder)
    outbox = Outbox(encoder, request.endpoint.streams_only_data)
    running = RunningCall(await call.estimated(), outbox)
    task = asyncio.create_task(_run_streamed(request, running, outbox))
    keepalive_s = call.table.config.keepalive_ms / 1000
    outbox.wait_at_most(keepalive_s)
    try:
        with DisconnectWatch(request.http.scope, request.http.receive, running):
            in_time = await outbox.wait()
    except asyncio.CancelledError:
        running.abort(CLIENT_LEFT)
        raise
    if not outbox.closed:
        if not in_time:
            outbox.write(keep_alive(outbox).encode())
        return LiveResponse(running, task, outbox, call_headers(running), keepalive_s)
    outcome = await task
    if isinstance(outcome, Problem):
        response = request.endpoint.error_response(outcome)
        response.headers["x-request-id"] = request.id
        return response
    if isinstance(outcome, Failed) and not outbox.has_output:
        return failure_response(request, running, outcome)
    headers = call_headers(running, outcome) | SSE_HEADERS
    return Response(outbox.take(), 200, headers, "text/event-stream")


async def _run_streamed(
    request: ApiRequest, running: RunningCall[Result], outbox: Outbox[Result]
) -> Outcome[Result] | Problem:
    """A refusal can come after the stream has begun, so it goes into the outbox too."""
    try:
        return await request.gateway.pipeline.run(running)
    except (LlmError, RefusalError) as error:
        problem = request.refuse(error)
        outbox.fail(problem, running.record(problem.failure))
        return problem
    finally:
        outbox.close()


class _WholeSink(Generic[Result]):
    """The sink of an answer that is sent whole. No event concerns it."""

    full = False
    body: WholeBody

    def __init__(self, answer_of: Callable[[Answered[Result]], Awaitable[object]]) -> None:
        self._answer_of = answer_of

    async def prepare(self, answered: Answered[Result]) -> None:
        self.body = WholeBody.of(await self._answer_of(answered))

    def send(self, event: CallEvent, choice: int) -> None: ...

    async def drain(self) -> None: ...

    def mute(self) -> None: ...

    def end(self, outcome: Outcome[Result]) -> None: ...
