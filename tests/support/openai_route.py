"""Calls an adapter of one of OpenAI's dialects, and checks bodies against the SDK's types."""

import collections.abc
import types
import typing
from dataclasses import dataclass
from functools import cache

from typing_extensions import get_type_hints, is_typeddict

from adapters import (
    Answer,
    CallOptions,
    LlmRuntime,
    MediaBlock,
    Message,
    Omissions,
    TextBlock,
    Tool,
    ToolCallBlock,
    ToolResultBlock,
    assemble,
    load_adapter,
)

HI = Message.of("user", "Hi")
WEATHER = Tool("weather", "Looks it up.", {"type": "object", "properties": {"city": {}}})
IMAGE = MediaBlock("image", "image/png", "aW1hZ2U=")
PDF = MediaBlock("file", "application/pdf", "cGRm")
AUDIO = MediaBlock("audio", "audio/mpeg", "c291bmQ=")
MARKER = {"type": "ephemeral"}


def user(*blocks):
    return Message("user", [TextBlock(b) if isinstance(b, str) else b for b in blocks])


def tool_turn(*before, call_id="call_1", state=None, result=None):
    """A question, an answer that ends in one call, and the call's result."""
    call = ToolCallBlock(call_id, "weather", "{}", replay_state=state)
    answered = ToolResultBlock(call_id, result or [TextBlock("sunny")])
    return [HI, Message("assistant", [*before, call]), Message("tool", [answered])]


@dataclass
class Exchange:
    answer: Answer
    requests: list
    dropped: list

    @property
    def body(self):
        return self.requests[-1].json

    @property
    def failure(self):
        return self.answer.reason.failure

    @property
    def calls(self):
        return [(call.name, call.arguments) for call in self.answer.tool_calls]

    @property
    def refused(self):
        """The code and the field of a refusal that came before anything was sent."""
        assert self.failure and not self.requests
        return self.failure.code, self.failure.param


class Route:
    """`reply` answers every call for which no other is scripted."""

    def __init__(self, provider, adapter, model, reply, **settings):
        provider.respond = lambda request: reply
        self.provider, self.model = provider, model
        keyless = {"base_url": provider.url, "api_key_env": None}
        self.adapter = load_adapter(adapter, keyless | settings)

    async def ask(self, *replies, drop=False, **options):
        self.provider.script(*replies)
        seen, omissions = len(self.provider.requests), Omissions(drop)
        fields = {"provider": "route", "model": self.model, "messages": [HI], **options}
        async with LlmRuntime() as runtime:
            chunks = runtime.stream(CallOptions(omissions=omissions, **fields), self.adapter)
            answer = await assemble(chunks)
        return Exchange(answer, self.provider.requests[seen:], omissions.names)


def fits(value, shape):
    """Whether JSON fits one of the SDK's request types. Unlike in pydantic, no key is spare."""
    origin, members = typing.get_origin(shape), typing.get_args(shape)
    if origin in (typing.Required, typing.Annotated):
        return fits(value, members[0])
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, member) for member in members)
    if origin is typing.Literal:
        return value in members
    if is_typeddict(shape):
        return isinstance(value, dict) and _fits_fields(value, _fields(shape))
    if origin is dict:
        return isinstance(value, dict) and all(fits(item, members[1]) for item in value.values())
    if origin is not None:
        assert issubclass(origin, collections.abc.Iterable), shape
        return isinstance(value, list) and all(fits(item, members[0]) for item in value)
    return isinstance(value, int | float if shape is float else shape)


def _fits_fields(value, fields):
    required = {name for name in fields if typing.get_origin(fields[name]) is typing.Required}
    if not required <= value.keys() <= fields.keys():
        return False
    return all(fits(item, fields[name]) for name, item in value.items())


@cache
def _fields(shape):
    return get_type_hints(shape, include_extras=True)
