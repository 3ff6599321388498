"""Our conversation, as chat completions' `messages`."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from adapters.contract.details import GEMINI_FORMAT, NO_SIGNATURE, to_details
from adapters.contract.failures import unsupported_content
from adapters.contract.messages import (
    AnswerBlock,
    Block,
    JsonObject,
    MediaBlock,
    Message,
    ProviderBlock,
    ReasoningBlock,
    Role,
    TextBlock,
    ToolCallBlock,
    ToolResultBlock,
)
from adapters.contract.options import CallOptions
from adapters.dialects.chat.fields import history_form
from adapters.dialects.chat.rules import ChatRules
from adapters.translate.calls import object_arguments
from adapters.translate.history import fit_history, misplaced
from adapters.translate.policy import without_none

_AUDIO_FORMATS = {"audio/mpeg": "mp3", "audio/x-wav": "wav"}


class MessageWriter:
    def __init__(self, options: CallOptions, rules: ChatRules) -> None:
        self._rules = rules
        self._omissions = options.omissions
        self._reasoning_required = rules.reasoning_required and bool(options.tools)
        self._form = replace(
            history_form(options, rules, "chat"),
            call_id_pattern=rules.call_id_pattern,
            call_id_length=rules.call_id_length,
            names=rules.speaker_names,
            # A tool message holds no media.
            stays_in_result=lambda _, block: type(block) is not MediaBlock,
            check_media=partial(_media, rules),
        )
        self._turns: list[JsonObject] = []

    def write(self, messages: Sequence[Message]) -> list[JsonObject]:
        plain_roles = self._plain_roles()
        for message in fit_history(messages, self._form, self._omissions):
            blocks = message.content
            # Most turns are one text, which is written here at a third of the cost.
            if (
                len(blocks) == 1
                and type(block := blocks[0]) is TextBlock
                and message.role in plain_roles
                and not (block.cache_control or message.name)
            ):
                self._turns.append({"role": message.role, "content": block.text})
            elif message.role == "assistant":
                self._add_assistant(message)
            elif message.role == "tool":
                self._add_results(message.content)
            else:
                self._add_prompt(message)
        return self._turns

    def _plain_roles(self) -> set[Role]:
        """Those whose turns the rules add nothing to."""
        roles: set[Role] = {"system"}
        if self._rules.user_after_tool:
            roles.add("user")
        if not self._reasoning_required:
            roles.add("assistant")
        return roles

    def _add_prompt(self, message: Message) -> None:
        role = message.role
        if role == "developer" and not self._rules.developer_role:
            role = "system"
        after_tool = self._turns and self._turns[-1]["role"] == "tool"
        if after_tool and role == "user" and not self._rules.user_after_tool:
            self._turns.append({"role": "assistant", "content": "OK"})
        turn = {"role": role, "content": self._content(message.content)}
        if message.name:
            turn["name"] = message.name
        self._turns.append(turn)

    def _add_results(self, results: list[Block]) -> None:
        for result in results:
            assert isinstance(result, ToolResultBlock)
            if result.is_error:
                self._omissions.note("messages.is_error")
            texts: list[Block] = [*result.content]
            if result.cache_control:
                texts = [TextBlock(result.text, result.cache_control)]
            content = self._content(texts)
            self._turns.append({"role": "tool", "tool_call_id": result.call_id, "content": content})

    def _add_assistant(self, message: Message) -> None:
        said: list[Block] = []
        calls, thoughts = [], []
        signed: list[AnswerBlock] = []
        for block in message.content:
            if type(block) is ToolCallBlock:
                calls.append(self._call(block))
                if block.replay_state and self._rules.reasoning_details:
                    signed.append(block)
            elif type(block) is ReasoningBlock:
                thoughts.append(block)
                if block.replay_state:
                    signed.append(block)
            else:
                said.append(block)
        # "" rather than null, which DeepSeek rejects.
        turn: JsonObject = {"role": "assistant", "content": self._content(said)}
        if calls and self._rules.signed_calls and "extra_content" not in calls[0]:
            self._omissions.note("reasoning_details")
            calls[0]["extra_content"] = {"google": {"thought_signature": NO_SIGNATURE}}
        if calls:
            turn["tool_calls"] = calls
        if message.name:
            turn["name"] = message.name
        if thoughts or self._reasoning_required:
            self._add_reasoning(turn, thoughts)
        if signed:
            self._add_details(turn, signed)
        self._turns.append(turn)

    def _add_reasoning(self, turn: JsonObject, thoughts: list[ReasoningBlock]) -> None:
        text = "".join([thought.text for thought in thoughts])
        field = self._rules.reasoning_field
        if field == "thinking" and text:
            said = turn["content"]
            if isinstance(said, str):
                said = [{"type": "text", "text": said}] if said else []
            turn["content"] = [{"type": field, field: [{"type": "text", "text": text}]}, *said]
        elif field and (text or self._reasoning_required):
            turn[field] = text or self._rules.reasoning_placeholder
        elif text:
            self._omissions.note("reasoning_content")

    def _add_details(self, turn: JsonObject, signed: list[AnswerBlock]) -> None:
        ours = []
        for block in signed:
            state = block.replay_state
            if state and (state.route or self._rules.reasoning_details):
                ours.append(block)
            else:
                self._omissions.note("reasoning_details")
        if details := to_details(ours, with_route=False):
            turn["reasoning_details"] = details

    def _call(self, call: ToolCallBlock) -> JsonObject:
        arguments = str(object_arguments(call, self._omissions), "utf-8")
        function = {"name": call.name, "arguments": arguments}
        item: JsonObject = {"id": call.id, "type": "function", "function": function}
        state = call.replay_state
        if state and state.signature and not self._rules.reasoning_details:
            if state.route and state.format == GEMINI_FORMAT:
                item["extra_content"] = {"google": {"thought_signature": state.signature}}
            else:
                self._omissions.note("reasoning_details")
        return self._marked(item, call.cache_control) if call.cache_control else item

    def _content(self, blocks: list[Block]) -> str | list[JsonObject]:
        """Plain text goes as a string, which every server takes."""
        if len(blocks) == 1 and type(blocks[0]) is TextBlock and not blocks[0].cache_control:
            return blocks[0].text
        parts = [self._part(block) for block in blocks]
        if all(part.keys() == {"type", "text"} for part in parts):
            return "\n".join([part["text"] for part in parts])
        # Moonshot rejects an empty text beside an image.
        return [part for part in parts if part != {"type": "text", "text": ""}]

    def _part(self, block: Block) -> JsonObject:
        if isinstance(block, TextBlock):
            part: JsonObject = {"type": "text", "text": block.text}
        elif isinstance(block, MediaBlock):
            part = _media(self._rules, block)
        elif isinstance(block, ProviderBlock) and block.dialect == "chat":
            return block.data
        else:
            raise misplaced(block)
        return self._marked(part, block.cache_control)

    def _marked(self, item: JsonObject, cache_control: JsonObject | None) -> JsonObject:
        if cache_control and self._rules.cache_control:
            item["cache_control"] = cache_control
        elif cache_control:
            self._omissions.note("cache_control")
        return item


def _media(rules: ChatRules, media: MediaBlock) -> JsonObject:
    if media.kind not in rules.media:
        raise unsupported_content(f"{media.kind} input")
    if media.kind == "file" and rules.file_part == "document_url" and media.any_url:
        document = {"document_url": media.any_url, "document_name": media.filename}
        return {"type": "document_url", **without_none(document)}
    if media.kind == "file" and media.url is None:
        if rules.pdf_only and media.media_type not in (None, "application/pdf"):
            raise unsupported_content(f"a file of type {media.media_type}", "Send it as a PDF.")
        name = media.filename or (None if media.file_id else "document.pdf")
        file = {"filename": name, "file_data": media.any_url, "file_id": media.file_id}
        return {"type": "file", "file": without_none(file)}
    if media.kind == "audio" and media.data and media.media_type:
        encoding = _AUDIO_FORMATS.get(media.media_type, media.media_type.partition("/")[2])
        return {"type": "input_audio", "input_audio": {"data": media.data, "format": encoding}}
    if media.kind in ("image", "video") and media.any_url:
        source = without_none({"url": media.any_url, "detail": media.detail})
        return {"type": f"{media.kind}_url", f"{media.kind}_url": source}
    remedy = "Weir fetches nothing itself: send the content as base64."
    raise unsupported_content(f"{media.kind} input by {'URL' if media.url else 'id'}", remedy)
