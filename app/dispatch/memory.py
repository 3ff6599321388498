"""Keeps a tool-calling turn's reasoning and signatures, and puts back what a client dropped."""

import hashlib
import logging
import re
from typing import Final

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from adapters import (
    AnswerBlock,
    Block,
    CallOptions,
    MediaBlock,
    Message,
    Omissions,
    ProviderBlock,
    ReasoningBlock,
    TextBlock,
    ToolCallBlock,
    ToolResultBlock,
)
from adapters.toolkit import JSON_ERRORS, blocks_of, offload
from app.call.call import Generation
from app.call.operations import Choices
from app.dispatch.running import Handler, RunningCall
from app.store.expiring import ExpiringStore

logger = logging.getLogger("weir")

# A UUID, or a long run of letters with digits or capitals among them. Not `call_0` or `weather:1`.
_RANDOM_ID: Final = re.compile(r"[0-9a-f-]{36}|(?:^|[_-])(?=[a-z]*[A-Z0-9])[a-zA-Z0-9]{16,}$")
_SHORTEST_RANDOM_ID: Final = 16
_LONGEST_ID: Final = 2**16
_MOST_VALUES: Final = 100_000


class KeptTurn(Struct):
    route: str
    blocks: list[AnswerBlock]
    """Text and tool calls are kept without their content, which the client has."""


_KEPT_TURN: Final = msgspec.json.Decoder(KeptTurn)
_KEPT_WHOLE: Final = (ReasoningBlock, ProviderBlock)


class ReasoningMemory:
    """A stage: before the attempts it restores kept turns, and after them it keeps the new ones."""

    def __init__(self, store: ExpiringStore, proceed: Handler[CallOptions, Choices]) -> None:
        self._store = store
        self._proceed = proceed

    async def __call__(self, call: Generation, running: RunningCall[Choices]) -> Choices:
        ttl_s = call.table.config.replay_ttl_ms / 1000
        if not ttl_s:
            return await self._proceed(call, running)
        if kept := await self._load(call):
            routes = {target.route.name for target in call.targets}
            restored = {
                route: await offload(_options_for, route, call.options, kept) for route in routes
            }
            call = replace(call, route_options=restored)
        choices = await self._proceed(call, running)
        # Before the finish, since the client's next turn may go to another replica at once.
        if call.keeps_reasoning and (entries := await offload(_entries_for, call, choices)):
            if call.may_store:
                await self._store.save(entries, ttl_s)
            else:
                # Many chat clients always say `store: false`, and still drop the reasoning.
                self._store.remember(entries, ttl_s)
        return choices

    async def _load(self, call: Generation) -> dict[range, KeptTurn]:
        """By the positions of the messages that each turn stands for."""
        wanted = await offload(_turns_by_name, call)
        kept = {}
        found = await self._store.load(list(wanted)) if wanted else {}
        for name, stored in found.items():
            try:
                kept[wanted[name]] = _KEPT_TURN.decode(stored)
            except JSON_ERRORS:
                logger.warning("A kept turn of call %s is damaged, and was left out.", call.id)
        return kept


def _turns_by_name(call: Generation) -> dict[str, range]:
    messages = call.options.messages
    names = None
    turns: dict[str, range] = {}
    turn = range(0)
    for position, message in enumerate(messages):
        if message.role == "assistant":
            for block in message.content:
                if type(block) is ToolCallBlock:
                    if position not in turn:
                        turn = _turn_around(position, messages)
                    names = names or _Names(call.caller.name, messages)
                    turns[names.of(block, turn.start)] = turn
    return turns


def _options_for(route: str, options: CallOptions, turns: dict[range, KeptTurn]) -> CallOptions:
    messages, omissions = list(options.messages), options.omissions.copy()
    for turn in sorted(turns, key=lambda turn: -turn.start):
        kept = turns[turn]
        sent = [block for position in turn for block in messages[position].content]
        blocks = _restored(sent, kept) if kept.route == route else _unsigned(sent, omissions)
        messages[turn.start : turn.stop] = [replace(messages[turn.start], content=blocks)]
    return replace(options, messages=messages, omissions=omissions)


def _entries_for(call: Generation, choices: Choices) -> dict[str, bytes]:
    entries, messages = {}, call.options.messages
    for answer, target in choices:
        if not (calls := answer.tool_calls):
            continue
        said = [block for block in blocks_of(answer) if type(block) is not MediaBlock]
        if call.next_call_id:
            first = said.index(calls[0])
            said[first] = calls[0] = replace(calls[0], id=call.next_call_id)
        blocks = [_without_content(block) for block in said]
        if any(block.replay_state or type(block) in _KEPT_WHOLE for block in blocks):
            name = _Names(call.caller.name, messages).of(calls[0], len(messages))
            entries[name] = msgspec.json.encode(KeptTurn(target.route.name, blocks))
    return entries


class _Names:
    """Names a tool call within its key and its conversation. Ask in the order of the turns."""

    def __init__(self, key_name: str, messages: list[Message]) -> None:
        self._key_name = key_name
        self._messages = messages
        self._question = b""
        self._question_read = 0
        self._history = hashlib.sha256()
        self._history_read = 0

    def of(self, call: ToolCallBlock, position: int) -> str:
        if _SHORTEST_RANDOM_ID <= len(call.id) <= _LONGEST_ID and _RANDOM_ID.search(call.id):
            # Little context, so that a client may trim the history or rewrite its system prompt.
            context = self._last_question(position)
        else:
            context = self._history_before(position) + _canonical(call)
        return hashlib.sha256(msgspec.json.encode([self._key_name, call.id]) + context).hexdigest()

    def _last_question(self, position: int) -> bytes:
        unread = self._messages[self._question_read : position]
        self._question_read = position
        if asked := next((one for one in reversed(unread) if one.role == "user"), None):
            self._question = hashlib.sha256(asked.text.encode()).digest()
        return self._question

    def _history_before(self, position: int) -> bytes:
        for message in self._messages[self._history_read : position]:
            if message.role != "assistant":
                for block in message.content:
                    # Not `str.encode`: msgspec keeps a text's UTF-8, and uses it for the request.
                    said = block.text if type(block) is TextBlock else _identity(block)
                    self._history.update(msgspec.msgpack.encode(said))
        self._history_read = position
        return self._history.digest()


def _identity(block: Block) -> str | bytes:
    """Without cache markers, which clients move from turn to turn."""
    if type(block) is ToolResultBlock:
        return block.text
    unmarked = replace(block, cache_control=None) if hasattr(block, "cache_control") else block
    return msgspec.json.encode(unmarked)


def _canonical(call: ToolCallBlock) -> bytes:
    """Clients parse the arguments and write them again in their own way."""
    arguments = _parsed(call.arguments)
    # An API that needs an object has given anything else to its client in this form.
    if isinstance(arguments, dict) and isinstance(arguments.get("invalid_json"), str):
        arguments = _parsed(arguments["invalid_json"])
    return msgspec.json.encode([call.name, arguments], order="sorted")


def _parsed(arguments: str) -> object:
    if len(arguments) > _MOST_VALUES and sum(map(arguments.count, "[{,")) > _MOST_VALUES:
        # As objects, these could take thirty times their size.
        return arguments
    try:
        return msgspec.json.decode(arguments.strip() or "{}")
    except JSON_ERRORS:
        return arguments


def _turn_around(position: int, messages: list[Message]) -> range:
    """Some clients split one turn into several messages."""
    start, stop = position, position + 1
    while start and messages[start - 1].role == "assistant":
        start -= 1
    while stop < len(messages) and messages[stop].role == "assistant":
        stop += 1
    return range(start, stop)


def _without_content(block: AnswerBlock) -> AnswerBlock:
    if isinstance(block, TextBlock):
        return TextBlock("", replay_state=block.replay_state)
    if isinstance(block, ToolCallBlock):
        return ToolCallBlock(block.id, block.name, "", replay_state=block.replay_state)
    return block


def _restored(sent: list[Block], kept: KeptTurn) -> list[Block]:
    """The turn in its first order, with the client's text and calls and everything else as kept."""
    unplaced = [block for block in sent if type(block) not in _KEPT_WHOLE]
    blocks: list[Block] = []
    for original in kept.blocks:
        if isinstance(original, ReasoningBlock | ProviderBlock):
            blocks.append(original)
        elif found := next((block for block in unplaced if _stands_for(block, original)), None):
            unplaced.remove(found)
            blocks.append(replace(found, replay_state=original.replay_state))
        elif isinstance(original, TextBlock) and original.replay_state:
            blocks.append(original)
    first_call = next(
        (at for at, block in enumerate(blocks) if type(block) is ToolCallBlock), len(blocks)
    )
    blocks[first_call:first_call] = [one for one in unplaced if type(one) is not ToolCallBlock]
    return blocks + [block for block in unplaced if type(block) is ToolCallBlock]


def _stands_for(block: Block, original: AnswerBlock) -> bool:
    if isinstance(original, ToolCallBlock):
        return isinstance(block, ToolCallBlock) and block.id == original.id
    return isinstance(block, TextBlock)


def _unsigned(sent: list[Block], omissions: Omissions) -> list[Block]:
    """For another route than the turn's own, even if the client lost the state's `route`."""
    blocks: list[Block] = []
    for block in sent:
        if getattr(block, "replay_state", None) is None:
            blocks.append(block)
            continue
        omissions.note("reasoning_details")
        if type(block) not in _KEPT_WHOLE:
            blocks.append(replace(block, replay_state=None))
    return blocks
