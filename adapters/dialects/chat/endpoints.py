"""`/models` and `/embeddings`, in OpenAI's form."""

from typing import Final

import msgspec
from msgspec import Struct

from adapters.contract.adapter import ModelInfo
from adapters.contract.options import Embeddings, EmbedOptions
from adapters.dialects.chat.rules import ChatRules
from adapters.dialects.chat.shapes import WireUsage
from adapters.dialects.chat.usage import read_usage
from adapters.http.adapter import HttpAdapter, WireRequest
from adapters.http.vectors import VectorSieve, WireVector


class _Model(Struct):
    id: str
    context_length: int | None = None
    context_window: int | None = None
    max_model_len: int | None = None


class _ModelPage(Struct):
    data: list[_Model] | None


class _Vector(Struct):
    embedding: WireVector
    index: int = 0


class _Vectors(Struct):
    data: list[_Vector]
    usage: WireUsage | None = None


# Together answers with a bare list.
_MODELS: Final = msgspec.json.Decoder(_ModelPage | list[_Model])
_VECTORS: Final = msgspec.json.Decoder(_Vectors)
_PLAIN_RULES: Final = ChatRules()


async def fetch_models(adapter: HttpAdapter) -> list[ModelInfo]:
    page = await adapter.fetch_json(WireRequest("/models"), _MODELS)
    return [
        ModelInfo(
            id=model.id,
            context_window=model.context_length or model.context_window or model.max_model_len,
        )
        for model in (page if isinstance(page, list) else page.data or [])
    ]


async def fetch_embeddings(
    adapter: HttpAdapter, options: EmbedOptions, rules: ChatRules = _PLAIN_RULES
) -> Embeddings:
    body = options.extra | {"model": options.model, "input": options.inputs}
    if options.dimensions:
        body[rules.renamed.get("dimensions", "dimensions")] = options.dimensions
    for name, value in options.hints.items():
        if name == "user" and name in rules.hints:
            body[name] = value
        elif value:
            options.omissions.note(name)
    sieve = VectorSieve(packed=options.packed)
    answer = await adapter.fetch_json(WireRequest("/embeddings", body), _VECTORS, sieve)
    vectors = [item.embedding for item in sorted(answer.data, key=lambda item: item.index)]
    usage = read_usage(answer.usage) if answer.usage else None
    return Embeddings(sieve.vectors(vectors), usage if usage and usage.prompt_tokens else None)
