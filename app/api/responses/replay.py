"""A stream made from a kept response whose own events were not logged."""

from contextlib import suppress
from copy import copy
from itertools import accumulate, pairwise
from typing import Final

import msgspec

from adapters import Delta, JsonObject, TextDelta, ToolCallDelta
from adapters.toolkit import invalid_request
from app.api.responses.answer import NO_USAGE
from app.api.responses.events import EventWriter, Outline, UnfinishedCall
from app.api.responses.items import (
    FunctionCall,
    Item,
    MessageItem,
    OutputText,
    OwnItem,
    ReasoningItem,
    Refusal,
    SummaryText,
)
from app.api.resume.calls import events_in

_RENUMBERED: Final = (
    "The first stream of this response had deltas that differ from its output, so its events "
    "cannot be made again. "
    "Leave out `starting_after`, or create responses with `background: true`."
)


def events_of(response: JsonObject, position: int, first: Outline | None = None) -> bytes:
    """From the event with the number `position` on, numbered as they were first sent."""
    events, outline = _stream(response, first or Outline())
    if first and outline != first:
        if position:
            raise invalid_request(_RENUMBERED, "starting_after")
        events, _ = _stream(response, Outline())
    return b"".join([event + b"\n\n" for event in events_in(events)[position:]])


def _stream(response: JsonObject, wanted: Outline) -> tuple[bytes, Outline]:
    """The events, and the outline that they have before the last one."""
    writer = EventWriter()
    unended = {"status": "in_progress", "completed_at": None, "incomplete_details": None}
    begun: JsonObject = response | unended | {"output": [], "usage": NO_USAGE}
    events = [
        writer.event(f"response.{name}", response=begun) for name in ("created", "in_progress")
    ]

    def add(event: bytes) -> None:
        events.append(event)
        while writer.next_number in wanted.keep_alives:
            events.append(writer.keep_alive(begun | {"output": writer.announced}))

    add(b"")
    delta_lengths = iter(wanted.delta_lengths)
    items: dict[int, Item | UnfinishedCall] = dict(enumerate(map(_typed, response["output"])))
    for item in (items | wanted.unfinished).values():
        lengths = next(delta_lengths, [])
        if isinstance(item, UnfinishedCall):
            add(writer.open(item.item))
            for delta in _argument_deltas("".join(item.arguments), lengths):
                add(writer.delta(delta))
            continue
        add(writer.open(item))
        for delta in _deltas(item, lengths):
            add(writer.delta(delta))
        add(writer.close(item, None))
    outline = copy(writer.outline)
    events.append(writer.event(f"response.{response['status']}", response=response))
    return b"".join(events), outline


def _deltas(item: Item, lengths: list[int]) -> list[Delta]:
    match item:
        case (
            MessageItem(content=[OutputText(text=text) | Refusal(refusal=text)])
            | ReasoningItem(summary=[SummaryText(text=text)])
        ):
            return [TextDelta(0, piece) for piece in _pieces(text, lengths)]
        case FunctionCall(arguments=text):
            return _argument_deltas(text, lengths)
    return []


def _argument_deltas(text: str, lengths: list[int]) -> list[Delta]:
    """An empty delta keeps a stream alive, and `ToolCallDelta` would leave it out."""
    return [
        ToolCallDelta(0, "", arguments_delta=piece) if piece else TextDelta(0, "")
        for piece in _pieces(text, lengths)
    ]


def _pieces(text: str, lengths: list[int]) -> list[str]:
    if sum(lengths) != len(text):
        return [text]
    return [text[start:end] for start, end in pairwise([0, *accumulate(lengths)])]


def _typed(item: JsonObject) -> Item:
    with suppress(msgspec.ValidationError):
        own: OwnItem = msgspec.convert(item, OwnItem)
        return own
    return item
