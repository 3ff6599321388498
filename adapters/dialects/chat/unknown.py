"""The fields of a chat completions stream that Weir does not read.

An event is first held against the fields that most streams have, which is cheap. Only one that
has others is read in full.
"""

from collections.abc import Callable
from typing import Any, Final

import msgspec
from msgspec import Raw, Struct

from adapters.contract.chunks import UnknownFields
from adapters.contract.messages import JsonObject
from adapters.contract.writer import BlockWriter
from adapters.dialects.chat.shapes import WireDelta, WireFunction, WireToolCall
from adapters.http.json import JSON_ERRORS
from adapters.http.unknown import UnknownCollector, read_object, unknown_of

# `obfuscation` and `p` are padding. `message`, `text`, `channel` and `token_id` describe one delta.
_CHUNK: Final = {"id", "object", "created", "model", "choices", "usage", "error"}
_CHUNK.update(("weir", "obfuscation", "p"))
_CHOICE: Final = {"index", "delta", "finish_reason", "logprobs", "usage", "message", "text"}
_DELTA: Final = {*WireDelta.__struct_fields__, "role", "channel", "token_id"}
_CALL: Final = {*WireToolCall.__struct_fields__, "type"}
_FUNCTION: Final = set(WireFunction.__struct_fields__)
_USAGE: Final = {"prompt_tokens", "completion_tokens", "total_tokens", "cost"}
_USAGE.update(("prompt_tokens_details", "completion_tokens_details"))
# Most chunks repeat these, so only the last are read.
_REPEATED: Final = ("system_fingerprint", "service_tier", "provider")
_OFTEN_NULL: Final = ("native_finish_reason", "stop_reason", "matched_stop", "token_ids")


def _having_only(names: set[str], **read: Any) -> type[Struct]:
    types = dict.fromkeys(sorted(names), Raw) | read
    fields = [(name, field_type, None) for name, field_type in types.items()]
    return msgspec.defstruct("Usual", fields, forbid_unknown_fields=True, gc=False)


_USUAL_CALL: Final[Any] = _having_only(_CALL, function=_having_only(_FUNCTION))
_USUAL_DELTA: Final[Any] = _having_only(_DELTA, tool_calls=list[_USUAL_CALL] | None)
_USUAL_CHOICE: Final[Any] = _having_only(_CHOICE, delta=_USUAL_DELTA, **dict.fromkeys(_OFTEN_NULL))
_USUAL_CHUNK: Final[msgspec.json.Decoder[Any]] = msgspec.json.Decoder(
    _having_only(_CHUNK, choices=list[_USUAL_CHOICE], usage=Any, **dict.fromkeys(_REPEATED, Any))
)


class UnknownReader(UnknownCollector):
    def __init__(self, out: BlockWriter, on_calls: Callable[[list[JsonObject]], None]) -> None:
        """`on_calls` is given the unknown fields of each tool call in a delta."""
        super().__init__(out, "chat")
        self._on_calls = on_calls
        self.has_pieces = False
        """The event that was read last has pieces of a field, which the next may continue."""
        self._repeated: JsonObject = {}
        self._usage: object = None

    def read(self, event: bytes) -> None:
        try:
            usual = _USUAL_CHUNK.decode(event)
        except JSON_ERRORS:
            self.has_pieces = self._read_all(read_object(event))
            return
        self.has_pieces = False
        self._usage = usual.usage or self._usage
        for name in _REPEATED:
            if value := getattr(usual, name):
                self._repeated[name] = value

    def fields(self) -> UnknownFields | None:
        self.replace("answer", self._repeated, _CHUNK)
        self.replace("usage", self._usage, _USAGE)
        return super().fields()

    def _read_all(self, chunk: JsonObject) -> bool:
        self.replace("answer", chunk, _CHUNK)
        self._usage = chunk.get("usage") or self._usage
        if not chunk.get("choices"):
            return False
        choice = chunk["choices"][0]
        lists = {name: choice.pop(name) for name in list(choice) if isinstance(choice[name], list)}
        self.replace("choice", choice, _CHOICE)
        has_lists = self.extend("choice", lists, _CHOICE)
        delta = choice.get("delta") or {}
        calls = [_unknown_in_call(call) for call in delta.get("tool_calls") or ()]
        if any(calls):
            self._out.keep(len(msgspec.json.encode(calls)))
            self._on_calls(calls)
        return self.extend("delta", delta, _DELTA) or has_lists or any(calls)


def _unknown_in_call(call: JsonObject) -> JsonObject:
    inner = unknown_of(call.get("function"), _FUNCTION)
    return unknown_of(call, _CALL) | ({"function": inner} if inner else {})
