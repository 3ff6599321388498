import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.kept.support import KEY, TEXT, WORDS, database_away, paused_answer, sdk, unique
from tests.support import chat
from tests.support.provider import Reply
from tests.support.weir import events, eventually, route

CACHED = {"x-weir-cache-ttl": "60"}
ONLY_IF_CACHED = {"cache-control": "only-if-cached"}


@pytest.fixture
def prompt():
    return unique()


def text_of(response):
    return response.json()["choices"][0]["message"]["content"]


def in_flight(pair):
    return sum(len(weir.gateway.pipeline.in_flight) for weir in (pair.one, pair.two))


class TestOnAnyDatabase:
    def test_equal_calls_in_flight_share_one_attempt(self, pair, prompt):
        go_on = paused_answer(pair)
        with ThreadPoolExecutor(6) as pool:
            calls = [pool.submit(w.chat, "p/m", prompt, CACHED) for w in [pair.one, pair.two] * 3]
            eventually(lambda: in_flight(pair) == 6)
            go_on.set()
        assert ({text_of(call.result()) for call in calls}, pair.asked) == ({TEXT}, 1)


def test_a_hit_is_a_whole_call_that_costs_nothing(pair, prompt):
    parts = [chat.reasoning("Hm."), "Let me look.", chat.tool_call('{"city": "Oslo"}')]
    pair.provider.script(chat.answer(*parts, finish_reason="tool_calls"))
    names = ("weir_requests_total", "weir_cache_lookups_total", "weir_tokens_total")
    before = [pair.two.metric(name) for name in names]
    paid, free = [weir.chat("p/m", prompt, CACHED) for weir in (pair.one, pair.two)]
    assert [one.headers["x-weir-cache"] for one in (paid, free)] == ["miss", "hit"]
    assert free.json()["choices"] == paid.json()["choices"]
    assert free.json()["usage"] == paid.json()["usage"] | {"cost": 0}
    assert [pair.two.metric(name) - was for name, was in zip(names, before, strict=True)] == [
        1,
        1,
        0,
    ]
    *_, last, done = events(pair.two.chat("p/m", prompt, CACHED, stream=True))
    assert (last["weir"]["cache"], last["weir"]["attempts"], done) == ("hit", 0, "[DONE]")


def test_a_hit_says_that_its_answer_was_continued(make_pair, prompt):
    pair = make_pair(continuation="prompt")
    pair.provider.script(chat.cut("One, two, "), chat.answer("three."))
    for weir, result in ((pair.one, "miss"), (pair.two, "hit")):
        receipt = events(weir.chat("p/m", prompt, CACHED, stream=True))[-2]["weir"]
        assert (receipt["cache"], receipt.get("continuations")) == (result, 1)


def test_a_hit_streams_on_every_api(pair, prompt):
    for weir in (pair.one, pair.two):
        with sdk(weir).responses.stream(model="cached", input=prompt) as stream:
            assert stream.get_final_response().output_text == TEXT
        body = {"model": "cached", "messages": [{"role": "user", "content": prompt}]}
        for path in ("/v1/messages", "/v1/stream"):
            answer = weir.http.post(path, json=body | {"stream": True, "max_tokens": 99})
            assert (TEXT in answer.text) or weir is pair.one
            assert "error" not in answer.text
    assert pair.asked == 3


def test_vectors_are_cached_too(pair, prompt):
    vectors = {"data": [{"index": 0, "embedding": [0.1, -2.5]}], "usage": {"prompt_tokens": 3}}
    pair.provider.script(Reply.json(vectors))
    body = {"model": "cached", "input": prompt}
    paid, free = [weir.http.post("/v1/embeddings", json=body) for weir in (pair.one, pair.two)]
    assert (free.json()["data"], free.headers["x-weir-cache"]) == (paid.json()["data"], "hit")


def test_an_alias_with_a_pattern_caches_each_model_apart(pair, prompt):
    answers = [pair.one.chat(model, prompt) for model in ("cached-a", "cached-b", "cached-a")]
    assert [one.headers["x-weir-cache"] for one in answers] == ["miss", "miss", "hit"]


def test_a_route_without_a_cache_is_never_paid_for_in_a_replay(pair):
    body = {"model": "p/m", "input": "Hello", "voice": "any"}
    answer = pair.one.http.post("/v1/audio/speech", json=body, headers=ONLY_IF_CACHED)
    assert (answer.status_code, pair.asked) == (504, 0)


def test_only_an_equal_request_of_the_same_key_hits(pair, prompt):
    pair.one.chat("cached", prompt)
    others = [
        pair.one.chat("cached", prompt, temperature=0.5),
        pair.one.chat("cached", prompt, n=2),
        pair.one.chat("cached", prompt, unknown_field=1),
        pair.one.chat("cached", prompt + " "),
        pair.one.chat("cached", prompt, pair.stranger),
        pair.one.chat("cached", prompt, {"x-weir-cache-ttl": "0.000001"}),
    ]
    assert {one.headers["x-weir-cache"] for one in others} == {"miss"}
    for headers in ({"x-weir-cache-ttl": "0"}, {"cache-control": "no-store"}):
        assert "x-weir-cache" not in pair.one.chat("cached", prompt, headers).headers


@pytest.mark.parametrize(
    "reply",
    [
        chat.cut(*WORDS),
        chat.answer(chat.reasoning("Hm.")),
        chat.answer("Half", finish_reason="length"),
        chat.answer("Half", finish_reason="content_filter"),
        chat.answer(chat.tool_call('{"city": '), finish_reason="tool_calls"),
    ],
)
def test_only_a_complete_answer_is_kept(pair, prompt, reply):
    pair.provider.script(reply)
    pair.one.chat("p/m", prompt, CACHED, stream=True)
    assert text_of(pair.two.chat("p/m", prompt, CACHED)) == TEXT


def test_a_suite_can_record_and_replay(pair, prompt):
    assert (pair.one.chat("p/m", prompt, ONLY_IF_CACHED).status_code, pair.asked) == (504, 0)
    pair.one.chat("p/m", prompt, CACHED)
    pair.provider.script(chat.answer("Newer."))
    pair.two.chat("p/m", prompt, CACHED | {"cache-control": "max-age=0, No-Cache"})
    assert text_of(pair.one.chat("p/m", prompt, ONLY_IF_CACHED)) == "Newer."


def test_a_miss_in_a_replay_is_not_the_providers_fault(pair, prompt):
    answer = pair.one.chat("p/m", prompt, ONLY_IF_CACHED)
    assert (answer.status_code, answer.json()["error"]["failure"]) == (504, "INVALID_REQUEST")
    assert pair.one.metric("weir_failures_total", code="TIMEOUT") == 0


def test_a_waiting_call_takes_over_when_the_first_client_leaves(pair, prompt):
    paused_answer(pair)
    body = {"model": "cached", "messages": [{"role": "user", "content": prompt}], "stream": True}
    with ThreadPoolExecutor() as pool, pair.one.http.stream("POST", "/chat/completions", json=body):
        waiting = pool.submit(pair.one.chat, "cached", prompt)
        eventually(lambda: in_flight(pair) == 2)
    assert text_of(waiting.result()) == TEXT


def test_without_the_database_every_call_misses(pair, prompt):
    with database_away(pair.one):
        assert text_of(pair.one.chat("cached", prompt)) == TEXT
        assert pair.one.chat("cached", prompt, ONLY_IF_CACHED).status_code == 503


@pytest.mark.parametrize("ttl", ["-1", "an hour", "nan", "1e9", ""])
def test_a_bad_time_is_refused(pair, ttl):
    answer = pair.one.chat("p/m", "Hi", {"x-weir-cache-ttl": ttl})
    assert (answer.status_code, answer.json()["error"]["param"]) == (400, "x-weir-cache-ttl")


def test_a_route_misses_once_a_setting_changes_its_answers(pair, serve, database_url, prompt):
    changes = [
        ({}, "miss"),
        ({"reasoning_effort": "low"}, "miss"),
        ({"headers": {"x-deployment": "blue"}}, "miss"),
        ({"models": [{"id": "m", "max_tokens": 5}]}, "miss"),
        ({"retry": {}, "models": ["other", {"id": "m", "price": {"input": 9}}]}, "hit"),
    ]
    for settings, result in changes:
        config = {"providers": {"p": route(pair.provider, **settings)}}
        weir = serve(config, api_key=KEY, database_url=database_url)
        assert weir.chat("p/m", prompt, CACHED).headers["x-weir-cache"] == result, settings


def test_a_stream_that_is_cut_does_not_fail_the_calls_that_wait_for_it(pair, prompt):
    go_on = threading.Event()
    pair.provider.script(chat.cut("Half", go_on))
    with ThreadPoolExecutor(2) as pool:
        pool.submit(pair.one.chat, "p/m", prompt, CACHED, stream=True)
        eventually(lambda: pair.asked)
        waiting = pool.submit(pair.one.chat, "p/m", prompt, CACHED)
        eventually(lambda: in_flight(pair) == 2)
        go_on.set()
    assert text_of(waiting.result()) == TEXT


def test_a_call_that_waits_takes_no_older_answer_than_it_asked_for(pair, prompt, monkeypatch):
    pair.one.chat("p/m", prompt, CACHED)
    store, has_begun = pair.one.gateway.storage.expiring, threading.Event()
    claim = store.claim

    async def once_another_waits(*arguments):
        has_begun.set()
        while in_flight(pair) < 2:
            await asyncio.sleep(0.005)
        monkeypatch.undo()
        return await claim(*arguments)

    monkeypatch.setattr(store, "claim", once_another_waits)
    with ThreadPoolExecutor(1) as pool:
        patient = pool.submit(pair.one.chat, "p/m", prompt, CACHED)
        has_begun.wait()
        strict = pair.one.chat("p/m", prompt, {"x-weir-cache-ttl": "0.000001"})
    assert [one.headers["x-weir-cache"] for one in (patient.result(), strict)] == ["hit", "miss"]
