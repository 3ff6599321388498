"""Our conversation, as pydantic-ai's messages. Pure."""

from base64 import b64decode
from collections.abc import Sequence
from itertools import groupby
from typing import Final

from pydantic_ai import messages as ai

from adapters.contract.details import GEMINI_FORMAT
from adapters.contract.failures import invalid_request, unsupported_content
from adapters.contract.messages import (
    AnswerBlock,
    Block,
    MediaBlock,
    Message,
    ProviderBlock,
    ReasoningBlock,
    ReplayState,
    TextBlock,
    ToolCallBlock,
    ToolResultBlock,
)
from adapters.contract.options import Omissions
from adapters.translate.calls import object_arguments
from adapters.translate.history import HistoryForm, fit_history, misplaced

# The library's names for a thought that only the provider can read, and for Gemini's signature.
REDACTED_ID: Final = "redacted_content"
SIGNATURE_KEY: Final = "thought_signature"
# Both clouds want the user to speak first, and their newer models also last.
_FORM: Final = HistoryForm(
    dialect=None,
    call_id_pattern=r"[a-zA-Z0-9_-]{1,64}",
    system="first",
    user_first=True,
    prefill=False,
    check_media=lambda media: _binary(media),
)


class HistoryWriter:
    def __init__(self, provider_name: str, state_format: str, omissions: Omissions) -> None:
        self._provider_name = provider_name
        self._format = state_format
        self._omissions = omissions
        self._tool_names: dict[str, str] = {}

    def write(self, messages: Sequence[Message]) -> list[ai.ModelMessage]:
        history: list[ai.ModelMessage] = []
        fitted = fit_history(messages, _FORM, self._omissions)
        for is_answer, turns in groupby(fitted, lambda turn: turn.role == "assistant"):
            if is_answer:
                said = [self._said(block) for turn in turns for block in turn.content]
                parts = list(filter(None, said))
                history.append(ai.ModelResponse(parts, provider_name=self._provider_name))
            else:
                history.append(ai.ModelRequest([p for t in turns for p in self._request_parts(t)]))
        return history

    def _request_parts(self, message: Message) -> list[ai.ModelRequestPart]:
        if message.role == "tool":
            return [self._result(b) for b in message.content if isinstance(b, ToolResultBlock)]
        if message.role == "user":
            return [ai.UserPromptPart(_content(message.content))]
        texts = [block.text for block in message.content if type(block) is TextBlock]
        return [ai.SystemPromptPart("\n".join(texts))]

    def _result(self, result: ToolResultBlock) -> ai.ToolReturnPart:
        media = [item for item in _content(result.content) if not isinstance(item, str)]
        return ai.ToolReturnPart(
            self._tool_names[result.call_id],
            [result.text, *media] if media else result.text,
            result.call_id,
            outcome="failed" if result.is_error else "success",
        )

    def _said(self, block: Block) -> ai.ModelResponsePart | None:
        if isinstance(block, MediaBlock | ToolResultBlock | ProviderBlock):
            raise misplaced(block)
        state = self._own_state(block)
        if isinstance(block, ReasoningBlock):
            return self._thought(block, state)
        details = {SIGNATURE_KEY: state.signature} if state and state.signature else None
        name = self._provider_name
        if isinstance(block, ToolCallBlock):
            self._tool_names[block.id] = block.name
            arguments = str(object_arguments(block, self._omissions), "utf-8")
            return ai.ToolCallPart(
                block.name, arguments, block.id, provider_name=name, provider_details=details
            )
        if not block.text.strip():
            return None
        return ai.TextPart(block.text, provider_name=name, provider_details=details)

    def _own_state(self, block: AnswerBlock) -> ReplayState | None:
        state = block.replay_state
        if state and state.format != self._format:
            self._omissions.note("reasoning_details")
            return None
        return state

    def _thought(self, block: ReasoningBlock, state: ReplayState | None) -> ai.ThinkingPart | None:
        """The library would put a thought that has no signature into the answer's text."""
        signature = state and (state.signature or state.encrypted)
        if state and signature:
            part_id = None if state.signature else REDACTED_ID
            name = self._provider_name
            return ai.ThinkingPart(block.text, id=part_id, signature=signature, provider_name=name)
        # Gemini signs its calls, and does not want its summaries back.
        if block.text and not block.replay_state and self._format != GEMINI_FORMAT:
            self._omissions.note("reasoning_content")
        return None


def _content(blocks: Sequence[Block]) -> list[ai.UserContent]:
    content: list[ai.UserContent] = []
    for block in blocks:
        if isinstance(block, MediaBlock):
            content.append(_binary(block))
        elif not isinstance(block, TextBlock):
            raise misplaced(block)
        elif block.text.strip():
            content.append(block.text)
    return content


def _binary(media: MediaBlock) -> ai.BinaryContent:
    # The library would download a URL, from inside the gateway's network.
    if media.data is None or not media.media_type:
        remedy = "Weir fetches nothing itself, so send the data in the request."
        raise unsupported_content("media by URL or file id", remedy)
    try:
        return ai.BinaryContent(b64decode(media.data), media_type=media.media_type)
    except ValueError:
        raise invalid_request("The data of media must be base64.", "messages") from None
