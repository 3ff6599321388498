"""The library's middleware, loaded into the service."""

import asyncio
import threading

import pytest
from msgspec.structs import replace

from adapters import (
    BlockEnd,
    FailureCode,
    Finish,
    FinishKind,
    FinishReason,
    LlmError,
    Message,
    ReasoningBlock,
    ReplayState,
    TextBlock,
    TextDelta,
    UnknownFields,
    Usage,
    UsageChunk,
    assemble,
)
from app.config.loading import build_route_table
from app.config.problems import SetupError
from tests.support import chat
from tests.support.inprocess import SCRIPTED
from tests.support.provider import Reply
from tests.support.streams import block_stream, fails, says
from tests.support.weir import events, eventually, route

SEEN = []
MESSAGES = [{"role": "user", "content": "A heron"}]
REQUESTS = {
    "/v1/chat/completions": {"messages": MESSAGES, "stream": True},
    "/v1/responses": {"input": "A heron"},
    "/v1/messages": {"messages": MESSAGES, "max_tokens": 9},
    "/v1/messages/count_tokens": {"messages": MESSAGES},
    "/v1/responses/compact": {"input": "A heron"},
    "/v1/completions": {"prompt": "Fine", "suffix": "A heron"},
    "/v1/rerank": {"query": "Fine", "documents": [{"title": "A heron"}]},
    "/v1/embeddings": {"input": ["Fine", "A heron"]},
}


async def no_herons(options, proceed):
    if any("heron" in message.text for message in options.messages):
        raise LlmError.of(FailureCode.BLOCKED, "No herons.")
    async for chunk in proceed(options):
        yield chunk


async def shout(options, proceed):
    SEEN.append(options.caller)
    async for chunk in proceed(options):
        if isinstance(chunk, TextDelta):
            chunk = replace(chunk, text=chunk.text.upper())
        elif isinstance(chunk, BlockEnd) and isinstance(chunk.block, TextBlock):
            chunk = replace(chunk, block=TextBlock(chunk.block.text.upper()))
        yield chunk


async def reroute(options, proceed):
    async for chunk in proceed(replace(options, model="two/other")):
        yield chunk


async def canned(options, proceed):
    for chunk in says("Canned.", usage=None):
        yield chunk


async def stands_in(options, proceed):
    async for _ in proceed(options):
        pass
    async for chunk in canned(options, proceed):
        yield chunk


async def collected(chunks):
    return [chunk async for chunk in chunks]


async def holds_back(options, proceed):
    for chunk in await collected(proceed(options)):
        yield chunk


async def asks_a_judge(options, proceed):
    verdict = assemble(proceed(replace(options, model="two/judge")))
    chunks, _ = await asyncio.gather(collected(proceed(options)), verdict)
    for chunk in chunks:
        yield chunk


async def adds_a_notice(options, proceed):
    for chunk in block_stream(0, TextBlock("Notice. ")):
        yield chunk
    async for chunk in proceed(options):
        yield replace(chunk, index=chunk.index + 1) if hasattr(chunk, "index") else chunk


async def always_stops(options, proceed):
    async for chunk in proceed(options):
        yield Finish(FinishReason(FinishKind.STOP)) if isinstance(chunk, Finish) else chunk


async def breaks_late(options, proceed):
    async for chunk in proceed(options):
        yield chunk
        if isinstance(chunk, TextDelta):
            raise KeyError("a secret")


async def breaks_at_once(options, proceed):
    raise KeyError("a secret")
    yield


async def awaits_a_cancelled_task(options, proceed):
    task = asyncio.create_task(asyncio.sleep(60))
    task.cancel()
    yield await task


async def hangs(options, proceed):
    yield await asyncio.Future()


async def instructs(options, proceed):
    messages = [Message.of("system", "Be kind."), *options.messages]
    async for chunk in proceed(replace(options, messages=messages)):
        yield chunk


async def keeps_the_last_turn(options, proceed):
    async for chunk in proceed(replace(options, messages=options.messages[-1:])):
        yield chunk


async def asks_in_the_background(options, proceed):
    async def ask_again(ended):
        await ended.wait()
        SEEN.extend(await collected(proceed(options)))

    ended = asyncio.Event()
    SEEN.append(asyncio.create_task(ask_again(ended)))
    async for chunk in proceed(options):
        yield chunk
    asyncio.get_running_loop().call_later(0.01, ended.set)


async def leaves_a_call_running(options, proceed):
    async for chunk in canned(options, proceed):
        yield chunk
    SEEN.append(asyncio.create_task(collected(proceed(options))))
    await asyncio.to_thread(SEEN[0].wait, 5)


async def stops_early(options, proceed):
    yield await anext(proceed(options))


async def no_generator(options, proceed):
    pass


def with_middleware(serve, name, **routes):
    name = name if name == "redact" else f"{__name__}:{name}"
    providers = {"one": SCRIPTED, "two": SCRIPTED} | routes
    return serve({"providers": providers, "middleware": [name]})


def texts(response, field="content"):
    """By choice."""
    joined = {}
    for event in events(response):
        for choice in event.get("choices", []) if event != "[DONE]" else []:
            piece = choice["delta"].get(field, "")
            joined[choice["index"]] = joined.get(choice["index"], "") + piece
    return list(joined.values())


def test_it_can_refuse_on_every_api(serve):
    weir = with_middleware(serve, "no_herons")
    for path, body in REQUESTS.items():
        response = weir.http.post(path, json={"model": "one/m", **body})
        assert (response.status_code, response.json()["error"]["failure"]) == (400, "BLOCKED"), path
    assert weir.adapter("one").calls == []
    assert weir.metric("weir_failures_total", code="BLOCKED") == 7


@pytest.mark.parametrize(
    ("path", "adapter", "name"),
    [
        ("/v1/chat/completions", "openai-responses", "instructions"),
        ("/v1/chat/completions", "openai-responses", "previous_response_id"),
        ("/v1/responses", "openai-compatible", "n"),
    ],
)
def test_a_field_of_another_api_adds_nothing_behind_its_back(serve, provider, path, adapter, name):
    provider.script(Reply.error(400))
    weir = with_middleware(serve, "no_herons", up=route(provider, adapter=adapter))
    said = {"input": "Hi"} if name == "n" else {"messages": [{"role": "user", "content": "Hi"}]}
    weir.http.post(path, json={"model": "up/m", name: "A heron", **said})
    assert name not in provider.requests[0].json


@pytest.mark.parametrize("stream", [False, True])
def test_it_runs_once_whatever_the_retries_and_changes_every_choice(serve, stream):
    weir = with_middleware(serve, "shout")
    SEEN.clear()
    cut = [*says(ReasoningBlock("Lost."))[:2], fails()]
    weir.adapter("one").script(cut, says("same"), says("same"))
    response = weir.chat("one/m", n=2, stream=stream)
    if stream:
        assert texts(response) == ["SAME", "SAME"]
    else:
        messages = [choice["message"] for choice in response.json()["choices"]]
        assert messages == [{"role": "assistant", "content": "SAME", "refusal": None}] * 2
    assert [(caller.key, caller.team) for caller in SEEN] == [("(anonymous)", None)]
    assert weir.metric("weir_attempts_total") == 3


def test_it_can_choose_another_model(serve):
    weir = with_middleware(serve, "reroute")
    assert weir.chat("one/m").json()["model"] == "two/other"
    assert weir.metric("weir_requests_total", provider="two", outcome="ok") == 1


def test_it_can_answer_by_itself(serve):
    weir = with_middleware(serve, "canned")
    answer = weir.chat("one/m").json()
    assert (answer["choices"][0]["message"]["content"], answer["usage"]["total_tokens"]) == (
        "Canned.",
        0,
    )
    assert texts(weir.chat("one/m", stream=True)) == ["Canned."]
    assert texts(weir.chat("one/m", stream=True, n=2)) == ["Canned."] * 2


@pytest.mark.parametrize("name", ["breaks_late", "stops_early"])
def test_if_it_breaks_the_call_fails_and_is_still_counted(serve, provider, name):
    weir = with_middleware(serve, name, one=route(provider))
    provider.script(chat.cut("Half an answer", ending="hang"))
    response = weir.chat("one/m", stream=True)
    assert '"failure":"SERVER"' in response.text
    assert "[DONE]" not in response.text and "a secret" not in response.text
    assert weir.metric("weir_tokens_total", kind="output") == 4
    assert provider.requests[0].abandoned.wait(5)


@pytest.mark.parametrize("name", ["breaks_at_once", "awaits_a_cancelled_task"])
def test_whatever_it_raises_is_a_failure_on_every_api(serve, name):
    weir = with_middleware(serve, name)
    for path, body in REQUESTS.items():
        response = weir.http.post(path, json={"model": "one/m", **body})
        assert (response.status_code, response.json()["error"]["failure"]) == (502, "SERVER"), path
        assert "middleware" in response.text and "a secret" not in response.text


@pytest.mark.parametrize("path", ["/v1/responses", "/v1/rerank"])
def test_it_cannot_ask_once_the_call_is_on_record(serve, provider, path):
    weir = with_middleware(serve, "asks_in_the_background", one=route(provider))
    provider.respond = lambda sent: Reply.json({}) if "query" in sent.json else chat.answer("Hi")
    SEEN.clear()
    assert weir.http.post(path, json={"model": "one/m", **REQUESTS[path]}).status_code == 200
    eventually(SEEN[0].done)
    assert (SEEN[-1].reason.failure.code, len(provider.requests)) == (FailureCode.ABORTED, 1)


def test_a_call_that_it_leaves_running_is_stopped(serve, provider):
    weir = with_middleware(serve, "leaves_a_call_running", one=route(provider))
    SEEN[:] = [asked := threading.Event()]
    provider.respond = lambda _: asked.set() or chat.cut("Half an answer", ending="hang")
    weir.chat("one/m")
    assert weir.metric("weir_attempts_total", code="ABORTED") == 1
    assert provider.requests[0].abandoned.wait(5)


def test_a_count_does_not_wait_for_it_forever(serve, monkeypatch):
    monkeypatch.setattr("app.api.count._PATIENCE_S", 0.01)
    body = {"model": "one/m", "messages": MESSAGES}
    response = with_middleware(serve, "hangs").http.post("/v1/messages/count_tokens", json=body)
    assert response.json()["error"]["failure"] == "TIMEOUT"


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/embeddings", {"input": ["One"]}),
        ("/v1/embeddings", {"input": [[1, 2]]}),
        ("/v1/rerank", {"query": "Which?", "documents": ["One", "Two"]}),
    ],
)
def test_its_system_prompt_takes_no_texts_place(serve, provider, path, body):
    weir = with_middleware(serve, "instructs", one=route(provider))
    provider.script(Reply.json({"data": [{"embedding": [0.5]}]}))
    response = weir.http.post(path, json={"model": "one/m", **body})
    assert provider.requests[0].json.items() >= body.items()
    assert response.headers["x-weir-dropped"] == "middleware.messages"


@pytest.mark.parametrize("path", ["/v1/embeddings", "/v1/rerank"])
def test_it_cannot_remove_a_text_that_has_a_result_of_its_own(serve, provider, path):
    weir = with_middleware(serve, "keeps_the_last_turn", one=route(provider))
    response = weir.http.post(path, json={"model": "one/m", **REQUESTS[path]})
    assert (response.status_code, provider.requests) == (502, [])


def test_a_providers_failure_keeps_its_status(serve, provider):
    weir = with_middleware(serve, "shout", one=route(provider))
    provider.script(Reply.error(429, headers={"retry-after": "900"}))
    response = weir.chat("one/m", stream=True)
    assert (response.status_code, response.headers["retry-after"]) == (429, "900")


def test_redact_masks_the_inputs_of_embeddings_too(serve, provider):
    weir = with_middleware(serve, "redact", one=route(provider))
    provider.script(Reply.json({"data": [{"embedding": [0.5]}]}))
    body = {"model": "one/m", "input": "id AKIA" + "ABCDEFGH23456789"}
    response = weir.http.post("/v1/embeddings", json=body | {"instruction": body["input"]})
    assert provider.requests[0].json["instruction"] == "id [redacted:aws_key]"
    assert provider.requests[0].json["input"] == ["id [redacted:aws_key]"]
    assert response.headers["x-weir-dropped"] == "redact.aws_key"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("redakt", "or one of: redact"),
        ("no.such:thing", "cannot be loaded"),
        (f"{__name__}:no_generator", "must be an async generator"),
    ],
)
def test_a_name_that_cannot_be_loaded_stops_the_start(name, words):
    with pytest.raises(SetupError, match=words):
        build_route_table({"middleware": [name]})


@pytest.mark.parametrize("stream", [False, True])
def test_an_answer_from_the_cache_passes_through_it_whole(serve, stream):
    weir = with_middleware(serve, "shout")
    for result in ("miss", "hit"):
        response = weir.chat("one/m", headers={"x-weir-cache-ttl": "60"}, stream=stream)
        assert (response.headers["x-weir-cache"], "HELLO" in response.text) == (result, True)


def test_a_continued_answer_names_the_target_that_wrote_each_part(serve, provider):
    once = route(provider, adapter="deepseek", retry={"max_retries": 0})
    routes, aliases = (
        {"one": once, "two": route(provider, "deepseek")},
        {"both": ["one/m", "two/m"]},
    )
    weir = serve({"providers": routes, "aliases": aliases, "middleware": ["redact"]})
    provider.script(chat.cut("Ice"), chat.answer(" floats."))
    sent = events(weir.chat("both", headers={"x-weir-continuation": "prefix"}, stream=True))
    assert (sent[0]["model"], sent[-2]["model"]) == ("one/m", "two/m")


def test_what_the_provider_says_before_its_output_reaches_the_client(serve):
    weir = with_middleware(serve, "redact")
    early = UsageChunk(Usage(3, 0), unknown=UnknownFields("messages", answer={"early": 1}))
    weir.adapter("one").script([early, *says("Hi", usage=None)])
    body = {"model": "one/m", "stream": True, **REQUESTS["/v1/messages"]}
    assert events(weir.http.post("/v1/messages", json=body))[0]["message"]["early"] == 1


def test_it_can_answer_in_place_of_a_failure(serve):
    weir = with_middleware(serve, "stands_in")
    weir.adapter("one").script([fails(FailureCode.INVALID_REQUEST, "No.", status=400)])
    answer = weir.chat("one/m").json()
    assert answer["choices"][0]["message"]["content"] == "Canned."
    assert answer["usage"]["total_tokens"] == 0


LOST_THOUGHT = [*says(ReasoningBlock("Lost."))[:2], fails()]


@pytest.mark.parametrize("stream", [False, True])
def test_it_can_ask_a_second_model_at_the_same_time(serve, stream):
    weir = with_middleware(serve, "asks_a_judge")
    weir.adapter("two").script(says("Harmless.", usage=Usage(1, 2)))
    response = weir.chat("one/m", stream=stream)
    if stream:
        assert (texts(response), events(response)[-2]["weir"]["model"]) == (["Hello"], "one/m")
    else:
        answer = response.json()
        assert answer["choices"][0]["message"]["content"] == "Hello"
        assert (answer["model"], answer["usage"]["completion_tokens"]) == ("one/m", 30)
    assert weir.metric("weir_tokens_total", kind="output") == 32


def test_a_failure_is_not_booked_to_the_second_model(serve):
    weir = with_middleware(serve, "asks_a_judge")
    weir.adapter("one").script([fails(FailureCode.INVALID_REQUEST, "No.", status=400)])
    assert weir.chat("one/m").headers["x-weir-provider"] == "one"
    assert weir.metric("weir_requests_total", provider="one", outcome="error") == 1


def test_the_vectors_are_those_whose_finish_it_passes_on(serve, provider):
    weir = with_middleware(serve, "asks_a_judge", one=route(provider), two=route(provider))
    provider.respond = lambda sent: Reply.json({"data": [{"embedding": [len(sent.json["model"])]}]})
    answer = weir.http.post("/v1/embeddings", json={"model": "one/m", "input": "Hi"}).json()
    assert (answer["model"], answer["data"][0]["embedding"]) == ("one/m", [1])


def test_a_retry_takes_nothing_away_that_it_has_said(serve):
    weir = with_middleware(serve, "adds_a_notice")
    weir.adapter("one").script(LOST_THOUGHT, says("Hi"), LOST_THOUGHT, says("Hi"))
    message = weir.chat("one/m").json()["choices"][0]["message"]
    assert message == {"role": "assistant", "content": "Notice. Hi", "refusal": None}
    held = weir.chat("one/m", stream=True, headers={"x-weir-hold": "answer"})
    assert texts(held) == ["Notice. Hi"]


def test_a_changed_finish_does_not_complete_another_choice(serve):
    weir = with_middleware(serve, "always_stops")
    weir.adapter("one").script(*[says("Cu", kind=FinishKind.MAX_TOKENS)] * 2)
    choices = weir.chat("one/m", n=2).json()["choices"]
    assert [choice["finish_reason"] for choice in choices] == ["stop", "length"]


def test_signed_thoughts_keep_their_order(serve):
    weir = with_middleware(serve, "redact")
    sealed = block_stream(0, ReasoningBlock(""), state=ReplayState("acme", encrypted="c2VhbGVk"))
    rest = says("unused", ReasoningBlock("Plain."), "Hi")[3:]
    weir.adapter("one").script(sealed + rest)
    sent = events(weir.http.post("/v1/stream", json={"model": "one/m", "messages": MESSAGES}))
    ended = {event["index"]: event["block"]["text"] for event in sent if "block" in event}
    assert ended == {0: "", 1: "Plain.", 2: "Hi"}


@pytest.mark.parametrize("last", [says("Hi"), says(kind=FinishKind.MAX_TOKENS)])
def test_chunks_that_it_held_back_are_told_as_their_own_attempts(serve, last):
    weir = with_middleware(serve, "holds_back")
    weir.adapter("one").script(LOST_THOUGHT, last)
    body, headers = {"model": "one/m", "messages": MESSAGES}, {"x-weir-events": "attempts"}
    sent = events(weir.http.post("/v1/stream", json=body, headers=headers))
    told = [(event["type"], event["attempt"]) for event in sent if "attempt" in event]
    assert told[4:] == [("attempt-output", 1), ("attempt-discard", 1), ("attempt-output", 2)]
