from typing import Final

from fastapi import Response
from msgspec.structs import replace

from adapters.toolkit import offload
from app.api.chat.answer import ChatCompletion, completion
from app.api.chat.encode import ChatEncoder
from app.api.chat.functions import FunctionCallEncoder, function_completion
from app.api.chat.parse import ParsedChat, parse
from app.api.chat.shapes import ChatRequest
from app.api.endpoint import ApiRequest, Endpoint
from app.api.respond import stream, whole
from app.call.call import Generation
from app.call.operations import GENERATE


async def respond(request: ApiRequest) -> Response:
    parsed = await offload(
        parse, await request.read_json(), drop_unsupported=request.drops_unsupported
    )
    call = request.call(GENERATE, parsed.options, streamed=parsed.stream, choices=parsed.choices)
    if parsed.function_call_id:
        return await _respond_with_function_call(request, call, parsed)
    if parsed.stream:
        return await stream(request, call, ChatEncoder(call, parsed.include_usage))
    return await whole(request, call, completion)


async def _respond_with_function_call(
    request: ApiRequest, call: Generation, parsed: ParsedChat
) -> Response:
    call = replace(call, next_call_id=parsed.function_call_id)
    if parsed.stream:
        return await stream(request, call, FunctionCallEncoder(call, parsed.include_usage))
    return await whole(request, call, function_completion)


CHAT: Final = Endpoint(
    paths=("/v1/chat/completions", "/chat/completions"),
    api="chat",
    respond=respond,
    summary="Create a chat completion",
    request_type=ChatRequest,
    answer_type=ChatCompletion,
    example={"model": "demo/demo-model", "messages": [{"role": "user", "content": "Hello"}]},
)
