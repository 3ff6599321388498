"""A call with an `Idempotency-Key` outlives its connection, and is paid for once."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from google import genai
from msgspec.structs import replace

from adapters import BlockEnd, TextBlock, TextDelta
from tests.kept.support import (
    KEY,
    TEXT,
    WORDS,
    database_away,
    paused_answer,
    sdk,
    sse_events,
    unique,
)
from tests.support import chat
from tests.support.provider import Reply
from tests.support.weir import eventually, route

MESSAGES = [{"role": "user", "content": "Hello"}]
BODIES = {
    "/v1/chat/completions": {"messages": MESSAGES},
    "/v1/stream": {"messages": MESSAGES},
    "/v1/messages": {"messages": MESSAGES, "max_tokens": 99},
    "/v1/responses": {"input": "Hello"},
    "/v1beta/models/p/m:streamGenerateContent?alt=sse": {"contents": [{"parts": [{"text": "Hi"}]}]},
}
CHAT = "/v1/chat/completions"


@pytest.fixture
def key():
    return {"idempotency-key": unique()}


def streaming(weir, path, headers):
    body = {"model": "p/m", "stream": True, **BODIES[path]}
    return weir.http.stream("POST", path, json=body, headers=headers)


def read_all(weir, path, headers):
    with streaming(weir, path, headers) as response:
        assert response.status_code == 200, response.read()
        return list(sse_events(response))


def read_half(weir, path, headers):
    with streaming(weir, path, headers) as response:
        seen = []
        for event in sse_events(response):
            seen.append(event)
            if WORDS[2] in event["data"]:
                break
    return seen


def after(seen):
    return {"last-event-id": seen[-1]["id"]}


class TestOnAnyDatabase:
    @pytest.mark.parametrize("path", BODIES)
    @pytest.mark.parametrize("where", ["one", "two"])
    def test_a_stream_goes_on_without_a_gap_or_a_repeat(self, pair, key, path, where):
        go_on, other = paused_answer(pair), getattr(pair, where)
        seen = read_half(pair.one, path, key)
        with streaming(other, path, key | after(seen)) as response:
            go_on.set()
            rest = list(sse_events(response))
        assert response.headers["x-weir-resumed"] == "true"
        assert WORDS[3] in rest[0]["data"]
        assert seen + rest == read_all(other, path, key)
        assert pair.asked == 1

    def test_requests_at_the_same_time_share_one_call(self, pair, key):
        go_on = paused_answer(pair)
        with ThreadPoolExecutor(6) as pool:
            calls = [pool.submit(one.chat, "p/m", "Hi", key) for one in [pair.one, pair.two] * 3]
            eventually(lambda: pair.asked)
            go_on.set()
        [body] = {call.result().text for call in calls}
        assert (json.loads(body)["choices"][0]["message"]["content"], pair.asked) == (TEXT, 1)

    def test_a_failure_is_not_kept(self, pair, key):
        pair.provider.script(Reply.error(500))
        statuses = [weir.chat("p/m", "Hi", key).status_code for weir in (pair.one, pair.two)]
        assert statuses == [502, 200]


def test_a_key_belongs_to_one_request_of_one_client(pair, key):
    first = pair.one.chat("p/m", "Hi", key, temperature=1, top_p=1)
    again = pair.two.chat("p/m", "Hi", key, top_p=1, temperature=1)
    assert (again.text, again.headers["x-request-id"]) == (
        first.text,
        first.headers["x-request-id"],
    )
    changed = pair.two.chat("p/m", "Ho", key)
    assert (changed.status_code, changed.json()["error"]["code"]) == (422, "idempotency_key_reused")
    assert pair.two.chat("p/m", "Ho", key | pair.stranger).is_success
    assert pair.asked == 2


def test_a_key_never_brings_the_answer_of_another_model(pair, key):
    assert pair.one.chat("p/m", headers=key | {"x-weir-model": "p/small"}).is_success
    assert pair.two.chat("p/m", headers=key | {"x-weir-model": "p/large"}).status_code == 422


def test_the_rest_of_a_failed_call_is_never_another_answer(pair, key):
    pair.provider.script(chat.cut(*WORDS[:4]))
    failed = read_all(pair.one, CHAT, key)
    assert read_all(pair.two, CHAT, key)[-1]["data"] == "[DONE]"
    assert read_all(pair.two, CHAT, key | after(failed[:2])) == failed[2:]
    assert "error" in json.loads(failed[-1]["data"])


@pytest.mark.parametrize("event_id", ["0123456789ab-3", "7", "a-" + "9" * 5000])
def test_resuming_what_is_gone_asks_no_provider(pair, key, event_id):
    answer = pair.one.chat("p/m", "Hi", key | {"last-event-id": event_id}, stream=True)
    assert (answer.status_code, pair.asked) == (404, 0)
    assert "without `Last-Event-ID`" in answer.text


def test_an_answer_too_long_for_memory_is_read_from_the_store(pair, key):
    go_on, words = threading.Event(), [f"{number:09999}" for number in range(300)]
    pair.provider.script(chat.answer(*words, go_on))
    before = pair.kept_bytes()
    with streaming(pair.one, CHAT, key) as first:
        eventually(lambda: pair.kept_bytes() - before > 3 * 10**6)
        with streaming(pair.one, CHAT, key) as second:
            go_on.set()
            whole = list(sse_events(second))
        assert list(sse_events(first)) == whole
    deltas = [json.loads(event["data"])["choices"][0]["delta"] for event in whole[1:-2]]
    assert [delta["content"] for delta in deltas] == words


def test_a_call_goes_on_only_while_someone_wants_it(make_pair, key):
    pair = make_pair(resume_ms=700, keepalive_ms=100)
    go_on = paused_answer(pair)
    seen = read_half(pair.one, CHAT, key)
    # The SDK also shows that it can read keep-alives between events with ids.
    stream = sdk(pair.two).chat.completions.create(
        model="p/m", messages=MESSAGES, stream=True, extra_headers=key | after(seen)
    )
    assert not pair.provider.requests[0].abandoned.wait(1.5)
    go_on.set()
    assert "".join(chunk.choices[0].delta.content or "" for chunk in stream) == "".join(WORDS[3:])

    paused_answer(pair)
    read_half(pair.one, CHAT, {"idempotency-key": unique()})
    assert pair.provider.requests[1].abandoned.wait(15)
    eventually(lambda: pair.one.metric("weir_requests_total", outcome="aborted") == 1)


@pytest.mark.parametrize("path", BODIES)
def test_a_log_that_cannot_be_read_on_ends_in_an_error(pair, key, path):
    go_on = paused_answer(pair)
    read_half(pair.one, path, key)
    with streaming(pair.two, path, key) as response:
        events = sse_events(response)
        seen = [next(events)]
        with database_away(pair.two):
            seen += events
    go_on.set()
    assert "database, which is away" in [one for one in seen if "data" in one][-1]["data"]
    assert "id" not in seen[-1]
    if path == "/v1/responses":
        sent = [json.loads(event["data"]) for event in seen]
        assert [event["sequence_number"] for event in sent] == list(range(len(sent)))
        assert sent[-1]["response"]["id"] == sent[0]["response"]["id"]


def test_a_replica_that_stops_finishes_the_calls_that_have_no_client(pair, make_weir, key):
    database_url = pair.one.gateway.settings.database_url.get_secret_value()
    env = {"WEIR_API_KEY": KEY, "WEIR_DATABASE_URL": database_url}
    stopping = make_weir({"providers": {"p": route(pair.provider)}}, env).start()
    go_on = paused_answer(pair)
    seen = read_half(stopping, CHAT, key)
    stopping.process.terminate()
    assert not pair.provider.requests[0].abandoned.wait(0.5)
    go_on.set()
    assert read_all(pair.two, CHAT, key | after(seen))[-1]["data"] == "[DONE]"
    stopping.process.wait(15)


def test_a_key_needs_the_database(pair, key):
    with database_away(pair.one):
        assert (pair.one.chat("p/m", "Hi", key).status_code, pair.asked) == (503, 0)


def test_store_false_keeps_nothing_and_says_so(pair, key):
    before = pair.kept_bytes()
    answer = pair.one.chat("p/m", "Hi", key | {"x-weir-cache-ttl": "9"}, store=False)
    assert answer.headers["x-weir-dropped"] == "idempotency-key, x-weir-cache-ttl"
    assert pair.kept_bytes() <= before


def test_a_key_must_be_of_a_sane_length(pair):
    answer = pair.one.chat("p/m", "Hi", {"idempotency-key": "k" * 256})
    assert (answer.status_code, answer.json()["error"]["param"]) == (400, "idempotency-key")


def test_an_answer_that_ends_during_a_short_outage_is_still_kept(pair, key):
    go_on = paused_answer(pair)
    with streaming(pair.one, CHAT, key) as response, database_away(pair.one):
        go_on.set()
        whole = list(sse_events(response))
    assert (read_all(pair.two, CHAT, key), pair.asked) == (whole, 1)


def test_googles_sdk_resumes_by_counting(pair, key):
    def responses(weir, headers):
        options = {"base_url": weir.url, "headers": headers}
        with genai.Client(api_key=KEY, http_options=options) as client:
            return list(client.models.generate_content_stream(model="p/m", contents="Hi"))

    first, *_ = responses(pair.one, key)
    third = f"{first.sdk_http_response.headers['x-weir-stream-id']}-2"
    rest = responses(pair.two, key | {"last-event-id": third})
    assert ([one.text for one in rest], pair.asked) == ([*WORDS[3:], ""], 1)


async def shout(options, proceed):
    async for chunk in proceed(options):
        if isinstance(chunk, TextDelta):
            chunk = replace(chunk, text=chunk.text.replace("word0", "WORD0"))
        elif isinstance(chunk, BlockEnd):
            chunk = replace(chunk, block=TextBlock(chunk.block.text.replace("word0", "WORD0")))
        yield chunk


def test_middleware_the_cache_and_resuming_work_together(make_pair):
    pair = make_pair(middleware=[f"{__name__}:shout"])
    paid, free = [{"idempotency-key": unique(), "x-weir-cache-ttl": "60"} for _ in "ab"]
    go_on = paused_answer(pair)
    seen = read_half(pair.one, CHAT, paid)
    go_on.set()
    resumed = seen + read_all(pair.two, CHAT, paid | after(seen))
    hit = read_all(pair.two, CHAT, free)
    assert read_all(pair.one, CHAT, free | after(hit[:1])) == hit[1:]
    for events, cache in ((resumed, "miss"), (hit, "hit")):
        chunks = [json.loads(event["data"]) for event in events[:-1]]
        text = "".join(chunk["choices"][0]["delta"].get("content") or "" for chunk in chunks)
        assert (text, chunks[-1]["weir"]["cache"]) == (TEXT.replace("word0", "WORD0"), cache)
    assert pair.asked == 1


def test_a_kept_answer_outlasts_its_route(pair, serve, database_url):
    weir = serve(api_key=KEY, database_url=database_url)
    for way in ({}, {"stream": True}, {"background": True, "stream": True}):
        body, key = {"model": "p/m", "input": "Hello", **way}, {"idempotency-key": unique()}
        assert weir.http.post("/v1/responses", json=body, headers=key).status_code == 404
        first = pair.one.http.post("/v1/responses", json=body, headers=key)
        again = weir.http.post("/v1/responses", json=body, headers=key)
        assert (again.status_code, again.text) == (200, first.text)
