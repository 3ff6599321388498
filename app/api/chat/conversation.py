"""A chat request's `messages`, as a conversation."""

from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from adapters import (
    Block,
    JsonObject,
    MediaBlock,
    Message,
    Omissions,
    ProviderBlock,
    ReasoningBlock,
    ReplayState,
    TextBlock,
    ToolCallBlock,
    ToolResultBlock,
)
from adapters.toolkit import GEMINI_FORMAT, MediaKind, from_details
from app.api.body import missing, note_unknown
from app.api.chat.shapes import ChatMessage, ContentPart, EarlierToolCall, InputFile, MediaUrl
from app.api.fields import arguments_text, cache_marker, inline_file, media_at

Content = TextBlock | MediaBlock | ProviderBlock

# SDKs send an answer back with what they made of it.
_MESSAGE_FIELDS: Final = frozenset({*ChatMessage.__struct_fields__, "parsed", "annotations"})
_PART_FIELDS: Final = frozenset(ContentPart.__struct_fields__)
_AUDIO_TYPES: Final = {"mp3": "audio/mpeg"}


def read_history(
    messages: list[ChatMessage], sent: list[JsonObject], omissions: Omissions
) -> list[Message]:
    """`sent` is `messages` as the client wrote them."""
    history, function_calls = [], 0
    for position, (message, fields) in enumerate(zip(messages, sent, strict=True)):
        # Most turns of a long conversation are a text or a tool's text, and need none of the below.
        role, text = message.role, message.content if type(message.content) is str else ""
        if text and len(fields) == 2 and role not in ("tool", "function"):
            history.append(Message(role, [TextBlock(text)]))
            continue
        if text and len(fields) == 3 and role == "tool" and message.tool_call_id:
            result = ToolResultBlock(message.tool_call_id, [TextBlock(text)])
            history.append(Message("tool", [result]))
            continue
        if not _MESSAGE_FIELDS.issuperset(fields):
            note_unknown(fields, _MESSAGE_FIELDS, "messages", omissions)
        content = _content(message, fields, position, omissions)
        for at, image in enumerate(message.images or ()):
            content.append(
                _block(image, fields["images"][at], f"messages[{position}].images[{at}]")
            )
        if message.role == "assistant":
            if function := message.function_call:
                function_calls += 1
                call = EarlierToolCall(function_call_id(function_calls), function)
                message.tool_calls = [call, *(message.tool_calls or ())]
            history.append(Message("assistant", _assistant_blocks(message, content), message.name))
        elif message.role == "function":
            result = ToolResultBlock(function_call_id(function_calls), content)
            history.append(Message("tool", [result]))
        elif message.role == "tool":
            if message.tool_call_id is None:
                raise missing(f"messages[{position}].tool_call_id")
            history.append(Message("tool", [ToolResultBlock(message.tool_call_id, content)]))
        elif message.content is None:
            raise missing(f"messages[{position}].content")
        else:
            history.append(Message(message.role, [*content], message.name))
    return history


def function_call_id(number: int) -> str:
    """A `function_call` has no id, so it is named by its number in the conversation, from 1."""
    return f"function_{number}"


def _content(
    message: ChatMessage, fields: JsonObject, position: int, omissions: Omissions
) -> list[Content]:
    if message.content is None:
        return []
    if isinstance(message.content, str):
        return [TextBlock(message.content, message.cache_control)]
    blocks = []
    for at, (part, sent) in enumerate(zip(message.content, fields["content"], strict=True)):
        block = _block(part, sent, f"messages[{position}].content[{at}]")
        if not isinstance(block, ProviderBlock):
            note_unknown(sent, _PART_FIELDS, "messages.content", omissions)
            if isinstance(source := getattr(part, part.type), Struct):
                path = f"messages.content.{part.type}"
                note_unknown(sent[part.type], source.__struct_fields__, path, omissions)
            is_last = at == len(message.content) - 1
            own = cache_marker(part.cache_control, part.prompt_cache_breakpoint)
            if marker := own or (message.cache_control if is_last else None):
                block = replace(block, cache_control=marker)
        blocks.append(block)
    return blocks


def _block(part: ContentPart, sent: JsonObject, path: str) -> Content:
    match part:
        case ContentPart(type="text", text=str(text)):
            return TextBlock(text)
        case ContentPart(type="refusal", refusal=str(refusal)):
            return TextBlock(refusal, refusal=True)
        case ContentPart(type="image_url") if part.image_url is not None:
            return _linked("image", part.image_url, f"{path}.image_url")
        case ContentPart(type="video_url") if part.video_url is not None:
            return _linked("video", part.video_url, f"{path}.video_url")
        case ContentPart(type="input_audio", input_audio=audio) if audio:
            media_type = _AUDIO_TYPES.get(audio.format, f"audio/{audio.format}")
            return MediaBlock("audio", media_type, audio.data)
        case ContentPart(type="file", file=file) if file:
            return _file(file, f"{path}.file.file_data")
    if part.type in _PART_FIELDS:
        raise missing(f"{path}.{part.type}")
    return ProviderBlock("chat", sent)


def _linked(kind: MediaKind, link: MediaUrl | str, path: str) -> MediaBlock:
    if isinstance(link, str):
        return media_at(kind, link, path)
    return replace(media_at(kind, link.url, f"{path}.url"), detail=link.detail)


def _file(file: InputFile, path: str) -> MediaBlock:
    if file.file_data and file.file_data.startswith(("http://", "https://")):
        return MediaBlock("file", url=file.file_data, filename=file.filename)
    if file.file_data:
        return inline_file(file.file_data, file.filename, path)
    if file.file_id:
        return MediaBlock("file", file_id=file.file_id, filename=file.filename)
    raise missing(path)


def _assistant_blocks(message: ChatMessage, content: list[Content]) -> list[Block]:
    calls = list(map(_call, message.tool_calls)) if message.tool_calls else []
    thoughts: list[Block] = []
    if message.reasoning_details:
        thoughts, calls = from_details(message.reasoning_details, calls)
    plain = message.reasoning_content or message.reasoning
    if plain and not any(isinstance(block, ReasoningBlock) and block.text for block in thoughts):
        thoughts.insert(0, ReasoningBlock(plain))
    said = [block for block in content if type(block) is not TextBlock or block.text]
    if message.refusal:
        said.append(TextBlock(message.refusal, refusal=True))
    if message.cache_control and calls and not said:
        calls[-1] = replace(calls[-1], cache_control=message.cache_control)
    return [*thoughts, *said, *calls]


def _call(call: EarlierToolCall) -> ToolCallBlock:
    arguments = arguments_text(call.function.arguments)
    extra = call.extra_content
    signature = extra.google.thought_signature if extra and extra.google else None
    state = ReplayState(GEMINI_FORMAT, signature) if signature else None
    return ToolCallBlock(call.id, call.function.name, arguments, call.cache_control, state)
