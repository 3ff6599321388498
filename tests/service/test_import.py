"""`weir import litellm`."""

import re
import subprocess

import pytest
import yaml

from app.call.routing import find
from app.cli.litellm.convert import convert
from app.config.loading import build_route_table
from tests.support import chat
from tests.support.docs import REPOSITORY
from tests.support.weir import COMMAND


def model(name, target, info=None, **params):
    return {"model_name": name, "litellm_params": {"model": target, **params}, "model_info": info}


def imported(*models, **sections):
    config, report = convert({"model_list": list(models), **sections})
    build_route_table(config)
    return config, "\n".join(report.lines())


def run(folder, text):
    (folder / "config.yaml").write_bytes(text.encode())
    command = [COMMAND, "import", "litellm", "config.yaml"]
    return subprocess.run(command, cwd=folder, env={}, capture_output=True, text=True, timeout=60)


def test_the_manuals_example_also_from_windows(tmp_path):
    page = (REPOSITORY / "docs/from-litellm.md").read_text()
    theirs, ours = re.findall(r"```(?:text|yaml)\n(.*?)```", page, re.S)
    done = run(tmp_path, "\ufeff" + theirs.replace("\n", "\r\n"))
    assert yaml.safe_load(done.stdout) == yaml.safe_load(ours)


def test_a_name_in_another_script_stays_readable(tmp_path):
    done = run(tmp_path, "model_list: [{model_name: 通义, litellm_params: {model: groq/m}}]")
    assert "通义: [groq/m]" in done.stdout


def test_included_files_and_anchors_are_read(tmp_path):
    (tmp_path / "more.yaml").write_text(yaml.dump({"model_list": [model("b", "xai/grok")]}))
    text = "include: [more.yaml]\nx: &x {model: groq/m}\nmodel_list:\n"
    done = run(tmp_path, text + "- {model_name: a, litellm_params: {<<: *x, rpm: 5}}")
    assert yaml.safe_load(done.stdout)["aliases"] == {"a": ["groq/m"], "b": ["xai/grok"]}


@pytest.mark.parametrize(
    ("text", "words"), [("a: [", "not valid YAML"), ("a: 1", "no `model_list`")]
)
def test_a_file_that_is_no_configuration_prints_nothing(tmp_path, text, words):
    done = run(tmp_path, text)
    assert (done.returncode, done.stdout) == (1, "") and words in done.stderr


def test_no_secret_is_copied_and_none_takes_a_variable_in_use():
    server = {"api_base": "https://ada:pa55word@gpu.example/v1?api-key=qu3ry", "api_key": "0ther"}
    config, notes = imported(
        model("a", "gpt-4o", api_key="os.environ/OPENAI_API_KEY"),
        model("b", "openai/gpt-4o", api_key="sk-l1teral", extra_headers={"X-Token": "h3ader"}),
        model("c", "openai/m", extra_body={"auth": {"token": "b0dy"}}, **server),
        general_settings={"master_key": "sk-m4ster"},
        environment_variables={"LANGFUSE_SECRET": "l4ngfuse"},
    )
    assert not re.search("l1teral|h3ader|pa55word|qu3ry|0ther|b0dy|m4ster|l4ng", f"{config}{notes}")
    variables = [route["api_key_env"] for route in config["providers"].values()]
    assert variables == ["OPENAI_API_KEY", "OPENAI_API_KEY_2", "GPU_EXAMPLE_API_KEY_2"]
    assert all(name in notes for name in variables[1:])


def test_a_providers_key_is_not_sent_to_another_server():
    config, notes = imported(
        model("a", "anthropic/m", api_base="https://relay.example/v1/messages")
    )
    route = {"adapter": "anthropic", "base_url": "https://relay.example", "api_key_env": None}
    assert config["providers"] == {"relay-example": route} and "api_key_env" in notes


def test_weights_orders_and_fallbacks_become_one_alias():
    config, notes = imported(
        model("main", "groq/a", rpm=300, order=1),
        model("main", "groq/b", rpm=100, order=1),
        model("main", "groq/late", order=2),
        model("spare", "xai/c"),
        model("last", "xai/d"),
        router_settings={"fallbacks": [{"main": ["spare", "gone"]}, {"spare": ["last", "main"]}]},
    )
    targets = ["groq/a", "groq/b", "groq/late", "xai/c", "xai/d"]
    weights = [300, 100, 0, 0, 0]
    assert config["aliases"]["main"] == {"targets": targets, "balance": True, "weights": weights}
    assert config["providers"]["groq"]["models"][0] == {"id": "a", "limits": {"rpm": 300}}
    assert "'gone'" in notes


def test_prices_parameters_and_timeouts_are_converted():
    thinking = {"type": "enabled", "budget_tokens": 2048}
    info = {"input_cost_per_token": "3e-7", "output_cost_per_token": 0.0000011}
    config, _ = imported(
        model("a", "anthropic/m", info, thinking=thinking, temperature=0, timeout=1.5),
        litellm_settings={"num_retries": 3, "request_timeout": 9},
        router_settings={"num_retries": 1, "model_group_alias": {"b": "a"}},
    )
    route = config["providers"]["anthropic"]
    assert route["models"] == [{"id": "m", "price": {"input": 0.3, "output": 1.1}}]
    assert (route["first_token_timeout_ms"], config["defaults"]["retry"]) == (
        1500,
        {"max_retries": 1},
    )
    assert config["aliases"]["b"]["params"] == {"temperature": 0, "reasoning_budget": 2048}


def test_azure_and_wildcards():
    address = "https://acme.openai.azure.com/openai/deployments/bot/chat/completions?api-version=1"
    config, _ = imported(model("bot", "azure/bot", api_base=address), model("groq/*", "groq/*"))
    assert config["providers"]["azure"]["base_url"] == "https://acme.openai.azure.com"
    assert config["providers"]["azure"]["api_key_env"] == "AZURE_API_KEY"
    assert config["providers"]["groq"] == {"only_listed": False}


def test_what_cannot_be_carried_over_is_named_and_the_rest_is_kept():
    config, notes = imported(
        model("kept", "cohere/command-r", region_name="eu", temperature="warm"),
        model("strange", "sagemaker/m"),
        model("unset", "os.environ/NO_SUCH_MODEL"),
        model("bad-address", "openai/m", api_base="gpu-box:8000"),
        "no entry",
        guardrails=[{"guardrail_name": "pii"}],
    )
    assert list(config["aliases"]) == ["kept"]
    lost = ["region_name", "temperature", "strange", "NO_SUCH_MODEL", "bad-address", "guardrails"]
    assert all(name in notes for name in [*lost, "model_list[4]"])


@pytest.mark.parametrize("key", ["sk-or-v1-0a1b2c", "gsk_" + "aB3d" * 8])
def test_a_key_in_the_place_of_its_variable_is_not_copied(key):
    config, notes = imported(model("a", "groq/m", api_key=f"os.environ/{key}"))
    assert config["providers"]["groq"] == {"api_key_env": "GROQ_API_KEY"} and key not in notes


@pytest.mark.parametrize("host", ["${GPU}", "${GPU:?Set it}", "${GPU?}"])
def test_variables_in_the_shells_form_stay_variables(monkeypatch, host):
    monkeypatch.setenv("GPU", "gpu.example")
    config, _ = imported(model("a", "openai/m", api_base=f"http://{host}:80/v1", api_key="${MINE}"))
    route = config["providers"]["gpu"]
    assert (route["base_url"], route["api_key_env"]) == ("http://${GPU}:80/v1", "MINE")


@pytest.mark.parametrize("variable", ["OPENAI_API_BASE", "OPENAI_BASE_URL", "GROQ_API_BASE"])
def test_an_address_that_litellm_takes_from_the_environment_is_kept(monkeypatch, variable):
    monkeypatch.setenv(variable, "http://gpu.example/v1")
    name = variable.partition("_")[0]
    config, notes = imported(model("a", f"{name.lower()}/m"))
    route = config["providers"][name.lower()]
    assert (route["base_url"], route["api_key_env"]) == (f"${{{variable}}}", f"{name}_API_KEY")
    assert variable in notes


def test_a_catch_all_and_fallbacks_through_other_names():
    config, notes = imported(
        model("a", "groq/a"),
        model("b", "groq/b"),
        model("*", "*"),
        router_settings={
            "model_group_alias": {"spare": "b"},
            "fallbacks": [{"a": ["spare", "xai/grok"]}, {"typo": ["a"]}],
        },
    )
    assert config["aliases"]["a"] == ["groq/a", "groq/b", "xai/grok"]
    assert config["aliases"]["anthropic/*"] == ["anthropic/*"] and "typo" in notes


@pytest.mark.parametrize(
    ("written", "address", "sent", "base_url"),
    [
        ("fireworks_ai/m", None, "accounts/fireworks/models/m", None),
        ("huggingface/together/org/m", None, "org/m:together", "https://router.huggingface.co/v1"),
        ("huggingface/tgi", "https://a.example", "tgi", "https://a.example/v1"),
        ("mistral/m", "https://a.example/", "m", "https://a.example/v1"),
        ("cloudflare/@cf/m", "https://a.example/ai/run/", "@cf/m", "https://a.example/ai/v1"),
        ("dashscope/m", None, "m", "https://dashscope.aliyuncs.com/compatible-mode/v1"),
        ("us.amazon.nova-pro-v1:0", None, "us.amazon.nova-pro-v1:0", None),
        ("azure/m", "https://a.test/openai/deployments/bot", "bot", "https://a.test/openai/v1"),
        ("azure/m", "https://a.azure-api.net/eu/", "m", "https://a.azure-api.net/eu/openai/v1"),
        ("azure/m", "https://a.test/openai/v1/", "m", "https://a.test/openai/v1"),
        ("azure_ai/claude-x", "https://a.example/", "claude-x", "https://a.example/anthropic"),
    ],
)
def test_names_and_addresses_are_those_that_litellm_sends(written, address, sent, base_url):
    config, _ = imported(model("a", written, api_base=address))
    route, _, name = config["aliases"]["a"][0].partition("/")
    assert (name, config["providers"][route].get("base_url")) == (sent, base_url)


def test_ollama_keeps_its_options_and_a_providers_own_address_its_key():
    config, notes = imported(
        model("a", "ollama_chat/m", num_ctx=8192, keep_alive="5m", num_gpu=1),
        model("b", "openrouter/m", api_base="https://openrouter.ai/api/v1"),
    )
    assert config["providers"] == {
        "ollama": {
            "keep_alive": "5m",
            "options": {"num_gpu": 1},
            "models": [{"id": "m", "context_window": 8192}],
        },
        "openrouter": {"base_url": "https://openrouter.ai/api/v1"},
    }
    assert not notes


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        (model("b", "openai/private", litellm_credential_name="in-the-db"), "`credential_list`"),
        (model("b", "azure/", api_base="https://a.openai.azure.com"), "no name after"),
        (model("b", "gpt-4o", mock_response="Hi"), "would call a real model"),
        (model("b", "ollama/m", api_base="${URL:-http://gpu}"), "Its route's base_url: must"),
        (model("b", "ollama/m", api_base="localhost:11434"), "Its route's base_url: must"),
    ],
)
def test_a_model_that_would_go_elsewhere_or_nowhere_is_left_out(entry, words):
    config, notes = imported(model("a", "groq/m"), entry)
    assert config["aliases"] == {"a": ["groq/m"]} and words in notes


def test_a_credential_in_the_file_gives_the_address():
    own = {"credential_name": "gpu", "credential_values": {"api_base": "http://gpu:8000/v1"}}
    entry = model("a", "openai/m", litellm_credential_name="gpu", max_input_tokens=8000)
    route = imported(entry, credential_list=[own])[0]["providers"]["gpu"]
    assert (route["base_url"], route["models"][0]["context_window"]) == ("http://gpu:8000/v1", 8000)


def test_another_name_may_stand_for_a_model_of_a_wildcard():
    router = {"model_group_alias": {"fast": "groq/m"}}
    config, _ = imported(model("groq/*", "groq/*"), router_settings=router)
    assert config["aliases"]["fast"] == ["groq/m"]


def test_an_api_that_the_route_lacks_is_named():
    images = {"mode": "image_generation"}
    _, notes = imported(model("a", "gemini/imagen", images), model("b", "dall-e-3", images))
    assert notes.startswith("model_info.mode of a: Weir serves this API only")


def test_no_secret_is_copied_from_a_list_or_a_fallback():
    config, notes = imported(
        model("a", "groq/a", extra_body={"api_keys": ["l1sted"], "order": ["first"]}),
        model("b", "groq/b"),
        router_settings={"fallbacks": [{"b": [{"model": "a", "api_key": "sp4re"}]}]},
    )
    assert not re.search("l1sted|sp4re", f"{config}{notes}") and "fallbacks.api_key" in notes
    assert config["aliases"]["a"]["params"]["extra"]["order"] == ["first"]
    assert config["aliases"]["b"] == ["groq/b", "groq/a"]


@pytest.mark.parametrize(("held", "given"), [("sk-2", "GROQ_API_KEY_2"), ("sk-1", "GROQ_API_KEY")])
def test_a_secret_does_not_take_the_variable_of_another_key(monkeypatch, held, given):
    monkeypatch.setenv("GROQ_API_KEY", held)
    config, _ = imported(model("a", "groq/a", api_key="sk-1"), model("b", "groq/b"))
    assert config["providers"]["groq"] == {"api_key_env": given}


def test_a_price_or_a_limit_stays_with_its_own_deployment():
    own = {"input_cost_per_token": 0, "rpm": 2}
    config, notes = imported(
        model("free", "gpt-4o", **own), model("paid", "gpt-4o"), model("same", "gpt-4o", **own)
    )
    assert config["providers"] == {
        "openai": {"models": [{"id": "gpt-4o", "price": {"input": 0}, "limits": {"rpm": 2}}]},
        "openai-2": {"adapter": "openai"},
    }
    assert config["aliases"]["paid"] == ["openai-2/gpt-4o"] and not notes


def test_a_rate_for_the_cache_alone_does_not_make_a_model_free():
    config, notes = imported(model("a", "gpt-4o", {"cache_read_input_token_cost": 1e-6}))
    assert config["providers"] == {"openai": {}} and "input_cost_per_token of a" in notes


@pytest.mark.parametrize(
    ("first", "second", "alias"),
    [
        ({}, {"order": 1}, ["groq/b", "groq/a"]),
        ({"weight": 3}, {"rpm": 1000}, [3, 0]),
        ({"rpm": 10, "tpm": 9000}, {"tpm": 9000}, [10, 0]),
        ({"tpm": 1000}, {"tpm": 9000}, [1000, 9000]),
    ],
)
def test_calls_are_shared_out_as_litellm_does(first, second, alias):
    config, _ = imported(model("m", "groq/a", **first), model("m", "groq/b", **second))
    balanced = {"targets": ["groq/a", "groq/b"], "balance": True, "weights": alias}
    assert config["aliases"]["m"] in (alias, balanced)


def test_a_fallback_for_long_prompts_does_not_replace_the_default_ones():
    settings = {"context_window_fallbacks": [{"a": ["big"]}], "default_fallbacks": ["spare"]}
    models = [model(name, f"groq/{name}") for name in ("a", "big", "spare")]
    config, _ = imported(*models, litellm_settings=settings)
    assert config["aliases"]["a"] == ["groq/a", "groq/spare", "groq/big"]


@pytest.mark.parametrize(
    ("params", "place"),
    [
        ({"extra_headers": '{"X-Team": "a"}'}, "extra_headers"),
        ({"thinking": True}, "thinking"),
        ({"thinking": {"type": "adaptive", "display": "omitted"}}, "thinking.display"),
        ({"reasoning_effort": {"effort": "low", "summary": "auto"}}, "reasoning_effort.summary"),
        ({"max_tokens": "os.environ/NOT_SET"}, "max_tokens"),
        ({"num_retries": 1, "max_retries": 2}, "max_retries"),
        ({"custom_llm_provider": "ollama", "extra_body": {"num_ctx": 9}}, "extra_body.num_ctx"),
        ({"custom_llm_provider": "gemini", "api_base": "https://a.example/google"}, "api_base"),
    ],
)
def test_a_setting_that_is_lost_is_named(params, place):
    assert imported(model("a", "groq/m", **params))[1].startswith(f"{place} of a: ")


def test_settings_in_their_rarer_forms_are_kept(monkeypatch):
    monkeypatch.setenv("KEEP", "5m")
    headers = {"headers": {"A": "1"}, "extra_headers": {"B": "2"}}
    config, notes = imported(
        model("a", "deepseek/m", thinking={"type": "enabled"}, **headers),
        model("b", "ollama/m", keep_alive="os.environ/KEEP"),
        litellm_settings={"drop_params": "false"},
        router_settings={"retry_after": 30},
    )
    assert config["aliases"]["a"]["params"] == {"reasoning_effort": "auto"}
    assert config["providers"] == {
        "deepseek": {"headers": {"A": "1", "B": "2"}},
        "ollama": {"keep_alive": "5m"},
    }
    assert config["defaults"]["retry"] == {"initial_delay_ms": 30_000, "max_delay_ms": 30_000}
    assert "unsupported" not in config and not notes


def test_a_lost_name_is_printed_whole(tmp_path):
    lost = [f"Large Model No {number}" for number in range(12)]
    models = [model("a", "groq/m"), *[model(name, "sagemaker/m") for name in lost]]
    done = run(tmp_path, yaml.dump({"model_list": models}))
    assert all(name in done.stderr for name in lost)


def test_each_variable_that_the_result_needs_is_named():
    models = [
        model("a", "openai/m", api_base="https://a.example/${UNSET_TEAM}/v1"),
        model("b", "gpt-4o", organization="os.environ/UNSET_ORG"),
        model("os.environ/UNSET_NAME", "gpt-4o"),
    ]
    notes = "\n".join(convert({"model_list": models})[1].lines())
    assert "UNSET_TEAM, UNSET_ORG: Weir does not start" in notes and "Set UNSET_NAME" in notes


def test_a_variable_that_litellm_does_without_stops_no_start():
    config, notes = imported(
        model("a", "ollama/m", api_base="os.environ/UNSET_URL"), model("b", "cloudflare/@cf/m")
    )
    assert config["providers"]["unset"]["base_url"] == "${UNSET_URL:-http://localhost:11434}"
    assert config["aliases"]["b"] == ["cloudflare/@cf/m"] and not notes


def test_a_key_or_an_address_that_is_spelled_out_needs_no_second_route():
    config, _ = imported(
        model("a", "groq/a"),
        model("b", "groq/b", api_key="os.environ/GROQ_API_KEY"),
        model("c", "groq/c", api_base="https://api.groq.com/openai/v1"),
    )
    assert config["providers"] == {"groq": {}}


def test_a_servers_own_parameters_reach_it_under_the_old_name(serve, provider):
    own = {"min_p": 0.1, "chat_template_kwargs": {"enable_thinking": False}}
    entry = model("Old name", "hosted_vllm/m", api_base=provider.url, extra_body={"a": 1}, **own)
    provider.script(chat.answer("Hi"))
    assert serve(imported(entry)[0]).chat("Old name", min_p=0.5).status_code == 200
    assert provider.requests[0].json.items() >= (own | {"min_p": 0.5, "a": 1, "model": "m"}).items()


@pytest.mark.parametrize(
    ("given", "params"),
    [
        ({"think": False, "num_predict": 7}, {"reasoning_effort": "off", "max_tokens": 7}),
        ({"extra_body": {"think": True}}, {"reasoning_effort": "auto"}),
    ],
)
def test_ollamas_own_words_become_params(given, params):
    config, notes = imported(model("a", "ollama_chat/m", **given))
    assert (config["aliases"]["a"]["params"], notes) == (params, "")


def test_deepseek_chat_does_not_begin_to_think():
    config, _ = imported(model("a", "deepseek/deepseek-chat"))
    assert config["providers"] == {"deepseek": {"reasoning_effort": "off"}}


@pytest.mark.parametrize(
    ("target", "info"), [("openai/responses/m", None), ("openai/m", {"mode": "responses"})]
)
def test_a_server_that_was_asked_through_responses_still_is(target, info):
    config, _ = imported(model("a", target, info, api_base="http://gpu/v1"))
    assert config["providers"]["gpu"]["adapter"] == "openai-responses"


@pytest.mark.parametrize(
    ("given", "kept"), [("/run/vertex.json", "/run/vertex.json"), ('{"key": "s3cret.json"}', None)]
)
def test_the_path_of_vertexs_credentials_is_kept_and_their_content_is_not(given, kept):
    config, notes = imported(model("a", "vertex_ai/gemini-x", vertex_credentials=given))
    assert config["providers"]["vertex"].get("credentials_file") == kept
    assert ("vertex_credentials" in notes) == (kept is None)


@pytest.mark.parametrize(
    ("models", "words"),
    [
        ([model("a", "bedrock/amazon.titan-embed-text-v2:0")], "a: Weir does not serve"),
        ([model("a", "openai/sora-2", {"mode": "video_generation"})], "a: Weir does not serve"),
        ([model("a", "openai/embed-eu"), model("a", "openai/embed-us")], "a: Embeddings go only"),
    ],
)
def test_a_model_that_is_served_less_than_before_is_named(models, words):
    assert imported(*models)[1].startswith(words)


def test_a_name_that_a_wildcard_serves_keeps_its_fallbacks():
    router = {"fallbacks": [{"gpt-5": ["spare"]}]}
    config, _ = imported(model("*", "openai/*"), model("spare", "groq/m"), router_settings=router)
    assert config["aliases"]["gpt-5"] == ["openai/gpt-5", "groq/m"]


def test_a_catch_all_also_takes_names_that_begin_like_a_route():
    config, _ = imported(model("*", "openrouter/*"), model("a", "anthropic/a"))
    (target,) = find(build_route_table(config), "anthropic/other").targets
    assert target.name == "openrouter/anthropic/other"
