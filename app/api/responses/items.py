"""An answer's blocks, as output items."""

import secrets
from collections.abc import Iterable, Mapping
from typing import Final, Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from adapters import (
    AnswerBlock,
    Citation,
    FinishKind,
    JsonObject,
    Logprob,
    MediaBlock,
    ProviderBlock,
    ReasoningBlock,
    ReplayState,
    TextBlock,
    ToolCallBlock,
)
from adapters.toolkit import RESPONSES_FORMAT
from app.api.envelope import Envelope, is_signed, pack
from app.api.responses.tools import Toolbox, custom_input, parsed
from app.api.unknown import with_unknown
from app.call.media import is_inline_image

Status: TypeAlias = Literal["in_progress", "completed", "incomplete"]

OWN_IMAGE_PREFIX: Final = "ig_weir"
"""No provider knows the id of such an item, so it goes back as a plain image."""


class OutputText(Struct, tag="output_text"):
    text: str
    annotations: list[JsonObject]
    logprobs: list[JsonObject]


class Refusal(Struct, tag="refusal"):
    refusal: str


class SummaryText(Struct, tag="summary_text"):
    text: str


class MessageItem(Struct, tag="message", omit_defaults=True):
    id: str
    status: Status
    role: Literal["assistant"]
    content: list[OutputText | Refusal]
    phase: str | None = None


class ReasoningItem(Struct, tag="reasoning", omit_defaults=True):
    id: str
    summary: list[SummaryText]
    encrypted_content: str | None = None
    status: Status | None = None


class FunctionCall(Struct, tag="function_call", omit_defaults=True):
    id: str
    status: Status
    call_id: str
    name: str
    arguments: str
    namespace: str | None = None


class CustomCall(Struct, tag="custom_tool_call", omit_defaults=True):
    id: str
    status: Status
    call_id: str
    name: str
    input: str
    namespace: str | None = None


class SearchCall(Struct, tag="tool_search_call"):
    id: str
    status: Status
    call_id: str
    execution: Literal["client"]
    arguments: object


OwnItem: TypeAlias = MessageItem | ReasoningItem | FunctionCall | CustomCall | SearchCall
Item: TypeAlias = OwnItem | JsonObject
"""A plain object is the provider's own, such as a web search."""


class ItemMaker:
    """A block's number is its place in the client's stream, and gives its items their ids."""

    def __init__(self, toolbox: Toolbox) -> None:
        # An id opens its kept item, so it is not made from the call's id, which is logged.
        self._stem = secrets.token_hex(16)
        self._toolbox = toolbox

    def of_answer(self, blocks: Mapping[int, AnswerBlock], kind: FinishKind) -> list[Item]:
        cut = cut_block(blocks, kind)
        return [
            item if position else with_unknown(item, "responses", block)
            for number, block in blocks.items()
            for position, item in enumerate(self.of_block(number, block, is_cut=number == cut))
        ]

    def of_block(self, number: int, block: AnswerBlock, *, is_cut: bool = False) -> list[Item]:
        """Only a reasoning item can hold a signature, so one follows any other signed item."""
        state = block.replay_state
        if isinstance(block, ReasoningBlock):
            if not (block.text or state):
                return []
            # Never without `encrypted_content`, or some clients would not send the item back.
            item = self._reasoning(number, Envelope(state), block.text)
            return [replace(item, status="incomplete") if is_cut else item]
        if isinstance(block, ProviderBlock) and block.dialect == "responses":
            return [block.data]
        if isinstance(block, MediaBlock):
            items: list[Item] = [self._image(number, block)] if is_inline_image(block) else []
            envelope = Envelope(state)
        elif isinstance(block, ToolCallBlock):
            items = [self.call(number, block)]
            envelope = Envelope(state, call_id=block.id)
        elif isinstance(block, TextBlock) and (block.text or block.logprobs or block.citations):
            items = [self.message(number, block, "incomplete" if is_cut else "completed")]
            envelope = Envelope(state, of_message=True)
        elif isinstance(block, ProviderBlock):
            return [self._reasoning(number, Envelope(block=block))]
        else:
            items, envelope = [], Envelope(block=block)
        return [*items, self._reasoning(number, envelope)] if _is_needed(state) else items

    def message(self, number: int, block: TextBlock, status: Status) -> MessageItem:
        part: OutputText | Refusal = Refusal(block.text)
        if not block.refusal:
            cited = [_annotation(citation, block.text) for citation in block.citations]
            part = OutputText(block.text, list(filter(None, cited)), logprobs_of(block.logprobs))
        state = block.replay_state
        phase = state.extra.get("phase") if state and state.extra else None
        return MessageItem(self.id("msg", number), status, "assistant", [part], phase)

    def call(self, number: int, call: ToolCallBlock) -> FunctionCall | CustomCall | SearchCall:
        kind, name, namespace = self._toolbox.called(call.name)
        arguments = call.arguments if call.arguments.strip() else "{}"
        if kind == "custom":
            text = custom_input(arguments)
            return CustomCall(self.id("ctc", number), "completed", call.id, name, text, namespace)
        if kind == "search":
            query = parsed(arguments)
            return SearchCall(self.id("tsc", number), "completed", call.id, "client", query)
        return FunctionCall(self.id("fc", number), "completed", call.id, name, arguments, namespace)

    def id(self, prefix: str, number: int) -> str:
        return f"{prefix}_{self._stem}{number:04x}"

    def _image(self, number: int, image: MediaBlock) -> JsonObject:
        state = image.replay_state
        if state and state.format == RESPONSES_FORMAT and state.extra:
            return state.extra | {"result": image.data}
        item = {"type": "image_generation_call", "id": self.id(OWN_IMAGE_PREFIX, number)}
        output_format = (image.media_type or "").removeprefix("image/")
        return item | {"status": "completed", "output_format": output_format, "result": image.data}

    def _reasoning(self, number: int, envelope: Envelope, text: str = "") -> ReasoningItem:
        summary = [SummaryText(text)] if text else []
        return ReasoningItem(self.id("rs", number), summary, pack(envelope))


def discarded(item: Item) -> Item:
    """The client has seen this of a failed attempt. No provider may be sent it."""
    if isinstance(item, ReasoningItem):
        return replace(item, encrypted_content=None, status="incomplete")
    return item


def cut_block(blocks: Mapping[int, AnswerBlock], kind: FinishKind) -> int | None:
    """The number of the block that was being written when the answer was stopped."""
    if kind in (FinishKind.STOP, FinishKind.TOOL_CALLS):
        return None
    said = [number for number, block in blocks.items() if getattr(block, "text", True)]
    return max(said, default=None)


def mark_last_said_as_cut(output: list[Item]) -> None:
    """For a stream that was stopped after its last words were done, as inside a tool call."""
    for position, item in reversed(list(enumerate(output))):
        if isinstance(item, MessageItem) or (isinstance(item, ReasoningItem) and item.summary):
            output[position] = replace(item, status="incomplete")
            return


def logprobs_of(logprobs: Iterable[Logprob]) -> list[JsonObject]:
    return [
        _token(chosen) | {"top_logprobs": [_token(other) for other in chosen.alternatives]}
        for chosen in logprobs
    ]


def _token(logprob: Logprob) -> JsonObject:
    encoded = list(logprob.token.encode()) if logprob.bytes is None else logprob.bytes
    return {"token": logprob.token, "logprob": logprob.logprob, "bytes": encoded}


def _annotation(citation: Citation, text: str) -> JsonObject | None:
    if citation.dialect == "responses" and citation.native:
        return citation.native
    if not citation.url:
        return None
    return {
        "type": "url_citation",
        "url": citation.url,
        "title": citation.title or "",
        "start_index": citation.start_index or 0,
        "end_index": len(text) if citation.end_index is None else citation.end_index,
    }


def _is_needed(state: ReplayState | None) -> bool:
    """A Responses route keeps only an item's id there, which is optional, and its `phase`."""
    if state is None:
        return False
    # OpenAI wants the call of a deferred function back with the namespace that it gave it.
    namespace = state.extra and state.extra.get("namespace")
    return state.format != RESPONSES_FORMAT or is_signed(state) or bool(namespace)
