"""A Responses request, as the options of a call."""

from collections.abc import Iterable
from typing import Final, NamedTuple, TypeAlias

from adapters import (
    CallOptions,
    FailureCode,
    JsonObject,
    LlmError,
    Message,
    NativeFields,
    Omissions,
    ResponseFormat,
)
from adapters.toolkit import HINTS, invalid_request, offload
from app.api.body import convert, missing, note_unknown
from app.api.fields import effort_of, hints_in, other_fields, route_and_extra
from app.api.responses import summary
from app.api.responses.conversation import HistoryReader
from app.api.responses.echo import echo_of
from app.api.responses.events import Outline
from app.api.responses.shapes import ResponsesRequest, TextFormat, TextOptions
from app.api.responses.tools import Toolbox
from app.api.responses.turns import History, NewTurn, Turns

Items: TypeAlias = Iterable[tuple[int, JsonObject]]
"""Each with its position in `input`."""

_ONLY_IN_RESPONSES: Final = (
    "prompt",
    "max_tool_calls",
    "context_management",
    "moderation",
    "client_metadata",
)
_KNOWN: Final = frozenset(
    {*ResponsesRequest.__struct_fields__, *HINTS, *_ONLY_IN_RESPONSES, "conversation"}
)
_LOGPROBS: Final = "message.output_text.logprobs"
_INCLUDED_ON_ANY_ROUTE: Final = ("reasoning.encrypted_content", _LOGPROBS)


class ParsedResponses(NamedTuple):
    options: CallOptions
    toolbox: Toolbox
    stream: bool
    background: bool
    turn: NewTurn | None
    """None if nothing is to be kept."""
    items: list[JsonObject]
    """The whole conversation, with that of the earlier turns."""
    echo: JsonObject
    """The fields of the request that a response repeats."""


async def parse(body: JsonObject, turns: Turns, *, drop_unsupported: bool) -> ParsedResponses:
    if body.get("conversation"):
        message = "`conversation` is not supported. Send `previous_response_id` instead."
        raise LlmError.of(FailureCode.UNSUPPORTED_OPTION, message, "conversation")
    request = await offload(convert, body, ResponsesRequest)
    omissions, store = Omissions(drop_unsupported), request.store and turns.items.ttl_s > 0
    if request.background and not store:
        message = "`background` needs `store: true`, and a gateway whose `replay_ttl_ms` is not 0."
        raise invalid_request(message, "background")
    history, items = await conversation_of(request, turns, omissions)
    return await offload(_parsed, request, body, history, items, store, omissions)


async def conversation_of(
    request: ResponsesRequest, turns: Turns, omissions: Omissions
) -> tuple[History, Items]:
    """The earlier turns, and the new items."""
    previous = request.previous_response_id
    history = await turns.history(previous) if previous else History()
    if isinstance(request.input, str):
        return history, [(0, {"role": "user", "content": request.input})]
    return history, await turns.items.resolve(request.input, omissions)


def _parsed(
    request: ResponsesRequest,
    body: JsonObject,
    history: History,
    items: Items,
    store: bool,
    omissions: Omissions,
) -> ParsedResponses:
    toolbox, items = Toolbox(omissions), list(items)
    toolbox.declare(request.tools, "tools")
    messages = [Message.of("system", request.instructions)] if request.instructions else []
    messages += HistoryReader(toolbox, omissions).read(history.items, items)
    if not (items or history.items or "input" in body):
        raise missing("input")
    if not messages:
        raise invalid_request("`input` holds no message. Send at least one.", "input")
    tools, provider_tools, choice = toolbox.offer(request.tool_choice)
    if body.get("store") and not store:
        omissions.note("store")
    if request.max_output_tokens == 0:
        omissions.note("max_output_tokens")
    note_unknown(request.stream_options, ("include_usage",), "stream_options", omissions)
    text, native = request.text or TextOptions(), _native_fields(request, body)
    wants_logprobs = request.top_logprobs or _LOGPROBS in request.include
    options = CallOptions(
        **request.shared_options(),
        **route_and_extra(body, _KNOWN, omissions),
        messages=messages,
        tools=tools,
        provider_tools=provider_tools,
        tool_choice=choice,
        response_format=_response_format(text.format, body, omissions),
        max_tokens=request.max_output_tokens or None,
        logprobs=request.top_logprobs if wants_logprobs else None,
        reasoning_effort=effort_of(request.reasoning.effort) if request.reasoning else None,
        verbosity=text.verbosity,
        # Weir does the storing, so the provider is not asked to.
        hints={name: value for name, value in hints_in(body, omissions).items() if name != "store"},
        native=NativeFields("responses", native) if native else None,
        omissions=omissions,
    )
    new_items = [item for _, item in items]
    all_items = history.items + new_items
    if new_items and summary.is_trigger(new_items[-1]):
        options = summary.asking(options, new_items[-1])
    # Earlier turns that only a WebSocket remembers are kept as a part of this one.
    added = new_items if history.expiries_us else all_items
    turn = NewTurn(history.expiries_us, added, Outline() if request.stream else None)
    echo = echo_of(request, body) | {"store": store}
    return ParsedResponses(
        options,
        toolbox,
        request.stream,
        request.background,
        turn if store else None,
        all_items,
        echo,
    )


def _native_fields(request: ResponsesRequest, body: JsonObject) -> JsonObject:
    """What only a Responses route can honour. Values that ask for nothing are left out."""
    reasoning = other_fields(body.get("reasoning", {}), ("effort",))
    native = {name: body.get(name) for name in _ONLY_IN_RESPONSES} | {
        "reasoning": {name: value for name, value in reasoning.items() if value != "auto"},
        "text": other_fields(body.get("text", {}), TextOptions.__struct_fields__),
        "include": [name for name in request.include if name not in _INCLUDED_ON_ANY_ROUTE],
        "truncation": None if request.truncation == "disabled" else request.truncation,
    }
    return {name: value for name, value in native.items() if value not in (None, [], {})}


def _response_format(
    wanted: TextFormat | None, body: JsonObject, omissions: Omissions
) -> ResponseFormat | None:
    if wanted is None:
        return None
    note_unknown(body["text"]["format"], TextFormat.__struct_fields__, "text.format", omissions)
    if wanted.type != "json_schema":
        return ResponseFormat() if wanted.type == "json_object" else None
    if wanted.schema is None:
        raise missing("text.format.schema")
    return ResponseFormat(wanted.schema, wanted.name, wanted.description, wanted.strict)
