"""An answer that the provider cuts after its text has begun is finished by a further attempt."""

import json

import anthropic
import openai
import pytest

from tests.support import chat
from tests.support.provider import Reply
from tests.support.weir import events, route

HEAD, TAIL = "Ice floats because water", " expands as it freezes."
PREFIX, PROMPT = ({"x-weir-continuation": level} for level in ("prefix", "prompt"))
JSON = {"response_format": {"type": "json_object"}}
TOOLS = [{"type": "function", "function": {"name": "get_weather", "parameters": {}}}]


@pytest.fixture
def weir(serve, provider):
    retry = {"initial_delay_ms": 0, "max_retries": 1}
    routes = {
        "prefix": route(provider, adapter="deepseek", retry=retry),
        "words": route(provider, adapter="openai-compatible", retry=retry),
    }
    return serve({"providers": routes, "aliases": {"both": ["words/m", "prefix/m"]}})


def ask(weir, model, headers, **fields):
    body = {"model": model, "messages": [{"role": "user", "content": "Why?"}], "stream": True}
    sent = events(weir.http.post("/v1/chat/completions", json=body | fields, headers=headers))
    sent = [event for event in sent if event != "[DONE]"]
    deltas = [choice["delta"] for event in sent for choice in event.get("choices", [])]
    ending = next(event for event in sent if "weir" in event)
    return "".join(delta.get("content", "") for delta in deltas), ending, sent


def test_it_is_off_by_default(weir, provider):
    provider.script(chat.cut(HEAD), chat.answer(TAIL))
    text, ending, _ = ask(weir, "prefix/m", None)
    assert (text, "error" in ending, len(provider.requests)) == (HEAD, True, 1)


def test_the_limit_and_the_usage_cover_the_whole_answer(weir, provider):
    provider.script(chat.cut(HEAD), chat.answer(TAIL, prompt=10, completion=5))
    options = {"max_tokens": 100, "stream_options": {"include_usage": True}}
    text, ending, sent = ask(weir, "prefix/m", PREFIX, **options)
    assert (text, ending["weir"]["continuations"]) == (HEAD + TAIL, 1)
    second = provider.requests[1].json
    assert second["messages"][-1].items() >= {"content": HEAD, "prefix": True}.items()
    assert (second["max_tokens"], sent[-1]["usage"]["completion_tokens"]) == (94, 11)
    assert weir.metric("weir_tokens_total", kind="output") == 11
    assert weir.metric("weir_continuations_total") == 1


def test_an_answer_that_has_used_its_limit_is_not_continued(weir, provider):
    provider.script(chat.cut(HEAD), chat.answer(TAIL))
    assert "error" in ask(weir, "prefix/m", PREFIX, max_tokens=6)[1]


def test_three_cuts_are_mended_and_a_fourth_is_an_error(weir, provider):
    cuts = [chat.cut(word) for word in ("One", " two", " three", " four")]
    provider.script(*cuts[:3], chat.answer(" done."), *cuts)
    assert ask(weir, "prefix/m", PREFIX)[0] == "One two three done."
    text, ending, _ = ask(weir, "prefix/m", PREFIX)
    assert (text, "error" in ending, len(provider.requests)) == ("One two three four", True, 8)


def test_a_continuation_that_fails_is_retried_with_the_same_prefix(weir, provider):
    provider.script(chat.cut(HEAD), Reply.error(500), chat.answer())
    text, ending, _ = ask(weir, "prefix/m", PREFIX)
    assert (text, ending["choices"][0]["finish_reason"]) == (HEAD, "stop")
    assert provider.requests[1].json == provider.requests[2].json


def test_a_target_that_cannot_continue_is_listed_as_skipped(serve, provider):
    routes = {"prefix": route(provider, "deepseek"), "words": route(provider)}
    weir = serve({"providers": routes, "aliases": {"all": ["prefix/a", "words/m", "prefix/b"]}})
    provider.script(chat.cut(HEAD), chat.answer(TAIL))
    text, ending, _ = ask(weir, "all", PREFIX)
    assert (text, ending["model"]) == (HEAD + TAIL, "prefix/b")
    assert ending["weir"]["skipped"] == [{"model": "words/m", "reason": "cannot_continue"}]


def test_prefix_passes_over_a_target_that_takes_none(weir, provider):
    provider.script(chat.cut(HEAD), chat.cut(" ex"), chat.answer(TAIL[3:]))
    text, ending, _ = ask(weir, "both", PREFIX)
    assert (text, ending["model"], ending["weir"]["attempts"]) == (HEAD + TAIL, "prefix/m", 3)
    provider.script(chat.cut(HEAD))
    assert "error" in ask(weir, "words/m", PREFIX)[1]


def begun(text, **flags):
    turn = {"role": "assistant", "content": text, **flags}
    return {"messages": [{"role": "user", "content": "Why?"}, turn]}


def test_json_is_never_asked_for_in_words(weir, provider):
    cases = [('"Ice', JSON), ('"answer": "Ice', begun("{"))]
    cases += [(text, {}) for text in ('{"answer": "Ice', '[\n  {\n    "a', "[[1], [", "[1, 2")]
    for text, fields in cases:
        provider.script(chat.cut(text))
        assert "error" in ask(weir, "words/m", PROMPT, **fields)[1]
    assert len(provider.requests) == len(cases)


def test_a_turn_that_the_client_began_is_joined_with_or_without_an_echo(serve, provider):
    weir = serve({"providers": {"p": route(provider, vendor="mistral")}})
    for flags, expected in (({}, '"a": 1}'), ({"prefix": True}, '{"a": 1}')):
        provider.script(chat.cut('{"a"'), chat.answer('{"a": 1}'))
        text, ending, _ = ask(weir, "p/m", PREFIX, **begun("{", **flags), **JSON)
        assert (text, "error" in ending) == (expected, False)


def test_an_infill_is_never_asked_for_in_words(serve, provider):
    models = [{"id": "m", "rules": {"completions_path": None}}]
    weir = serve({"providers": {"p": route(provider, models=models)}, "unsupported": "drop"})
    provider.script(chat.cut(HEAD), chat.answer(TAIL))
    body = {"model": "p/m", "prompt": "Before", "suffix": "After", "stream": True}
    assert "error" in events(weir.http.post("/v1/completions", json=body, headers=PROMPT))[-1]
    assert len(provider.requests) == 1


def test_only_the_last_attempts_tool_calls_arrive(weir, provider):
    first = [chat.reasoning("Hm."), HEAD, chat.tool_call('{"ci', call_id="call_cut")]
    second = [chat.reasoning("Again."), "water" + TAIL, chat.tool_call('{"city": "Oslo"}')]
    provider.script(chat.cut(*first), chat.answer(*second, finish_reason="tool_calls"))
    text, ending, sent = ask(weir, "words/m", PROMPT, tools=TOOLS)
    assert (text, ending["choices"][0]["finish_reason"]) == (HEAD + TAIL, "tool_calls")
    assert "call_cut" not in json.dumps(sent) and "Again." not in json.dumps(sent)
    assert "continuation.reasoning" in ending["weir"]["dropped"]


def test_every_api_shows_one_block(weir, provider):
    provider.script(*[chat.cut(HEAD + " "), chat.answer(TAIL)] * 2)
    client = {"api_key": "-", "default_headers": PREFIX}
    gpt = openai.OpenAI(base_url=f"{weir.url}/v1", **client)
    with gpt, gpt.responses.stream(model="prefix/m", input="Why?") as stream:
        (item,) = stream.get_final_response().output
    assert [part.text for part in item.content] == [HEAD + TAIL]
    asked = {"model": "prefix/m", "max_tokens": 99, "messages": [{"role": "user", "content": "?"}]}
    claude = anthropic.Anthropic(base_url=weir.url, **client)
    with claude, claude.messages.stream(**asked) as stream:
        assert [block.text for block in stream.get_final_message().content] == [HEAD + TAIL]


def test_an_unknown_level_is_refused_with_the_known_ones(weir):
    body = {"model": "prefix/m", "messages": [{"role": "user", "content": "Why?"}]}
    response = weir.http.post(
        "/v1/chat/completions", json=body, headers={"x-weir-continuation": "on"}
    )
    assert response.status_code == 400 and "off, prefix, prompt" in response.text
