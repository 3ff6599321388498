"""A call's events, as a `streamGenerateContent` stream."""

from typing import Final

import msgspec
from msgspec.structs import replace

from adapters import (
    Answer,
    BlockEnd,
    JsonObject,
    ReasoningBlock,
    ReasoningDelta,
    TextBlock,
    TextDelta,
)
from app.api.envelope import Envelope, is_signed
from app.api.errors import Problem
from app.api.google.answer import ending, part_of
from app.api.google.errors import error_of
from app.api.google.signatures import signature_of
from app.api.receipt import receipt_of
from app.call.call import Generation
from app.call.events import AttemptChosen, AttemptDiscarded, CallEvent
from app.call.operations import Choices
from app.call.outcome import Answered
from app.call.records import CallRecord

_json: Final = msgspec.json.Encoder().encode
_HEAD: Final = b'data: {"candidates":[{"content":{"role":"model","parts":['
_TAIL: Final = b']},"index":%d}],"modelVersion":%b,"responseId":%b}\n\n'


class GoogleEncoder:
    """Clients run a function call as soon as they have it, so calls go in the last event."""

    def __init__(self, call: Generation, shows_thoughts: bool) -> None:
        self._id = call.id
        self._shows_thoughts = shows_thoughts
        self._tails = [b""] * call.choices
        """For each candidate, what follows an event's one part."""
        self._last_thoughts = [0] * call.choices
        self._muddled: set[int] = set()
        """The candidates whose parts do not show which signature belongs to which thought."""

    def encode(self, event: CallEvent, choice: int) -> bytes:
        tail = self._tails[choice]
        if type(event) is TextDelta:
            return b'%b{"text":%b}%b' % (_HEAD, _json(event.text), tail)
        if type(event) is ReasoningDelta and self._shows_thoughts:
            self._last_thoughts[choice] = event.index
            return b'%b{"text":%b,"thought":true}%b' % (_HEAD, _json(event.text), tail)
        if type(event) is AttemptChosen:
            self._tails[choice] = _TAIL % (choice, _json(event.target.name), _json(self._id))
        elif type(event) is AttemptDiscarded:
            self._muddled.add(choice)
        elif type(event) is BlockEnd:
            if type(event.block) is ReasoningBlock and event.index < self._last_thoughts[choice]:
                self._muddled.add(choice)
            unsent = replace(event.block, replay_state=event.replay_state)
            if isinstance(unsent, TextBlock | ReasoningBlock):
                unsent = replace(unsent, text="")
            if part := part_of(unsent, self._shows_thoughts):
                return _HEAD + _json(part) + tail
        return b""

    def keep_alive(self) -> bytes:
        """An event without a part would make SDKs forget the turn."""
        return b""

    async def finish(self, answered: Answered[Choices]) -> bytes:
        unsent = [self._true_thoughts(one.answer, at) for at, one in enumerate(answered.result)]
        return b"data: %b\n\n" % _json(ending(answered, unsent))

    def fail(self, problem: Problem, record: CallRecord) -> bytes:
        """Twice: the SDK in Gemini CLI overlooks an error in an event, but not one outside any."""
        error = _json({"error": error_of(problem), "weir": receipt_of(record)})
        return b"data: %b\n\n%b\n\n" % (error, error)

    def _true_thoughts(self, answer: Answer, choice: int) -> list[JsonObject]:
        """When they come back, they replace those that were shown. A function call has them too."""
        if not self._shows_thoughts or choice not in self._muddled or answer.tool_calls:
            return []
        thoughts = [block for block in answer.blocks if type(block) is ReasoningBlock]
        if not any(is_signed(thought.replay_state) for thought in thoughts):
            return []
        signature = signature_of(Envelope(reasoning=thoughts))
        return [{"text": "", "thought": True, "thoughtSignature": signature}]
