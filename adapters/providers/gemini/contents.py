"""Our conversation, as Gemini's `contents` and `systemInstruction`."""

import mimetypes
import re
from collections.abc import Sequence
from typing import Final

from adapters.contract.details import GEMINI_FORMAT, NO_SIGNATURE
from adapters.contract.failures import unsupported_content
from adapters.contract.messages import (
    Block,
    JsonObject,
    MediaBlock,
    Message,
    ProviderBlock,
    ReasoningBlock,
    TextBlock,
    ToolCallBlock,
    ToolResultBlock,
)
from adapters.contract.options import Omissions
from adapters.providers.gemini.rules import GeminiRules
from adapters.translate.calls import object_arguments
from adapters.translate.history import HistoryForm, fit_history, misplaced

# Google knows what is at these addresses, and a guess would be wrong.
_GOOGLES_OWN: Final = re.compile(
    r"https?://((\w+\.)?youtube\.com|youtu\.be|generativelanguage\.googleapis\.com)/"
)
_SIGNATURE: Final = "thoughtSignature"
_RESULT_MEDIA: Final = ("image/png", "image/jpeg", "image/webp", "application/pdf", "text/plain")
_USUAL_MEDIA_TYPES: Final = {
    "image": "image/jpeg",
    "file": "application/pdf",
    "audio": "audio/mpeg",
    "video": "video/mp4",
}


class ContentWriter:
    def __init__(self, omissions: Omissions, rules: GeminiRules) -> None:
        self._omissions = omissions
        self._rules = rules
        self._turns: list[JsonObject] = []

    def write(self, messages: Sequence[Message]) -> JsonObject:
        form = HistoryForm(
            dialect="gemini",
            system="first",
            user_first=True,
            prefill=self._rules.prefill,
            stays_in_result=self._fits_in_result,
            check_media=self._media,
        )
        system = None
        calls: list[ToolCallBlock] = []
        for message in fit_history(messages, form, self._omissions):
            if message.role == "assistant":
                calls = message.tool_calls
                self._add_model_turn(message)
            elif message.role == "tool":
                # Gemini wants all results in one turn, and nothing else in it.
                results = list(map(self._result, calls, message.content))
                self._turns.append({"role": "user", "parts": results})
            elif message.role == "system":
                system = {"parts": self._parts(message.content)}
            else:
                self._turns.append({"role": "user", "parts": self._parts(message.content)})
        return {"systemInstruction": system, "contents": self._turns}

    def _result(self, call: ToolCallBlock, result: Block) -> JsonObject:
        assert isinstance(result, ToolResultBlock)
        # As a string: in an object, Gemini takes any `$ref` key for a reference to a part.
        outcome = {"error" if result.is_error else "output": result.text}
        response: JsonObject = {"id": call.id, "name": call.name, "response": outcome}
        if media := [self._part(block) for block in result.content if type(block) is not TextBlock]:
            response["parts"] = media
        return {"functionResponse": response}

    def _fits_in_result(self, _result: ToolResultBlock, block: Block) -> bool:
        if not (self._rules.media_in_results and isinstance(block, MediaBlock)):
            return False
        return block.data is not None and block.media_type in _RESULT_MEDIA

    def _add_model_turn(self, message: Message) -> None:
        parts, detached = [], []
        for block in message.content:
            signature = self._signature_of(block)
            if isinstance(block, ReasoningBlock) and not block.text:
                detached += [signature] if signature else []
            elif part := self._model_part(block, signature):
                parts.append(part | {_SIGNATURE: signature} if signature else part)
        if detached:
            self._reattach(detached, parts)
        is_signed = any(_SIGNATURE in part for part in parts)
        if not is_signed and any(type(b) is ReasoningBlock and b.text for b in message.content):
            self._omissions.note("reasoning_content")
        first_call = next((part for part in parts if "functionCall" in part), None)
        if first_call and self._rules.signed_calls and _SIGNATURE not in first_call:
            self._omissions.note("reasoning_details")
            first_call[_SIGNATURE] = NO_SIGNATURE
        if self._turns and self._turns[-1]["role"] == "model":
            self._turns[-1]["parts"] += parts
        elif parts:
            self._turns.append({"role": "model", "parts": parts})

    def _signature_of(self, block: Block) -> str | None:
        if isinstance(block, ToolResultBlock) or block.replay_state is None:
            return None
        state = block.replay_state
        if state.format == GEMINI_FORMAT and self._rules.replay:
            return state.signature or state.encrypted
        self._omissions.note("reasoning_details")
        return None

    def _model_part(self, block: Block, signature: str | None) -> JsonObject | None:
        match block:
            case ToolCallBlock():
                arguments = object_arguments(block, self._omissions)
                call = {"id": block.id, "name": block.name, "args": arguments}
                return {"functionCall": call}
            case ReasoningBlock():
                # The text is a summary. What Gemini reads back is the signature.
                return {"text": block.text, "thought": True} if signature else None
            case TextBlock(text=""):
                return {"text": ""} if signature else None
        return self._part(block)

    def _reattach(self, signatures: list[str], parts: list[JsonObject]) -> None:
        """A client's dialect may have had no place for a signature on the part that it signs."""
        calls = [part for part in parts if "functionCall" in part][:1]
        texts = [part for part in reversed(parts) if "text" in part and "thought" not in part]
        places = calls + texts if self._rules.signed_calls else texts + calls
        if images := [part for part in parts if "inlineData" in part]:
            # Each image has one. If there are more, the first is that of the text before them.
            places = texts[-1:] * (len(signatures) > len(images)) + images
        unsigned = [part for part in places if _SIGNATURE not in part]
        for part, signature in zip(unsigned, signatures, strict=False):
            part[_SIGNATURE] = signature
        parts += [{"text": "", _SIGNATURE: signature} for signature in signatures[len(unsigned) :]]

    def _parts(self, blocks: list[Block]) -> list[JsonObject]:
        return [self._part(block) for block in blocks if type(block) is not TextBlock or block.text]

    def _part(self, block: Block) -> JsonObject:
        match block:
            case TextBlock():
                return {"text": block.text}
            case MediaBlock():
                return self._media(block)
            case ProviderBlock(dialect="gemini"):
                return dict(block.data)
        raise misplaced(block)

    def _media(self, media: MediaBlock) -> JsonObject:
        name = (media.filename or media.url or "").partition("?")[0]
        guessed, _ = mimetypes.guess_type(name.rpartition("/")[2])
        media_type = media.media_type or guessed or _USUAL_MEDIA_TYPES[media.kind]
        if media.data is not None:
            return {"inlineData": {"mimeType": media_type, "data": media.data}}
        if media.url and not media.media_type and _GOOGLES_OWN.match(media.url):
            return {"fileData": {"fileUri": media.url}}
        if media.url:
            return {"fileData": {"mimeType": media_type, "fileUri": media.url}}
        raise unsupported_content(f"{media.kind} input by id", "Send it as base64 or by URL.")
