"""A completions request, as the options of a call."""

from typing import Annotated, Final, NamedTuple

from msgspec import Meta, Struct

from adapters import CallOptions, JsonObject, Message, Omissions
from adapters.toolkit import HINTS, invalid_request
from app.api.body import convert, note_unknown
from app.api.chat.shapes import StreamOptions
from app.api.fields import (
    MAX_CHOICES,
    ModelName,
    Provider,
    TokenLimit,
    hints_in,
    reserve_for_choices,
    route_and_extra,
)


class CompletionRequest(Struct, kw_only=True):
    """Other fields pass to routes that speak OpenAI's dialect."""

    model: ModelName
    prompt: Annotated[str | list[str], Meta(description="A text, or a list of one text.")]
    suffix: str = ""
    provider: Provider = ""
    stream: bool = False
    stream_options: StreamOptions | None = None
    n: Annotated[int, Meta(ge=1, le=MAX_CHOICES)] = 1
    best_of: int = 1
    echo: bool = False
    max_tokens: TokenLimit | None = None
    stop: str | list[str] = []
    logprobs: Annotated[int, Meta(ge=0, le=20)] | None = None
    logit_bias: dict[str, int | float] = {}
    temperature: int | float | None = None
    top_p: int | float | None = None
    top_k: int | None = None
    presence_penalty: int | float | None = None
    frequency_penalty: int | float | None = None
    seed: int | None = None


_KNOWN: Final = frozenset({*CompletionRequest.__struct_fields__, *HINTS})
# On a route that only chats, these would take the place of the prompt, or add to it unseen.
_OF_CHAT: Final = ("messages", "tools", "functions", "input", "instructions")


class ParsedCompletion(NamedTuple):
    options: CallOptions
    stream: bool
    include_usage: bool
    choices: int
    echoed: str
    """What each choice's text begins with."""


def parse(body: JsonObject, *, drop_unsupported: bool) -> ParsedCompletion:
    if name := next((name for name in _OF_CHAT if name in body), None):
        message = f"This API takes a `prompt`. Send `{name}` to /v1/chat/completions."
        raise invalid_request(message, name)
    request = convert(body, CompletionRequest)
    reserve_for_choices(request.n)
    omissions, prompt = Omissions(drop_unsupported), _prompt(request)
    _note_what_no_route_has(request, omissions)
    note_unknown(body.get("stream_options", {}), ("include_usage",), "stream_options", omissions)
    texts = [prompt, request.suffix] if request.suffix else [prompt]
    stop = [request.stop] if isinstance(request.stop, str) else request.stop
    options = CallOptions(
        **route_and_extra(body, _KNOWN, omissions),
        model=request.model,
        messages=[Message.of("user", text) for text in texts],
        completion="infill" if request.suffix else "prompt",
        max_tokens=request.max_tokens or None,
        stop=[sequence for sequence in stop if sequence],
        logprobs=request.logprobs,
        logit_bias=request.logit_bias,
        temperature=request.temperature,
        top_p=request.top_p,
        top_k=request.top_k,
        presence_penalty=request.presence_penalty,
        frequency_penalty=request.frequency_penalty,
        seed=request.seed,
        hints=hints_in(body, omissions),
        omissions=omissions,
    )
    include_usage = bool(request.stream_options and request.stream_options.include_usage)
    echoed = prompt if request.echo else ""
    return ParsedCompletion(options, request.stream, include_usage, request.n, echoed)


def _prompt(request: CompletionRequest) -> str:
    prompts = [request.prompt] if isinstance(request.prompt, str) else request.prompt
    if len(prompts) > 1:
        message = "`prompt` has several texts. Send one in each request"
        raise invalid_request(f"{message} (in LangChain, set `batch_size=1`).", "prompt")
    if not (any(prompts) or request.suffix):
        raise invalid_request("`prompt` is empty. Give a text to go on from.", "prompt")
    return "".join(prompts)


def _note_what_no_route_has(request: CompletionRequest, omissions: Omissions) -> None:
    if request.best_of > request.n:
        omissions.refuse("best_of", "Weir returns every choice that it makes.")
    if request.echo and request.logprobs is not None:
        omissions.refuse("echo", "Weir has no log probabilities for the prompt.")
    if request.max_tokens == 0:
        omissions.note("max_tokens")
