"""The route that one of LiteLLM's deployments needs: its address, key and headers."""

import re
from typing import Final, NamedTuple
from urllib.parse import parse_qsl

from adapters import JsonObject, load_adapter
from adapters.toolkit import without_none
from app.cli.litellm.models import model_as_sent, prefix_and_model
from app.cli.litellm.providers import COMPATIBLE, PROVIDERS, SAME_NAMES, Provider
from app.cli.litellm.report import NotImportedError, Section, looks_secret, variable_in

_PLACEHOLDER_KEY: Final = re.compile(
    r"(sk-)?(none|null|empty|dummy|fake|n/?a|x+|not?[-_ ]?(key[-_ ]?)?(needed|required|used|key)"
    r"|unused|anything|placeholder|ollama|lm[-_]?studio|(dummy|fake)[-_](api[-_])?key)?",
    re.IGNORECASE,
)
# What an address has in LiteLLM, and the adapter adds by itself.
_ADDED_PATHS: Final = {
    "anthropic": r"/v1(/messages)?",
    "cloudflare": r"/run",
    "gemini": r"/v1(beta)?",
    "ollama": r"/v1|/api(/chat|/generate)?",
    "azure": r"/openai(/deployments/.*)?",
    "azure_claude": r"/v1(/messages)?",
}
# The shell's ${NAME:?words} is Weir's ${NAME}, and its `?` begins no query.
_REQUIRED_VARIABLE: Final = re.compile(r"\$\{(\w+):?\?[^{}]*\}")
_ADDRESS_VARIABLES: Final = {
    "anthropic": ["ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"],
    "openai": ["OPENAI_BASE_URL", "OPENAI_API_BASE"],
}
_BARE_AZURE: Final = re.compile(r"https://[^/]+\.azure(\.(com|us|cn)|-api\.net)(/openai.*|/*)")
_OLLAMA_OPTIONS: Final = (
    "main_gpu", "min_p", "num_batch", "num_gpu", "num_keep", "num_thread", "repeat_last_n",
    "repeat_penalty", "typical_p", "use_mmap",
)  # fmt: skip
_JSON_FILE: Final = re.compile(r"[\w ./:~\\-]+\.json")
_ENDPOINT_PATH: Final = r"/chat/completions|/embeddings"


class ImportedRoute(NamedTuple):
    name: str
    """What it is called, unless another route has that name."""
    settings: JsonObject
    model: str


def route_of(params: Section, mode: object) -> ImportedRoute:
    address = params.take("api_base", "base_url")
    if isinstance(address, str):
        address = _REQUIRED_VARIABLE.sub(r"${\1}", address)
    prefix, model = prefix_and_model(params, has_address=address is not None)
    implied = _implied_address(params, prefix) if address is None else None
    address = implied or address
    url = str(params.report.value_now(address) or "")
    takes_responses = mode == "responses" or model.startswith("responses/")
    model = model_as_sent(prefix, model, url)
    if not model:
        raise NotImportedError("Its `model` has no name after the provider.")
    # Google's express mode, which LiteLLM reaches through `gemini/`.
    if prefix == "gemini" and "aiplatform.googleapis.com" in url:
        prefix, address = "vertex_ai", None
    elif (
        prefix == "gemini" and re.search(r"//[^/]+/.", url) and not re.search(r"/v1(beta)?/*$", url)
    ):
        params.report.note(params.place_of("api_base"), "Weir adds /v1beta to it. Check that path.")
    if prefix == "vertex_ai" and not re.match(r"gemini|\*", model):
        raise NotImportedError("On Vertex, Weir serves only Gemini's chat models.")
    provider = PROVIDERS[prefix]
    is_own_server = prefix == "openai" and address and not re.search(r"openai\.com|\.azure\.", url)
    if is_own_server:
        provider = Provider("openai-responses" if takes_responses else COMPATIBLE, "OPENAI_API_KEY")
    elif implied and prefix in SAME_NAMES:
        # At another address, an adapter reads a key only if the route names it.
        provider = Provider(prefix, load_adapter(prefix).settings.key_source)
    name = provider.adapter if provider.base_url is None else prefix.replace("_", "-")
    # A secret for another server must not get the name of the provider's own variable.
    is_at_home = not is_own_server and _is_own_host(provider, url)
    if address and not is_at_home and (is_own_server or provider.base_url is None):
        name = _name_of_server(url, variable_in(address)) or f"{prefix}-server"
    settings = {
        "adapter": provider.adapter,
        "base_url": _address(params, address, prefix, name) if address else provider.base_url,
        **_cloud_settings(params, prefix),
        **(_ollama_settings(params) if prefix == "ollama" else {}),
        "headers": _headers(params, name) or None,
        # The adapter turns thinking on by default, and this name is DeepSeek's for none.
        "reasoning_effort": "off" if (prefix, model) == ("deepseek", "deepseek-chat") else None,
    }
    is_elsewhere = bool(address) and not (implied or is_at_home or prefix.startswith("azure"))
    key = _key(params, provider, name, is_elsewhere=is_elsewhere)
    return ImportedRoute(name, without_none(settings) | key, model)


def _implied_address(params: Section, prefix: str) -> str | None:
    """Without an `api_base`, LiteLLM sends the provider's own key to the address in a variable."""
    for variable in _ADDRESS_VARIABLES.get(prefix, [f"{prefix.upper()}_API_BASE"]):
        if params.report.value_now(address := f"os.environ/{variable}"):
            advice = f"It is taken from {variable}, which must not point at Weir itself."
            params.report.note(params.place_of("api_base"), advice)
            return address
    return None


def _is_own_host(provider: Provider, url: str) -> bool:
    """Many files spell out the address that the provider has anyway."""
    own = provider.base_url
    if own is None and provider.adapter in SAME_NAMES:
        own = load_adapter(provider.adapter).settings.base_url
    return url.startswith("https://") and url.split("/")[:3] == (own or "").split("/")[:3]


def _missing_path(prefix: str, url: str) -> str:
    """What LiteLLM adds to an address, and the adapter does not."""
    if prefix == "azure" and url and "/openai/v1" not in url:
        # The adapter adds it only to a bare host of Azure's, and not behind a proxy.
        return "" if _BARE_AZURE.fullmatch(url) else "/openai/v1"
    if prefix == "azure_claude" and "/anthropic" not in url:
        return "/anthropic"
    if prefix == "azure_ai" and re.search(r"\.services\.ai\.azure\.com/*$", url):
        return "/openai/v1"
    lacks_version = url and not url.rstrip("/").endswith("/v1") and "/v1/chat/" not in url
    return "/v1" if prefix in ("cloudflare", "huggingface", "mistral") and lacks_version else ""


def _name_of_server(url: str, variable: str | None) -> str:
    if variable:
        stem = re.sub(r"_?(api_)?(base_url|base|url|endpoint)$", "", variable.lower())
        return stem.replace("_", "-")
    host = re.sub(r"^\w+://(.*@)?|[:/?].*$", "", url)
    is_local = re.fullmatch(r"localhost|host\.docker\.internal|[\d.]*|\[.*", host)
    return "local" if is_local else re.sub(r"[^a-z0-9]+", "-", host.lower()).strip("-")


def _address(params: Section, address: object, prefix: str, name: str) -> str:
    report, place = params.report, params.place_of("api_base")
    added = re.compile(rf"({_ADDED_PATHS.get(prefix, _ENDPOINT_PATH)})?/*$")
    if variable := variable_in(address):
        url = str(report.value_now(address) or "").partition("?")[0]
        ending = added.search(url)
        if ending and ending[1]:
            report.note(
                place, f"Take `{ending[1][:20]}` off the end of its variable: Weir adds it."
            )
        if prefix == "ollama" and not url:
            # LiteLLM then asks the Ollama on its own machine.
            return "${" + variable + ":-http://localhost:11434}"
        return report.text(address) + _missing_path(prefix, url)
    base, _, query = str(address).strip().partition("?")
    base, has_password = re.subn(r"(?<=://).*@", "", base)
    if has_password:
        report.note(place, "Its user and password were not copied. Send them in `headers`.")
    fields = []
    for field, value in parse_qsl(query):
        if looks_secret(field, value):
            fields.append(f"{field}=" + report.reference_for(value, f"{name}_{field}", place))
        elif prefix != "azure":
            fields.append(report.text(f"{field}={value}"))
    base = report.text(added.sub("", base, count=1) + _missing_path(prefix, base))
    return f"{base}?{'&'.join(fields)}" if fields else base


def _key(params: Section, provider: Provider, name: str, *, is_elsewhere: bool) -> JsonObject:
    key, place = params.take("api_key"), params.place_of("api_key")
    if key is None and is_elsewhere:
        if provider.adapter != "ollama":
            params.report.note(
                place, "Without one, no key is sent. If one is needed, set `api_key_env`."
            )
        return {"api_key_env": None}
    if key is None:
        return {"api_key_env": provider.key_variable} if provider.key_variable else {}
    if _PLACEHOLDER_KEY.fullmatch(str(key).strip()):
        return {"api_key_env": None}
    variable = variable_in(key) or params.report.variable_for(str(key), f"{name}_API_KEY", place)
    return {"api_key_env": variable}


def _headers(params: Section, route: str) -> JsonObject:
    report, place, headers = params.report, params.place_of("extra_headers"), {}
    for setting in ("default_headers", "headers", "extra_headers"):
        for name, value in params.mapping(setting).items():
            if looks_secret(name, str(value)):
                headers[name] = report.reference_for(str(value), f"{route}_{name}", place)
            else:
                headers[name] = report.text(value)
    if organization := params.take("organization"):
        headers["OpenAI-Organization"] = report.text(organization)
    return headers


def _ollama_settings(params: Section) -> JsonObject:
    options = without_none({name: params.value(name) for name in _OLLAMA_OPTIONS})
    return {"keep_alive": params.value("keep_alive"), "options": options or None}


def _cloud_settings(params: Section, prefix: str) -> JsonObject:
    names = {
        "bedrock": {"region": ["aws_region_name"], "profile": ["aws_profile_name"]},
        "vertex_ai": {
            "project": ["vertex_project", "vertex_ai_project"],
            "location": ["vertex_location", "vertex_ai_location"],
        },
    }.get(prefix, {})
    given = {ours: params.take(*theirs) for ours, theirs in names.items()}
    # The setting holds either a file's path, or the secret that is in such a file.
    if prefix == "vertex_ai" and (credentials := params.take("vertex_credentials")):
        if _JSON_FILE.fullmatch(str(params.report.value_now(credentials))):
            given["credentials_file"] = credentials
        else:
            advice = "Save them in a file, and name that in the route's `credentials_file`."
            params.report.note(params.place_of("vertex_credentials"), advice)
    return {name: params.report.text(value) for name, value in given.items() if value}
