"""The blocks that any turn may hold: text, images, documents and search results."""

from collections.abc import Iterator
from typing import Final, TypeAlias, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from adapters import (
    BlockFields,
    Citation,
    JsonObject,
    MediaBlock,
    Omissions,
    ProviderBlock,
    TextBlock,
)
from adapters.toolkit import MediaKind, invalid_request
from app.api.body import convert, note_unknown
from app.api.fields import media_at, other_fields
from app.api.messages.shapes import (
    Base64Source,
    Content,
    ContentSource,
    DocumentParam,
    FileSource,
    ImageParam,
    Param,
    SearchResultParam,
    TextParam,
    TextSource,
    ToolReferenceParam,
    UrlSource,
)

S = TypeVar("S", bound=Struct)
Part: TypeAlias = TextBlock | MediaBlock | ProviderBlock

_PLACES: Final = {
    "tool_result": "a user turn",
    "tool_use": "an assistant turn",
    "thinking": "an assistant turn",
    "redacted_thinking": "an assistant turn",
}


def each_block(content: Content, path: str) -> Iterator[tuple[JsonObject, str]]:
    """With its path. A string stands for one text block."""
    if isinstance(content, str):
        yield {"type": "text", "text": content}, path
    else:
        for position, block in enumerate(content):
            yield block, f"{path}[{position}]"


def _read(block: JsonObject, shape: type[S], path: str, omissions: Omissions) -> S:
    """For a block that becomes plain text, which has no place for its other fields."""
    note_unknown(block, shape.__struct_fields__, path.partition("[")[0] + ".content", omissions)
    return convert(block, shape, path)


def own_fields(sent: JsonObject, shape: type[Struct]) -> BlockFields | None:
    """Those that Weir does not know, for a route of this dialect."""
    others = other_fields(sent, shape.__struct_fields__)
    return BlockFields("messages", others) if others else None


def read_parts(content: Content, path: str, omissions: Omissions) -> list[Part]:
    return [
        part
        for block, place in each_block(content, path)
        for part in parts_of(block, place, omissions)
    ]


def parts_of(block: JsonObject, path: str, omissions: Omissions) -> list[Part]:
    match block.get("type"):
        case "text":
            text, unknown = convert(block, TextParam, path), own_fields(block, TextParam)
            citations = tuple([_citation(cited) for cited in text.citations or ()])
            return [TextBlock(text.text, text.cache_control, citations=citations, unknown=unknown)]
        case "image":
            image = convert(block, ImageParam, path)
            return [_with_markup(_media("image", image.source, path), image, block)]
        case "document" if not _is_citable(block):
            return _document(block, path, omissions)
        case "search_result" if not _is_citable(block):
            found = _read(block, SearchResultParam, path, omissions)
            parts = read_parts(found.content, f"{path}.content", omissions)
            return _framed(found, {"Source": found.source, "Title": found.title}, parts)
        case "tool_reference":
            tool = convert(block, ToolReferenceParam, path)
            # A route that cannot defer a tool has given the model its definition already.
            said = TextBlock(f"The tool `{tool.tool_name}` can be used.", tool.cache_control)
            return [ProviderBlock("messages", block, stand_in=(said,))]
        case "tool_addition" | "tool_removal" if isinstance(name := _tool_name(block), str):
            change = "can be used" if block["type"] == "tool_addition" else "must not be used"
            said = TextBlock(f"The tool `{name}` {change} from here on.")
            return [ProviderBlock("messages", block, stand_in=(said,))]
    kind = convert(block, Param, path).type
    if place := _PLACES.get(kind):
        raise invalid_request(f"`{path}` is a `{kind}` block. Move it to {place}.", path)
    return [ProviderBlock("messages", block)]


def _tool_name(change: JsonObject) -> object:
    """Of a tool that the request declares."""
    match change.get("tool"):
        case {"type": "tool_reference", "name": name}:
            return name
    return None


def _is_citable(block: JsonObject) -> bool:
    """Only a route of this dialect can cite, and it needs the block as it is."""
    citations = block.get("citations")
    return isinstance(citations, dict) and citations.get("enabled") is True


def _citation(cited: JsonObject) -> Citation:
    # Weir wrote it, from another provider's citation. Anthropic would reject it.
    if cited.get("encrypted_index") == "":
        return Citation(str(cited.get("url")))
    return Citation(dialect="messages", native=cited)


def _media(kind: MediaKind, source: Base64Source | UrlSource | FileSource, path: str) -> MediaBlock:
    if isinstance(source, Base64Source):
        return MediaBlock(kind, source.media_type, source.data)
    if isinstance(source, UrlSource):
        return media_at(kind, source.url, f"{path}.source.url")
    return MediaBlock(kind, file_id=source.file_id)


def _with_markup(
    media: MediaBlock, param: ImageParam | DocumentParam, sent: JsonObject
) -> MediaBlock:
    others = other_fields(sent, param.__struct_fields__)
    source = other_fields(sent["source"], param.source.__struct_fields__)
    del source["type"]
    if source:
        others["source"] = source
    unknown = BlockFields("messages", others) if others else None
    return replace(media, cache_control=param.cache_control, unknown=unknown)


def _document(block: JsonObject, path: str, omissions: Omissions) -> list[Part]:
    """A document of text becomes text, which every model takes."""
    document = convert(block, DocumentParam, path)
    source, labels = document.source, {"Title": document.title, "Context": document.context}
    if isinstance(source, TextSource | ContentSource):
        note_unknown(block, DocumentParam.__struct_fields__, "messages.content", omissions)
    if isinstance(source, TextSource):
        return _framed(document, labels, [TextBlock(source.data)])
    if isinstance(source, ContentSource):
        parts = read_parts(source.content, f"{path}.source.content", omissions)
        return _framed(document, labels, parts)
    media = _with_markup(_media("file", source, path), document, block)
    file = replace(media, filename=document.title)
    return [TextBlock(f"Context: {document.context}"), file] if document.context else [file]


def _framed(block: Param, labels: dict[str, str | None], parts: list[Part]) -> list[Part]:
    lines = [f"<{block.type}>", *(f"{name}: {value}" for name, value in labels.items() if value)]
    return [TextBlock("\n".join(lines)), *parts, TextBlock(f"</{block.type}>", block.cache_control)]
