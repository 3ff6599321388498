"""A Messages stream, as chunks. No I/O."""

from typing import Final, TypeVar

import msgspec
from msgspec.structs import asdict, replace

from adapters.contract.chunks import FinishKind, UnknownFields
from adapters.contract.failures import FailureCode, LlmError, gave_up, malformed_response
from adapters.contract.messages import JsonObject
from adapters.contract.options import ToolChoice
from adapters.contract.prose import CHARS_PER_ENTRY
from adapters.http.decoder import StreamDecoder
from adapters.http.errors import classify, is_error_body
from adapters.http.framing import Event
from adapters.http.json import JSON_ERRORS, decode
from adapters.http.unknown import UnknownCollector, block_fields
from adapters.providers.anthropic.blocks import (
    BY_TYPE,
    OpenBlock,
    RepeatedToolUse,
    ToolUse,
    open_block,
)
from adapters.providers.anthropic.shapes import (
    WireBlockDelta,
    WireBlockStart,
    WireBlockStop,
    WireMessage,
    WireMessageDelta,
    WireMessageStart,
    WireOutcome,
    WireTyped,
    WireUsage,
)
from adapters.providers.anthropic.unknown import BLOCK, collect_from_delta, collect_from_start
from adapters.providers.anthropic.usage import UsageReader
from adapters.translate.policy import without_none

S = TypeVar("S", WireUsage, WireOutcome)

_TYPED: Final = msgspec.json.Decoder(WireTyped)
_MESSAGE_START: Final = msgspec.json.Decoder(WireMessageStart)
_MESSAGE_DELTA: Final = msgspec.json.Decoder(WireMessageDelta)
_BLOCK_START: Final = msgspec.json.Decoder(WireBlockStart)
_BLOCK_DELTA: Final = msgspec.json.Decoder(WireBlockDelta)
_BLOCK_STOP: Final = msgspec.json.Decoder(WireBlockStop)

# Any other reason, such as `server_timeout`, is a failure.
_FINISH_KINDS: Final = {
    "end_turn": FinishKind.STOP,
    "stop_sequence": FinishKind.STOP,
    "pause_turn": FinishKind.STOP,
    "compaction": FinishKind.STOP,
    "tool_use": FinishKind.TOOL_CALLS,
    "max_tokens": FinishKind.MAX_TOKENS,
    "model_context_window_exceeded": FinishKind.MAX_TOKENS,
    "refusal": FinishKind.CONTENT_FILTER,
    # Servers that translate from chat completions let its words through.
    "stop": FinishKind.STOP,
    "tool_calls": FinishKind.TOOL_CALLS,
    "length": FinishKind.MAX_TOKENS,
    "content_filter": FinishKind.CONTENT_FILTER,
}
_PAUSES: Final = ("pause_turn", "compaction")


class MessagesDecoder(StreamDecoder):
    """`demanded` is a tool choice that the model was only asked, in words, to obey."""

    def __init__(self, demanded: ToolChoice | None = None, limit: int | None = None) -> None:
        super().__init__()
        self._demanded = demanded
        self._limit = limit
        self._has_content = False
        self._open: dict[int, OpenBlock] = {}
        self._calls: list[ToolUse] = []
        self._usage = WireUsage()
        self._usage_reader = UsageReader()
        self._outcome = WireOutcome()
        self._unknown = UnknownCollector(self.out, "messages")
        self._call_indexes: dict[str, int] = {}

    def on_event(self, event: Event) -> None:
        name = event.name
        if name in (b"", b"message"):
            name = _type_of(event.data)
        if name == b"content_block_delta":
            piece = self.parse(event.data, _BLOCK_DELTA)
            block = self._open.get(piece.index)
            if block is None:
                raise malformed_response(
                    f"A delta came for block {piece.index}, which is not open."
                )
            block.add(piece.delta)
        else:
            self._on_rare_event(name, event.data)

    def _on_rare_event(self, name: bytes, data: bytes) -> None:
        match name:
            case b"message_start":
                message = self.parse(data, _MESSAGE_START).message
                collect_from_start(data, self._unknown)
                self._on_message_start(message)
            case b"content_block_start":
                self._on_block_start(self.parse(data, _BLOCK_START))
            case b"content_block_stop":
                self._stop_block(self.parse(data, _BLOCK_STOP).index)
            case b"message_delta":
                update = self.parse(data, _MESSAGE_DELTA)
                self._outcome = _updated(self._outcome, update.delta)
                collect_from_delta(data, self._unknown)
                self._count(update.usage and _without_empty_prompt(update.usage))
            case b"message_stop":
                self._finish()
            case b"error":
                raise LlmError(classify(data))
            case _:
                self.pass_over(name.decode(errors="replace"))

    def _on_message_start(self, message: WireMessage) -> None:
        if self._has_content:
            raise malformed_response("A second message began inside the first.")
        self._outcome, self._usage_reader.model = message, message.model
        self._count(message.usage, self._unknown.fields())
        # A call that the provider's own code makes arrives whole, here.
        for block in message.content or ():
            self._start_block(block).stop()

    def _on_block_start(self, start: WireBlockStart) -> None:
        index, block = start.index, start.content_block
        call_id = block.get("id") if block.get("type") == "tool_use" else None
        is_repeat = isinstance(call_id, str) and self._call_indexes.get(call_id) == index
        if is_repeat and index in self._open:
            return
        self.out.keep(CHARS_PER_ENTRY)
        self._stop_block(index)
        if isinstance(call_id, str):
            self._call_indexes[call_id] = index
        opened = RepeatedToolUse(self.out, block) if is_repeat else self._start_block(block)
        self._open[index] = opened

    def _start_block(self, start: JsonObject) -> OpenBlock:
        self._has_content = True
        self.out.end_prose()
        is_read = str(start.get("type")) in BY_TYPE
        self.out.block_fields = (
            block_fields(self.out, "messages", start, BLOCK) if is_read else None
        )
        if self._usage_reader.notice(start):
            self._count(WireUsage())
        block = open_block(self.out, start)
        if isinstance(block, ToolUse):
            self._calls.append(block)
        return block

    def _stop_block(self, index: int) -> None:
        if block := self._open.pop(index, None):
            block.stop()
            self.out.block_fields = None

    def _count(self, usage: WireUsage | None, unknown: UnknownFields | None = None) -> None:
        if usage:
            self._usage = _updated(self._usage, usage)
            self.out.usage(self._usage_reader.read(self._usage, self._outcome), unknown)

    def _finish(self) -> None:
        outcome, reason = self._outcome, self._outcome.stop_reason
        if reason is None:
            message = "The provider ended the message without a stop reason."
            raise LlmError.of(FailureCode.STREAM_CLOSED, message)
        if reason not in _FINISH_KINDS:
            raise gave_up(reason)
        # Other servers say `tool_use` of a call that the limit cut.
        if reason == "tool_use" and self._limit and self._usage.output_tokens == self._limit:
            reason = "max_tokens"
        if reason in ("end_turn", "tool_use"):
            self._check_demand()
        for index in list(self._open):
            self._stop_block(index)
        for call in self._calls:
            call.end(outcome.container.id if outcome.container else None)
        self.out.finish(
            _FINISH_KINDS[reason],
            stop_sequence=outcome.stop_sequence,
            paused=reason in _PAUSES,
            explanation=outcome.stop_details.explanation if outcome.stop_details else None,
            unknown=self._unknown.fields(),
        )

    def _check_demand(self) -> None:
        demanded = self._demanded
        if demanded and not any(demanded.name in (None, call.name) for call in self._calls):
            raise malformed_response(
                "This model cannot be forced to call a tool, and did not call it when asked. "
                "Try again, or choose a model that takes `tool_choice`."
            )


def _type_of(data: bytes) -> bytes:
    """Some proxies leave out the `event` line."""
    try:
        name = decode(data, _TYPED).type.encode()
    except JSON_ERRORS as error:
        if data.strip() == b"[DONE]":
            return b""
        raise malformed_response(f"The provider sent a broken event: {error}") from None
    return b"error" if not name and is_error_body(data) else name


def _without_empty_prompt(usage: WireUsage) -> WireUsage:
    """Some servers write 0 for the counts that they gave at the start."""
    if usage.input_tokens or usage.cache_read_input_tokens or usage.cache_creation_input_tokens:
        return usage
    return replace(
        usage, input_tokens=None, cache_read_input_tokens=None, cache_creation_input_tokens=None
    )


def _updated(known: S, news: S) -> S:
    """A later event repeats only some of the fields."""
    return replace(known, **without_none(asdict(news)))
