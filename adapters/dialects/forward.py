"""Forwards a request to a server of OpenAI's dialect, and checks that its answer is whole."""

import re
from typing import Final

import httpx
import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from adapters.contract.billing import used
from adapters.contract.chunks import Usage
from adapters.contract.failures import Failure, FailureCode, LlmError
from adapters.contract.forwarding import Forwarded, ForwardOptions
from adapters.dialects.chat.shapes import WireCharge
from adapters.dialects.chat.usage import read_billing
from adapters.http.adapter import HttpAdapter, WireRequest
from adapters.http.errors import classify
from adapters.http.framing import SseFramer
from adapters.http.json import JSON_ERRORS, decode
from adapters.offload import offload

_LAST_EVENT: Final = re.compile(r"\.(done|completed)$")
_MOST_TOKENS: Final = 50_000_000


class _Summary(Struct):
    """All that Weir reads of an answer, or of one event. The rest is skipped unparsed."""

    type: object = None
    error: object = None
    usage: object = None


_SUMMARY: Final = msgspec.json.Decoder(_Summary | list[Raw] | str)


async def forward(adapter: HttpAdapter, options: ForwardOptions) -> Forwarded:
    body, media_type = await adapter.fetch_body(await offload(_request, options), options.on_read)
    try:
        summary = _checked(body, media_type)
    except LlmError as error:
        raise LlmError(replace(error.failure, status=error.failure.status or 200)) from None
    return Forwarded(body, media_type, _usage(summary.usage, options.path))


def _request(options: ForwardOptions) -> WireRequest:
    fields = options.fields | {"model": options.model}
    if options.uploads is None:
        return WireRequest(options.path, fields)
    parts: list[tuple[str, tuple[str | None, bytes, str | None]]] = [
        (name, (None, text.encode(), None))
        for name, texts in fields.items()
        for text in (texts if isinstance(texts, list) else [texts])
    ]
    parts += [(one.field, (one.filename, one.content, one.media_type)) for one in options.uploads]
    form = httpx.Request("POST", "/", files=parts)
    return WireRequest(
        options.path, Raw(form.read()), {"content-type": form.headers["content-type"]}
    )


def _checked(body: bytes, media_type: str) -> _Summary:
    """HTTP shows most cuts. A proxy can hide one, which JSON and events still show."""
    if media_type.startswith("text/event-stream"):
        return _last_event(body)
    if media_type.startswith("text/html"):
        message = "The answer is a web page. Check the route's `base_url`."
        raise LlmError.of(FailureCode.MALFORMED_RESPONSE, message)
    is_text = media_type.startswith("text/")
    if not (body or is_text):
        raise _cut()
    return _summary(body) if "json" in media_type else _Summary()


def _last_event(body: bytes) -> _Summary:
    last, is_done = _Summary(), False
    for event in SseFramer().feed(body):
        if event.data.strip() == b"[DONE]":
            # A proxy may append it. Where events have types, the last of them must say so too.
            is_done = is_done or last.type is None
        elif event.data:
            last = _summary(event.data)
            is_done = bool(_LAST_EVENT.search(str(last.type)))
    if not is_done:
        raise _cut()
    return last


def _summary(data: bytes) -> _Summary:
    try:
        summary = decode(data, _SUMMARY)
    except JSON_ERRORS:
        raise _cut() from None
    if not isinstance(summary, _Summary):
        return _Summary()
    if summary.error or summary.type == "error":
        raise LlmError(classify(data))
    return summary


def _usage(reported: object, path: str) -> Usage | None:
    """None unless it has tokens or a cost. Some providers count only seconds, or searches."""
    if not isinstance(reported, dict):
        return None
    output = _count(reported, "output_tokens", "completion_tokens")
    prompt = _count(reported, "input_tokens", "prompt_tokens")
    # What only the total has is output if the API makes any, and otherwise more of the input.
    rest = max(_count(reported, "total_tokens") - prompt - output, 0)
    prompt, output = (prompt, output + rest) if prompt and output else (prompt + rest, output)
    inputs = reported.get("input_tokens_details") or reported.get("input_token_details")
    outputs = reported.get("output_tokens_details")
    # Without details, all of the output is what the API makes.
    images = (
        output if path.startswith("/images") and not outputs else _count(outputs, "image_tokens")
    )
    units = used(
        {
            "input_audio_tokens": _count(inputs, "audio_tokens"),
            "input_image_tokens": _count(inputs, "image_tokens"),
            "output_image_tokens": images,
            "output_audio_tokens": output if path.endswith("/speech") else 0,
        }
    )
    billing = read_billing(None, None, units, msgspec.convert(reported, WireCharge))
    if not (prompt or output or billing.cost_usd):
        return None
    return Usage(prompt, output).billed(billing)


def _count(counts: object, *names: str) -> int:
    found = [counts.get(name) for name in names] if isinstance(counts, dict) else []
    return next((int(n) for n in found if isinstance(n, int | float) and 0 < n < _MOST_TOKENS), 0)


def _cut() -> LlmError:
    return LlmError(Failure(FailureCode.STREAM_CLOSED, "The answer ended before it was complete."))
