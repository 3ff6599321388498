"""The shapes of load, and the request that each one sends."""

from dataclasses import dataclass
from functools import cache
from typing import Final, Literal, TypeAlias

from msgspec.json import encode

from benchmarks.script import MARK, Kind, Script

Api: TypeAlias = Literal["chat", "responses", "messages"]

PATHS: Final[dict[Api, str]] = {
    "chat": "/chat/completions",
    "responses": "/responses",
    "messages": "/messages",
}
_PROMPT: Final = "the script goes here"
_SOURCE_LINES: Final = 'if level > crest:\n    spill(gate="côté", rate=level - crest)  # m3/s\n'


@dataclass(frozen=True)
class Workload:
    clients: int
    deltas: int
    api: Api = "chat"
    kind: Kind = Kind.TEXT
    streamed: bool = True
    gap_ms: int = 0
    history: int = 0
    """Messages before the prompt, of about 2 KB each."""
    tools: int = 0
    ramp_s: float | None = None
    """If set, each client makes a single call, and they start evenly over this time."""
    beside_direct: bool = False
    """Each call is followed by the same one straight to the provider."""

    def script(self, call: int) -> Script:
        return Script(self.kind, self.deltas, self.gap_ms, call, self.history + self.tools)

    def body(self, model: str, script: Script) -> bytes:
        before, after = _around_prompt(self, model)
        return b"".join([before, script.prompt.encode(), after])


WORKLOADS: Final = {
    "short": Workload(clients=32, deltas=20, streamed=False),
    "burst": Workload(clients=8, deltas=500),
    # The ramp is no multiple of the gap, or the streams' deltas would arrive in groups.
    "paced": Workload(clients=200, deltas=150, gap_ms=20, ramp_s=1.017),
    "large": Workload(clients=4, deltas=10, history=199, tools=30),
    "latency": Workload(clients=1, deltas=2, gap_ms=3, beside_direct=True),
}


@cache
def _around_prompt(workload: Workload, model: str) -> list[bytes]:
    messages = [*map(_message, range(workload.history)), {"role": "user", "content": _PROMPT}]
    body: dict[str, object] = {"model": model, "stream": workload.streamed}
    body["input" if workload.api == "responses" else "messages"] = messages
    if workload.api == "messages":
        body["max_tokens"] = 4096
    if workload.api == "chat" and workload.streamed:
        body["stream_options"] = {"include_usage": True}
    if workload.tools:
        body["tools"] = [_tool(number) for number in range(workload.tools)]
    return encode(body).split(_PROMPT.encode())


def _message(number: int) -> dict[str, object]:
    """An agent's turns, in chat's form: a question, a tool call, its result, an answer."""
    content = f"{MARK}\n{_SOURCE_LINES * 24}"
    turn, step = divmod(number, 4)
    if step == 1:
        function = {"name": "tool_0", "arguments": '{"field_0": "gates/main.py"}'}
        call = {"id": f"call_{turn}", "type": "function", "function": function}
        return {"role": "assistant", "content": content, "tool_calls": [call]}
    if step == 2:
        return {"role": "tool", "content": content, "tool_call_id": f"call_{turn}"}
    return {"role": "assistant" if step else "user", "content": content}


def _tool(number: int) -> dict[str, object]:
    field = {"type": "string", "description": "Says which part of the work is meant. " * 2}
    properties = {f"field_{index}": field for index in range(6)}
    schema = {"type": "object", "properties": properties, "required": ["field_0"]}
    function = {"name": f"tool_{number}", "description": MARK, "parameters": schema}
    return {"type": "function", "function": function}
