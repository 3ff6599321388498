"""The numbered events of a Responses stream, for one item at a time."""

from typing import Final

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from adapters import AnswerBlock, Delta, JsonObject, TextDelta, ToolCallDelta
from app.api.responses.items import (
    CustomCall,
    FunctionCall,
    Item,
    MessageItem,
    OutputText,
    ReasoningItem,
    Refusal,
    SearchCall,
    SummaryText,
    logprobs_of,
)
from app.api.unknown import with_unknown

_json: Final = msgspec.json.Encoder().encode


class UnfinishedCall(Struct):
    """A tool call that was announced and is not done. If it was cut, the response lacks it."""

    item: FunctionCall | CustomCall | SearchCall
    arguments: list[str] = []


class Outline(Struct):
    """How a response was cut into events. With the response, it gives the same events again."""

    delta_lengths: list[list[int]] = []
    """For each output item."""
    keep_alives: set[int] = set()
    """The numbers of those that are no delta."""
    last_number: int = -1
    """Of the latest event that is no delta."""
    unfinished: dict[int, UnfinishedCall] = {}
    """By `output_index`."""


class EventWriter:
    def __init__(self, first_number: int = 0, outline: Outline | None = None) -> None:
        self.outline = outline or Outline()
        self._delta_lengths: list[int] = []
        self.output: list[Item] = []
        """The items that are done, each at its `output_index`."""
        self._open_id = ""
        self._open_item: Item | None = None
        self._sequence_number = first_number - 1
        self._output_index = -1
        self._place: JsonObject = {}
        """The fields by which an event names the open item, and its part."""
        self._delta_head = b""
        """A delta event up to its own fields, encoded once for all the deltas of an item."""
        self._has_logprobs = False
        self._has_arguments = False

    @property
    def takes_deltas(self) -> bool:
        return self._open_item is not None and bool(self._delta_head)

    @property
    def announced(self) -> list[Item]:
        return [*self.output, self._open_item] if self._open_item else self.output

    @property
    def next_number(self) -> int:
        return self._sequence_number + 1

    def keep_alive(self, response: JsonObject) -> bytes:
        self.outline.keep_alives.add(self.next_number)
        return self.event("response.in_progress", response=response)

    def event(self, event_type: str, **fields: object) -> bytes:
        self.outline.last_number = self._sequence_number = self.next_number
        event = {"type": event_type, "sequence_number": self._sequence_number, **fields}
        return b"event: %b\ndata: %b\n\n" % (event_type.encode(), _json(event))

    def open(self, item: Item) -> bytes:
        """Announces `item` without its content."""
        if len(self.output) == self._output_index:
            # The item before was cut. An empty one takes its place, which no client can run.
            self.output.append(ReasoningItem(self._open_id, [], status="incomplete"))
        self._output_index += 1
        self._delta_lengths = []
        self.outline.delta_lengths.append(self._delta_lengths)
        self._delta_head, self._has_logprobs, self._has_arguments = b"", False, False
        at = self._output_index
        self._open_item = _emptied(item)
        events = self.event("response.output_item.added", output_index=at, item=self._open_item)
        if isinstance(item, dict):
            return events
        if isinstance(item, FunctionCall | CustomCall | SearchCall):
            self.outline.unfinished[at] = UnfinishedCall(item)
        self._open_id = item.id
        self._place = {"item_id": item.id, "output_index": at}
        match item:
            case MessageItem(content=[OutputText()]):
                self._has_logprobs = True
                self._expect("response.output_text.delta", content_index=0)
                events += self._of_item("response.content_part.added", part=OutputText("", [], []))
            case MessageItem():
                self._expect("response.refusal.delta", content_index=0)
                events += self._of_item("response.content_part.added", part=Refusal(""))
            case ReasoningItem(summary=[_]):
                self._expect("response.reasoning_summary_text.delta", summary_index=0)
                part = SummaryText("")
                events += self._of_item("response.reasoning_summary_part.added", part=part)
            case FunctionCall():
                self._expect("response.function_call_arguments.delta")
        return events

    def text(self, text: str) -> bytes:
        self._sequence_number = number = self._sequence_number + 1
        self._delta_lengths.append(len(text))
        return b'%b%d,"delta":%b}\n\n' % (self._delta_head, number, _json(text))

    def delta(self, delta: Delta) -> bytes:
        if isinstance(delta, ToolCallDelta):
            arguments = delta.arguments_delta
            self._has_arguments = self._has_arguments or bool(arguments.strip())
            # A custom tool's input is inside the arguments, and is known when they are whole.
            if not (arguments and self._delta_head):
                return b""
            self.outline.unfinished[self._output_index].arguments.append(arguments)
            return self.text(arguments)
        if isinstance(delta, TextDelta) and delta.logprobs and self._has_logprobs:
            logprobs = logprobs_of(delta.logprobs)
            self._delta_lengths.append(len(delta.text))
            return self._of_item("response.output_text.delta", delta=delta.text, logprobs=logprobs)
        return self.text(delta.text)

    def close(self, item: Item, block: AnswerBlock | None) -> bytes:
        """`item` gets the unknown fields of `block`."""
        events = self._close_content(item)
        item = with_unknown(item, "responses", block)
        self.output.append(item)
        self._open_item = None
        self.outline.unfinished.pop(self._output_index, None)
        done = self.event("response.output_item.done", output_index=self._output_index, item=item)
        return b"".join([*events, done])

    def _close_content(self, item: Item) -> list[bytes]:
        event = self._of_item
        match item:
            case MessageItem(content=[OutputText() as said]):
                cited = "response.output_text.annotation.added"
                return [
                    *[
                        event(cited, annotation_index=index, annotation=annotation)
                        for index, annotation in enumerate(said.annotations)
                    ],
                    event("response.output_text.done", text=said.text, logprobs=said.logprobs),
                    event("response.content_part.done", part=said),
                ]
            case MessageItem(content=[Refusal() as refused]):
                return [
                    event("response.refusal.done", refusal=refused.refusal),
                    event("response.content_part.done", part=refused),
                ]
            case ReasoningItem(summary=[summary]):
                return [
                    event("response.reasoning_summary_text.done", text=summary.text),
                    event("response.reasoning_summary_part.done", part=summary),
                ]
            case FunctionCall(name=name, arguments=arguments):
                return [
                    b"" if self._has_arguments else self.text(arguments),
                    event("response.function_call_arguments.done", name=name, arguments=arguments),
                ]
            case CustomCall():
                return [
                    event("response.custom_tool_call_input.delta", delta=item.input),
                    event("response.custom_tool_call_input.done", input=item.input),
                ]
        return []

    def _of_item(self, event_type: str, **fields: object) -> bytes:
        return self.event(event_type, **self._place, **fields)

    def _expect(self, delta_type: str, **part: int) -> None:
        self._place |= part
        fields = {"type": delta_type, **self._place}
        if self._has_logprobs:
            fields["logprobs"] = []
        head = _json(fields).removesuffix(b"}")
        self._delta_head = b'event: %b\ndata: %b,"sequence_number":' % (delta_type.encode(), head)


def _emptied(item: Item) -> Item:
    match item:
        case MessageItem():
            return replace(item, status="in_progress", content=[])
        case ReasoningItem():
            return ReasoningItem(item.id, [])
        case FunctionCall():
            return replace(item, status="in_progress", arguments="")
        case CustomCall():
            return replace(item, status="in_progress", input="")
        case SearchCall():
            return replace(item, status="in_progress", arguments={})
        case {"type": "image_generation_call"}:
            return {**item, "status": "in_progress", "result": None}
    return item
