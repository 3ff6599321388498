"""Turns the output items of a response into blocks, whether they were streamed or came whole."""

from typing import Final, TypeAlias

import msgspec

from adapters.contract.arguments import are_same
from adapters.contract.details import RESPONSES_FORMAT
from adapters.contract.failures import malformed_response
from adapters.contract.messages import JsonObject, MediaBlock, ProviderBlock, ReplayState
from adapters.contract.prose import CHARS_PER_ENTRY
from adapters.contract.writer import BlockWriter, OpenCall
from adapters.dialects.chat.decode import read_logprobs
from adapters.dialects.responses.kept import read_as, read_citation, reasoning_state, unread_in
from adapters.dialects.responses.shapes import WireEvent, WireItem, WirePart
from adapters.http.json import is_json
from adapters.http.unknown import block_fields
from adapters.translate.policy import without_none

_READ_ITEMS: Final = ("function_call", "message", "reasoning")

Key: TypeAlias = int | str | None
"""An item's place in the output. Copilot changes ids between events; llama.cpp has only ids."""


class OutputReader:
    def __init__(self, out: BlockWriter) -> None:
        self._out = out
        self._calls: dict[Key, OpenCall] = {}
        self._keys: dict[str, Key] = {}
        """Of each call that has begun, by its `call_id`."""
        self._completed: set[int] = set()
        self._finished: set[tuple[Key, int]] = set()
        self._streamed: set[tuple[str, Key]] = set()
        self._writing: tuple[str, Key] | None = None
        """The type and key of the item that the open block of prose belongs to."""
        self._summary_index: int | None = None
        self._has_items = False
        self._has_encrypted = False
        self._has_cut_item = False

    def text_delta(self, event: WireEvent) -> None:
        if event.delta or event.logprobs:
            self._enter("message", event)
            logprobs = read_logprobs(event.logprobs) if event.logprobs else ()
            self._out.text(event.delta or "", logprobs)

    def refusal_delta(self, event: WireEvent) -> None:
        if event.delta:
            self._enter("message", event)
            self._out.refusal(event.delta)

    def reasoning_delta(self, event: WireEvent) -> None:
        if not event.delta:
            return
        if not self._enter("reasoning", event) and event.summary_index != self._summary_index:
            self._out.reasoning("\n\n")
        self._summary_index = event.summary_index
        self._out.reasoning(event.delta)

    def arguments_delta(self, event: WireEvent) -> None:
        key = event.output_index
        # Until a call has a name its arguments are left to the finished item.
        if call := self._calls.get(event.item_id if key is None else key):
            self._out.call_arguments(call, event.delta or "")

    def arguments_done(self, event: WireEvent) -> None:
        if (call := self._calls.get(_key(event))) and call.index not in self._completed:
            self._completed.add(call.index)
            self._complete_arguments(call, event.arguments)

    def item_added(self, event: WireEvent) -> None:
        if event.item and event.item.get("type") == "function_call":
            item = read_as(event.item, WireItem)
            key = _key(event)
            # A call that is announced again goes on, or is compared when it is done.
            if item.name and self._keys.get(item.call_id or "", "") != key:
                self._calls[key] = self._start_call(item, key)

    def item_done(self, event: WireEvent) -> None:
        if event.item is None:
            raise malformed_response("The provider finished an output item without sending it.")
        key = _key(event)
        finished = key, hash(msgspec.json.encode(event.item, order="sorted"))
        if finished not in self._finished:
            self._out.keep(CHARS_PER_ENTRY)
            self._finished.add(finished)
            self._finish_item(event.item, key)

    def final_output(self, output: list[JsonObject]) -> None:
        """The last event repeats every item. Only what the stream left out is read there."""
        streamed, had_calls = self._has_items, bool(self._keys)
        open_calls = {call.id: key for key, call in self._calls.items()}
        for index, item in enumerate(output):
            call_id = str(item.get("call_id"))
            is_new_call = item.get("type") == "function_call" and call_id not in self._keys
            # Some servers give every call a new id in the last event.
            if call_id in open_calls or not streamed or (is_new_call and not had_calls):
                self._finish_item(item, open_calls.get(call_id, index))

    def is_cut(self) -> bool:
        """Whether an item says so, or a call that was never finished stops short."""
        unfinished = [call.arguments.text.encode() or b"{}" for call in self._calls.values()]
        return self._has_cut_item or not all(map(is_json, unfinished))

    def _enter(self, item_type: str, event: WireEvent) -> bool:
        """Gives each item a block of its own. Returns whether the delta opens one."""
        key = event.output_index
        item = (item_type, event.item_id if key is None else key)
        if item == self._writing:
            return False
        self._out.end_prose()
        self._writing, self._has_items = item, True
        self._streamed.add(item)
        return True

    def _finish_item(self, raw: JsonObject, key: Key) -> None:
        self._has_items = True
        item_type = raw.get("type")
        if item_type in ("message", "function_call"):
            self._has_cut_item = raw.get("status") == "incomplete"
        # An item that was streamed is still open. Any other would close what is.
        is_open = self._writing == (item_type, key) or key in self._calls
        if item_type in _READ_ITEMS and (is_open or self._writing is None):
            self._out.block_fields = block_fields(self._out, "responses", unread_in(raw), set())
        self._write_item(raw, item_type, key)
        self._out.block_fields = None

    def _write_item(self, raw: JsonObject, item_type: object, key: Key) -> None:
        if item_type == "function_call":
            self._finish_call(read_as(raw, WireItem), key)
        elif item_type == "message":
            self._finish_message(read_as(raw, WireItem), key)
        elif item_type == "reasoning":
            self._finish_reasoning(read_as(raw, WireItem), key)
        elif item_type == "image_generation_call" and isinstance(raw.get("result"), str):
            self._writing = None
            image = MediaBlock.of_data(f"image/{raw.get('output_format') or 'png'}", raw["result"])
            item = {name: value for name, value in raw.items() if name != "result"}
            self._out.media(image, ReplayState(RESPONSES_FORMAT, extra=item))
        else:
            self._writing = None
            self._out.provider_block(ProviderBlock("responses", raw), ReplayState(RESPONSES_FORMAT))

    def _finish_message(self, item: WireItem, key: Key) -> None:
        parts = item.content or []
        if self._takes_over("message", key, parts):
            for part in parts:
                self._out.text(part.text or "", read_logprobs(part.logprobs or []))
                self._out.refusal(part.refusal or "")
        self._out.end_opening()
        offset = 0
        for part in parts:
            for annotation in part.annotations or ():
                self._out.cite(read_citation(annotation, offset))
            offset += len(part.text or "")
        if self._writing == ("message", key):
            self._close_prose(self._sibling_state(item, phase=item.phase))

    def _finish_reasoning(self, item: WireItem, key: Key) -> None:
        parts = item.content or item.summary or []
        if self._takes_over("reasoning", key, parts):
            self._out.reasoning("\n\n".join([part.text or "" for part in parts]))
        is_open = self._writing == ("reasoning", key)
        if item.encrypted_content:
            if not is_open:
                self._close_prose()
            self._out.sign_reasoning(reasoning_state(item))
            self._writing, self._has_encrypted = None, True
        elif is_open:
            self._close_prose()

    def _takes_over(self, item_type: str, key: Key, parts: list[WirePart]) -> bool:
        """Whether the item has words that no delta brought. If so, it is the one being written."""
        if (item_type, key) in self._streamed or not any(p.text or p.refusal for p in parts):
            return False
        self._out.end_prose()
        self._writing = (item_type, key)
        return True

    def _close_prose(self, state: ReplayState | None = None) -> None:
        self._out.end_prose(state)
        self._writing = None

    def _start_call(self, item: WireItem, key: Key) -> OpenCall:
        self._writing, self._has_items = None, True
        self._keys[item.call_id or ""] = key
        return self._out.start_call(item.call_id, item.name or "")

    def _finish_call(self, item: WireItem, key: Key) -> None:
        state = self._sibling_state(item, namespace=item.namespace)
        # Copilot finishes a call under another item id than it announced.
        known_key = key if key in self._calls else self._keys.get(item.call_id or "", key)
        if call := self._calls.pop(known_key, None):
            self._complete_arguments(call, item.arguments)
            self._out.end_call(call, state)
        elif item.arguments in ("", "{}") and self._keys.get(item.call_id or "", "") == key:
            # A placeholder for the call that was finished in this place.
            return
        elif item.name:
            self._writing = None
            self._keys[item.call_id or ""] = key
            self._out.whole_call(item.call_id, item.name, item.arguments or "", state)
        else:
            raise malformed_response("The provider sent a tool call without a name.")

    def _complete_arguments(self, call: OpenCall, whole: str | None) -> None:
        written = call.arguments.text
        if not whole or (written and are_same(written, whole)):
            return
        if whole.startswith(written):
            self._out.call_arguments(call, whole[len(written) :])
        elif is_json(whole.encode()) and (call.arguments.is_empty or not is_json(written.encode())):
            self._out.call_arguments(call, whole)
            if not are_same(call.arguments.text, whole):
                message = "The pieces of a tool call's arguments do not add up to them."
                raise malformed_response(message)

    def _sibling_state(self, item: WireItem, **kept: str | None) -> ReplayState | None:
        """An id is worth keeping only behind reasoning that will be sent back."""
        item_id, extra = item.id if self._has_encrypted else None, without_none(kept)
        if not (item_id or extra):
            return None
        return ReplayState(RESPONSES_FORMAT, id=item_id, extra=extra or None)


def _key(event: WireEvent) -> Key:
    if event.output_index is not None:
        return event.output_index
    item = event.item or {}
    return event.item_id or str(item.get("id") or item.get("call_id"))
