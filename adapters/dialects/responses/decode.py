"""A Responses stream, as chunks. No I/O."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Final

import msgspec

from adapters.contract.chunks import FinishKind, Usage
from adapters.contract.failures import FailureCode, LlmError, malformed_response
from adapters.contract.options import CallOptions
from adapters.dialects.responses.output import OutputReader
from adapters.dialects.responses.rules import ResponsesRules
from adapters.dialects.responses.shapes import WireEvent, WireHeader, WireResponse, WireUnread
from adapters.dialects.responses.usage import UsageReader
from adapters.http.decoder import StreamDecoder
from adapters.http.errors import classify
from adapters.http.framing import Event
from adapters.http.json import JSON_ERRORS, decode
from adapters.http.unknown import UnknownCollector, read_object

_EVENT: Final = msgspec.json.Decoder(WireEvent)
_UNREAD: Final = msgspec.json.Decoder(WireUnread)
_HEADER: Final = msgspec.json.Decoder(WireHeader)

_READERS: Final[dict[str, Callable[[OutputReader, WireEvent], None]]] = {
    "response.output_text.delta": OutputReader.text_delta,
    "response.refusal.delta": OutputReader.refusal_delta,
    "response.reasoning_summary_text.delta": OutputReader.reasoning_delta,
    "response.reasoning_text.delta": OutputReader.reasoning_delta,
    "response.reasoning.delta": OutputReader.reasoning_delta,
    "response.function_call_arguments.delta": OutputReader.arguments_delta,
    "response.function_call_arguments.done": OutputReader.arguments_done,
    "response.output_item.added": OutputReader.item_added,
    "response.output_item.done": OutputReader.item_done,
}
_ENDINGS: Final = ("response.completed", "response.incomplete", "response.failed")
# These tell of progress, or say what a finished item says again. A preview of an image does not.
_REPEATS: Final = re.compile(
    r"response\.(created|queued|in_progress|done|content_part|output_text|refusal|reasoning"
    r"|compaction|mcp_list_tools|\w+_call(?!\.partial_image))"
)
# What is read, and what echoes the request, which is Weir's own and not its client's.
_OWN_FIELDS: Final = {
    *("id", "object", "created_at", "completed_at", "model", "status", "error", "weir"),
    *("incomplete_details", "output", "output_text", "usage", "instructions", "tools", "text"),
    *("tool_choice", "parallel_tool_calls", "reasoning", "temperature", "top_p", "top_logprobs"),
    *("presence_penalty", "frequency_penalty", "max_output_tokens", "max_tool_calls", "store"),
    *("background", "previous_response_id", "conversation", "truncation", "metadata", "user"),
    *("safety_identifier", "prompt_cache_key"),
}
_OWN_COUNTS: Final = {"input_tokens", "output_tokens", "total_tokens", "cost"}
_OWN_COUNTS.update(("input_tokens_details", "output_tokens_details"))


class ResponsesDecoder(StreamDecoder):
    def __init__(self, options: CallOptions, rules: ResponsesRules) -> None:
        super().__init__(think_tags=rules.think_tags)
        self._output = OutputReader(self.out)
        self._usage = UsageReader()
        self._unknown = UnknownCollector(self.out, "responses")
        limit = rules.output_limit(options.max_tokens)
        self._unreported_limit = None if rules.reports_token_limit else limit
        """An answer of exactly this many tokens was cut, whatever the server says."""

    def on_event(self, event: Event) -> None:
        try:
            parsed = self.parse(event.data, _EVENT)
        except LlmError:
            if event.name == b"error":
                raise LlmError(classify(event.data)) from None
            if (unread := _unread_type(event)) is None:
                raise
            self.pass_over(unread)
            return
        event_type = parsed.type or event.name.decode(errors="replace")
        if parsed.response:
            self._count(self._usage.read(parsed.response))
        elif event_type == "response.output_item.done":
            self._count(self._usage.item_done(parsed.item))
        if read := _READERS.get(event_type):
            read(self._output, parsed)
        elif event_type in _ENDINGS:
            self._collect_unknown(event.data)
            self._on_ending(parsed.response, event_type.removeprefix("response."))
        elif event_type == "error" or (parsed.error and not event_type):
            raise LlmError(classify(event.data))
        else:
            self.pass_over(event_type)

    def pass_over(self, event_type: str) -> None:
        if not _REPEATS.match(event_type):
            super().pass_over(event_type)

    def _count(self, usage: Usage | None) -> None:
        if usage:
            self.out.usage(usage)

    def _collect_unknown(self, event: bytes) -> None:
        with suppress(*JSON_ERRORS):
            response = decode(event, _UNREAD).response
            self._unknown.replace("answer", response, _OWN_FIELDS)
            self._unknown.replace("usage", read_object(response.get("usage", b"")), _OWN_COUNTS)

    def _on_ending(self, response: WireResponse | None, status: str) -> None:
        if response is None:
            raise malformed_response("The provider's last event has no `response`.")
        if response.error:
            raise LlmError(classify({"error": response.error}))
        statuses = {status, response.status}
        if statuses & {"failed", "cancelled"}:
            raise LlmError.of(FailureCode.SERVER, "The provider gave up on the answer.")
        self._output.final_output(response.output or [])
        kind = self._finish_kind(response, "incomplete" in statuses or self._output.is_cut())
        self.out.finish(kind, unknown=self._unknown.fields())

    def _finish_kind(self, response: WireResponse, incomplete: bool) -> FinishKind:
        details, usage, limit = response.incomplete_details, response.usage, self._unreported_limit
        if incomplete and details and details.reason == "content_filter":
            return FinishKind.CONTENT_FILTER
        # Whatever else left the answer incomplete, it must not look whole.
        if incomplete or (limit and usage and usage.output_tokens == limit):
            return FinishKind.MAX_TOKENS
        return FinishKind.STOP


def _unread_type(event: Event) -> str | None:
    """An event that is not read may give any field another shape. `[DONE]` completes nothing."""
    try:
        event_type = decode(event.data, _HEADER).type or event.name.decode(errors="replace")
    except JSON_ERRORS:
        if event.name in (b"", b"message"):
            return "" if event.data.strip() == b"[DONE]" else None
        event_type = event.name.decode(errors="replace")
    return None if event_type in (*_READERS, *_ENDINGS, "error") else event_type
