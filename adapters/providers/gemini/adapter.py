"""Google's Gemini API."""

import os
from typing import Final
from urllib.parse import quote, urlencode

import msgspec
from msgspec.structs import replace
from pydantic import Field

from adapters.contract.adapter import ModelInfo, ProviderInfo
from adapters.contract.chunks import Usage
from adapters.contract.options import CallOptions, Embeddings, EmbedOptions
from adapters.http.adapter import WireRequest
from adapters.http.vectors import VectorSieve
from adapters.offload import offload
from adapters.providers.gemini.decode import GeminiDecoder
from adapters.providers.gemini.request import build_body
from adapters.providers.gemini.rules import NEWEST, REMEDIES, TABLE, GeminiRules
from adapters.providers.gemini.shapes import WireCount, WireModelPage, WireVectors
from adapters.providers.keys import HostedSettings
from adapters.translate.adapter import RuledAdapter
from adapters.translate.policy import texts_to_embed, without_none
from adapters.translate.rules import RuleBook

_MODELS: Final = msgspec.json.Decoder(WireModelPage)
_VECTORS: Final = msgspec.json.Decoder(WireVectors)
_COUNT: Final = msgspec.json.Decoder(WireCount)
_MAX_MODEL_PAGES: Final = 20
_SERVED_METHODS: Final = frozenset({"generateContent", "embedContent"})


class GeminiSettings(HostedSettings):
    own_host = "generativelanguage.googleapis.com"
    key_variable = "GEMINI_API_KEY"

    base_url: str = "https://generativelanguage.googleapis.com"
    safety_settings: dict[str, str] = Field(default_factory=dict)
    """A threshold for each category, such as `HARM_CATEGORY_HARASSMENT: BLOCK_ONLY_HIGH`."""

    @classmethod
    def usual_key(cls, base_url: str | None) -> str | None:
        """`GOOGLE_API_KEY` wins, as in Google's own SDK."""
        variable = super().usual_key(base_url)
        return "GOOGLE_API_KEY" if variable and os.environ.get("GOOGLE_API_KEY") else variable


class GeminiAdapter(RuledAdapter[GeminiRules]):
    settings_type = GeminiSettings
    embedding_batch_size = 100
    settings: GeminiSettings

    def __init__(self, settings: GeminiSettings | None = None) -> None:
        super().__init__(settings)
        self.rules = RuleBook(self.settings, TABLE, NEWEST, REMEDIES)

    def provider_info(self, provider: str) -> ProviderInfo:
        return ProviderInfo(
            id=provider, name="Google Gemini", price_list="google", model_prefixes=("gemini-",)
        )

    def auth_headers(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key}

    def write_request(self, options: CallOptions, rules: GeminiRules) -> WireRequest:
        body = build_body(options, rules)
        if thresholds := self.settings.safety_settings:
            ours = [
                {"category": category, "threshold": threshold}
                for category, threshold in thresholds.items()
            ]
            if body.get("safetySettings", ours) != ours:
                options.omissions.note("safetySettings")
            body["safetySettings"] = ours
        return WireRequest(_path(options.model, "streamGenerateContent?alt=sse"), body)

    def make_decoder(self, options: CallOptions) -> GeminiDecoder:
        return GeminiDecoder()

    async def fetch_models(self) -> list[ModelInfo]:
        models = []
        query = {"pageSize": "1000"}
        for _ in range(_MAX_MODEL_PAGES):
            page = await self.fetch_json(WireRequest(f"/v1beta/models?{urlencode(query)}"), _MODELS)
            models += [
                ModelInfo(
                    id=model.name.removeprefix("models/"),
                    name=model.display_name,
                    description=model.description,
                    context_window=model.input_token_limit,
                )
                for model in page.models
                if _SERVED_METHODS.intersection(model.supported_generation_methods)
            ]
            if not page.next_page_token:
                break
            query["pageToken"] = page.next_page_token
        return models

    async def embed(self, options: EmbedOptions) -> Embeddings:
        shared = {"model": _resource(options.model), "outputDimensionality": options.dimensions}
        hints = dict(options.hints)
        shared |= {name: hints.pop(name, None) for name in ("taskType", "title")}
        requests = [
            without_none(shared) | {"content": {"parts": [{"text": text}]}}
            for text in texts_to_embed(replace(options, hints=hints))
        ]
        path = _path(options.model, "batchEmbedContents")
        sieve = VectorSieve(packed=options.packed)
        answer = await self.fetch_json(WireRequest(path, {"requests": requests}), _VECTORS, sieve)
        vectors = sieve.vectors([embedding.values for embedding in answer.embeddings])
        tokens = answer.usage_metadata and answer.usage_metadata.prompt_token_count
        return Embeddings(vectors, Usage(tokens, 0) if tokens else None)

    async def count_tokens(self, options: CallOptions) -> int | None:
        # Only the nested form counts the system instruction and the tools.
        call = (await offload(self.build_request, options)).body
        assert isinstance(call, dict)
        body = {"generateContentRequest": call | {"model": _resource(options.model)}}
        count = await self.fetch_json(
            WireRequest(_path(options.model, "countTokens"), body), _COUNT
        )
        return count.total_tokens


def _resource(model: str) -> str:
    return f"models/{model.removeprefix('models/')}"


def _path(model: str, method: str) -> str:
    return f"/v1beta/models/{quote(model.removeprefix('models/'), safe='')}:{method}"
