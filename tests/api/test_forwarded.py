"""OpenAI's other APIs, which pass through to routes of its dialect."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import openai
import pytest

from app.api.memory import MemoryBudget, Share
from app.config.schema import Config
from tests.support.provider import Reply, sse
from tests.support.weir import eventually, route

SOUND = bytes(range(256)) * 4000
MODELS = [
    {"id": "flat", "price": {"request": 0.25}},
    {"id": "tokens", "price": {"input": 1000, "output": 1000, "output_image": 4000}},
]


@pytest.fixture
def weir(serve, provider):
    routes = {"one": route(provider, models=MODELS), "demo": None}
    return serve({"providers": routes, "aliases": {"any": ["demo/m", "one/flat"]}})


@pytest.fixture
def client(weir):
    with openai.OpenAI(base_url=f"{weir.url}/v1", api_key="-", max_retries=0) as gpt:
        yield gpt


def test_json_passes_both_ways_after_a_failover(weir, provider):
    answer = {"results": [{"index": 0, "relevance_score": 0.5}]}
    provider.script(Reply.error(503), Reply.json(answer))
    body = {"query": "Hi", "documents": ["a"], "top_n": 1}
    response = weir.http.post("/rerank", json={"model": "any", "api_base": "http://x", **body})
    assert (response.json(), response.headers["x-weir-attempts"]) == (answer, "3")
    assert response.headers["x-weir-dropped"] == "api_base"
    sent = provider.requests[1]
    assert (sent.path, sent.json) == ("/rerank", {"model": "flat", **body})
    assert weir.metric("weir_cost_usd_total") == 0.25
    assert weir.metric("weir_requests_total", api="rerank", outcome="ok") == 1


def test_a_form_keeps_its_files_and_repeated_fields(client, provider):
    provider.script(Reply([b"Heard."], content_type="text/plain"))
    heard = client.audio.transcriptions.create(
        model="one/flat",
        file=("grüß.wav", SOUND, "audio/wav"),
        response_format="text",
        timestamp_granularities=["word", "segment"],
    )
    sent = provider.requests[0].body
    assert heard == "Heard." and SOUND in sent and "grüß.wav".encode() in sent
    assert sent.count(b"timestamp_granularities[]") == 2 and b"audio/wav" in sent
    assert b"\r\n\r\nflat\r\n" in sent and b"one/flat" not in sent


def test_cut_sound_is_asked_for_again_and_both_are_paid(weir, client, provider):
    cut = Reply([SOUND[:1000]], content_type="audio/mpeg", ending="cut")
    provider.script(cut, Reply([SOUND], content_type="audio/mpeg"), cut, cut, cut)
    speech = client.audio.speech.create(model="one/flat", voice="alloy", input="Hi")
    assert (speech.read(), speech.response.headers["content-type"]) == (SOUND, "audio/mpeg")
    assert weir.metric("weir_cost_usd_total") == 0.5
    with pytest.raises(openai.InternalServerError):
        client.audio.speech.create(model="one/flat", voice="alloy", input="Hi")
    assert len(provider.requests) == 4


@pytest.mark.parametrize(
    "reply",
    [
        Reply([b'{"data": [{"b64_json": "AA'], content_type="application/json"),
        Reply([sse({"type": "image_generation.partial_image"}), sse("[DONE]")]),
        Reply([sse({"type": "error", "error": {"message": "It broke."}})]),
        Reply([], content_type="image/png"),
    ],
)
def test_a_cut_that_http_does_not_show_is_a_failure(weir, provider, reply):
    provider.respond = lambda request: reply
    response = weir.http.post("/v1/images/generations", json={"model": "one/flat", "prompt": "A"})
    assert response.status_code == 502


def test_reported_tokens_are_priced_and_a_guess_is_not(weir, provider):
    usage = {"input_tokens": 10, "output_tokens": 100}
    done = sse({"type": "image_generation.completed", "usage": usage})
    provider.script(Reply([done]), Reply.json({"data": []}))
    body = {"model": "one/tokens", "prompt": "A river at dawn"}
    streamed = weir.http.post("/v1/images/generations", json=body | {"stream": True})
    assert streamed.content == done and weir.metric("weir_cost_usd_total") == pytest.approx(0.41)
    weir.http.post("/v1/images/generations", json=body)
    assert weir.metric("weir_cost_usd_total") == pytest.approx(0.41)
    assert weir.metric("weir_unpriced_tokens_total") == 4


def test_the_providers_total_and_cost_are_counted(weir, provider):
    for model, usage, tokens, usd in [
        ("tokens", {"prompt_tokens": 10, "total_tokens": 70}, 70, 0.07),
        ("unlisted", {"total_tokens": 70, "cost": 2}, 70, 2),
        ("unlisted", {"search_units": 1, "cost": 2}, 0, 2),
        ("tokens", {"search_units": 1, "cost": 2}, 0, 2),
        ("flat", {"search_units": 1, "cost": 2}, 0, 0.25),
    ]:
        provider.script(Reply.json({"results": [], "usage": usage}))
        answer = weir.http.post("/rerank", json={"model": f"one/{model}", "query": "Hi"})
        call = weir.http.get(f"/admin/calls/{answer.headers['x-request-id']}").json()
        assert (call["input_tokens"], call["cost_usd"]) == (tokens, usd)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'--b\r\nContent-Disposition: form-data; name="model"\r\n\r\none/fl', "no whole"),
        (b"not a form", "no whole"),
        (b'--b\r\nContent-Disposition: form-data; name="a"\r\n\r\n\r\n' * 1002, "1000 parts"),
        (b'--b\r\nContent-Disposition: form-data; name="a"\r\n\r\n1\r\n--b--\r\n', "`model`"),
    ],
    ids=["cut", "other", "many", "no-model"],
)
def test_a_bad_form_is_refused(weir, content, words):
    headers = {"content-type": "multipart/form-data; boundary=b"}
    response = weir.http.post("/v1/audio/translations", content=content, headers=headers)
    assert response.status_code == 400 and words in response.text


@pytest.mark.parametrize("filename", ["", "a.txt"])
def test_a_file_cannot_name_another_model(weir, provider, filename):
    part = '--b\r\nContent-Disposition: form-data; name="model"{}\r\n\r\n{}\r\n'
    form = part.format("", "one/flat") + part.format(f'; filename="{filename}"', "dear") + "--b--"
    headers = {"content-type": "multipart/form-data; boundary=b"}
    provider.script(Reply.json({"text": "Heard."}))
    response = weir.http.post("/v1/audio/transcriptions", content=form, headers=headers)
    assert (response.status_code, provider.requests) == (400, []) and "as a text" in response.text


def test_an_answer_that_waits_for_its_client_counts_as_memory(serve, provider):
    weir = serve({"providers": {"one": route(provider)}, "max_body_memory_bytes": 2**24})
    provider.respond = lambda request: Reply([SOUND * 32], content_type="audio/mpeg")
    body = {"model": "one/m", "input": "Hi"}
    with weir.http.stream("POST", "/v1/audio/speech", json=body) as unread:
        assert weir.http.post("/v1/audio/speech", json=body).status_code == 503
        assert len(unread.read()) == len(SOUND) * 32


def test_a_client_that_does_not_read_holds_up_no_other_answer(serve, provider):
    weir = serve({"providers": {"one": route(provider)}, "max_body_memory_bytes": 48 * 2**20})
    provider.respond = lambda request: Reply([SOUND * 32], content_type="audio/mpeg")
    body = {"model": "one/m", "input": "Hi"}
    with weir.http.stream("POST", "/v1/audio/speech", json=body):
        assert len(weir.http.post("/v1/audio/speech", json=body).content) == len(SOUND) * 32


def test_an_answer_counts_as_memory_while_it_arrives(serve, provider):
    weir = serve({"providers": {"one": route(provider)}, "max_body_memory_bytes": 2**24})
    go_on, body = threading.Event(), {"model": "one/m", "input": "Hi"}
    provider.script(Reply([SOUND * 32, go_on], content_type="audio/mpeg"))
    with ThreadPoolExecutor() as threads, ExitStack() as finish:
        finish.callback(go_on.set)
        speech = threads.submit(weir.http.post, "/v1/audio/speech", json=body)
        eventually(lambda: weir.chat("nowhere/m").status_code == 503)
    assert speech.result().content == SOUND * 32


async def test_many_large_answers_all_arrive_within_half_of_the_memory_and_one_answer():
    budget, config, used = MemoryBudget(), Config(max_body_memory_bytes=2**24), []

    async def receive(mebibytes):
        share = Share(budget, config)
        with share:
            for _ in range(mebibytes):
                await share.take_for_answer(2**20)
                used.append(budget.used_bytes // 2**20)
                await asyncio.sleep(0)

    await asyncio.gather(*[receive(6) for _ in range(20)])
    assert (len(used), budget.used_bytes) == (120, 0)
    assert 8 < max(used) <= 8 + 6


def test_a_large_answer_in_json_arrives_whole_and_can_be_replayed(weir, provider):
    answer = {"data": [{"b64_json": "AbC1" * 2**19}]}
    provider.script(Reply.json(answer))
    body, headers = {"model": "one/flat", "prompt": "A river"}, {"idempotency-key": "k"}
    for _ in range(2):
        assert weir.http.post("/v1/images/generations", json=body, headers=headers).json() == answer
    assert len(provider.requests) == 1


def test_middleware_sees_the_texts(serve, provider):
    weir = serve({"providers": {"one": route(provider)}, "middleware": ["redact"]})
    provider.script(Reply.json({"results": []}))
    secret = "AKIA" + "ABCDEFGH23456789"
    body = {"model": "one/m", "query": secret, "documents": [{"body": secret}, "plain"]}
    weir.http.post("/v1/rerank", json=body)
    masked = "[redacted:aws_key]"
    expected = {"model": "m", "query": masked, "documents": [{"body": masked}, "plain"]}
    assert provider.requests[0].json == expected


@pytest.mark.parametrize(
    "path", ["/v1/batches", "/v1/files/file-1/content", "/v1/realtime/sessions"]
)
def test_what_is_not_served_says_so(weir, path):
    response = weir.http.post(path)
    assert response.status_code == 404 and "does not serve" in response.text


@pytest.mark.parametrize(
    ("path", "fields", "status"),
    [
        ("speech", {"model": "one/tokens"}, 403),
        ("speech", {"model": "one/tokens", "stream_format": "sse"}, 200),
        ("speech", {"model": "one/flat"}, 200),
        ("speech", {"model": "one/by-text"}, 200),
        ("transcriptions", {"model": "one/by-text", "response_format": "srt"}, 403),
        ("transcriptions", {"model": "one/flat", "response_format": "text"}, 200),
        ("transcriptions", {"model": "one/tokens"}, 200),
    ],
)
def test_a_budget_cannot_buy_tokens_that_the_answer_will_not_count(
    serve, provider, path, fields, status
):
    models = [*MODELS, {"id": "by-text", "price": {"input": 60}}]
    weir = serve({"providers": {"one": route(provider, models=models)}}, api_key="the-admin-key")
    key = weir.http.post("/admin/keys", json={"name": "ada", "budget_usd": 5}).json()["secret"]
    provider.script(Reply.json({}))
    sent = {"json": fields} if path == "speech" else {"data": fields, "files": {"file": SOUND}}
    response = weir.http.post(
        f"/v1/audio/{path}", headers={"x-api-key": key, "authorization": ""}, **sent
    )
    assert (response.status_code, len(provider.requests)) == (status, status == 200)


@pytest.mark.parametrize("picture", [SOUND, SOUND * 2], ids=["small", "large"])
def test_an_answer_that_is_no_json_is_replayed_as_it_came(weir, provider, picture):
    provider.script(Reply([picture], content_type="image/png"))
    body, headers = {"model": "one/flat", "prompt": "A river"}, {"idempotency-key": "k"}
    for _ in range(2):
        response = weir.http.post("/v1/images/generations", json=body, headers=headers)
        assert (response.headers["content-type"], response.content) == ("image/png", picture)


def test_the_wait_for_memory_is_not_the_providers_time(serve, provider, monkeypatch):
    async def take_slowly(share, size):
        await asyncio.sleep(1.2)

    monkeypatch.setattr(Share, "take_for_answer", take_slowly)
    patience = {"first_token_timeout_ms": 1000, "retry": {"max_retries": 0}}
    weir = serve({"providers": {"one": route(provider, **patience)}})
    provider.script(
        *[Reply([b"Hi"], content_type="audio/mpeg", ending=e) for e in ("clean", "hang")]
    )
    speak = partial(weir.http.post, "/v1/audio/speech", json={"model": "one/m", "input": "Hi"})
    assert (speak().content, speak().status_code) == (b"Hi", 504)


@pytest.mark.parametrize(
    "sent",
    [
        {"json": {"model": "one/tokens", "response_format": "text"}},
        {"data": {"model": "one/tokens", "response_format": ["json", "text"]}, "files": {"f": b""}},
    ],
)
def test_a_budget_buys_no_plain_transcript_however_it_is_asked_for(serve, provider, sent):
    weir = serve({"providers": {"one": route(provider, models=MODELS)}}, api_key="the-admin-key")
    key = weir.http.post("/admin/keys", json={"name": "ada", "budget_usd": 5}).json()["secret"]
    headers = {"authorization": f"Bearer {key}"}
    assert weir.http.post("/v1/audio/transcriptions", headers=headers, **sent).status_code == 403
