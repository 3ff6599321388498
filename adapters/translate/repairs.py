"""Repairs after a rejection: the provider's words reveal a rule, and the request follows it.

A repair is lasting only if the words can mean nothing but a fact about the model. Words that
may be about one request, or one value in it, must not weaken the requests of other clients. Nor
may words that the provider has only quoted from the request.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Final, TypeVar, get_args

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from adapters.contract.failures import Failure, FailureCode, LlmError
from adapters.contract.messages import JsonObject
from adapters.contract.options import CallOptions, Effort, Omissions, Repair
from adapters.translate.rejected import repairs_for_fields

R = TypeVar("R", bound=Struct)

# llama.cpp reports a template's complaint as a 500.
_REJECTIONS: Final = (400, 404, 422, 500)
_MAX_MESSAGE_CHARS: Final = 2000
# The names of these two repairs end in what the provider said.
_EFFORTS: Final = "efforts="
_LIMIT: Final = "max_output_tokens="
_OVERFLOWS: Final = (
    re.compile(r"context length is (?P<all>\d{1,9}) .*?(?P<prompt>\d{1,9}) (in the m|input t)"),
    re.compile(r"exceed context limit: (?P<prompt>\d{1,9}) \+ \d+ > (?P<all>\d{1,9})"),
)
_HIGHEST_LIMIT: Final = re.compile(
    r"max_\w*tokens\W* (?:(?:should be|is) \[1, ?|must be less than or equal to `?|\d+ > "
    r"|.{0,80}(?:expected a value <=|supports at most) )([1-9]\d{2,8})(?!,?\d)"
)
# Less room than this is not worth an answer, which would be cut.
_LEAST_ROOM: Final = 1024
_CHOICES: Final = re.compile(
    r"""(?:must be|should be|values are|one of):? \[?((?:["'`]\w+["'`],? ?(?:or |and )?)+)"""
)


class Remedy(Struct, frozen=True):
    """One row of an adapter's table of repairs."""

    name: str
    words: str
    """A pattern that is searched for in the rejection, in any case."""
    rules: JsonObject
    """What the words reveal. Where two repairs set one rule, the later row wins."""
    lasting: bool = False


# Servers word these in many ways. Loose words are safe for a repair that is not lasting, since it
# is offered only where the request has the very thing that it mends.
_BAD_PATTERN: Final = r"regex|regular expression|pattern|grammar"

COMMON_REMEDIES: Final = (
    Remedy(
        "portable-tool-names",
        "name",
        {"tool_name_pattern": r"[a-zA-Z][a-zA-Z0-9_-]{0,63}"},
    ),
    Remedy("portable-patterns", _BAD_PATTERN, {"schemas": "portable-patterns"}),
    Remedy("no-patterns", _BAD_PATTERN, {"schemas": "no-patterns"}),
    Remedy(
        "plain-schemas",
        r"schema for (function|tool)|\btools?\b.{0,80}(schema|parameters)|schema conversion"
        r"|function_?declarations",
        {"schemas": "plain"},
    ),
)

# Only media in tool results can be left out. With any other, this repair makes no request.
NO_MEDIA: Final = Remedy("no-media", r"image|vision|multi.?modal", {"media": ()})

# Open models bring chat templates of their own, whichever API serves them.
TEMPLATE_REMEDIES: Final = (
    Remedy(
        "single-system",
        r"system.? (message|role|prompt).*(beginning|first|start|only|after)|one system"
        r"|role .system. after|(multiple|more than one) system",
        {"single_system": True},
        lasting=True,
    ),
    Remedy(
        "no-system-role",
        r"system.? (role|messages?) (is |are )?not supported|developer instruction is not enabled"
        r"|role.? does not support .system",
        {"system_role": False},
        lasting=True,
    ),
    Remedy(
        "alternating-roles",
        r"must alternate|(successive|consecutive) (user|assistant)|or more assistant messages"
        r"|first (non-system )?message.* must be .*user|no user query|message.* must not be empty",
        {"alternating_roles": True},
    ),
    Remedy(
        "no-prefill",
        r"prefill|last (role|message|turn)|final (assistant|model|message)|end with a user"
        r"|\b(prefix|partial)\b|add_generation_prompt|role\W+assistant|got assistant",
        {"prefill": "never"},
    ),
    Remedy(
        "system-as-user",
        r"system.{0,12}(message|role|prompt|turn|instruction)|role\W+system",
        {"single_system": True},
    ),
)


def with_repairs(rules: R, repairs: Sequence[Repair], remedies: Sequence[Remedy]) -> R:
    names = [repair.name for repair in repairs]
    for name in names:
        if name.startswith(_EFFORTS):
            rules = replace(rules, efforts=tuple(name.removeprefix(_EFFORTS).split(",")))
        elif name.startswith(_LIMIT):
            rules = replace(rules, max_output_tokens=int(name.removeprefix(_LIMIT)))
    for remedy in remedies:
        if remedy.name in names:
            rules = replace(rules, **remedy.rules)
    return rules


def find_repair(
    options: CallOptions,
    failure: Failure,
    remedies: Sequence[Remedy],
    build: Callable[[CallOptions], object],
    may_shrink_limit: bool,
) -> Repair | None:
    """The first repair that the rejection calls for, and with which `build` gives a new request."""
    if failure.status not in _REJECTIONS:
        return None
    failure = replace(failure, message=failure.message[:_MAX_MESSAGE_CHARS])

    def request_with(*more: Repair) -> object:
        # These requests are never sent, so what they leave out is not reported.
        unheard = Omissions(options.omissions.drop_unsupported)
        return build(replace(options, repairs=(*options.repairs, *more), omissions=unheard))

    rejected = cache(request_with)
    for repair in _called_for(options, failure, remedies, may_shrink_limit):
        try:
            if repair not in options.repairs and request_with(repair) != rejected():
                return repair
        except LlmError:
            continue
    return None


def _called_for(
    options: CallOptions, failure: Failure, remedies: Sequence[Remedy], may_shrink_limit: bool
) -> Iterator[Repair]:
    for overflow in _OVERFLOWS if may_shrink_limit else ():
        found = overflow.search(failure.message)
        if found and (room := int(found["all"]) - int(found["prompt"])) >= _LEAST_ROOM:
            yield Repair(f"{_LIMIT}{room}", lasting=False)
    highest = _HIGHEST_LIMIT.search(failure.message)
    if highest and failure.code is FailureCode.INVALID_REQUEST:
        yield Repair(_LIMIT + highest[1], lasting=False)
    choices = _CHOICES.search(failure.message)
    if choices and (efforts := _offered_efforts(failure, choices[1])):
        yield Repair(_EFFORTS + ",".join(efforts), lasting=not _is_quoted(choices[0], options))
    for remedy in remedies:
        if found := re.search(remedy.words, failure.message, re.IGNORECASE):
            yield Repair(remedy.name, remedy.lasting and not _is_quoted(found[0], options))
    yield from repairs_for_fields(options, failure)


def _offered_efforts(failure: Failure, choices: str) -> list[Effort]:
    """A server that rejects a level of reasoning usually lists those that it has."""
    if not re.search("reasoning|effort", f"{failure.param} {failure.message}"):
        return []
    words = re.findall(r"\w+", choices.replace("none", "off"))
    return [effort for effort in get_args(Effort) if effort in words]


def _is_quoted(words: str, options: CallOptions) -> bool:
    """Whether the client wrote them, anywhere in its request."""
    request = msgspec.json.encode(options, enc_hook=lambda _: None)
    return msgspec.json.encode(words)[1:-1] in request
