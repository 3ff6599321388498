"""The kinds of work that a call can ask for, and what the service must know of each."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Final, Generic, NamedTuple, TypeAlias, TypeVar

from msgspec.structs import replace

from adapters import (
    Answer,
    CallOptions,
    Embeddings,
    EmbedOptions,
    FailureCode,
    Forwarded,
    ForwardOptions,
    LlmError,
    Message,
)
from app.call import estimates
from app.call.texts import TEXT_FIELDS, texts_in, with_texts
from app.config.routes import Target

AnyOptions: TypeAlias = CallOptions | EmbedOptions | ForwardOptions
Options = TypeVar("Options", bound=AnyOptions)
Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Operation(Generic[Options, Result]):
    """The pipeline has a row for each, with its stages and the handler that does the work."""

    name: str
    """As OpenTelemetry's conventions call it."""
    prompt_tokens: Callable[[Options], int]
    """An estimate."""
    affinity: Callable[[Options], str]
    """Calls for which this is equal go to the same target of a balanced alias."""
    as_conversation: Callable[[Options], CallOptions]
    """The request as middleware sees it."""
    from_conversation: Callable[[Options, CallOptions], Options]
    """The request with what middleware has changed."""
    needs_one_model: bool = False
    """The results of two models cannot stand in for each other."""


class Choice(NamedTuple):
    """One of a call's `n` answers."""

    answer: Answer
    target: Target


Choices: TypeAlias = Sequence[Choice]


def _first_question(options: CallOptions) -> str:
    """It stays the same from turn to turn. Clients rewrite system prompts, as with the time."""
    return next((message.text for message in options.messages if message.role == "user"), "")


def _first_input(options: EmbedOptions) -> str:
    return str(options.inputs[0])


def _input_tokens(options: EmbedOptions) -> int:
    return estimates.input_tokens(options.inputs)


def _as_conversation(options: AnyOptions, texts: Sequence[str]) -> CallOptions:
    """For a request that has texts but no messages."""
    messages = [Message.of("user", text) for text in texts]
    return CallOptions(
        provider=options.provider,
        model=options.model,
        messages=messages,
        omissions=options.omissions,
    )


def _changed_texts(changed: CallOptions, count: int) -> list[str]:
    """Each result belongs to the text in its place, so no text may come or go."""
    texts = [message.text for message in changed.messages if message.role == "user"]
    if len(texts) != count:
        message = "The gateway's middleware added or removed a text, which this API cannot take."
        raise LlmError.of(FailureCode.SERVER, message)
    if len(changed.messages) > count:
        changed.omissions.note("middleware.messages")
    return texts


def _inputs_as_conversation(options: EmbedOptions) -> CallOptions:
    shown = _as_conversation(options, [one for one in options.inputs if isinstance(one, str)])
    return replace(shown, hints=options.hints, extra=options.extra)


def _inputs_from_conversation(options: EmbedOptions, changed: CallOptions) -> EmbedOptions:
    """Token ids were not shown, and stay."""
    count = sum(isinstance(one, str) for one in options.inputs)
    inputs = _changed_texts(changed, count) or options.inputs
    options = replace(options, inputs=inputs, hints=changed.hints, extra=changed.extra)
    return replace(options, provider=changed.provider, model=changed.model)


def _fields_as_conversation(options: ForwardOptions) -> CallOptions:
    others = {name: value for name, value in options.fields.items() if name not in TEXT_FIELDS}
    return replace(_as_conversation(options, texts_in(options.fields)), extra=others)


def _fields_from_conversation(options: ForwardOptions, changed: CallOptions) -> ForwardOptions:
    shown = {name: value for name, value in options.fields.items() if name in TEXT_FIELDS}
    fields = changed.extra | with_texts(shown, _changed_texts(changed, len(texts_in(shown))))
    return replace(options, provider=changed.provider, model=changed.model, fields=fields)


GENERATE: Final = Operation[CallOptions, Choices](
    "chat",
    estimates.prompt_tokens,
    _first_question,
    as_conversation=lambda options: options,
    from_conversation=lambda _, changed: replace(changed, caller=None),
)
EMBED: Final = Operation[EmbedOptions, Embeddings](
    "embeddings",
    _input_tokens,
    _first_input,
    _inputs_as_conversation,
    _inputs_from_conversation,
    # Another model's vectors would not be comparable with those that the client has.
    needs_one_model=True,
)
FORWARD: Final = Operation[ForwardOptions, Forwarded](
    "forward",
    prompt_tokens=lambda options: estimates.input_tokens(texts_in(options.fields)),
    # Such calls share no prompt cache, so each may go anywhere.
    affinity=lambda _: secrets.token_hex(8),
    as_conversation=_fields_as_conversation,
    from_conversation=_fields_from_conversation,
)
