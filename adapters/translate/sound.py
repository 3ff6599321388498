"""Recognises, in one pass, a conversation whose turns need no repair, as most do."""

import re
from collections.abc import Sequence
from typing import Final

from adapters.contract.messages import (
    Block,
    MediaBlock,
    Message,
    ReasoningBlock,
    TextBlock,
    ToolCallBlock,
    ToolResultBlock,
)

_ONLY_TEXT: Final = frozenset({TextBlock})


def sound_turns(messages: Sequence[Message], id_pattern: re.Pattern[str]) -> list[Message] | None:
    """The turns, with the results of parallel calls joined. None if a repair might apply.

    In a sound conversation every turn says something and has no name, field or block that only
    some providers read. Each call has an id of its own, and a result in text right behind it.
    """
    turns: list[Message] = []
    ids: list[str] = []
    answered = 0
    results: list[Block] = []
    for message in messages:
        if message.unknown or message.name:
            return None
        if message.role != "tool":
            if answered < len(ids) or not _is_sound(message, ids):
                return None
            turns.append(message)
            continue
        for result in message.content:
            if answered == len(ids) or not _is_text_result(result, ids[answered]):
                return None
            answered += 1
            results.append(result)
        if results and answered == len(ids):
            turns.append(
                message if len(results) == len(message.content) else Message("tool", results)
            )
            results = []
    ids_fit = len(set(ids)) == len(ids) and all(map(id_pattern.fullmatch, ids))
    return turns if ids_fit and answered == len(ids) else None


def _is_sound(turn: Message, ids: list[str]) -> bool:
    """Not if it is blank, or has a block that its role does not have everywhere.

    The ids of its calls are added to `ids`.
    """
    has_content = False
    for block in turn.content:
        if type(block) is TextBlock:
            if block.text and not block.text.isspace():
                has_content = True
        elif type(block) is ToolCallBlock and turn.role == "assistant":
            ids.append(block.id)
            has_content = True
        elif type(block) is MediaBlock and turn.role != "assistant":
            has_content = True
        elif type(block) is not ReasoningBlock:
            return False
    return has_content


def _is_text_result(block: Block, call_id: str) -> bool:
    if type(block) is not ToolResultBlock or block.call_id != call_id:
        return False
    return _ONLY_TEXT.issuperset(map(type, block.content))
