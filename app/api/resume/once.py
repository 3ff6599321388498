"""A request with an `Idempotency-Key` begins a call, or else joins the one that has the key."""

import secrets
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Final

from fastapi import Response
from msgspec.structs import replace

from adapters import LlmError
from app.api.encoder import Encoder, NumberingEncoder
from app.api.endpoint import ApiRequest
from app.api.errors import Problem
from app.api.outbox import Outbox
from app.api.resume.calls import LoggedBody, LoggedCall, LoggedStream
from app.api.resume.follow import LastWords, follow, parse_event_id
from app.api.resume.key import IdempotencyKey
from app.call.call import Call
from app.call.operations import Result
from app.call.outcome import Answered
from app.call.refusal import RefusalError
from app.dispatch.running import RunningCall
from app.kept.entries import Head, LogName
from app.kept.reader import LogLostError, LogReader
from app.kept.writer import LogTerms, LogWriter

_GONE: Final = (
    "There is nothing to resume: no call with this `Idempotency-Key` and `Last-Event-ID` is kept. "
    "Send the request again without `Last-Event-ID`, and discard what came before."
)


async def whole_once(
    request: ApiRequest,
    key: IdempotencyKey,
    call: Call[Any, Result],
    answer_of: Callable[[Answered[Result]], Awaitable[object]],
) -> Response:
    return await _once(request, key, call, partial(LoggedBody, answer_of), None)


async def stream_once(
    request: ApiRequest, key: IdempotencyKey, call: Call[Any, Result], encoder: Encoder[Result]
) -> Response:
    last_words = partial(_last_words, encoder, call)
    if event_id := request.headers.get("last-event-id"):
        return await _resume(request, key, event_id, last_words)
    return await _once(request, key, call, partial(LoggedStream, encoder), last_words)


def as_resumed(request: ApiRequest, response: Response) -> Response:
    """Marks and counts the answer of a call that an earlier request began."""
    response.headers["x-weir-resumed"] = "true"
    request.gateway.metrics.resumes.inc()
    return response


async def holder_if_unrouted(
    request: ApiRequest, key: IdempotencyKey, call: Call[Any, Any]
) -> Head | None:
    """A model that no route serves takes no key, but its answer may be kept from before."""
    try:
        _ = call.destination
    except LlmError:
        if holder := await request.gateway.logs.head(key.secret):
            return holder
        raise
    return None


async def _once(
    request: ApiRequest,
    key: IdempotencyKey,
    call: Call[Any, Result],
    logged: Callable[[ApiRequest, Call[Any, Result], LogWriter], LoggedCall[Result]],
    last_words: LastWords | None,
) -> Response:
    logs, config = request.gateway.logs, call.table.config
    call = await call.estimated()
    terms = LogTerms(config.replay_ttl_ms / 1000, config.resume_ms / 1000)
    name = LogName(key.secret, secrets.token_hex(6), key.fingerprint)
    claimed = await holder_if_unrouted(request, key, call) or await logs.claim(name, terms)
    if isinstance(claimed, Head):
        key.check(claimed)
        return await _join(
            request, LogName(key.secret, claimed.run, key.fingerprint), 0, last_words
        )
    logged(request, call, claimed).start()
    reader = logs.reader(name, 0, terms.resume_s)
    return await follow(request.http, reader, last_words, _takes_only_data(request))


async def _resume(
    request: ApiRequest, key: IdempotencyKey, event_id: str, last_words: LastWords
) -> Response:
    if head := await request.gateway.logs.head(key.secret):
        key.check(head)
    if (place := parse_event_id(event_id)) is None:
        raise RefusalError("not_found", _GONE)
    run, position = place
    try:
        return await _join(request, LogName(key.secret, run, key.fingerprint), position, last_words)
    except LogLostError:
        raise RefusalError("not_found", _GONE) from None


async def _join(
    request: ApiRequest, name: LogName, position: int, last_words: LastWords | None
) -> Response:
    gateway, config = request.gateway, request.gateway.table.config
    gateway.logs.check_room(config.max_calls_in_flight)
    reader = gateway.logs.reader(name, position, config.resume_ms / 1000)
    response = await follow(request.http, reader, last_words, _takes_only_data(request))
    return as_resumed(request, response)


def _takes_only_data(request: ApiRequest) -> bool:
    """Google's SDKs, which all send this header, fail on an `id` line. Other clients get one."""
    return request.endpoint.streams_only_data and "x-goog-api-client" in request.headers


def _last_words(
    encoder: Encoder[Result], call: Call[Any, Result], problem: Problem, reader: LogReader
) -> bytes:
    if isinstance(encoder, NumberingEncoder):
        return encoder.fail_after(reader.first_event, reader.position, problem)
    record = RunningCall(call, Outbox(encoder)).record(problem.failure)
    # Only the worker that made the attempts knew all that was dropped.
    return encoder.fail(problem, replace(record, dropped=()))
