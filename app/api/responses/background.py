"""Responses with `background: true`: calls that write a log under their id, and need no client."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import Final

from fastapi import Request, Response

from adapters import JsonObject
from adapters.toolkit import invalid_request
from app.api.endpoint import ApiRequest
from app.api.errors import Problem
from app.api.json_response import json_response
from app.api.responses.answer import ResponseMaker, as_failed
from app.api.responses.encode import ResponsesEncoder
from app.api.responses.turns import KeptResponse, NewTurn, Turns, not_found
from app.api.resume.calls import LoggedStream
from app.api.resume.follow import follow, parse_event_id
from app.api.resume.key import IdempotencyKey
from app.api.resume.once import as_resumed
from app.call.call import Generation, now
from app.call.operations import Choices
from app.call.outcome import Outcome
from app.call.refusal import RefusalError
from app.gateway import Gateway
from app.kept.entries import LEASE_S, POLL_S, Head, LogName, Opening, packed
from app.kept.reader import LogLostError, LogReader
from app.kept.writer import CANCELLED, LogTerms, LogWriter
from app.store.expiring import StoreAwayError, secret_for

_DIED: Final = Problem.of(
    RefusalError("unavailable", "The replica that ran this response has died. Create it again.")
)


@dataclass(frozen=True)
class Responses:
    """The kept responses of one client key, wherever they run or ran."""

    gateway: Gateway
    key_name: str
    turns: Turns

    @classmethod
    def of(cls, gateway: Gateway, key_name: str) -> "Responses":
        return cls(
            gateway, key_name, Turns(gateway.storage.expiring, key_name, gateway.table.config)
        )

    def log_name(self, response_id: str) -> LogName:
        """An id is never used again, so its log has only one run."""
        return LogName(secret_for("background", self.key_name, response_id), "event")

    async def get(self, response_id: str) -> KeptResponse:
        kept = await self.turns.find(response_id)
        if _is_running(kept):
            head = await self.gateway.logs.head(self.log_name(response_id).head)
            # It may have ended since it was read.
            if head is None or head.is_complete:
                kept = await self.turns.find(response_id)
                # In an outage its replica could not renew the head, and may still have the end.
                is_overdue = not self.gateway.storage.expiring.was_away_within(LEASE_S)
                if kept and _is_running(kept) and is_overdue:
                    kept.response = as_failed(kept.response, _DIED)
        if kept is None:
            raise not_found(response_id)
        return kept

    async def cancel(self, response_id: str) -> KeptResponse:
        """Returns once the call has ended, or its replica is known to be dead."""
        kept = await self.get(response_id)
        if not kept.response.get("background"):
            raise invalid_request("Only a response with `background: true` can be cancelled.")
        if _is_running(kept):
            await self.gateway.logs.cancel(self.log_name(response_id))
        give_up = now() + 2 * LEASE_S
        while _is_running(kept):
            if now() > give_up:
                raise RefusalError("unavailable", "The response has not stopped. Try again.", 1)
            await asyncio.sleep(POLL_S)
            kept = await self.get(response_id)
        return kept

    async def delete(self, response_id: str) -> None:
        kept = await self.turns.find(response_id)
        if kept and kept.response.get("background"):
            await self.cancel(response_id)
            await self.gateway.logs.delete(self.log_name(response_id))
        if not await self.turns.delete(response_id):
            raise not_found(response_id)

    async def stream(self, http: Request, response_id: str, position: int) -> Response:
        """`Last-Event-ID` wins over the position, since a browser repeats its first URL."""
        if place := parse_event_id(http.headers.get("last-event-id", "")):
            position = place[1]
        logs = self.gateway.logs
        logs.check_room(self.gateway.table.config.max_calls_in_flight)
        try:
            return await follow(http, logs.reader(self.log_name(response_id), position, None), _cut)
        except LogLostError:
            raise not_found(response_id) from None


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
    responses, key = Responses.of(request.gateway, request.caller.name), request.idempotency_key
    logs, store = request.gateway.logs, request.gateway.storage.expiring
    call = await call.estimated()
    name, ttl_s = responses.log_name(maker.id), responses.turns.items.ttl_s
    first = maker.in_progress(call.destination.name, [])
    log = await logs.claim(name, LogTerms(ttl_s, resume_s=None))
    assert isinstance(log, LogWriter), "the id is new"
    await maker.keep(first)
    # Only a response that can be read is put under the key.
    if key and (holder := await _holder_of(key, request.gateway, maker.id, ttl_s)):
        await responses.turns.delete(maker.id)
        key.check(holder)
        return await _again(request, responses, holder.run, streamed)
    _BackgroundCall(maker, request, call, log).start()
    reader = logs.reader(name, 0, None)
    opening = await reader.opening()
    if not opening.is_stream:
        await responses.turns.delete(maker.id)
        await store.delete([name.head, name.segment(0), *([key.secret] if key else [])])
    elif not streamed:
        return json_response(first, headers=opening.headers)
    return await follow(request.http, reader, _cut)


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
    request: ApiRequest, responses: Responses, response_id: str, streamed: bool
) -> Response:
    if streamed:
        response = await responses.stream(request.http, response_id, 0)
    else:
        response = json_response((await responses.get(response_id)).response)
    return as_resumed(request, response)


def _is_running(kept: KeptResponse | None) -> bool:
    return kept is not None and kept.response["status"] == "in_progress"


def _cut(problem: Problem, reader: LogReader) -> bytes:
    return ResponsesEncoder.fail_after(reader.first_event, reader.position, problem)
