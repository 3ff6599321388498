"""The results of each operation, as the cache keeps them."""

from array import array
from typing import Any

import msgspec

from adapters import Answer, Embeddings, FinishKind, ReasoningBlock, Usage
from adapters.toolkit import is_json
from app.call.call import Call
from app.call.events import Sink
from app.call.operations import Choice, Choices
from app.dispatch.splice import send_answers


class CachedChoices:
    def is_complete(self, result: Choices) -> bool:
        return all(_is_complete(choice.answer) for choice in result)

    def pack(self, result: Choices) -> bytes:
        return msgspec.json.encode([(answer, target.name) for answer, target in result])

    def unpack(self, packed: bytes, call: Call[Any, Choices]) -> Choices:
        targets = {target.name: target for target in call.targets}
        answers = msgspec.json.decode(packed, type=list[tuple[Answer, str]])
        return [Choice(answer, targets[name]) for answer, name in answers]

    def stream(self, result: Choices, sink: Sink[Choices]) -> None:
        send_answers(result, sink)


class CachedEmbeddings:
    def is_complete(self, result: Embeddings) -> bool:
        return True

    def pack(self, result: Embeddings) -> bytes:
        vectors = [array("d", vector).tobytes() for vector in result.vectors]
        return msgspec.msgpack.encode((vectors, result.usage))

    def unpack(self, packed: bytes, call: Call[Any, Embeddings]) -> Embeddings:
        vectors, usage = msgspec.msgpack.decode(packed, type=tuple[list[bytes], Usage | None])
        return Embeddings([array("d", vector) for vector in vectors], usage)

    def stream(self, result: Embeddings, sink: Sink[Embeddings]) -> None:
        """They have no events."""


def _is_complete(answer: Answer) -> bool:
    """A client that asks again after a poor answer must not get the same one."""
    return (
        answer.reason.kind in (FinishKind.STOP, FinishKind.TOOL_CALLS)
        and any(type(block) is not ReasoningBlock for block in answer.blocks)
        and all(is_json(call.arguments.encode()) for call in answer.tool_calls)
    )
