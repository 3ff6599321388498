"""What one WebSocket remembers: the latest response of each lane, if it was not stored."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Final, NamedTuple

import msgspec
from fastapi import Response
from msgspec.structs import replace

from adapters import CallOptions, JsonObject
from adapters.toolkit import offload
from app.api.body import convert
from app.api.endpoint import ApiRequest
from app.api.memory import Share, current_share
from app.api.respond import stream
from app.api.responses.answer import ResponseMaker
from app.api.responses.echo import echo_of
from app.api.responses.encode import ResponsesEncoder
from app.api.responses.items import ItemMaker
from app.api.responses.parse import conversation_of, parse
from app.api.responses.replay import events_of
from app.api.responses.shapes import ResponsesRequest
from app.api.responses.tools import Toolbox
from app.api.responses.turns import History, Turns
from app.call.operations import GENERATE
from app.call.refusal import RefusalError

MAX_LANES: Final = 16
_OF_THE_SOCKET: Final = ("type", "stream_id", "generate", "stream", "background")
_ITEMS: Final = msgspec.json.Decoder(list[JsonObject])


class _Remembered(NamedTuple):
    response_id: str
    conversation: bytes
    release: Callable[[], None]


class Session:
    def __init__(self) -> None:
        self._latest: dict[str | None, _Remembered] = {}

    async def respond(self, lane: str | None, request: ApiRequest) -> Response:
        sent = await request.read_json()
        body = {name: value for name, value in sent.items() if name not in _OF_THE_SOCKET}
        turns = _SessionTurns(self, request)
        if sent.get("generate") is False:
            return await self._prepare(lane, request, body, turns)
        parsed = await parse(
            body | {"stream": True}, turns, drop_unsupported=request.drops_unsupported
        )
        if sent.get("background"):
            parsed.options.omissions.note("background")
        call = request.call(GENERATE, parsed.options, streamed=True)
        keep: Callable[[JsonObject], Awaitable[None]]
        if parsed.turn:
            keep = partial(turns.keep, parsed.turn)
        else:
            call = replace(call, keeps_reasoning=False)
            keep = partial(self._remember, lane, parsed.items)
        maker = ResponseMaker(call, ItemMaker(parsed.toolbox), parsed.echo, keep)
        outline = parsed.turn.outline if parsed.turn else None
        return await stream(request, call, ResponsesEncoder(maker, outline))

    def conversation(self, response_id: str) -> bytes | None:
        found = (one for one in self._latest.values() if one.response_id == response_id)
        return next((one.conversation for one in found), None)

    def note_failure(self, lane: str | None, previous_response_id: object) -> None:
        """A fork that fails in another lane leaves its parent, whose own lane may go on."""
        if lane in self._latest and self._latest[lane].response_id == previous_response_id:
            self._forget(lane)

    def close(self) -> None:
        for lane in list(self._latest):
            self._forget(lane)

    def _forget(self, lane: str | None) -> None:
        self._latest.pop(lane).release()

    async def _prepare(
        self, lane: str | None, request: ApiRequest, body: JsonObject, turns: Turns
    ) -> Response:
        """Codex opens a conversation so. No model is asked, and nothing is stored."""
        asked = await offload(convert, body, ResponsesRequest)
        options = CallOptions(provider="", model=asked.model, messages=[])
        call = request.call(GENERATE, options)
        if not request.caller.may_reach(call.destination):
            message = f"This key may not use {call.destination.name!r}."
            raise RefusalError("permission_denied", message)
        history, items = await conversation_of(asked, turns, options.omissions)
        toolbox = Toolbox(options.omissions)
        await offload(toolbox.declare, asked.tools, "tools")
        echo = await offload(echo_of, asked, body) | {"store": False}
        begun = ResponseMaker(call, ItemMaker(toolbox), echo, None).in_progress(asked.model, [])
        response = begun | {"status": "completed", "completed_at": begun["created_at"]}
        await self._remember(lane, [*history.items, *(item for _, item in items)], response)
        return Response(events_of(response, 0), media_type="text/event-stream")

    async def _remember(
        self, lane: str | None, items: list[JsonObject], response: JsonObject
    ) -> None:
        """When memory is short it does not. The client is then told to send everything again."""
        conversation = await offload(msgspec.json.encode, [*items, *response["output"]])
        if lane in self._latest:
            self._forget(lane)
        elif len(self._latest) >= MAX_LANES:
            self._forget(next(iter(self._latest)))
        share = Share(current_share().budget, current_share().config)
        with share, suppress(RefusalError):
            # Half of the budget stays free for requests.
            share.check_room(share.budget.used_bytes + len(conversation))
            share.take(len(conversation))
            self._latest[lane] = _Remembered(response["id"], conversation, share.hold())


class _SessionTurns(Turns):
    def __init__(self, session: Session, request: ApiRequest) -> None:
        gateway = request.gateway
        super().__init__(gateway.storage.expiring, request.caller.name, gateway.table.config)
        self._session = session

    async def history(self, response_id: str) -> History:
        if (conversation := self._session.conversation(response_id)) is None:
            return await super().history(response_id)
        self.items.make_room(len(conversation))
        return History(await offload(_ITEMS.decode, conversation))
