"""Responses with `background: true`: calls that write a log under their id, and need no client."""

import asyncio
from contextlib import suppress

from fastapi import Response

from adapters import JsonObject
from app.api.endpoint import ApiRequest
from app.api.errors import Problem
from app.api.json_response import json_response
from app.api.responses.answer import ResponseMaker
from app.api.responses.encode import ResponsesEncoder
from app.api.responses.kept import Responses, last_words
from app.api.responses.turns import NewTurn, Turns
from app.api.resume.calls import LoggedStream
from app.api.resume.follow import follow
from app.api.resume.key import IdempotencyKey
from app.api.resume.once import as_resumed, holder_if_unrouted
from app.call.call import Generation, now
from app.call.operations import Choices
from app.call.outcome import Outcome
from app.call.refusal import RefusalError
from app.gateway import Gateway
from app.kept.entries import POLL_S, Head, Opening, packed
from app.kept.writer import CANCELLED, LogTerms, LogWriter
from app.store.expiring import StoreAwayError


class _BackgroundCall(LoggedStream[Choices]):
    def __init__(
        self, maker: ResponseMaker, request: ApiRequest, call: Generation, log: LogWriter
    ) -> None:
        super().__init__(ResponsesEncoder(maker), request, call, log)
        self._maker = maker

    def _admitted(self) -> None:
        self._write(self._encoder.keep_alive())

    async def _ending(self, outcome: Outcome[Choices] | Problem) -> tuple[Opening, list[bytes]]:
        end = await super()._ending(outcome)
        if failure := self._maker.failure:
            if self._log.stopped_for == CANCELLED:
                failure = failure | {"status": "cancelled", "error": None}
            with suppress(StoreAwayError):
                await self._maker.keep(failure)
        return end


async def begin(
    request: ApiRequest, call: Generation, maker: ResponseMaker, *, streamed: bool
) -> Response:
    """Returns once the call is let in, so a refusal keeps its status."""
    responses, key = Responses(request.gateway, request.caller.name), request.idempotency_key
    logs, store = request.gateway.logs, request.gateway.storage.expiring
    if key and (holder := await holder_if_unrouted(request, key, call)):
        return await _again(request, responses, key, holder, streamed)
    call = await call.estimated()
    name, ttl_s = responses.log_name(maker.id), responses.turns.items.ttl_s
    first = maker.in_progress(call.destination.name, [])
    log = await logs.claim(name, LogTerms(ttl_s, resume_s=None))
    assert isinstance(log, LogWriter), "the id is new"
    await maker.keep(first)
    # Only a response that can be read is put under the key.
    if key and (holder := await _holder_of(key, request.gateway, maker.id, ttl_s)):
        await responses.turns.delete(maker.id)
        return await _again(request, responses, key, holder, streamed)
    _BackgroundCall(maker, request, call, log).start()
    reader = logs.reader(name, 0, None)
    opening = await reader.opening()
    if not opening.is_stream:
        await responses.turns.delete(maker.id)
        await store.delete([name.head, name.segment(0), *([key.secret] if key else [])])
    elif not streamed:
        return json_response(first, headers=opening.headers)
    return await follow(request.http, reader, last_words)


async def keep(gateway: Gateway, turns: Turns, turn: NewTurn, response: JsonObject) -> None:
    """No client has a response that has ended, so it waits for the database.

    Meanwhile its call still counts against `max_calls_in_flight` and the budget of memory.
    """
    give_up = now() + (0 if response["status"] == "in_progress" else turns.items.ttl_s)
    while True:
        try:
            return await turns.keep(turn, response)
        except StoreAwayError:
            while gateway.storage.expiring.is_away:
                if now() >= give_up or gateway.pipeline.has_drained:
                    raise
                await asyncio.sleep(POLL_S)


async def _holder_of(
    key: IdempotencyKey, gateway: Gateway, response_id: str, ttl_s: float
) -> Head | None:
    """Its `run` is the id of the response that has the key. If none has, this one gets it."""
    head = Head(response_id, key.fingerprint, is_complete=True)
    entry = await gateway.storage.expiring.claim(key.secret, packed(head, ttl_s))
    return Head.of(entry) if entry else None


async def _again(
    request: ApiRequest, responses: Responses, key: IdempotencyKey, holder: Head, streamed: bool
) -> Response:
    key.check(holder)
    response_id = holder.run
    if not await responses.turns.find(response_id):
        cause = "The response with this `Idempotency-Key` was deleted or evicted."
        raise RefusalError("not_found", f"{cause} Use a new key to create another.")
    if streamed:
        response = await responses.stream(request.http, response_id, 0)
    else:
        response = json_response((await responses.get(response_id)).response)
    return as_resumed(request, response)
