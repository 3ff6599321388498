"""Patterns and parameters of aliases, and what a configuration can take from elsewhere."""

import pytest

from adapters import FinishKind, ReasoningBlock, ReplayState
from app.call import routing
from app.call.caller import Caller
from app.config.loading import build_route_table
from app.config.problems import SetupError
from tests.support.inprocess import SCRIPTED
from tests.support.streams import block_stream, says

ROUTES = {"dear": SCRIPTED, "local": SCRIPTED | {"models": ["small"], "only_listed": True}}
ALIASES = {
    "*": ["dear/any"],
    "claude-*": ["dear/large"],
    "claude-haiku-*": ["dear/small"],
    "claude-haiku-1": ["dear/old"],
    "own-*": ["local/*"],
    "via-*-now": ["local/*", "dear/v-*"],
    "local/gone-*": ["dear/*"],
    "unlisted": ["local/large"],
}
TABLE = build_route_table({"providers": ROUTES, "aliases": ALIASES})


@pytest.mark.parametrize(
    ("asked", "targets"),
    [
        ("claude-opus", ["dear/large"]),
        ("claude-haiku-2", ["dear/small"]),
        ("claude-haiku-1", ["dear/old"]),
        ("own-small", ["local/small"]),
        ("via-small-now", ["local/small", "dear/v-small"]),
        ("via-large-now", ["dear/v-large"]),
        ("other", ["dear/any"]),
        ("dear/exact", ["dear/exact"]),
        ("local/gone-m", ["dear/m"]),
        ("unlisted", ["local/large"]),
    ],
)
def test_the_most_specific_name_wins(asked, targets):
    assert [target.name for target in routing.find(TABLE, asked).targets] == targets


@pytest.mark.parametrize(
    ("allowed", "asked", "may"),
    [
        ("claude-*", "claude-opus", True),
        ("claude-*", "claude-haiku-2", True),
        ("claude-opus", "claude-opus", True),
        ("own-s*", "own-small", True),
        ("*-mini", "claude-mini", False),
        ("smart*", "smart-and-dear", False),
        ("smart*", "smart*", False),
        ("local/*", "claude-opus", False),
    ],
)
def test_a_pattern_is_no_way_around_a_keys_models(allowed, asked, may):
    assert Caller("team", models=(allowed,)).may_reach(routing.find(TABLE, asked)) is may


def test_a_route_can_serve_only_its_listed_models(serve):
    weir = serve({"providers": ROUTES, "aliases": ALIASES})
    refused = [weir.chat(name) for name in ("local/large", "own-large")]
    assert [one.status_code for one in refused] == [404, 404] and "only_listed" in refused[0].text
    assert weir.chat("local/small").is_success
    listed = [model["id"] for model in weir.http.get("/v1/models").json()["data"]]
    assert listed == ["claude-haiku-1", "unlisted", "local/small"]


def test_the_requests_own_values_win_over_the_aliases(serve):
    params = {"temperature": 0.2, "stop": "\n", "reasoning_budget": 2048, "extra": {"a": 1, "b": 2}}
    alias = {"targets": ["dear/m"], "params": params, "description": "Calm."}
    weir = serve({"providers": ROUTES, "aliases": {"calm": alias}})
    weir.chat("calm")
    weir.chat("calm", temperature=0, reasoning_effort="low", b=3)
    plain, own = weir.adapter("dear").calls
    assert (plain.temperature, plain.stop, plain.reasoning_budget) == (0.2, ["\n"], 2048)
    assert (own.temperature, own.reasoning_budget, own.extra) == (0, None, {"a": 1, "b": 3})
    assert weir.http.get("/v1/models/calm").json()["description"] == "Calm."


def test_litellms_own_fields_are_named_and_reach_no_provider(serve):
    weir = serve({"providers": ROUTES})
    theirs = {"guardrails": ["pii"], "num_retries": 2, "aws_secret_access_key": "x"}
    theirs |= {"dd_api_key": "x", "client_secret": "x", "ensure_alternating_roles": True}
    response = weir.chat("dear/m", min_p=0.1, **theirs)
    assert response.headers["x-weir-dropped"] == ", ".join(theirs)
    assert weir.adapter("dear").calls[0].extra == {"min_p": 0.1}


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/messages"])
def test_litellms_fields_within_metadata_reach_no_provider_either(serve, path):
    weir = serve({"providers": ROUTES})
    body = {"model": "dear/m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
    response = weir.http.post(path, json=body | {"metadata": {"guardrails": ["pii"], "tags": "a"}})
    assert response.headers["x-weir-dropped"] == "metadata.guardrails"
    assert weir.adapter("dear").calls[0].hints == {"metadata": {"tags": "a"}}


def test_defaults_reach_every_route_key_by_key():
    defaults = {"retry": {"max_retries": 1}, "circuit": {"failures": 2}, "max_tokens": 9}
    routes = {"demo": {"retry": {"max_delay_ms": 7}, "max_tokens": 5}, "deepseek": None}
    demo, deepseek = build_route_table({"providers": routes, "defaults": defaults}).routes.values()
    own = demo.adapter.settings
    assert (own.retry.max_retries, own.retry.max_delay_ms, own.max_tokens) == (1, 7, 5)
    assert (deepseek.circuit.failures, deepseek.adapter.settings.max_tokens) == (2, 9)


def test_values_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("GPU_HOST", "gpu: [box]")
    headers = {"a": "${GPU_HOST}/$${KEPT}", "b": "${NOT_SET:-fallback}"}
    table = build_route_table({"providers": {"demo": {"headers": headers}}, "drain_ms": "${N:-5}"})
    sent = table.routes["demo"].adapter.settings.headers
    assert (sent, table.config.drain_ms) == ({"a": "gpu: [box]/${KEPT}", "b": "fallback"}, 5)


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (
            {"providers": {"demo": {"base_url": "${NOT_SET}"}}},
            "demo.base_url: the variable NOT_SET",
        ),
        ({"defaults": {"api_key_env": "KEY"}}, "defaults.api_key_env: set it on a route"),
        ({"defaults": {"retry": {"max_retriez": 1}}}, "defaults.retry.max_retriez: unknown key"),
        ({"aliases": {"a*b*": ["demo/m"]}}, "has one `*`"),
        ({"aliases": {"a": ["demo/*"]}}, "name needs one"),
        ({"model_list": []}, "weir import litellm"),
    ],
)
def test_a_mistake_is_named(document, words):
    with pytest.raises(SetupError) as raised:
        build_route_table(document)
    assert words in str(raised.value)


def test_a_hedged_answer_that_has_only_a_signature_keeps_it(serve):
    aliases = {"hedged": {"targets": ["one/a", "one/b"], "hedge_ms": 600_000}}
    weir = serve({"providers": {"one": SCRIPTED}, "aliases": aliases})
    sealed = block_stream(0, ReasoningBlock(""), state=ReplayState("acme", encrypted="c2VhbGVk"))
    weir.adapter("one").script(sealed + says(kind=FinishKind.MAX_TOKENS))
    (detail,) = weir.chat("hedged").json()["choices"][0]["message"]["reasoning_details"]
    assert detail["data"] == "c2VhbGVk"
