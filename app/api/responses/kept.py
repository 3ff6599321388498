"""What a client can do with a response that is kept: get, stream, cancel or delete it."""

import asyncio
from typing import Final

from fastapi import Request, Response

from adapters.toolkit import invalid_request
from app.api.errors import Problem
from app.api.responses.answer import as_failed
from app.api.responses.encode import ResponsesEncoder
from app.api.responses.turns import KeptResponse, Turns, not_found
from app.api.resume.follow import follow, parse_event_id
from app.call.call import now
from app.call.refusal import RefusalError
from app.gateway import Gateway
from app.kept.entries import LEASE_S, POLL_S, LogName
from app.kept.reader import LogLostError, LogReader
from app.store.expiring import secret_for

_DIED: Final = Problem.of(
    RefusalError("unavailable", "The replica that ran this response has died. Create it again.")
)


class Responses:
    """The kept responses of one client key, wherever they run or ran."""

    def __init__(self, gateway: Gateway, key_name: str) -> None:
        self.gateway = gateway
        self.key_name = key_name
        self.turns = Turns(gateway.storage.expiring, key_name, gateway.table.config)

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
            reader = logs.reader(self.log_name(response_id), position, None)
            return await follow(http, reader, last_words)
        except LogLostError:
            raise not_found(response_id) from None


def _is_running(kept: KeptResponse | None) -> bool:
    return kept is not None and kept.response["status"] == "in_progress"


def last_words(problem: Problem, reader: LogReader) -> bytes:
    return ResponsesEncoder.fail_after(reader.first_event, reader.position, problem)
