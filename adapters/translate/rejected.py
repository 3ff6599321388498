"""Fields that a call can do without. A server that does not know one is asked again without it."""

import re
from typing import Final

from msgspec.structs import replace

from adapters.contract.failures import Failure
from adapters.contract.options import CallOptions, Repair
from adapters.translate.policy import KNOBS
from adapters.translate.prompts import json_in_words

_WITHOUT: Final = "without="
# A value that is merely out of range is the client's to correct.
_NOT_TAKEN: Final = re.compile(
    r"un(supported|known|recognized|expected)|not (support|permitted|allowed)|only allowed",
    re.IGNORECASE,
)
_UNKNOWN_FIELD: Final = re.compile("extra inputs|(unknown|unrecognized) field", re.IGNORECASE)
# These name a field without complaining of it: a list of good ones, a copy of the request, prose.
_ASIDE: Final = re.compile(
    r"expected one of.*|\binput\W{1,3}\{.*|role\W+user|(^|(?<![:,]) )(user|store)\b(?!:)"
)
# Without these, the call would run in another region, or lack its tools or files.
_NEEDED: Final = frozenset({"inference_geo", "mcp_servers", "container"})
_END_USER: Final = frozenset({"user", "safety_identifier"})
_NO_OBJECT: Final = re.compile(r"response_format.{0,80}must be a JSON Schema of")
_SCHEMA_IN_WORDS: Final = Repair("schema-in-words", lasting=False)


def repairs_for_fields(options: CallOptions, failure: Failure) -> list[Repair]:
    """None is lasting, since the words may be about one value of a field."""
    rejection = failure.message
    if _NO_OBJECT.search(rejection):
        return [_SCHEMA_IN_WORDS]
    if failure.status not in (400, 422) or not _NOT_TAKEN.search(rejection):
        return []
    optional = {*KNOBS, *options.hints}
    if options.native and options.native.dialect == "messages" and _UNKNOWN_FIELD.search(rejection):
        optional |= options.native.fields.keys() - _NEEDED
    if "not allowed" in rejection:
        # Someone whom the provider has barred must not get in without a name.
        optional -= _END_USER
    words = dict.fromkeys(re.findall(r"\w+", _ASIDE.sub(" ", rejection)))
    return [Repair(_WITHOUT + word, lasting=False) for word in words if word in optional]


def without_rejected(options: CallOptions) -> CallOptions:
    for repair in options.repairs:
        if repair.name.startswith(_WITHOUT):
            options = _without(options, repair.name.removeprefix(_WITHOUT))
        elif repair == _SCHEMA_IN_WORDS and options.response_format:
            messages = json_in_words(options, enforced=False)
            options = replace(options, messages=messages, response_format=None)
    return options


def _without(options: CallOptions, name: str) -> CallOptions:
    options.omissions.note(name)
    if name in KNOBS:
        options = replace(options, **{name: None})
    if native := options.native:
        fields = {key: value for key, value in native.fields.items() if key != name}
        options = replace(options, native=replace(native, fields=fields))
    hints = {key: value for key, value in options.hints.items() if key != name}
    return replace(options, hints=hints)
