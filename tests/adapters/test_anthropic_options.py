"""A call's options, in the form that each Claude model accepts."""

import pytest
from anthropic.types import MessageCountTokensParams

from adapters import CallOptions, LlmRuntime, Message, ReasoningBlock, ToolChoice, load_adapter
from adapters.contract.options import NativeFields, ProviderTool
from tests.support import messages
from tests.support.anthropic_route import ADAPTIVE, BUDGET, NEWEST, ClaudeRoute
from tests.support.openai_route import HI, WEATHER, fits, tool_turn
from tests.support.provider import Reply

SUMMARIZED = {"type": "adaptive", "display": "summarized"}
FORCED = {"tools": [WEATHER], "tool_choice": ToolChoice("required", "weather")}


@pytest.fixture
def route(provider):
    return ClaudeRoute(provider)


async def test_a_plain_call(provider, monkeypatch):
    monkeypatch.setenv("CLAUDE_KEY", "sk-ant-secret")
    route = ClaudeRoute(provider, api_key_env="CLAUDE_KEY")
    got = await route.ask(messages=[Message.of("developer", "Be brief."), HI], stop=["END"])
    assert got.body == {
        "model": ADAPTIVE,
        "max_tokens": 128_000,
        "stream": True,
        "system": [{"type": "text", "text": "Be brief."}],
        "messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}],
        "stop_sequences": ["END"],
    }
    [request] = got.requests
    assert (request.path, got.dropped) == ("/v1/messages", [])
    assert request.headers["authorization"] == "Bearer sk-ant-secret"


def test_only_anthropic_itself_needs_a_key():
    assert not load_adapter("anthropic").has_key()
    assert load_adapter("anthropic", {"base_url": "http://127.0.0.1:1"}).has_key()


@pytest.mark.parametrize("model", ["claude-opus-4-7", "claude-sonnet-5", NEWEST, "claude-next"])
async def test_newer_models_get_no_sampling(route, model):
    got = await route.ask(model=model, temperature=0.2, top_p=0.9, top_k=4)
    assert got.requests[0].headers["anthropic-version"] == "2026-10-21"
    assert got.dropped == ["temperature", "top_p", "top_k"]


@pytest.mark.parametrize(
    ("options", "sent", "dropped"),
    [
        ({"temperature": 0.2, "top_p": 0.9}, {"temperature": 0.2}, ["top_p"]),
        ({"top_p": 0.9, "top_k": 4}, {"top_p": 0.9, "top_k": 4}, []),
        ({"temperature": 1.7}, {"temperature": 1}, ["temperature"]),
        ({"temperature": 0.2, "reasoning_effort": "low"}, {}, ["temperature"]),
        ({"seed": 1, "presence_penalty": 1}, {}, ["presence_penalty", "seed"]),
    ],
)
async def test_older_models_get_the_sampling_that_they_take(route, options, sent, dropped):
    got = await route.ask(model=BUDGET, **options)
    knobs = {name: got.body[name] for name in options if name in got.body}
    assert (knobs, got.dropped) == (sent, dropped)


@pytest.mark.parametrize(
    ("model", "limit"),
    [
        ("claude-3-5-haiku-20241022", 8192),
        ("claude-opus-4-20250514", 32_000),
        ("claude-sonnet-4-20250514", 64_000),
        ("claude-haiku-4-5-20251001", 64_000),
        (NEWEST, 128_000),
    ],
)
async def test_the_token_limit_is_clamped(route, model, limit):
    got = await route.ask(model=model, max_tokens=10**6)
    assert (got.body["max_tokens"], got.dropped) == (limit, ["max_tokens"])


@pytest.mark.parametrize(
    ("model", "effort", "thinking", "level"),
    [
        (BUDGET, None, None, None),
        (BUDGET, "off", None, None),
        (BUDGET, "low", {"type": "enabled", "budget_tokens": 2048}, None),
        (ADAPTIVE, "minimal", SUMMARIZED, "low"),
        (ADAPTIVE, "xhigh", SUMMARIZED, "max"),
        ("claude-opus-4-8", None, None, None),
        ("claude-opus-4-8", "xhigh", SUMMARIZED, "xhigh"),
        ("claude-sonnet-5", None, SUMMARIZED, None),
        ("claude-haiku-5-5", "off", {"type": "disabled"}, None),
        ("claude-sonnet-5-5", "off", {"type": "between_tools"}, None),
        (NEWEST, "auto", SUMMARIZED, None),
    ],
)
async def test_effort_is_said_in_the_models_own_way(route, model, effort, thinking, level):
    got = await route.ask(model=model, reasoning_effort=effort)
    assert got.body.get("thinking") == thinking
    assert (got.body.get("output_config", {}).get("effort"), got.dropped) == (level, [])


async def test_a_model_that_always_thinks_does_so_least_when_told_not_to(route):
    got = await route.ask(model=NEWEST, reasoning_effort="off")
    assert (got.body["output_config"], got.dropped) == ({"effort": "low"}, ["reasoning_effort"])


@pytest.mark.parametrize(("limit", "budget"), [(8000, 4000), (1500, 1024), (1024, None)])
async def test_a_budget_stays_below_the_token_limit(route, limit, budget):
    got = await route.ask(model=BUDGET, reasoning_effort="high", max_tokens=limit)
    assert got.body.get("thinking", {}).get("budget_tokens") == budget
    assert (got.body["max_tokens"], got.dropped) == (limit, ["reasoning_effort"])


async def test_a_budget_is_never_sent_to_an_adaptive_model(route):
    got = await route.ask(model="claude-opus-4-7", reasoning_budget=5000)
    assert got.body["thinking"] == SUMMARIZED


async def test_a_budget_is_off_in_a_loop_whose_thinking_is_lost(route):
    loop = tool_turn(ReasoningBlock("Unsigned."))
    got = await route.ask(model=BUDGET, messages=loop, reasoning_effort="low")
    assert "thinking" not in got.body and "reasoning_effort" in got.dropped
    after = [*loop, Message.of("assistant", "Sunny."), HI]
    assert (
        "thinking" in (await route.ask(model=BUDGET, messages=after, reasoning_effort="low")).body
    )


@pytest.mark.parametrize(
    ("choice", "parallel", "sent"),
    [
        (None, None, None),
        (None, False, {"type": "auto", "disable_parallel_tool_use": True}),
        (ToolChoice("none"), False, {"type": "none"}),
        (ToolChoice("required"), None, {"type": "any"}),
        (ToolChoice("required", "weather"), True, {"type": "tool", "name": "weather"}),
    ],
)
async def test_tool_choice(route, choice, parallel, sent):
    got = await route.ask(tools=[WEATHER], tool_choice=choice, parallel_tool_calls=parallel)
    assert got.body.get("tool_choice") == sent


async def test_a_forced_tool_turns_a_budget_off(route):
    got = await route.ask(model=BUDGET, reasoning_effort="high", **FORCED)
    assert "thinking" not in got.body and got.dropped == ["reasoning_effort"]


@pytest.mark.parametrize("model", ["claude-sonnet-5-5", "claude-fable-5-1", NEWEST])
async def test_a_model_that_cannot_be_forced_is_asked_and_checked(route, model):
    obeyed = await route.ask(messages.answer(messages.tool_use()), model=model, **FORCED)
    assert obeyed.body["tool_choice"] == {"type": "auto"}
    assert "`weather`" in obeyed.body["messages"][-1]["content"][-1]["text"]
    assert (obeyed.calls, obeyed.dropped) == ([("weather", "{}")], ["tool_choice"])
    assert (await route.ask(model=model, **FORCED)).failure.code == "MALFORMED_RESPONSE"


async def test_the_configuration_overrides_a_models_rules(provider):
    rules = {"thinking": "none", "sampling": ["temperature"], "max_output_tokens": 900}
    route = ClaudeRoute(provider, models=[{"id": "local", "rules": rules}])
    body = (await route.ask(model="local", temperature=0)).body
    assert (body["temperature"], body["max_tokens"], body.get("thinking")) == (0, 900, None)


@pytest.mark.parametrize("option", [{"logprobs": 0}, {"logit_bias": {"1": 5}}, {"stop": ["\n"]}])
async def test_what_claude_lacks_is_refused_or_dropped_by_name(route, option):
    [name] = option
    assert (await route.ask(**option)).refused == ("UNSUPPORTED_OPTION", name)
    assert (await route.ask(drop=True, **option)).dropped == [name]


async def test_hints_are_translated_or_reported(route):
    hints = {"user": "ann@example.com", "service_tier": "default", "store": True}
    got = await route.ask(hints=hints, extra={"new": 1})
    assert "@" not in got.body["metadata"]["user_id"]
    assert (got.body["service_tier"], got.dropped) == ("standard_only", ["store", "new"])


async def test_only_anthropics_own_server_tools_are_sent(route):
    search = {"type": "web_search_20250305", "name": "web_search"}
    tools = [ProviderTool("messages", "web_search", search), ProviderTool("responses", "mcp", {})]
    got = await route.ask(provider_tools=tools)
    assert (got.body["tools"], got.dropped) == ([search], ["tools.mcp"])


async def test_a_messages_clients_fields_pass_but_cannot_undo_the_translation(provider):
    route = ClaudeRoute(provider, headers={"anthropic-beta": "one"})
    fields = {
        "model": "another",
        "fallbacks": [{"model": "another"}],
        "inference_geo": "us",
        "context_management": {"edits": [{"type": "clear_thinking_20251015"}]},
    }
    got = await route.ask(native=NativeFields("messages", fields), anthropic_beta="two, one")
    assert (got.body["model"], got.body["inference_geo"]) == (ADAPTIVE, "us")
    assert (got.body["context_management"], got.dropped) == ({"edits": []}, ["fallbacks"])
    assert got.requests[0].headers["anthropic-beta"] == "one,two"


@pytest.mark.parametrize("beta", ["one\r\ntwo", "x" * 8193], ids=["two-lines", "too-long"])
async def test_a_beta_that_is_no_header_value_is_refused(route, beta):
    got = await route.ask(anthropic_beta=beta)
    assert got.refused == ("INVALID_REQUEST", "anthropic-beta")


async def test_the_model_list_is_read_page_by_page(route, provider):
    first = {"data": [{"id": "a", "max_input_tokens": 9}], "has_more": True, "last_id": "a"}
    provider.script(Reply.json(first), Reply.json({"data": [{"id": "b"}]}))
    async with LlmRuntime():
        models = await route.adapter.list_models("route")
    assert [(model.id, model.context_window) for model in models] == [("a", 9), ("b", None)]
    assert provider.requests[1].path == "/v1/models?limit=1000&after_id=a"


async def test_the_provider_counts_tokens_if_it_can(route, provider):
    provider.script(Reply.json({"input_tokens": 42}), Reply.error(404))
    options = CallOptions(provider="route", model=NEWEST, messages=[HI], tools=[WEATHER])
    async with LlmRuntime():
        assert [await route.adapter.count_tokens(options) for _ in range(2)] == [42, None]
    assert provider.requests[0].path == "/v1/messages/count_tokens"
    assert fits(provider.requests[0].json, MessageCountTokensParams)
