"""A finished call, as a `GenerateContentResponse`."""

from collections.abc import Sequence
from typing import Final

import msgspec
from msgspec import Raw, Struct

from adapters import (
    Answer,
    AnswerBlock,
    FinishKind,
    JsonObject,
    Logprob,
    MediaBlock,
    ProviderBlock,
    ReasoningBlock,
    TextBlock,
)
from adapters.toolkit import blocks_of, without_none
from app.api.envelope import Envelope, is_signed
from app.api.fields import arguments_object
from app.api.google.signatures import signature_of
from app.api.receipt import Receipt, receipt_of
from app.api.unknown import unknown_in
from app.call.operations import Choices
from app.call.outcome import Answered
from app.call.records import CallRecord

_FINISH_REASONS: Final = {FinishKind.MAX_TOKENS: "MAX_TOKENS", FinishKind.CONTENT_FILTER: "SAFETY"}


class UsageMetadata(Struct, rename="camel", omit_defaults=True):
    """The prompt's count includes the cache's. The candidates' does not include the thoughts."""

    prompt_token_count: int
    candidates_token_count: int
    total_token_count: int
    cached_content_token_count: int = 0
    thoughts_token_count: int = 0


class GenerateContentResponse(Struct, rename="camel"):
    """With `:streamGenerateContent?alt=sse` the answer is SSE, of such objects."""

    candidates: list[JsonObject]
    usage_metadata: UsageMetadata
    model_version: str
    response_id: str
    weir: Receipt


async def whole_response(answered: Answered[Choices], *, shows_thoughts: bool) -> JsonObject:
    parts = [
        [part for block in answer.blocks if (part := part_of(block, shows_thoughts))]
        for answer, _ in answered.result
    ]
    return ending(answered, parts)


def ending(answered: Answered[Choices], unsent: Sequence[list[JsonObject]]) -> JsonObject:
    """`unsent` has, for each candidate, the parts that go before its function calls."""
    record, candidates = answered.record, []
    unknown: JsonObject = {}
    for index, ((answer, _), parts) in enumerate(zip(answered.result, unsent, strict=True)):
        candidates.append(_candidate(index, answer, parts))
        unknown |= unknown_in("gemini", answer.unknown).answer
    own = GenerateContentResponse([], _usage(record), record.target, record.id, receipt_of(record))
    body: JsonObject = msgspec.to_builtins(own)
    return unknown | body | {"candidates": candidates}


def part_of(block: AnswerBlock, shows_thoughts: bool) -> JsonObject | None:
    """None for a function call, which waits for the end, and for a block with nothing to show."""
    part: JsonObject
    match block:
        case TextBlock() if block.text or is_signed(block.replay_state):
            part = {"text": block.text}
        case ReasoningBlock() if shows_thoughts and (block.text or is_signed(block.replay_state)):
            part = {"text": block.text, "thought": True}
        case MediaBlock(data=str(data)):
            part = {"inlineData": {"mimeType": block.media_type, "data": data}}
        case MediaBlock(url=str(url)):
            part = {"fileData": without_none({"mimeType": block.media_type, "fileUri": url})}
        case ProviderBlock(dialect="gemini"):
            part = dict(block.data)
        case _:
            return None
    if is_signed(block.replay_state):
        part["thoughtSignature"] = signature_of(Envelope(block.replay_state))
    return part


def _candidate(index: int, answer: Answer, parts: list[JsonObject]) -> JsonObject:
    unknown = unknown_in("gemini", answer.unknown).choice
    # SDKs forget a turn if one of its events has no part.
    content = {"role": "model", "parts": [*parts, *_calls(answer)] or [{"text": ""}]}
    own = {
        "content": content,
        "finishReason": _FINISH_REASONS.get(answer.reason.kind)
        or ("SAFETY" if answer.refusal else "STOP"),
        "finishMessage": answer.reason.explanation,
        "index": index,
        "citationMetadata": None if "groundingMetadata" in unknown else _citations(answer),
        "logprobsResult": _logprobs(answer),
    }
    return without_none(own) | unknown


def _calls(answer: Answer) -> list[JsonObject]:
    """Clients drop thoughts but return a call's signature, so the first holds the reasoning."""
    parts = []
    reasoning = [block for block in blocks_of(answer) if type(block) is ReasoningBlock]
    for call in answer.tool_calls:
        # On one line, as an event must be.
        arguments = Raw(msgspec.json.format(arguments_object(call.arguments), indent=-1))
        part: JsonObject = {"functionCall": {"id": call.id, "name": call.name, "args": arguments}}
        if reasoning or call.replay_state:
            envelope = Envelope(call.replay_state, call.id, reasoning=reasoning)
            part["thoughtSignature"], reasoning = signature_of(envelope), []
        parts.append(part)
    return parts


def _citations(answer: Answer) -> JsonObject | None:
    """Google counts in bytes of the whole text. A citation of part of a block spans all of it."""
    sources, start = [], 0
    for block in answer.blocks:
        if isinstance(block, TextBlock):
            span = {"startIndex": start, "endIndex": (start := start + len(block.text.encode()))}
            sources += [{"uri": cited.url, **span} for cited in block.citations if cited.url]
    return {"citationSources": sources} if sources else None


def _logprobs(answer: Answer) -> JsonObject | None:
    chosen = [one for block in answer.blocks if type(block) is TextBlock for one in block.logprobs]
    if not chosen:
        return None
    return {
        "chosenCandidates": list(map(_token, chosen)),
        "topCandidates": [{"candidates": list(map(_token, one.alternatives))} for one in chosen],
    }


def _token(logprob: Logprob) -> JsonObject:
    return {"token": logprob.token, "logProbability": logprob.logprob}


def _usage(record: CallRecord) -> UsageMetadata:
    usage = record.answer.usage
    assert usage is not None, "an answer's usage is reported or estimated"
    thoughts = min(usage.reasoning_tokens or 0, usage.output_tokens)
    said, cached = usage.output_tokens - thoughts, usage.cache_read_tokens or 0
    return UsageMetadata(usage.prompt_tokens, said, usage.total_tokens, cached, thoughts)
