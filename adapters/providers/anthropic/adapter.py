"""Anthropic's Messages API, and the servers that speak it."""

from typing import Annotated, Final, Literal
from urllib.parse import urlencode

import msgspec
from msgspec.structs import replace
from pydantic import BeforeValidator

from adapters.contract.adapter import ModelInfo, ProviderInfo
from adapters.contract.failures import LlmError, invalid_request
from adapters.contract.options import CallOptions
from adapters.http.adapter import Edit, WireRequest
from adapters.http.decoder import StreamDecoder
from adapters.offload import offload
from adapters.providers.anthropic.decode import MessagesDecoder
from adapters.providers.anthropic.demand import DemandMarker, demanded_call, is_demanded_in_words
from adapters.providers.anthropic.request import build_body, takes_prefill
from adapters.providers.anthropic.rules import NEWEST, REMEDIES, TABLE, ClaudeRules
from adapters.providers.anthropic.shapes import WireModelPage, WireTokenCount
from adapters.providers.keys import HostedSettings
from adapters.translate.adapter import RuledAdapter
from adapters.translate.rules import RuleBook

_VERSION: Final = "2026-10-21"
# The newer version rejects `temperature`, `top_p` and `top_k` on every model.
_SAMPLING_VERSION: Final = "2023-06-01"
_BINDING_BETA: Final = "thinking-binding-controls-2026-08-01"
_MAX_MODEL_PAGES: Final = 20
# The heads of the last thousand requests stay in memory.
_MAX_BETA_CHARS: Final = 8192

_MODEL_PAGE: Final = msgspec.json.Decoder(WireModelPage)
_TOKEN_COUNT: Final = msgspec.json.Decoder(WireTokenCount)
_COUNTED_FIELDS: Final = (
    *("model", "system", "messages", "tools", "tool_choice", "thinking", "output_config"),
    *("mcp_servers", "context_management"),
)


def _switch(value: object) -> object:
    """YAML reads a bare `off` as false."""
    return ("auto" if value else "off") if isinstance(value, bool) else value


class AnthropicSettings(HostedSettings):
    own_host = "api.anthropic.com"
    key_variable = "ANTHROPIC_API_KEY"

    base_url: str = "https://api.anthropic.com"
    prompt_cache: Annotated[Literal["auto", "off"], BeforeValidator(_switch)] = "auto"


class AnthropicAdapter(RuledAdapter[ClaudeRules]):
    settings_type = AnthropicSettings
    settings: AnthropicSettings
    sends_anthropic_beta = True

    def __init__(self, settings: AnthropicSettings | None = None) -> None:
        super().__init__(settings)
        self.rules = RuleBook(self.settings, TABLE, NEWEST, REMEDIES)
        # A configured header replaces a request's. Betas must add up instead.
        headers = dict(self.settings.headers)
        self._route_betas = headers.pop("anthropic-beta", "")
        self.settings = self.settings.model_copy(update={"headers": headers})

    def provider_info(self, provider: str) -> ProviderInfo:
        return ProviderInfo(
            id=provider, name="Anthropic", price_list="anthropic", model_prefixes=("claude-",)
        )

    def write_request(self, options: CallOptions, rules: ClaudeRules) -> WireRequest:
        mark_cache = self.settings.prompt_cache == "auto"
        body = build_body(options, rules, mark_cache=mark_cache)
        headers = {"anthropic-version": _SAMPLING_VERSION if rules.sampling else _VERSION}
        if betas := self._betas(options, rules):
            headers["anthropic-beta"] = betas
        return WireRequest("/v1/messages", body, headers)

    def make_decoder(self, options: CallOptions) -> StreamDecoder:
        rules = self.rules.for_call(options)
        return MessagesDecoder(
            demanded_call(options, rules), rules.output_limit(options.max_tokens)
        )

    def continues_prefix(self, options: CallOptions) -> bool:
        return takes_prefill(options, self.rules.for_call(options))

    def edit_for(self, options: CallOptions, rules: ClaudeRules) -> Edit | None:
        return DemandMarker(options.tool_choice) if is_demanded_in_words(options, rules) else None

    async def fetch_models(self) -> list[ModelInfo]:
        models: list[ModelInfo] = []
        query = {"limit": "1000"}
        for _ in range(_MAX_MODEL_PAGES):
            path = f"/v1/models?{urlencode(query)}"
            request = WireRequest(path, headers={"anthropic-version": _VERSION})
            page = await self.fetch_json(request, _MODEL_PAGE)
            models += [
                ModelInfo(
                    id=model.id,
                    name=model.display_name,
                    context_window=model.max_input_tokens,
                    max_tokens=model.max_tokens,
                )
                for model in page.data or ()
            ]
            if not page.has_more or not page.last_id or page.last_id == query.get("after_id"):
                break
            query["after_id"] = page.last_id
        return models

    async def count_tokens(self, options: CallOptions) -> int | None:
        request = await offload(self.build_request, options)
        assert isinstance(request.body, dict)
        body = {name: request.body[name] for name in _COUNTED_FIELDS if name in request.body}
        try:
            request = replace(request, path="/v1/messages/count_tokens", body=body)
            return (await self.fetch_json(request, _TOKEN_COUNT)).input_tokens
        except LlmError as error:
            if error.failure.status == 404:
                return None
            raise

    def _betas(self, options: CallOptions, rules: ClaudeRules) -> str:
        asked = options.anthropic_beta or ""
        if not (asked.isascii() and asked.isprintable()) or len(asked) > _MAX_BETA_CHARS:
            message = f"`anthropic-beta` must be one line of at most {_MAX_BETA_CHARS} ASCII bytes."
            raise invalid_request(message, "anthropic-beta")
        names = [name.strip() for name in f"{self._route_betas},{asked}".split(",")]
        if rules.replay == "fitting":
            names.append(_BINDING_BETA)
        return ",".join(dict.fromkeys(filter(None, names)))
