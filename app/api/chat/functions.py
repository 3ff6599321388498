"""The answer to a request with `functions`, which came before tools: one call, with no id."""

import msgspec

from adapters import JsonObject, ToolCallDelta
from app.api.chat.answer import completion
from app.api.chat.encode import ChatEncoder, ChoiceState
from app.call.operations import Choices
from app.call.outcome import Answered


class FunctionCallEncoder(ChatEncoder):
    word_for_calls = "function_call"

    def call_delta(self, delta: ToolCallDelta, state: ChoiceState) -> bytes:
        events = super().call_delta(delta, state)
        return b"" if state.call_numbers[delta.index] else events

    def calls_field(self, calls: list[JsonObject]) -> bytes:
        first = next((call["function"] for call in calls if call["index"] == 0), None)
        return b'"function_call":' + msgspec.json.encode(first) if first else b""


async def function_completion(answered: Answered[Choices]) -> JsonObject:
    body: JsonObject = msgspec.to_builtins(await completion(answered))
    for choice in body["choices"]:
        if calls := choice["message"].pop("tool_calls", None):
            choice["message"]["function_call"] = calls[0]["function"]
        if choice["finish_reason"] == "tool_calls":
            choice["finish_reason"] = "function_call"
    return body
