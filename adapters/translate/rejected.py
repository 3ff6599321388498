"""Fields that a call can do without. A server that does not know one is asked again without it."""

import re
from typing import Final

from msgspec.structs import replace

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
# Each repair is an attempt, and the client chooses how many unknown fields there are.
_MOST_REPAIRS: Final = 8
_NO_OBJECT: Final = re.compile(r"response_format.{0,80}must be a JSON Schema of")
_SCHEMA_IN_WORDS: Final = Repair("schema-in-words", lasting=False)


def repairs_for_fields(options: CallOptions, rejection: str) -> list[Repair]:
    """None is lasting, since the words may be about one value of a field."""
    if _NO_OBJECT.search(rejection):
        return [_SCHEMA_IN_WORDS]
    if len(options.repairs) >= _MOST_REPAIRS or not _NOT_TAKEN.search(rejection):
        return []
    optional = {*KNOBS, *options.hints}
    if options.native and options.native.dialect == "messages" and _UNKNOWN_FIELD.search(rejection):
        # A call that must stay in a region is better refused than served elsewhere.
        optional |= options.native.fields.keys() - {"inference_geo"}
    named = [word for word in dict.fromkeys(re.findall(r"\w+", rejection)) if word in optional]
    return [Repair(_WITHOUT + name, lasting=False) for name in named]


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
