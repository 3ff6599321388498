import pytest
from msgspec.structs import replace

from adapters import (
    Message,
    ReasoningBlock,
    ResponseFormat,
    TextBlock,
    ToolChoice,
    Usage,
    load_adapter,
)
from adapters.testing import check_adapter
from tests.support import chat
from tests.support.openai_route import HI, IMAGE, MARKER, PDF, WEATHER, Route, tool_turn, user
from tests.support.provider import Reply, sse


@pytest.fixture
def route(provider):
    return Route(provider, "deepseek", "deepseek-v4-pro", chat.answer("Hello"))


async def test_it_conforms(monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "sk-a-long-secret")
    sample = b"".join(chat.answer(chat.reasoning("Hm."), "Grüße", chat.tool_call("{}")).parts)
    read = await check_adapter(lambda url: load_adapter("deepseek", {"base_url": url}), sample)
    assert (read.reasoning, read.text, read.reason.kind) == ("Hm.", "Grüße", "tool-calls")


async def test_a_plain_call_thinks_and_has_no_developer_role(route):
    got = await route.ask(messages=[Message.of("developer", "Be brief."), HI])
    assert got.body == {
        "model": "deepseek-v4-pro",
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}],
        "stream": True,
        "stream_options": {"include_usage": True},
        "max_tokens": 256_000,
        "thinking": {"type": "enabled"},
        "reasoning_effort": "high",
    }


@pytest.mark.parametrize(
    ("asked", "sent"),
    [("off", None), ("minimal", "low"), ("medium", "high"), ("xhigh", "high"), ("max", "max")],
)
async def test_efforts(route, asked, sent):
    body = (await route.ask(reasoning_effort=asked)).body
    assert body.get("reasoning_effort") == sent
    assert body["thinking"] == {"type": "enabled" if sent else "disabled"}


@pytest.mark.parametrize("choice", [ToolChoice("required"), ToolChoice("required", "weather")])
async def test_a_forced_tool_turns_thinking_off(route, choice):
    got = await route.ask(tools=[WEATHER], tool_choice=choice)
    assert (got.body["thinking"], got.dropped) == ({"type": "disabled"}, ["reasoning_effort"])
    assert "reasoning_effort" not in got.body and "tool_choice" in got.body


async def test_with_tools_every_answer_has_its_reasoning_field_and_no_null(route):
    history = [*tool_turn(ReasoningBlock("Hm.")), Message.of("assistant", "Sunny."), HI]
    messages = (await route.ask(messages=history, tools=[WEATHER])).body["messages"]
    turns = [(m["content"], m["reasoning_content"]) for m in messages if m["role"] == "assistant"]
    assert turns == [("", "Hm."), ("Sunny.", "")]


async def test_a_schema_is_asked_for_in_the_prompt(route):
    got = await route.ask(response_format=ResponseFormat({"required": ["zip"]}))
    assert got.body["response_format"] == {"type": "json_object"}
    assert all(word in got.body["messages"][0]["content"] for word in ("JSON", "zip"))
    assert got.dropped == ["response_format"]


async def test_what_it_would_ignore_is_reported(route):
    got = await route.ask(
        messages=[user(TextBlock("Hi", MARKER))],
        tools=[replace(WEATHER, strict=True)],
        parallel_tool_calls=False,
        max_tokens=500_000,
        temperature=0.2,
        seed=1,
        presence_penalty=1,
    )
    unsent = {"seed", "presence_penalty", "parallel_tool_calls", "cache_control"}
    assert set(got.dropped) == unsent | {"tools.strict", "max_tokens", "temperature"}
    assert not any(name.encode() in got.requests[0].body for name in unsent | {"strict"})
    assert got.body["max_tokens"] == 393_216
    assert not (await route.ask(temperature=0.2, reasoning_effort="off")).dropped


async def test_the_user_is_a_user_id_of_its_alphabet(route):
    assert (await route.ask(hints={"user": "u-1"})).body["user_id"] == "u-1"
    assert (await route.ask(hints={"user": "a@b.example"})).body["user_id"].isalnum()


async def test_what_it_cannot_take_is_refused(route):
    assert (await route.ask(logit_bias={"1": 5})).refused == ("UNSUPPORTED_OPTION", "logit_bias")
    for model, block in [("deepseek-v4-pro", IMAGE), ("deepseek-flash", PDF)]:
        got = await route.ask(model=model, messages=[user(block)])
        assert got.refused == ("UNSUPPORTED_CONTENT", "messages")
    seeing = await route.ask(model="deepseek-flash", messages=[user(IMAGE)])
    assert seeing.body["messages"][0]["content"][0]["image_url"]["url"] == IMAGE.any_url


async def test_only_done_completes_an_answer(route):
    got = await route.ask(Reply(chat.answer("Hello").parts[:-1]))
    assert (got.failure.code, got.answer.usage.output_tokens) == ("STREAM_CLOSED", 5)


async def test_running_out_of_resources_is_an_overload(route):
    got = await route.ask(chat.answer("Hel", finish_reason="insufficient_system_resource"))
    assert (got.failure.code, got.failure.status) == ("SERVER", 503)


async def test_cache_hits_that_are_reported_twice_count_once(route):
    counts = {"prompt_tokens": 100, "completion_tokens": 5, "prompt_cache_hit_tokens": 64}
    usage = counts | {"prompt_tokens_details": {"cached_tokens": 64}}
    got = await route.ask(Reply([chat.delta("stop"), sse({"usage": usage}), chat.DONE]))
    assert got.answer.usage == Usage(36, 5, 64)


def test_its_address_can_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("DEEPSEEK_BASE_URL", "https://proxy.example/")
    assert load_adapter("deepseek").settings.base_url == "https://proxy.example"
