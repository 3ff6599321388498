"""A tool whose name the provider would reject gets another, and the client still sees its own."""

import hashlib
import re
from collections.abc import Mapping
from itertools import filterfalse
from typing import Final, TypeVar

from msgspec.structs import replace

from adapters.contract.chunks import BlockEnd, StreamChunk, ToolCallDelta
from adapters.contract.messages import Block, ToolCallBlock
from adapters.contract.options import CallOptions

B = TypeVar("B", bound=Block)

PORTABLE_NAME: Final = r"[a-zA-Z0-9_-]{1,64}"
_LEGIBLE_CHARS: Final = 54
_FLAGS = re.ASCII | re.DOTALL


def with_unique_tools(options: CallOptions) -> CallOptions:
    """Anthropic and Gemini reject a name that is declared twice. The later declaration stands."""
    by_name = {tool.name: tool for tool in options.tools}
    if len(by_name) == len(options.tools):
        return options
    options.omissions.note("tools.duplicate")
    return replace(options, tools=list(by_name.values()))


def new_names(options: CallOptions, pattern: str) -> dict[str, str]:
    """By each name that does not match: one of at most 64 letters, digits and underscores."""
    names = {
        block.name
        for message in options.messages
        if message.role == "assistant"
        for block in message.content
        if type(block) is ToolCallBlock
    }
    names.update([tool.name for tool in options.tools])
    if not names:
        return {}
    fits = re.compile(pattern, _FLAGS).fullmatch
    renamed = {}
    for name in sorted(filterfalse(fits, names)):
        # The end of a long name is what tells it from its neighbours.
        middle = _LEGIBLE_CHARS // 3
        legible = name if len(name) <= _LEGIBLE_CHARS else name[:middle] + name[-2 * middle :]
        legible = re.sub(r"\W", "_", legible, flags=re.ASCII)
        legible = legible if legible[:1].isalpha() else f"t{legible}"
        new_name = name
        while new_name in names:
            new_name = f"{legible}_{hashlib.sha256(new_name.encode()).hexdigest()[:8]}"
        names.add(new_name)
        renamed[name] = new_name
    return renamed


def with_names(options: CallOptions, renamed: Mapping[str, str]) -> CallOptions:
    """Renames alike in the tools, the history and the tool choice."""
    if not renamed:
        return options
    options.omissions.note("tools.name")
    choice = options.tool_choice
    if choice and choice.name and choice.name in renamed:
        choice = replace(choice, name=renamed[choice.name])
    return replace(
        options,
        tools=[replace(tool, name=renamed.get(tool.name, tool.name)) for tool in options.tools],
        tool_choice=choice,
        messages=[
            replace(message, content=[_renamed(block, renamed) for block in message.content])
            for message in options.messages
        ],
    )


class NameRestorer:
    def __init__(self, renamed: Mapping[str, str]) -> None:
        self._originals = {new: old for old, new in renamed.items()}

    def __call__(self, chunk: StreamChunk) -> list[StreamChunk]:
        if type(chunk) is ToolCallDelta and chunk.name in self._originals:
            return [replace(chunk, name=self._originals[chunk.name])]
        if type(chunk) is BlockEnd:
            return [replace(chunk, block=_renamed(chunk.block, self._originals))]
        return [chunk]


def _renamed(block: B, renamed: Mapping[str, str]) -> B:
    if isinstance(block, ToolCallBlock) and block.name in renamed:
        return replace(block, name=renamed[block.name])
    return block
