"""Reads a deployment's `model`: its provider, and the name that the provider gets."""

import re
from typing import Final

from app.cli.litellm.providers import PROVIDERS, SYNONYMS
from app.cli.litellm.report import NotImportedError, Section

# For a model that is written without a prefix.
_BARE_NAMES: Final = {
    "openai": r"(ft:|chat)?gpt-|o\d|text-embedding-|omni-moderation|dall-e|whisper|tts-",
    "anthropic": "claude-",
    "vertex_ai": "gemini-",
    "cohere": "command",
    "bedrock": r"(\w+\.)?(anthropic|amazon|meta|mistral|cohere)\.",
}
# These choose one of a provider's APIs, which Weir does by itself.
_API_CHOICES: Final = ("responses/", "converse/", "invoke/", "o_series/", "gpt5_series/")


def prefix_and_model(params: Section, *, has_address: bool) -> tuple[str, str]:
    written = params.take("model")
    model = params.report.value_now(written)
    if not model:
        raise NotImportedError.without("model", written)
    model, prefix = str(model).strip(), params.take("custom_llm_provider")
    first, slash, rest = model.partition("/")
    if slash and (prefix is None or first == prefix):
        prefix, model = first, rest
    prefix = prefix or next((one for one, form in _BARE_NAMES.items() if re.match(form, model)), "")
    prefix = SYNONYMS.get(str(prefix), str(prefix))
    if prefix not in PROVIDERS:
        if not has_address:
            advice = "If it speaks OpenAI's API, add a route with its `base_url`; if not, a plugin."
            raise NotImportedError(f"Weir does not know this provider. {advice}")
        params.report.note(params.place_of("model"), "Its server was taken to speak OpenAI's API.")
        prefix = "openai_like"
    if prefix == "azure_ai" and model.startswith("claude"):
        prefix = "azure_claude"
    if "realtime" in model:
        raise NotImportedError("Weir does not serve the realtime API.")
    return prefix, model


def model_as_sent(prefix: str, model: str, url: str) -> str:
    """LiteLLM rewrites some names on their way to the provider."""
    if prefix == "azure" and (deployment := re.search(r"/deployments/([^/?]+)", url)):
        return deployment[1]
    if prefix == "fireworks_ai" and not model.startswith("accounts/") and "*" not in model:
        return (
            f"accounts/fireworks/{model}" if "/" in model else f"accounts/fireworks/models/{model}"
        )
    if prefix == "huggingface" and not url and model.count("/") == 2:
        host, _, repository = model.partition("/")
        return f"{repository}:{host}"
    if prefix in ("openai", "azure", "bedrock"):
        for choice in _API_CHOICES:
            model = model.removeprefix(choice)
    return model
