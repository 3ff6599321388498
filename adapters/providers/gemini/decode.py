"""A `streamGenerateContent` stream, as chunks. No I/O."""

from typing import Final

import msgspec
from msgspec.structs import replace

from adapters.contract.chunks import FinishKind
from adapters.contract.details import GEMINI_FORMAT
from adapters.contract.failures import FailureCode, LlmError
from adapters.contract.messages import JsonObject, MediaBlock, ProviderBlock, ReplayState
from adapters.http.decoder import StreamDecoder
from adapters.http.errors import classify
from adapters.http.framing import Event
from adapters.http.unknown import UnknownCollector, read_object
from adapters.providers.gemini.citations import CitationReader
from adapters.providers.gemini.shapes import WireCandidate, WirePart, WireResponse
from adapters.providers.gemini.usage import UsageReader

_RESPONSE: Final = msgspec.json.Decoder(WireResponse)

_KNOWN: Final = {"candidates", "usageMetadata", "modelVersion", "responseId", "error"}
_KNOWN.update(("index", "content", "finishReason", "finishMessage"))

_FILTERS: Final = (
    "SAFETY",
    "RECITATION",
    "BLOCKLIST",
    "PROHIBITED_CONTENT",
    "SPII",
    "ESCALATION",
    "MODEL_ARMOR",
    "IMAGE_SAFETY",
    "IMAGE_PROHIBITED_CONTENT",
    "IMAGE_RECITATION",
)
_FINISH_KINDS: Final = {
    "STOP": FinishKind.STOP,
    "MAX_TOKENS": FinishKind.MAX_TOKENS,
    "CONTINUATION": FinishKind.MAX_TOKENS,
    **dict.fromkeys(_FILTERS, FinishKind.CONTENT_FILTER),
}
# Any other reason, such as MALFORMED_FUNCTION_CALL, is a failure that another sample may not have.
_FAILURE_CODES: Final = {
    "LANGUAGE": FailureCode.INVALID_REQUEST,
    "MISSING_THOUGHT_SIGNATURE": FailureCode.INVALID_REQUEST,
    "PUP_LIMITED_DISABLED": FailureCode.AUTH,
}


class GeminiDecoder(StreamDecoder):
    """Finishes at the end of the body: there is no terminator, and more can follow a `STOP`."""

    def __init__(self) -> None:
        super().__init__()
        self._citations = CitationReader(self.out)
        self._usage = UsageReader()
        self._unknown = UnknownCollector(self.out, "gemini")
        self._ending: WireCandidate | None = None
        self._in_thought = False
        self._signature: ReplayState | None = None
        """That of the open prose. Closing the block at once would cut a sentence in two."""

    def on_event(self, event: Event) -> None:
        if event.name not in (b"", b"message", b"error"):
            self.pass_over(event.name.decode(errors="replace"))
            return
        response = self.parse(event.data, _RESPONSE)
        if response.usage_metadata:
            self._usage.count(response.usage_metadata)
        # Counts that come with the first output also go before it, where Messages needs them.
        first_usage = None if self.out.block_count else self._usage.take(response.model_version)
        if first_usage:
            self.out.usage(first_usage)
        if response.candidates:
            self._on_candidate(response.candidates[0])
        if self._ending or response.prompt_feedback:
            self._collect_unknown(event.data)
        if usage := self._usage.take(response.model_version) or first_usage:
            self.out.usage(usage)
        if response.error:
            raise LlmError(classify({"error": response.error}))
        if (feedback := response.prompt_feedback) and feedback.block_reason:
            explanation = f"Gemini blocked the prompt ({feedback.block_reason})."
            unknown = self._unknown.fields()
            self.out.finish(FinishKind.CONTENT_FILTER, explanation=explanation, unknown=unknown)

    def on_end(self) -> None:
        if self._ending is None:
            return
        reason = self._ending.finish_reason or ""
        why = f"Gemini stopped the answer ({reason}). {self._ending.finish_message or ''}".strip()
        if reason not in _FINISH_KINDS:
            raise LlmError.of(_FAILURE_CODES.get(reason, FailureCode.SERVER), why)
        self._end_prose()
        explanation = why if reason in _FILTERS else None
        self.out.finish(
            _FINISH_KINDS[reason], explanation=explanation, unknown=self._unknown.fields()
        )

    def _collect_unknown(self, event: bytes) -> None:
        """Gemini tells of the answer as a whole in the events that end it."""
        response = read_object(event)
        self._unknown.replace("answer", response, _KNOWN)
        for candidate in (response.get("candidates") or [])[:1]:
            self._unknown.replace("choice", candidate, _KNOWN)

    def _on_candidate(self, candidate: WireCandidate) -> None:
        parts = candidate.content.parts if candidate.content else None
        for part in parts or ():
            if part.text:
                self._on_prose(part, part.text)
            else:
                self._on_other_part(part)
        if candidate.grounding_metadata:
            self._usage.ground(candidate.grounding_metadata)
        if candidate.grounding_metadata or candidate.citation_metadata:
            # The reader keeps each source, also one that nothing cites.
            self.out.keep(len(msgspec.json.encode(candidate.grounding_metadata)))
            for citation in self._citations.read(candidate):
                self.out.cite(citation)
        reason = candidate.finish_reason
        if reason and reason != "FINISH_REASON_UNSPECIFIED":
            # A `STOP` on code that Google is about to run ends only that step.
            is_step = reason == "STOP" and parts and parts[-1].executable_code
            self._ending = None if is_step else candidate

    def _on_prose(self, part: WirePart, text: str) -> None:
        self._ending = None
        is_thought = bool(part.thought)
        if self._signature and (part.thought_signature or is_thought != self._in_thought):
            self._end_prose()
        self._in_thought = is_thought
        if is_thought:
            self.out.reasoning(text)
        else:
            self.out.text(text)
        if part.thought_signature:
            self._signature = ReplayState(GEMINI_FORMAT, part.thought_signature)

    def _on_other_part(self, part: WirePart) -> None:
        if part.tool_call:
            self._usage.tool_call(part.tool_call)
        signature = part.thought_signature
        state = ReplayState(GEMINI_FORMAT, signature) if signature else None
        if call := part.function_call:
            self._ending = None
            self._end_prose()
            arguments = msgspec.json.encode(call.args or {}).decode()
            self.out.whole_call(call.id, call.name, arguments, state)
        elif (media := _media(part)) and not part.thought:
            self._ending = None
            self._end_prose()
            self.out.media(media, state)
        elif data := _payload(part):
            self._ending = None
            self._end_prose()
            self.out.provider_block(ProviderBlock("gemini", data), state)
        elif state:
            self._on_trailing_signature(state)

    def _on_trailing_signature(self, state: ReplayState) -> None:
        """An empty last part signs the text before it, as it does in an answer not streamed."""
        if self.out.open_text and not self._signature:
            self._signature = state
            return
        if self._signature:
            self._end_prose()
        self.out.sign_reasoning(state)

    def _end_prose(self) -> None:
        self.out.end_prose(self._signature)
        self._signature = None


def _media(part: WirePart) -> MediaBlock | None:
    file = part.inline_data or part.file_data or {}
    media_type, data, url = str(file.get("mimeType")), file.get("data"), file.get("fileUri")
    if isinstance(data, str):
        return MediaBlock.of_data(media_type, data)
    if isinstance(url, str):
        return replace(MediaBlock.of_data(media_type, ""), data=None, url=url)
    return None


def _payload(part: WirePart) -> JsonObject:
    """What a part holds besides text and a signature."""
    bare = replace(part, text=None, thought=None, thought_signature=None)
    payload: JsonObject = msgspec.to_builtins(bare)
    return payload
