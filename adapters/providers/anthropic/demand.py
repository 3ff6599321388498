"""A forced tool on a model that cannot be forced: it is asked in words, and then checked.

Its thinking is bound to all that came before, that sentence included. So the thinking's replay
state remembers the demand, and later turns put the sentence back where it was.
"""

from typing import Final

from msgspec.structs import replace

from adapters.contract.chunks import BlockEnd, StreamChunk
from adapters.contract.messages import Message, ReasoningBlock
from adapters.contract.options import CallOptions, ToolChoice
from adapters.providers.anthropic.rules import ClaudeRules
from adapters.translate.prompts import call_in_words

# In the state's id, which Anthropic's thinking has no other use for, and every client returns.
_MARK: Final = "demanded:"


def is_demanded_in_words(options: CallOptions, rules: ClaudeRules) -> bool:
    choice = options.tool_choice
    if rules.forced_tool or not choice or choice.mode != "required":
        return False
    return bool(options.tools or options.provider_tools)


def demanded_call(options: CallOptions, rules: ClaudeRules) -> ToolChoice | None:
    """The call that the answer must hold, where the model could only be asked for it."""
    choice = options.tool_choice
    if choice is None or not is_demanded_in_words(options, rules):
        return None
    # The provider's own tools answer a demand with blocks of their own.
    if choice.name is None:
        only_functions = all(tool.dialect != "messages" for tool in options.provider_tools)
        return choice if options.tools and only_functions else None
    return choice if any(tool.name == choice.name for tool in options.tools) else None


def demand_in_words(tool_name: str | None) -> str:
    return f"<system>\n{call_in_words(tool_name)}\n</system>"


def earlier_demand(answer: Message) -> str | None:
    """The sentence that this answer followed, if there was one."""
    for block in answer.content:
        state = block.replay_state if type(block) is ReasoningBlock else None
        if state and state.id and state.id.startswith(_MARK):
            return demand_in_words(state.id.removeprefix(_MARK))
    return None


class DemandMarker:
    def __init__(self, choice: ToolChoice | None) -> None:
        self._id = _MARK + ((choice and choice.name) or "")

    def __call__(self, chunk: StreamChunk) -> list[StreamChunk]:
        if type(chunk) is BlockEnd and type(chunk.block) is ReasoningBlock and chunk.replay_state:
            return [replace(chunk, replay_state=replace(chunk.replay_state, id=self._id))]
        return [chunk]
