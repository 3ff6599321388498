"""LiteLLM's prefixes of models, and the route that each becomes."""

from typing import Final, NamedTuple

COMPATIBLE: Final = "openai-compatible"
# The adapters that speak neither of OpenAI's dialects.
OTHER_DIALECTS: Final = ("anthropic", "bedrock", "gemini", "ollama", "vertex")
# As in LiteLLM, a missing account fails the calls, and not the start.
_CLOUDFLARE: Final = "api.cloudflare.com/client/v4/accounts/${CLOUDFLARE_ACCOUNT_ID:-}/ai/v1"
_DASHSCOPE_CHINA: Final = "https://dashscope.aliyuncs.com/compatible-mode/v1"


class Provider(NamedTuple):
    adapter: str
    key_variable: str | None = None
    """The one that LiteLLM reads, where the adapter reads another or none."""
    base_url: str | None = None
    """A `${VARIABLE}` where LiteLLM takes the address from there."""


def _hosted(base_url: str, key_variable: str) -> Provider:
    return Provider(COMPATIBLE, key_variable, f"https://{base_url}")


# These have the same name in Weir, and need nothing but a key.
SAME_NAMES: Final = (
    "anthropic", "cerebras", "deepseek", "gemini", "groq", "mistral",
    "moonshot", "ollama", "openai", "openrouter", "xai", "zai",
)  # fmt: skip
PROVIDERS: Final = {
    **{name: Provider(name) for name in (*SAME_NAMES, "bedrock")},
    "azure": Provider("openai", "AZURE_API_KEY", "${AZURE_API_BASE}"),
    # A key works in one region, and LiteLLM's is not the adapter's.
    "dashscope": Provider("qwen", "DASHSCOPE_API_KEY", _DASHSCOPE_CHINA),
    "fireworks_ai": Provider("fireworks", "FIREWORKS_AI_API_KEY"),
    "together_ai": Provider("together", "TOGETHERAI_API_KEY"),
    "vertex_ai": Provider("vertex"),
    "azure_ai": Provider(COMPATIBLE, "AZURE_AI_API_KEY", "${AZURE_AI_API_BASE}"),
    "azure_claude": Provider("anthropic", "AZURE_AI_API_KEY", "${AZURE_AI_API_BASE}/anthropic"),
    "databricks": Provider(COMPATIBLE, "DATABRICKS_API_KEY", "${DATABRICKS_API_BASE}"),
    "litellm_proxy": Provider(COMPATIBLE, "LITELLM_PROXY_API_KEY", "${LITELLM_PROXY_API_BASE}"),
    "hosted_vllm": Provider(COMPATIBLE, None, "${HOSTED_VLLM_API_BASE}"),
    "docker_model_runner": Provider(COMPATIBLE, None, "http://localhost:22088/engines/llama.cpp"),
    "lemonade": Provider(COMPATIBLE, None, "${LEMONADE_API_BASE:-http://localhost:8000/api/v1}"),
    "llamafile": Provider(COMPATIBLE, None, "${LLAMAFILE_API_BASE:-http://127.0.0.1:8080/v1}"),
    "lm_studio": Provider(COMPATIBLE, None, "${LM_STUDIO_API_BASE}"),
    "openai_like": Provider(COMPATIBLE, None, "${OPENAI_LIKE_API_BASE}"),
    "abliteration": _hosted("api.abliteration.ai/v1", "ABLITERATION_API_KEY"),
    "ai21": _hosted("api.ai21.com/studio/v1", "AI21_API_KEY"),
    "aihubmix": _hosted("aihubmix.com/v1", "AIHUBMIX_API_KEY"),
    "aiml": _hosted("api.aimlapi.com/v1", "AIML_API_KEY"),
    "amazon_nova": _hosted("api.nova.amazon.com/v1", "AMAZON_NOVA_API_KEY"),
    "apertis": _hosted("api.stima.tech/v1", "STIMA_API_KEY"),
    "assemblyai": _hosted("llm-gateway.assemblyai.com/v1", "ASSEMBLYAI_API_KEY"),
    "baseten": _hosted("inference.baseten.co/v1", "BASETEN_API_KEY"),
    "chutes": _hosted("llm.chutes.ai/v1", "CHUTES_API_KEY"),
    "cloudflare": _hosted(_CLOUDFLARE, "CLOUDFLARE_API_KEY"),
    "codestral": _hosted("codestral.mistral.ai/v1", "CODESTRAL_API_KEY"),
    "cognition": _hosted("api.cognition.ai/v1", "COGNITION_API_KEY"),
    "cohere": _hosted("api.cohere.ai/compatibility/v1", "COHERE_API_KEY"),
    "cometapi": _hosted("api.cometapi.com/v1", "COMETAPI_KEY"),
    "compactifai": _hosted("api.compactif.ai/v1", "COMPACTIFAI_API_KEY"),
    "coralbricks": _hosted("inference.coralbricks.ai/v1", "CORALBRICKS_API_KEY"),
    "cortecs": _hosted("api.cortecs.ai/v1", "CORTECS_API_KEY"),
    "crusoe": _hosted("api.inference.crusoecloud.com/v1", "CRUSOE_API_KEY"),
    "darkbloom": _hosted("api.darkbloom.dev/v1", "DARKBLOOM_API_KEY"),
    "deepinfra": _hosted("api.deepinfra.com/v1/openai", "DEEPINFRA_API_KEY"),
    "empiriolabs": _hosted("api.empiriolabs.ai/v1", "EMPIRIOLABS_API_KEY"),
    "featherless_ai": _hosted("api.featherless.ai/v1", "FEATHERLESS_AI_API_KEY"),
    "friendliai": _hosted("api.friendli.ai/serverless/v1", "FRIENDLI_TOKEN"),
    "github": _hosted("models.inference.ai.azure.com", "GITHUB_API_KEY"),
    "gmi": _hosted("api.gmi-serving.com/v1", "GMI_API_KEY"),
    "gradient_ai": _hosted("inference.do-ai.run/v1", "GRADIENT_AI_API_KEY"),
    "helicone": _hosted("ai-gateway.helicone.ai", "HELICONE_API_KEY"),
    "huggingface": _hosted("router.huggingface.co/v1", "HUGGINGFACE_API_KEY"),
    "hyperbolic": _hosted("api.hyperbolic.xyz/v1", "HYPERBOLIC_API_KEY"),
    "inception": _hosted("api.inceptionlabs.ai/v1", "INCEPTION_API_KEY"),
    "inferenceapis": _hosted("api.inferenceapis.com/v1", "INFERENCEAPIS_API_KEY"),
    "jina_ai": _hosted("api.jina.ai/v1", "JINA_AI_API_KEY"),
    "lambda_ai": _hosted("api.lambda.ai/v1", "LAMBDA_API_KEY"),
    "libertai": _hosted("api.libertai.io/v1", "LIBERTAI_API_KEY"),
    "llamagate": _hosted("api.llamagate.dev/v1", "LLAMAGATE_API_KEY"),
    "meta": _hosted("api.meta.ai/v1", "META_API_KEY"),
    "meta_llama": _hosted("api.llama.com/compat/v1", "LLAMA_API_KEY"),
    "minimax": _hosted("api.minimax.io/v1", "MINIMAX_API_KEY"),
    "modelscope": _hosted("api-inference.modelscope.cn/v1", "MODELSCOPE_API_KEY"),
    "morph": _hosted("api.morphllm.com/v1", "MORPH_API_KEY"),
    "nano-gpt": _hosted("nano-gpt.com/api/v1", "NANOGPT_API_KEY"),
    "nebius": _hosted("api.studio.nebius.ai/v1", "NEBIUS_API_KEY"),
    "neosantara": _hosted("api.neosantara.xyz/v1", "NEOSANTARA_API_KEY"),
    "novita": _hosted("api.novita.ai/v3/openai", "NOVITA_API_KEY"),
    "nscale": _hosted("inference.api.nscale.com/v1", "NSCALE_API_KEY"),
    "nvidia_nim": _hosted("integrate.api.nvidia.com/v1", "NVIDIA_NIM_API_KEY"),
    "ovhcloud": _hosted("oai.endpoints.kepler.ai.cloud.ovh.net/v1", "OVHCLOUD_API_KEY"),
    "parasail": _hosted("api.parasail.io/v1", "PARASAIL_API_KEY"),
    "perplexity": _hosted("api.perplexity.ai", "PERPLEXITYAI_API_KEY"),
    "pinstripes": _hosted("pinstripes.io/v1", "PINSTRIPES_API_KEY"),
    "poe": _hosted("api.poe.com/v1", "POE_API_KEY"),
    "prism": _hosted("api.prisminference.com/v1", "PRISM_API_KEY"),
    "publicai": _hosted("api.publicai.co/v1", "PUBLICAI_API_KEY"),
    "reka": _hosted("api.reka.ai/v1", "REKA_API_KEY"),
    "resetdata": _hosted("api.resetdata.ai/api/v1", "RESETDATA_API_KEY"),
    "sail": _hosted("api.sailresearch.com/v1", "SAIL_API_KEY"),
    "sambanova": _hosted("api.sambanova.ai/v1", "SAMBANOVA_API_KEY"),
    "sarvam": _hosted("api.sarvam.ai/v1", "SARVAM_API_KEY"),
    "scaleway": _hosted("api.scaleway.ai/v1", "SCW_SECRET_KEY"),
    "scx-ai": _hosted("api.scx.ai/v1", "SCX_API_KEY"),
    "synthetic": _hosted("api.synthetic.new/openai/v1", "SYNTHETIC_API_KEY"),
    "tencent": _hosted("tokenhub-intl.tencentcloudmaas.com/v1", "TENCENT_API_KEY"),
    "tensormesh": _hosted("serverless.tensormesh.ai/v1", "TENSORMESH_INFERENCE_API_KEY"),
    "v0": _hosted("api.v0.dev/v1", "V0_API_KEY"),
    "veniceai": _hosted("api.venice.ai/api/v1", "VENICE_AI_API_KEY"),
    "vercel_ai_gateway": _hosted("ai-gateway.vercel.sh/v1", "VERCEL_AI_GATEWAY_API_KEY"),
    "volcengine": _hosted("ark.cn-beijing.volces.com/api/v3", "VOLCENGINE_API_KEY"),
    "voyage": _hosted("api.voyageai.com/v1", "VOYAGE_API_KEY"),
    "wandb": _hosted("api.inference.wandb.ai/v1", "WANDB_API_KEY"),
    "xiaomi_mimo": _hosted("api.xiaomimimo.com/v1", "XIAOMI_MIMO_API_KEY"),
}
SYNONYMS: Final = {
    "ai21_chat": "ai21",
    "aiohttp_openai": "openai",
    "azure_text": "azure",
    "bedrock_converse": "bedrock",
    "cohere_chat": "cohere",
    "custom_openai": "openai",
    "ollama_chat": "ollama",
    "text-completion-codestral": "codestral",
    "text-completion-openai": "openai",
    "vertex_ai_beta": "vertex_ai",
}
