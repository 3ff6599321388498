"""A finished call, as a chat completion."""

from collections.abc import Iterable
from typing import Final, Literal, TypeAlias

import msgspec
from msgspec import Struct

from adapters import (
    Answer,
    FinishKind,
    JsonObject,
    Logprob,
    MediaBlock,
    ReasoningBlock,
    TextBlock,
    ToolCallBlock,
)
from adapters.toolkit import Detail, blocks_of, to_details
from app.api.unknown import laid_over, unknown_in, valid_for_openai
from app.call.operations import Choices
from app.call.outcome import Answered
from app.call.records import CallRecord

FinishWord: TypeAlias = Literal["stop", "tool_calls", "length", "content_filter"]

FINISH_WORDS: Final[dict[FinishKind, FinishWord]] = {
    FinishKind.STOP: "stop",
    FinishKind.TOOL_CALLS: "tool_calls",
    FinishKind.MAX_TOKENS: "length",
    FinishKind.CONTENT_FILTER: "content_filter",
}


class Function(Struct):
    name: str
    arguments: str


class ToolCall(Struct, tag="function"):
    id: str
    function: Function


class UrlCitation(Struct):
    url: str
    title: str
    start_index: int
    end_index: int


class Annotation(Struct, tag="url_citation"):
    url_citation: UrlCitation


class ImageUrl(Struct):
    url: str


class Image(Struct, tag="image_url"):
    """OpenRouter's form. SDKs join the entries of a streamed list by `index`."""

    image_url: ImageUrl
    index: int


class AnswerMessage(Struct, omit_defaults=True):
    role: Literal["assistant"]
    content: str | None
    refusal: str | None
    reasoning_content: str = ""
    reasoning_details: list[Detail] = []
    tool_calls: list[ToolCall] = []
    annotations: list[Annotation] = []
    images: list[Image] = []


class TokenLogprob(Struct):
    token: str
    logprob: float
    bytes: list[int] | None


class ChosenLogprob(TokenLogprob):
    top_logprobs: list[TokenLogprob]


class Logprobs(Struct):
    content: list[ChosenLogprob]
    refusal: None = None


class AnswerChoice(Struct):
    index: int
    message: AnswerMessage
    finish_reason: FinishWord
    logprobs: Logprobs | None


class PromptDetails(Struct):
    cached_tokens: int
    cache_write_tokens: int


class CompletionDetails(Struct):
    reasoning_tokens: int


class ChatUsage(Struct, omit_defaults=True):
    """`cost` is in USD, where the price is known."""

    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    prompt_tokens_details: PromptDetails
    completion_tokens_details: CompletionDetails
    cost: float | None = None


class ChatCompletion(Struct, tag="chat.completion", tag_field="object"):
    """With `stream: true` the answer is SSE, of `chat.completion.chunk` objects."""

    id: str
    created: int
    model: str
    choices: list[AnswerChoice]
    usage: ChatUsage


async def completion(answered: Answered[Choices]) -> JsonObject:
    """A `ChatCompletion`, with the provider's other fields."""
    record, choices = answered.record, []
    others: JsonObject = {}
    for index, (answer, _) in enumerate(answered.result):
        choices.append(_with_unknown(_choice(index, answer), answer))
        others |= valid_for_openai(unknown_in("chat", answer.unknown).answer)
    return {
        "object": "chat.completion",
        "id": completion_id(record.id),
        "created": int(record.started_at),
        "model": record.target,
        "choices": choices,
        "usage": whole_usage(answered),
        **others,
    }


def whole_usage(answered: Answered[Choices]) -> ChatUsage | JsonObject:
    """With the provider's other fields, unless they are of one choice among several."""
    usage = usage_of(answered.record)
    others = unknown_in("chat", answered.result[0].answer.unknown).usage
    if not others or len(answered.result) > 1:
        return usage
    fields: JsonObject = msgspec.to_builtins(usage)
    return fields | others


def unknown_in_call(call: ToolCallBlock) -> JsonObject:
    return call.unknown.fields if call.unknown and call.unknown.dialect == "chat" else {}


def image_of(image: MediaBlock, number: int) -> Image:
    return Image(ImageUrl(image.any_url or ""), number)


def completion_id(call_id: str) -> str:
    return f"chatcmpl-{call_id.removeprefix('req_')}"


def usage_of(record: CallRecord) -> ChatUsage:
    usage = record.answer.usage
    assert usage is not None, "an answer's usage is reported or estimated"
    return ChatUsage(
        usage.prompt_tokens,
        usage.output_tokens,
        usage.total_tokens,
        PromptDetails(usage.cache_read_tokens or 0, usage.cache_write_tokens or 0),
        CompletionDetails(usage.reasoning_tokens or 0),
        record.answer.cost_usd,
    )


def logprobs_of(logprobs: Iterable[Logprob]) -> Logprobs | None:
    content = []
    for chosen in logprobs:
        others = [TokenLogprob(one.token, one.logprob, one.bytes) for one in chosen.alternatives]
        content.append(ChosenLogprob(chosen.token, chosen.logprob, chosen.bytes, others))
    return Logprobs(content) if content else None


def details_of(answer: Answer) -> list[Detail]:
    return to_details(blocks_of(answer))


def annotations_of(answer: Answer) -> list[Annotation]:
    """Their indexes count in the whole content, where a citation's count in its block."""
    annotations = []
    offset = 0
    for block in answer.blocks:
        if type(block) is not TextBlock or block.refusal:
            continue
        for citation in block.citations:
            if citation.url:
                start = offset + (citation.start_index or 0)
                end = len(block.text) if citation.end_index is None else citation.end_index
                cited = UrlCitation(citation.url, citation.title or "", start, offset + end)
                annotations.append(Annotation(cited))
        offset += len(block.text)
    return annotations


def _choice(index: int, answer: Answer) -> AnswerChoice:
    """In one pass over the blocks, where each of `Answer`'s properties would make its own."""
    message = AnswerMessage("assistant", None, None, reasoning_details=details_of(answer))
    texts, refusals, thoughts = [], [], []
    logprobs: list[Logprob] = []
    for block in answer.blocks:
        if type(block) is TextBlock and block.refusal:
            refusals.append(block.text)
        elif type(block) is TextBlock:
            texts.append(block.text)
            logprobs += block.logprobs
        elif type(block) is ReasoningBlock:
            thoughts.append(block.text)
        elif type(block) is ToolCallBlock:
            message.tool_calls.append(ToolCall(block.id, Function(block.name, block.arguments)))
        elif type(block) is MediaBlock and block.kind == "image":
            message.images.append(image_of(block, len(message.images)))
    message.refusal = "".join(refusals) or None
    message.content = "".join(texts) or (None if message.tool_calls or message.refusal else "")
    message.reasoning_content = "".join(thoughts)
    message.annotations = annotations_of(answer)
    return AnswerChoice(index, message, FINISH_WORDS[answer.reason.kind], logprobs_of(logprobs))


def _with_unknown(choice: AnswerChoice, answer: Answer) -> AnswerChoice | JsonObject:
    unknown = unknown_in("chat", answer.unknown)
    in_calls = list(map(unknown_in_call, answer.tool_calls)) if choice.message.tool_calls else []
    if not (unknown.choice or unknown.delta or any(in_calls)):
        return choice
    fields: JsonObject = msgspec.to_builtins(choice) | unknown.choice
    fields["message"] |= unknown.delta
    if any(in_calls):
        fields["message"] = laid_over({"tool_calls": in_calls}, fields["message"])
    return fields
