"""Checks an answer against its script: the whole text, and how it ended."""

import re
from collections.abc import Callable
from typing import Final, NamedTuple

import msgspec
from msgspec import Struct

from benchmarks.script import Kind, Script
from benchmarks.workloads import Api, Workload

_DATA: Final = re.compile(rb"\ndata: ?([^\r\n]*)")


class WrongAnswerError(Exception):
    pass


class _Answer(NamedTuple):
    text: str
    endings: list[str]
    """Every finish reason, terminator and error, in order."""
    arguments: str = ""


class _Function(Struct):
    arguments: str | None = None


class _ToolCall(Struct):
    function: _Function


class _Message(Struct):
    content: str | None = None
    tool_calls: list[_ToolCall] | None = None


class _Choice(Struct):
    delta: _Message | None = None
    message: _Message | None = None
    finish_reason: str | None = None


class _Completion(Struct):
    choices: list[_Choice] = []
    error: object = None


class _ResponsesEvent(Struct):
    type: str
    delta: str = ""


class _MessagesDelta(Struct):
    text: str = ""
    stop_reason: str | None = None


class _MessagesEvent(Struct):
    type: str
    delta: _MessagesDelta | None = None


def check(workload: Workload, script: Script, status: int, body: bytes) -> None:
    if status != _expected_status(workload):
        raise WrongAnswerError(f"HTTP {status}: {body[:160].decode(errors='replace')}")
    if status != 200:
        return
    try:
        answer = _READERS[workload.api](_events(body) if workload.streamed else [body])
    except msgspec.DecodeError as error:
        raise WrongAnswerError(f"unreadable: {error}") from error
    if answer.endings != _expected_endings(workload):
        raise WrongAnswerError(f"wrong ending: {answer.endings}")
    content = "".join(script.pieces())
    expected = ("", content) if script.kind is Kind.TOOL else (content, "")
    if (answer.text, answer.arguments) != expected:
        raise WrongAnswerError("wrong text")


def _expected_status(workload: Workload) -> int:
    if workload.kind is Kind.LIMITED:
        return 429
    return 502 if workload.kind is Kind.CUT and not workload.streamed else 200


def _expected_endings(workload: Workload) -> list[str]:
    if workload.kind is Kind.CUT:
        return ["error"]
    if workload.api == "responses":
        return ["response.completed"]
    if workload.api == "messages":
        return ["end_turn", "message_stop"]
    reason = "tool_calls" if workload.kind is Kind.TOOL else "stop"
    return [reason, "[DONE]"] if workload.streamed else [reason]


def _events(body: bytes) -> list[bytes]:
    return _DATA.findall(b"\n" + body)


def _read_chat(events: list[bytes]) -> _Answer:
    decode = msgspec.json.Decoder(_Completion).decode
    text, arguments, endings = [], [], []
    for event in events:
        if event == b"[DONE]":
            endings.append("[DONE]")
            continue
        completion = decode(event)
        if completion.error:
            endings.append("error")
        for choice in completion.choices:
            if message := choice.delta or choice.message:
                text.append(message.content or "")
                for call in message.tool_calls or ():
                    arguments.append(call.function.arguments or "")
            if choice.finish_reason:
                endings.append(choice.finish_reason)
    return _Answer("".join(text), endings, "".join(arguments))


def _read_responses(events: list[bytes]) -> _Answer:
    decoded = list(map(msgspec.json.Decoder(_ResponsesEvent).decode, events))
    terminators = ("response.completed", "response.incomplete", "response.failed", "error")
    text = "".join(event.delta for event in decoded if event.type == "response.output_text.delta")
    return _Answer(text, [event.type for event in decoded if event.type in terminators])


def _read_messages(events: list[bytes]) -> _Answer:
    text, endings = [], []
    for event in map(msgspec.json.Decoder(_MessagesEvent).decode, events):
        if event.delta:
            text.append(event.delta.text)
            if event.delta.stop_reason:
                endings.append(event.delta.stop_reason)
        elif event.type in ("message_stop", "error"):
            endings.append(event.type)
    return _Answer("".join(text), endings)


_READERS: Final[dict[Api, Callable[[list[bytes]], _Answer]]] = {
    "chat": _read_chat,
    "responses": _read_responses,
    "messages": _read_messages,
}
