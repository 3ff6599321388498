"""A call's events, as a chat completions stream."""

from dataclasses import dataclass, field
from typing import ClassVar, Final

import msgspec

from adapters import (
    Answer,
    BlockEnd,
    BlockStart,
    FinishKind,
    JsonObject,
    MediaBlock,
    ReasoningDelta,
    TextDelta,
    ToolCallBlock,
    ToolCallDelta,
)
from app.api.chat import answer
from app.api.errors import Problem, openai_error
from app.api.receipt import receipt_of
from app.api.unknown import laid_over, unknown_in, valid_for_openai
from app.call.call import Generation
from app.call.events import AttemptChosen, CallEvent
from app.call.operations import Choices
from app.call.outcome import Answered
from app.call.records import CallRecord

_json: Final = msgspec.json.Encoder().encode
_FINISHED: Final = b'%b%b},"finish_reason":"%b"%b}]%b}\n\n'
_UNFINISHED: Final = b'},"finish_reason":null}]}\n\n'


@dataclass(slots=True)
class ChoiceState:
    head: bytes = b""
    """An event up to the inside of its delta. Encoding it once halves the cost of a delta."""
    refusals: set[int] = field(default_factory=set)
    call_numbers: dict[int, int] = field(default_factory=dict)
    calls_without_arguments: set[int] = field(default_factory=set)
    image_count: int = 0


class ChatEncoder:
    word_for_calls: ClassVar[str] = "tool_calls"

    def __init__(self, call: Generation, include_usage: bool) -> None:
        self._id = answer.completion_id(call.id)
        self._created = int(call.started_at)
        self._include_usage = include_usage
        self._choices = [ChoiceState() for _ in range(call.choices)]

    def encode(self, event: CallEvent, choice: int) -> bytes:
        state = self._choices[choice]
        if type(event) is TextDelta:
            if event.logprobs or event.index in state.refusals:
                return self._special_text(event, state)
            return b'%b"content":%b%b' % (state.head, _json(event.text), _UNFINISHED)
        if type(event) is ReasoningDelta:
            return b'%b"reasoning_content":%b%b' % (state.head, _json(event.text), _UNFINISHED)
        if type(event) is ToolCallDelta:
            return self.call_delta(event, state)
        if type(event) is AttemptChosen:
            return self._open(choice, event.target.name)
        if type(event) is BlockStart and event.refusal:
            state.refusals.add(event.index)
        elif type(event) is BlockEnd and type(event.block) is MediaBlock:
            return _image(event.block, state)
        elif type(event) is BlockEnd and type(event.block) is ToolCallBlock:
            return self._call_end(event.index, event.block, state)
        return b""

    def keep_alive(self) -> bytes:
        """The dialect has no such event, and its clients count a comment."""
        return b""

    async def finish(self, answered: Answered[Choices]) -> bytes:
        events, record = [], answered.record
        receipt = receipt_of(record)
        for state, (whole, _) in zip(self._choices, answered.result, strict=True):
            events += self._withheld_until_finish(state, whole)
            kind = whole.reason.kind
            is_call = kind is FinishKind.TOOL_CALLS
            word = (self.word_for_calls if is_call else answer.FINISH_WORDS[kind]).encode()
            unknown = unknown_in("chat", whole.unknown)
            delta, choice = _members(unknown.delta)[1:], _members(unknown.choice)
            top = _members(valid_for_openai(unknown.answer) | {"weir": receipt})
            events.append(_FINISHED % (state.head, delta, word, choice, top))
        if self._include_usage:
            envelope, usage = self._envelope(record.target), _json(answer.whole_usage(answered))
            events.append(b'%b,"choices":[],"usage":%b}\n\n' % (envelope, usage))
        return b"".join([*events, b"data: [DONE]\n\n"])

    def fail(self, problem: Problem, record: CallRecord) -> bytes:
        return error_event(problem, record)

    def calls_field(self, calls: list[JsonObject]) -> bytes:
        return b'"tool_calls":' + _json(calls) if calls else b""

    def _open(self, choice: int, model: str) -> bytes:
        """A failover can change a choice's model."""
        is_first, envelope = not self._choices[choice].head, self._envelope(model)
        for number in range(len(self._choices)) if is_first else [choice]:
            self._choices[number].head = b'%b,"choices":[{"index":%d,"delta":{' % (envelope, number)
        if not is_first:
            return b""
        # All at once, since SDKs must meet the choices in order.
        return b"".join([one.head + b'"role":"assistant"' + _UNFINISHED for one in self._choices])

    def _envelope(self, model: str) -> bytes:
        """An event up to its `choices`."""
        fields = {"id": self._id, "object": "chat.completion.chunk", "created": self._created}
        return b"data: " + _json(fields | {"model": model}).removesuffix(b"}")

    def _special_text(self, delta: TextDelta, state: ChoiceState) -> bytes:
        name = b"refusal" if delta.index in state.refusals else b"content"
        logprobs = _json(answer.logprobs_of(delta.logprobs))
        tail = b'},"logprobs":%b,"finish_reason":null}]}\n\n' % logprobs
        return b'%b"%b":%b%b' % (state.head, name, _json(delta.text), tail)

    def call_delta(self, delta: ToolCallDelta, state: ChoiceState) -> bytes:
        number = state.call_numbers.get(delta.index)
        function = {"arguments": delta.arguments_delta}
        call: JsonObject = {"index": number, "function": function}
        if number is None:
            state.call_numbers[delta.index] = number = len(state.call_numbers)
            state.calls_without_arguments.add(number)
            named = {"name": delta.name, **function}
            call = {"index": number, "id": delta.id, "type": "function", "function": named}
        if delta.arguments_delta.strip():
            state.calls_without_arguments.discard(number)
        return state.head + self.calls_field([call]) + _UNFINISHED

    def _call_end(self, index: int, call: ToolCallBlock, state: ChoiceState) -> bytes:
        unknown = answer.unknown_in_call(call)
        if not unknown or index not in state.call_numbers:
            return b""
        own = {"index": state.call_numbers[index], "function": {"arguments": ""}}
        written = self.calls_field([laid_over(unknown, own)])
        return state.head + written + _UNFINISHED if written else b""

    def _withheld_until_finish(self, state: ChoiceState, whole: Answer) -> list[bytes]:
        """`{}` would make a cut call look complete, and only the last attempt's details count."""
        is_whole = whole.reason.kind is FinishKind.TOOL_CALLS
        empty = sorted(state.calls_without_arguments) if is_whole else []
        details, annotations = answer.details_of(whole), answer.annotations_of(whole)
        fields = [
            self.calls_field([{"index": at, "function": {"arguments": "{}"}} for at in empty]),
            b'"reasoning_details":' + _json(details) if details else b"",
            b'"annotations":' + _json(annotations) if annotations else b"",
        ]
        return [state.head + one + _UNFINISHED for one in fields if one]


def error_event(problem: Problem, record: CallRecord) -> bytes:
    """Without `choices`, beside which some clients do not see the error."""
    return b"data: %b\n\n" % _json({"error": openai_error(problem), "weir": receipt_of(record)})


def _members(fields: JsonObject) -> bytes:
    """To go after the other members of an object."""
    return b"," + _json(fields)[1:-1] if fields else b""


def _image(block: MediaBlock, state: ChoiceState) -> bytes:
    if block.kind != "image":
        return b""
    image = answer.image_of(block, state.image_count)
    state.image_count += 1
    return b'%b"images":[%b]%b' % (state.head, _json(image), _UNFINISHED)
