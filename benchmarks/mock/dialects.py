"""Each provider's stream, with the fields that make its events as long as the real ones."""

from abc import ABC, abstractmethod
from typing import Any, Final

from msgspec.json import encode

from benchmarks.script import Script

_PROMPT_TOKENS: Final = 12


class Dialect(ABC):
    content_type = "text/event-stream"

    def start(self) -> list[bytes]:
        return []

    @abstractmethod
    def delta(self, piece: str) -> bytes: ...

    @abstractmethod
    def end(self, script: Script) -> list[bytes]: ...


class Chat(Dialect):
    finish_reason = "stop"

    def start(self) -> list[bytes]:
        return [self._chunk({"role": "assistant", "content": ""})]

    def delta(self, piece: str) -> bytes:
        return self._chunk({"content": piece})

    def end(self, script: Script) -> list[bytes]:
        usage = self._envelope("chat.completion.chunk", [], self._usage(script))
        return [self._chunk({}, self.finish_reason), _data(usage), b"data: [DONE]\n\n"]

    def whole(self, script: Script) -> bytes:
        message = {"role": "assistant", "content": "".join(script.pieces())}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return encode(self._envelope("chat.completion", [choice], self._usage(script)))

    def _chunk(self, delta: object, finish_reason: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish_reason}
        return _data(self._envelope("chat.completion.chunk", [choice], None))

    def _envelope(self, kind: str, choices: object, usage: object) -> dict[str, object]:
        return {
            "id": "chatcmpl-B7xQm2LkT4vNc8RwYz5HdJ3sa",
            "object": kind,
            "created": 1_790_000_000,
            "model": "mock",
            "system_fingerprint": "fp_51c0ffee42",
            "choices": choices,
            "usage": usage,
        }

    def _usage(self, script: Script) -> dict[str, int]:
        return {
            "prompt_tokens": _PROMPT_TOKENS,
            "completion_tokens": script.deltas,
            "total_tokens": _PROMPT_TOKENS + script.deltas,
        }


class ChatToolCall(Chat):
    finish_reason = "tool_calls"

    def start(self) -> list[bytes]:
        function = {"name": "tool_0", "arguments": ""}
        call = {"index": 0, "id": "call_0", "type": "function", "function": function}
        return [self._chunk({"role": "assistant", "tool_calls": [call]})]

    def delta(self, piece: str) -> bytes:
        return self._chunk({"tool_calls": [{"index": 0, "function": {"arguments": piece}}]})


class Anthropic(Dialect):
    def start(self) -> list[bytes]:
        usage = {"input_tokens": _PROMPT_TOKENS, "output_tokens": 1}
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "mock"}
        return [
            _event("message_start", message={**message, "content": [], "usage": usage}),
            _event("content_block_start", index=0, content_block={"type": "text", "text": ""}),
        ]

    def delta(self, piece: str) -> bytes:
        return _event("content_block_delta", index=0, delta={"type": "text_delta", "text": piece})

    def end(self, script: Script) -> list[bytes]:
        usage = {"output_tokens": script.deltas}
        return [
            _event("content_block_stop", index=0),
            _event("message_delta", delta={"stop_reason": "end_turn"}, usage=usage),
            _event("message_stop"),
        ]


class Gemini(Dialect):
    def delta(self, piece: str) -> bytes:
        return self._chunk(piece, 1)

    def end(self, script: Script) -> list[bytes]:
        return [self._chunk("", script.deltas, finishReason="STOP")]

    def _chunk(self, text: str, tokens: int, **finish: str) -> bytes:
        candidate = {"content": {"parts": [{"text": text}], "role": "model"}, "index": 0, **finish}
        usage = {
            "promptTokenCount": _PROMPT_TOKENS,
            "candidatesTokenCount": tokens,
            "totalTokenCount": _PROMPT_TOKENS + tokens,
        }
        names = {"modelVersion": "mock", "responseId": "m2LkT4vNc8RwYz5HdJ3saB7"}
        chunk = {"candidates": [candidate], "usageMetadata": usage, **names}
        return b"data: %b\r\n\r\n" % encode(chunk)


class Ollama(Dialect):
    content_type = "application/x-ndjson"

    def delta(self, piece: str) -> bytes:
        return self._line(piece, done=False)

    def end(self, script: Script) -> list[bytes]:
        counts = {"prompt_eval_count": _PROMPT_TOKENS, "eval_count": script.deltas}
        return [self._line("", done=True, done_reason="stop", **counts)]

    def _line(self, text: str, **fields: object) -> bytes:
        message = {"role": "assistant", "content": text}
        line = {"model": "mock", "created_at": "2026-09-21T14:13:20.123456789Z", "message": message}
        return encode(line | fields) + b"\n"


class Responses(Dialect):
    _ITEM: Final = {"id": "msg_0f3a9c51d27e48b6a1c4", "type": "message", "role": "assistant"}
    _PLACE: Final = {"item_id": _ITEM["id"], "output_index": 0, "content_index": 0}

    def start(self) -> list[bytes]:
        item = {**self._ITEM, "status": "in_progress", "content": []}
        return [
            _event("response.created", response=self._response("in_progress", output=[])),
            _event("response.output_item.added", output_index=0, item=item),
            _event("response.content_part.added", **self._PLACE, part=self._part("")),
        ]

    def delta(self, piece: str) -> bytes:
        fields = {"sequence_number": 3, **self._PLACE, "delta": piece, "logprobs": []}
        return _event("response.output_text.delta", **fields)

    def end(self, script: Script) -> list[bytes]:
        text = "".join(script.pieces())
        item = {**self._ITEM, "status": "completed", "content": [self._part(text)]}
        usage = {"input_tokens": _PROMPT_TOKENS, "output_tokens": script.deltas}
        response = self._response("completed", output=[item], usage=usage)
        return [
            _event("response.output_text.done", **self._PLACE, text=text),
            _event("response.content_part.done", **self._PLACE, part=self._part(text)),
            _event("response.output_item.done", output_index=0, item=item),
            _event("response.completed", response=response),
        ]

    def _part(self, text: str) -> dict[str, object]:
        return {"type": "output_text", "text": text, "annotations": []}

    def _response(self, status: str, **fields: object) -> dict[str, object]:
        return {"id": "resp_1", "object": "response", "model": "mock", "status": status, **fields}


CHAT: Final = Chat()
CHAT_TOOL_CALL: Final = ChatToolCall()
BY_PATH_ENDING: Final[dict[bytes, Dialect]] = {
    b"/chat/completions": CHAT,
    b"/messages": Anthropic(),
    b":streamGenerateContent": Gemini(),
    b"/api/chat": Ollama(),
    b"/responses": Responses(),
}


def _data(value: object) -> bytes:
    return b"data: %b\n\n" % encode(value)


def _event(name: str, /, **fields: Any) -> bytes:
    return b"event: %b\n%b" % (name.encode(), _data({"type": name, **fields}))
