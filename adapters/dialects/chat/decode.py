"""A chat completions stream, as chunks. No I/O."""

from typing import Final

import msgspec

from adapters.contract.chunks import FinishKind
from adapters.contract.details import Detail
from adapters.contract.failures import FailureCode, LlmError, malformed_response
from adapters.contract.messages import Citation, Logprob, MediaBlock
from adapters.contract.options import CallOptions
from adapters.dialects.chat.calls import CallTracker
from adapters.dialects.chat.counts import CountReader
from adapters.dialects.chat.finish import finish_kind, is_cut
from adapters.dialects.chat.rules import CommonRules
from adapters.dialects.chat.shapes import (
    WireAnnotation,
    WireChoice,
    WireChunk,
    WireDelta,
    WireGroq,
    WireLogprob,
    WirePart,
    WireToolCall,
    WireUrl,
)
from adapters.dialects.chat.template import PADDING, DeltaTemplate
from adapters.dialects.chat.unknown import UnknownReader
from adapters.http.decoder import StreamDecoder
from adapters.http.errors import classify
from adapters.http.framing import Event

_CHUNK: Final = msgspec.json.Decoder(WireChunk)
_NO_TEXT: Final = WireDelta(content="")
_NO_CHOICE: Final = WireChoice()
_NO_GROQ: Final = WireGroq()
_OPEN_BRACE: Final = ord("{")
_IMPOSSIBLE_LOGPROB: Final = -9999.0
# Some servers number each delta, so that no two are alike.
_TEMPLATES_IN_VAIN: Final = 3
# Of a read's events, so many are taken singly. More would make a flood of tiny ones costly.
_STEPS: Final = 3

_NO_REASON: Final = (
    "The provider ended the stream without a finish reason, so the answer may be cut. If this "
    "server never sends one, set `sends_finish_reason: false` in the model's `rules`."
)


class ChatDecoder(StreamDecoder):
    """Finishes at `[DONE]`, since usage and even text can follow the finish reason."""

    def __init__(self, options: CallOptions, rules: CommonRules, *, done_required: bool) -> None:
        super().__init__(think_tags=rules.think_tags)
        self._rules = rules
        self._done_required = done_required
        self._limit = rules.output_limit(options.max_tokens)
        self._stop = options.stop
        self._calls = CallTracker(self.out, options.tools)
        self._finish_reason: str | None = None
        self._has_choices = False
        self._has_citations = False
        self._images: set[int] = set()
        self._counts = CountReader(self.out)
        self._unknown = UnknownReader(self.out, self._calls.add_unknown)
        self._template: DeltaTemplate | None = None
        self._templates_left = _TEMPLATES_IN_VAIN
        self._is_padded = False
        self._plain_delta: tuple[WireChoice, bytes] | None = None
        """The latest event, if it had nothing but a delta."""

    def _read_events(self, data: bytes) -> None:
        """The first few one by one, since each may become the template of those that follow."""
        if self._is_padded or not self._template:
            data, paddings = PADDING.subn(b"", data)
            self._is_padded |= paddings > 0
        start = steps = 0
        while not self.out.finished:
            if self._template and self._framer.is_between_events:
                start = self._template.read(data, start)
            if start == len(data):
                return
            steps += 1
            end = data.find(b"\n\n", start) if self._templates_left and steps <= _STEPS else -1
            end = len(data) if end < 0 else end + 2
            super()._read_events(data[start:end])
            self._renew_template()
            start = end

    def on_event(self, event: Event) -> None:
        data, self._plain_delta = event.data, None
        if (event.name or data[0] != _OPEN_BRACE) and self._is_control(event):
            return
        chunk = self.parse(data, _CHUNK)
        self._counts.note_served(chunk)
        # Counts that come with the first output also go before it, where Messages needs them.
        if not self.out.block_count and chunk.choices and chunk.choices[0].delta:
            self._counts.read(chunk)
        is_delta = self._on_choice(chunk.choices[0]) if chunk.choices else False
        if not is_delta or chunk.usage or chunk.citations or chunk.x_groq or chunk.error:
            self._on_rest(chunk, data)
        elif chunk.choices and not event.name:
            self._plain_delta = chunk.choices[0], data
        self._unknown.read(data)

    def on_end(self) -> None:
        if self._finish_reason and not self._done_required:
            self._finish()

    def _renew_template(self) -> None:
        if self._template and self._template.was_used:
            self._templates_left = _TEMPLATES_IN_VAIN
        self._template = None
        if self._plain_delta and self._templates_left and not self._unknown.has_pieces:
            self._templates_left -= 1
            self._template = DeltaTemplate.of(*self._plain_delta, self.out)
        self._plain_delta = None

    def _on_rest(self, chunk: WireChunk, data: bytes) -> None:
        choice = chunk.choices[0] if chunk.choices else _NO_CHOICE
        groq = chunk.x_groq or _NO_GROQ
        if chunk.citations and not self._has_citations:
            self._cite_urls(chunk.citations)
        self._counts.read(chunk)
        error = choice.error or chunk.error or groq.error
        if error or chunk.object == "error":
            raise LlmError(classify({"error": error} if error else data))
        if choice.finish_reason:
            self._on_reason(choice.finish_reason)
        # OpenRouter can say `stop` or `tool_calls` where the provider behind it told of a cut.
        native = choice.native_finish_reason
        if choice.finish_reason and isinstance(native, str) and is_cut(native):
            self._on_reason(native)

    def _on_reason(self, reason: str) -> None:
        """A proxy may add a `stop` of its own after the true reason, or spell out a `null`."""
        if reason != "null" and not (self._finish_reason and is_cut(self._finish_reason)):
            self._finish_reason = reason

    def _is_control(self, event: Event) -> bool:
        if event.data.strip() == b"[DONE]":
            self._on_done()
            return True
        if event.name == b"error":
            raise LlmError(classify(event.data))
        # Some servers name every event. Under a name, only JSON can be a chunk.
        if event.name in (b"", b"message") or event.data.lstrip().startswith(b"{"):
            return False
        self.pass_over(event.name.decode(errors="replace"))
        return True

    def _on_done(self) -> None:
        if not self._finish_reason:
            self._calls.end()
            if not self._has_choices or self._calls.is_cut():
                message = "The provider ended the stream before the answer was complete."
                raise LlmError.of(FailureCode.STREAM_CLOSED, message)
            if self._rules.sends_finish_reason:
                raise LlmError.of(FailureCode.STREAM_CLOSED, _NO_REASON)
        self._finish()

    def _finish(self) -> None:
        kind = finish_kind(self._finish_reason or "stop", listed=self._rules.lists_finish_reasons)
        self._calls.end()
        if self._was_cut_at_limit(kind):
            kind = FinishKind.MAX_TOKENS
        if not kind.cuts_the_answer:
            self._calls.check_complete()
        unknown = self._unknown.fields()
        # vLLM names the sequence at which it stopped.
        matched = unknown.choice.get("stop_reason") if unknown else None
        sequence = matched if matched in self._stop else None
        self.out.finish(kind, stop_sequence=sequence, unknown=unknown)

    def _was_cut_at_limit(self, kind: FinishKind) -> bool:
        """Servers say `tool_calls` of arguments that the limit cut, and may even close them."""
        usage = self._counts.usage
        if not (self._limit and usage) or usage.output_tokens < self._limit:
            return False
        if kind is FinishKind.TOOL_CALLS and self._counts.completion_tokens == self._limit:
            return True
        return self._calls.is_cut() or not self._finish_reason

    def _on_choice(self, choice: WireChoice) -> bool:
        """Writes the delta. Returns whether it has output, and the choice nothing else."""
        self._has_choices = True
        delta = choice.delta
        if delta is None:
            whole = choice.message if isinstance(choice.message, dict) else {}
            if not self.out.block_count and (whole.get("content") or whole.get("tool_calls")):
                raise malformed_response("The provider streamed a `message` in place of a `delta`.")
            return False
        if thought := delta.reasoning_content or delta.reasoning or delta.reasoning_text:
            self.out.reasoning(thought)
        if delta.reasoning_details:
            self._on_details(delta.reasoning_details, repeat_text=bool(thought))
        content = delta.content
        if type(content) is str and choice.logprobs is None:
            self.out.text(content)
        elif isinstance(content, list):
            self._on_parts(content)
        # A token that is only a part of a character has a logprob, but no text yet.
        elif choice.logprobs and choice.logprobs.content and (content or delta == _NO_TEXT):
            self.out.text(content or "", read_logprobs(choice.logprobs.content))
        elif content:
            self.out.text(content)
        if delta.tool_calls or delta.refusal or delta.annotations or delta.images:
            self._on_rare_fields(delta)
        elif delta.function_call:
            self._calls.add([WireToolCall(function=delta.function_call)])
        if choice.finish_reason or choice.usage or choice.error:
            return False
        return bool(content or thought or delta.tool_calls)

    def _on_rare_fields(self, delta: WireDelta) -> None:
        self.out.refusal(delta.refusal or "")
        for annotation in delta.annotations or ():
            self.out.cite(_citation(annotation))
        self._on_parts(delta.images or [])
        self._calls.add(delta.tool_calls or ())

    def _on_details(self, details: list[Detail], repeat_text: bool) -> None:
        for detail in details:
            text = detail.text or detail.summary or ""
            # The detail that has the signature may bring the whole of the reasoning again.
            if not (repeat_text or (detail.signature and self.out.has_thought(text))):
                self.out.reasoning(text)
            if detail.signature or detail.data:
                self.out.sign_reasoning(detail.state)

    def _on_parts(self, parts: list[WirePart]) -> None:
        for part in parts:
            if isinstance(part.thinking, list):
                self.out.reasoning("".join(inner.text or "" for inner in part.thinking))
            else:
                self.out.reasoning(part.thinking or "")
            self.out.text(part.text or "")
            image = part.image_url
            url = image.url if isinstance(image, WireUrl) else image
            if url and hash(url) not in self._images:
                self._images.add(hash(url))
                self.out.media(MediaBlock.of_url("image", url))

    def _cite_urls(self, urls: list[object]) -> None:
        """Perplexity repeats its whole list in every chunk."""
        self._has_citations = True
        for url in urls:
            if isinstance(url, str):
                self.out.cite(Citation(url))


def read_logprobs(entries: list[WireLogprob]) -> tuple[Logprob, ...]:
    return tuple(
        Logprob(
            entry.token,
            _IMPOSSIBLE_LOGPROB if entry.logprob is None else entry.logprob,
            entry.bytes,
            read_logprobs(entry.top_logprobs or []),
        )
        for entry in entries
    )


def _citation(annotation: WireAnnotation) -> Citation:
    cited = annotation.url_citation or annotation
    return Citation(cited.url, cited.title, cited.content, cited.start_index, cited.end_index)
