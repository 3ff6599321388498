from functools import partial
from typing import Final

from fastapi import Response

from app.api.embeddings.answer import EmbeddingList, embedding_list
from app.api.embeddings.parse import EmbeddingsRequest, parse
from app.api.exchange import Endpoint, Exchange


async def respond(exchange: Exchange) -> Response:
    asked = parse(await exchange.read_json(), drop_unsupported=exchange.drops_unsupported)
    call = await exchange.admit(asked.options)
    return await exchange.embed(call, partial(embedding_list, as_base64=asked.as_base64))


EMBEDDINGS: Final = Endpoint(
    paths=("/v1/embeddings", "/embeddings"),
    api="embeddings",
    respond=respond,
    summary="Create embeddings",
    request_type=EmbeddingsRequest,
    answer_type=EmbeddingList,
    example={"model": "ollama/nomic-embed-text", "input": "Hello"},
)
