"""Middleware that masks well-known forms of credential before a provider sees them."""

import base64
import re
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from typing import Any, Final

from msgspec import Struct
from msgspec.structs import replace

from adapters.contract.chunks import StreamChunk
from adapters.contract.messages import JsonObject, MediaBlock, ReasoningBlock, TextBlock
from adapters.contract.options import CallOptions, ProviderTool
from adapters.offload import offload
from adapters.runtime.credentials import masked_text, with_whole_credentials

# Every field is masked but these, which route the call or hold the provider's own signatures.
_KEPT_ATTRIBUTES: Final = frozenset({"provider", "model", "caller", "replay_state"})
# `mcp_servers` defines tools, and its tokens are meant for the provider.
_OPAQUE_FIELDS: Final = frozenset(
    {"encrypted_content", "encrypted_index", "mcp_servers", "signature", "thoughtSignature"}
)
_TOOL_ACCESS: Final = re.compile("auth|headers|network_policy|api_?key|url", re.IGNORECASE)
_INLINE_FILE: Final = re.compile(r"data:[\w/+.-]{0,100};base64,[\w+/=]*+")
_TEXT_MEDIA: Final = re.compile(r"text/.*|application/(.*\+|x-)?(json|xml|yaml|sh)\b.*")


async def redact(
    options: CallOptions, proceed: Callable[[CallOptions], AsyncGenerator[StreamChunk]]
) -> AsyncGenerator[StreamChunk]:
    """The same text is always masked the same way, so the provider's prompt cache keeps hitting."""
    mask = partial(masked_text, options.omissions)
    async for chunk in proceed(await offload(_masked, options, mask)):
        yield chunk


def _masked(value: Any, mask: Callable[[str], str]) -> Any:
    """Every text in it, so that a field which is added later is masked too."""
    if isinstance(value, str):
        return value if _INLINE_FILE.fullmatch(value) else mask(value)
    if isinstance(value, list | tuple):
        return type(value)(_masked(item, mask) for item in _unsplit(value))
    if isinstance(value, dict):
        return {
            _masked(name, mask): item if _is_opaque(name, value) else _masked(item, mask)
            for name, item in value.items()
        }
    return _masked_struct(value, mask) if isinstance(value, Struct) else value


def _is_opaque(name: str, fields: JsonObject) -> bool:
    if name == "data":
        return fields.get("type") == "base64"
    # In a schema, a parameter may have the name of a signature.
    return name in _OPAQUE_FIELDS and not isinstance(fields[name], dict)


def _masked_struct(value: Struct, mask: Callable[[str], str]) -> Struct:
    changes: JsonObject = {}
    if isinstance(value, ReasoningBlock) and value.replay_state:
        # The provider wrote it, and refuses it with any change.
        return value
    if isinstance(value, MediaBlock):
        # The provider needs the signature in an address to fetch the file.
        changes = {"url": value.url, "data": _masked_file(value, mask)}
    elif isinstance(value, ProviderTool):
        changes = {"spec": _masked_tool(value.spec, mask)}
    for name in value.__struct_fields__:
        if (field := getattr(value, name)) and not (name in changes or name in _KEPT_ATTRIBUTES):
            changes[name] = _masked(field, mask)
    return replace(value, **changes)


def _masked_file(media: MediaBlock, mask: Callable[[str], str]) -> str | None:
    if not (media.data and _TEXT_MEDIA.fullmatch(media.media_type or "")):
        return media.data
    try:
        # Credentials are ASCII, and Latin-1 gives every other byte back as it was.
        text = base64.b64decode(media.data + "==", altchars="-_").decode("latin-1")
    except ValueError:
        return media.data
    masked = mask(text)
    return media.data if masked == text else base64.b64encode(masked.encode("latin-1")).decode()


def _masked_tool(spec: JsonObject, mask: Callable[[str], str]) -> JsonObject:
    """The provider runs such a tool itself, with the address and the credentials that it has."""
    masked = dict(spec)
    for name, item in spec.items():
        if not _TOOL_ACCESS.search(name):
            is_section = isinstance(item, dict)
            masked[name] = _masked_tool(item, mask) if is_section else _masked(item, mask)
    return masked


def _unsplit(items: Iterable[Any]) -> Iterator[Any]:
    for kind, group in groupby(items, type):
        run = list(group)
        yield from with_whole_credentials(run) if kind is TextBlock and len(run) > 1 else run
