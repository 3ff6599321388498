"""Any server of chat completions: a well-known vendor, or vLLM, llama.cpp and their like."""

from urllib.parse import urlsplit

from pydantic import model_validator

from adapters.chat.adapter import ChatAdapter
from adapters.chat.endpoints import fetch_embeddings
from adapters.chat.rules import ChatRules
from adapters.compatible.vendors import VENDORS, Vendor
from adapters.contract.adapter import ProviderInfo
from adapters.contract.options import CallOptions, Embeddings, EmbedOptions
from adapters.contract.settings import RouteSettings
from adapters.translate.rules import RuleBook


class CompatibleSettings(RouteSettings):
    base_url: str
    vendor: str | None = None
    """Whose rules and prices apply. By default the vendor that `base_url` points at."""
    free: bool = False
    """For your own server: its tokens cost 0 rather than an unknown amount."""

    @model_validator(mode="before")
    @classmethod
    def _with_vendor_defaults(cls, given: object) -> object:
        if not isinstance(given, dict) or not given.get("vendor"):
            return given
        vendor = VENDORS.get(str(given["vendor"]))
        if vendor is None:
            raise ValueError(f"`vendor` must be one of {', '.join(VENDORS)}")
        key = {} if given.get("api_key_file") else {"api_key_env": vendor.api_key_env}
        return {"base_url": vendor.base_url, **key, **given}

    def known_vendor(self) -> Vendor | None:
        if self.vendor:
            return VENDORS[self.vendor]
        host = urlsplit(self.base_url).hostname
        return next((v for v in VENDORS.values() if urlsplit(v.base_url).hostname == host), None)


class CompatibleAdapter(ChatAdapter):
    settings_type = CompatibleSettings
    settings: CompatibleSettings

    def __init__(self, settings: CompatibleSettings) -> None:
        super().__init__(settings)
        unknown = Vendor("OpenAI-compatible", settings.base_url, "", None, ChatRules())
        self._vendor = settings.known_vendor() or unknown
        self._rules = RuleBook(settings, self._vendor.table, self._vendor.rules)

    def provider_info(self, provider: str) -> ProviderInfo:
        vendor = self._vendor
        return ProviderInfo(
            id=provider, name=vendor.name, price_list=vendor.price_list, free=self.settings.free
        )

    def chat_rules(self, options: CallOptions) -> ChatRules:
        return self._rules.of(options.model)

    async def embed(self, options: EmbedOptions) -> Embeddings:
        return await fetch_embeddings(self, options)
