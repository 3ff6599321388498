"""The HTTP path, over real sockets."""

import asyncio
import gc
import gzip
import socket
import threading
import tracemalloc
import zlib
from collections import Counter
from contextlib import aclosing

import httpx
import pycurl
import pytest

from adapters import (
    FailureCode,
    FinishKind,
    LlmError,
    Message,
    RouteSettings,
    TextDelta,
    __version__,
    assemble,
    load_adapter,
)
from adapters.http import transport
from adapters.http.adapter import send_request
from adapters.http.framing import SseFramer
from tests.library.support import call, collect, happens, http_runtime, runtime_with
from tests.support import chat
from tests.support.provider import Reply
from tests.support.weir import free_port

COMMENT = b": keep-alive\n\n"


async def ask(provider, reply, **settings):
    provider.script(reply)
    async with http_runtime(provider.url, **settings) as runtime:
        return await assemble(runtime.stream(call()))


async def test_the_request_has_weirs_headers_and_the_routes(provider, monkeypatch):
    monkeypatch.setenv("ACME_KEY", "sk-first")
    headers = {"X-Team": "blue", "User-Agent": "other"}
    answer = await ask(provider, chat.answer("Hi"), api_key_env="ACME_KEY", headers=headers)
    assert answer.text == "Hi"
    expected = {
        "user-agent": f"weir/{__version__}",
        "accept": "text/event-stream",
        "accept-encoding": "identity",
        "authorization": "Bearer sk-first",
        "x-team": "blue",
    }
    assert expected.items() <= provider.requests[0].headers.items()


async def test_the_key_is_read_for_each_request(provider, monkeypatch):
    provider.respond = lambda request: chat.answer("Hi")
    async with http_runtime(provider.url, api_key_env="ACME_KEY") as runtime:
        keyless = await assemble(runtime.stream(call()))
        for key in ("sk-first", "sk-second"):
            monkeypatch.setenv("ACME_KEY", key)
            await assemble(runtime.stream(call()))
    assert keyless.reason.failure.code == FailureCode.MISSING_CREDENTIAL
    sent = [request.headers["authorization"] for request in provider.requests]
    assert sent == ["Bearer sk-first", "Bearer sk-second"]


async def test_a_query_in_the_base_url_is_kept_and_its_key_is_not_quoted(provider):
    provider.script(Reply.error(404, "No /v1/chat/completions?api-key=hunter2hunter2"))
    async with http_runtime(f"{provider.url}/v1/?api-key=hunter2hunter2") as runtime:
        answer = await assemble(runtime.stream(call()))
    assert provider.requests[0].path == "/v1/chat/completions?api-key=hunter2hunter2"
    assert answer.reason.failure.message.startswith("No /v1/chat/completions?api-key=[redacted]. ")


async def test_comments_reset_the_idle_timer(provider):
    reply = chat.answer(*[COMMENT, 0.05] * 16, "Hi")
    assert (await ask(provider, reply, stream_idle_timeout_ms=600)).text == "Hi"


async def test_comments_do_not_reset_the_first_token_timer(provider):
    reply = chat.answer(*[COMMENT, 0.02] * 500, "Hi")
    failure = (await ask(provider, reply, first_token_timeout_ms=300)).reason.failure
    assert failure.code == FailureCode.TIMEOUT
    assert "first_token_timeout_ms" in failure.message
    assert await happens(provider.requests[0].abandoned)


async def test_comments_after_the_first_token_do_not_keep_a_call_for_ever(provider):
    reply = chat.answer("Hi", *[COMMENT, 0.02] * 500, "there")
    answer = await ask(provider, reply, first_token_timeout_ms=500, stream_idle_timeout_ms=400)
    assert answer.reason.failure.code == FailureCode.TIMEOUT
    assert "No more output came within 500 ms" in answer.reason.failure.message
    assert await happens(provider.requests[0].abandoned)


async def test_a_short_first_token_timeout_does_not_cut_a_pause_in_mid_answer(provider):
    reply = chat.answer("One", 0.7, "Two")
    assert (await ask(provider, reply, first_token_timeout_ms=500)).text == "OneTwo"


class Sink:
    def __init__(self):
        self.full = False
        self.texts, self.tasks = [], []
        self.has_room = asyncio.Event()

    def send(self, chunk):
        if type(chunk) is TextDelta:
            self.texts.append(chunk.text)
            self.tasks.append(asyncio.current_task())

    async def drain(self):
        await self.has_room.wait()


async def test_a_delta_reaches_the_sink_without_a_task(provider):
    go_on, sink = threading.Event(), Sink()
    provider.script(chat.answer("One", go_on, "Two"))
    async with http_runtime(provider.url) as runtime:
        running = asyncio.create_task(runtime.prepare(call()).run(sink))
        while not sink.texts:
            await asyncio.sleep(0.01)
        go_on.set()
        assert (await running).reason.kind == FinishKind.STOP
    assert (sink.texts, sink.tasks[1]) == (["One", "Two"], None)


async def test_a_full_sink_stops_the_reading_and_is_no_timeout(provider):
    pieces, sink = [f"{number:1000}" for number in range(500)], Sink()
    provider.script(chat.answer(*pieces))
    sink.full = True
    limits = {"first_token_timeout_ms": 400, "stream_idle_timeout_ms": 400}
    async with http_runtime(provider.url, **limits) as runtime:
        running = asyncio.create_task(runtime.prepare(call()).run(sink))
        await asyncio.sleep(0.6)
        assert len(sink.texts) < 100
        sink.full = False
        sink.has_room.set()
        assert (await running).reason.kind == FinishKind.STOP
    assert sink.texts == pieces


async def test_an_error_of_the_sink_stays_raised_and_closes_the_connection(provider):
    class Failing(Sink):
        def send(self, chunk):
            if chunk == TextDelta(0, "Two"):
                raise KeyError("of the sink")

    provider.script(chat.cut("One", 0.05, "Two", ending="hang"))
    async with http_runtime(provider.url) as runtime:
        with pytest.raises(KeyError):
            await runtime.prepare(call()).run(Failing())
        assert await happens(provider.requests[0].abandoned)


async def test_a_subclass_may_wrap_the_stream(provider):
    class Shouting(type(load_adapter("openai-compatible", {"base_url": provider.url}))):
        async def stream(self, options):
            async for chunk in super().stream(options):
                yield TextDelta(0, chunk.text.upper()) if type(chunk) is TextDelta else chunk

    provider.script(chat.answer("One", 0.02, "Two"))
    adapter, sink = Shouting(Shouting.settings_type(base_url=provider.url)), Sink()
    async with runtime_with(adapter) as runtime:
        assert (await runtime.prepare(call()).run(sink)).reason.kind == FinishKind.STOP
    assert sink.texts == ["ONE", "TWO"]


async def test_silence_in_mid_answer_is_a_timeout(provider):
    reply = chat.cut("Hi", ending="hang")
    failure = (await ask(provider, reply, stream_idle_timeout_ms=300)).reason.failure
    assert failure.code == FailureCode.TIMEOUT
    assert "stream_idle_timeout_ms" in failure.message
    assert await happens(provider.requests[0].abandoned)


async def test_a_slow_consumer_is_not_a_silent_provider(provider):
    go_on = threading.Event()
    provider.script(chat.answer("One", go_on, "Two"))
    async with http_runtime(provider.url, stream_idle_timeout_ms=400) as runtime:
        chunks = runtime.stream(call())
        await anext(chunks)
        await asyncio.sleep(0.6)
        go_on.set()
        assert (await assemble(chunks)).text == "OneTwo"


@pytest.mark.parametrize("end_is_late", [False, True])
async def test_the_connection_is_reused_after_done(provider, end_is_late):
    body_may_end = threading.Event()
    provider.script(Reply([*chat.answer("One").parts, body_may_end]), chat.answer("Two"))
    if not end_is_late:
        body_may_end.set()
    async with http_runtime(provider.url) as runtime:
        assert (await assemble(runtime.stream(call()))).text == "One"
        body_may_end.set()
        await asyncio.sleep(0.3)
        assert (await assemble(runtime.stream(call()))).text == "Two"
    assert [request.connection for request in provider.requests] == [1, 1]


async def test_a_body_that_never_ends_after_done_is_given_up(provider):
    provider.script(Reply(chat.answer("Hi").parts, ending="hang"))
    async with http_runtime(provider.url) as runtime:
        assert (await assemble(runtime.stream(call()))).reason.kind == FinishKind.STOP
        assert await happens(provider.requests[0].abandoned, 10)


async def test_the_connection_closes_when_the_consumer_stops(provider):
    provider.script(chat.cut("Hi", ending="hang"))
    async with http_runtime(provider.url) as runtime:
        async with aclosing(runtime.stream(call())) as chunks:
            await anext(chunks)
        assert await happens(provider.requests[0].abandoned)


@pytest.mark.parametrize("sent", [[], ["Hi"]], ids=["before-output", "in-mid-answer"])
async def test_the_connection_closes_when_the_consumer_is_cancelled(provider, sent):
    arrived = threading.Event()
    provider.respond = lambda request: arrived.set() or chat.cut(*sent, ending="hang")
    async with http_runtime(provider.url) as runtime:
        reading = asyncio.create_task(collect(runtime.stream(call())))
        assert await happens(arrived)
        await asyncio.sleep(0.05)
        reading.cancel()
        with pytest.raises(asyncio.CancelledError):
            await reading
        assert await happens(provider.requests[0].abandoned)


@pytest.mark.parametrize(
    ("rest", "kind"),
    [
        pytest.param([chat.usage()], FinishKind.ERROR, id="usage-then-break"),
        pytest.param(chat.answer().parts, FinishKind.STOP, id="done-then-break"),
    ],
)
async def test_what_came_before_a_break_is_read_by_a_slow_consumer(provider, rest, kind):
    go_on = threading.Event()
    provider.script(chat.cut("One", go_on, "Two", *rest))
    async with http_runtime(provider.url) as runtime:
        chunks = runtime.stream(call())
        await anext(chunks)
        go_on.set()
        await asyncio.sleep(0.2)
        *later, finish = await collect(chunks)
    assert TextDelta(0, "Two") in later
    assert any(getattr(chunk, "usage", None) for chunk in later)
    assert finish.reason.kind == kind


@pytest.mark.parametrize(
    ("reply", "code", "words"),
    [
        (chat.cut("Hi"), FailureCode.TRANSPORT, "broke"),
        (chat.cut("Hi", ending="clean"), FailureCode.STREAM_CLOSED, "before the answer"),
        (Reply([b"<html>Welcome</html>"]), FailureCode.MALFORMED_RESPONSE, "base_url"),
        (Reply.json({"choices": []}), FailureCode.MALFORMED_RESPONSE, "base_url"),
        (Reply.error(200, "Out of order."), FailureCode.SERVER, "Out of order."),
        (Reply([b"<h1>Bad gateway</h1>"], 502), FailureCode.SERVER, "502"),
        (Reply([b'{"error'], 429, ending="cut"), FailureCode.RATE_LIMIT, "429"),
        (Reply([b"x" * 2**21], 500), FailureCode.SERVER, "500"),
        (Reply([], 503, ending="hang"), FailureCode.SERVER, "503"),
        (Reply([b"zip"], headers={"content-encoding": "gzip"}), FailureCode.TRANSPORT, "failed"),
    ],
)
async def test_a_bad_response_is_a_failure(provider, reply, code, words):
    failure = (await ask(provider, reply)).reason.failure
    assert failure.code == code
    assert words in failure.message


async def test_a_provider_that_is_down_is_a_transport_failure():
    async with http_runtime(f"http://127.0.0.1:{free_port()}") as runtime:
        failure = (await assemble(runtime.stream(call()))).reason.failure
    assert (failure.code, failure.permanent) == (FailureCode.TRANSPORT, False)


@pytest.mark.parametrize("status", [301, 302, 307, 308])
async def test_a_redirect_is_not_followed(provider, status):
    reply = Reply([b"Moved"], status, {"location": f"{provider.url}/elsewhere"})
    failure = (await ask(provider, reply, headers={"x-api-key": "sk-secret"})).reason.failure
    assert "redirect" in failure.message
    assert "base_url" in failure.message
    assert len(provider.requests) == 1


async def test_a_cookie_is_not_sent_back(provider):
    first = chat.answer("Hi")
    first.headers = {"set-cookie": "caller=1; " + "x" * 10_000}
    provider.script(first, chat.answer("Hi"))
    async with http_runtime(provider.url) as runtime:
        answers = [await assemble(runtime.stream(call())) for _ in range(2)]
    assert [answer.text for answer in answers] == ["Hi", "Hi"]
    assert "cookie" not in provider.requests[1].headers


async def test_a_server_that_compresses_anyway_still_streams(provider):
    packer, go_on = zlib.compressobj(wbits=31), threading.Event()
    first, *rest = [
        packer.compress(part) + packer.flush(zlib.Z_SYNC_FLUSH)
        for part in chat.answer("One", "Two" * 200_000).parts
    ]
    parts = [first, go_on, *rest, packer.flush()]
    provider.script(Reply(parts, headers={"content-encoding": "gzip"}))
    async with http_runtime(provider.url) as runtime:
        chunks = runtime.stream(call())
        await anext(chunks)
        go_on.set()
        assert (await assemble(chunks)).text == "One" + "Two" * 200_000


async def test_many_streams_are_open_at_once(provider):
    count, all_arrived = 250, threading.Event()

    def respond(request):
        if len(provider.requests) == count:
            all_arrived.set()
        return chat.answer(all_arrived, request.json["model"])

    provider.respond = respond
    async with http_runtime(provider.url) as runtime, asyncio.timeout(30):
        streams = [assemble(runtime.stream(call(model=str(n)))) for n in range(count)]
        answers = await asyncio.gather(*streams)
    assert [answer.text for answer in answers] == [str(n) for n in range(count)]


@pytest.mark.parametrize("reply", [chat.answer("Hi"), Reply.error(500), chat.cut("Hi")])
async def test_a_large_prompt_arrives_and_is_freed_without_a_collection(provider, reply):
    prompt = "x" * 4_000_000
    provider.respond = lambda request: reply
    async with http_runtime(provider.url) as runtime:
        gc.disable()
        tracemalloc.start()
        try:
            await assemble(runtime.stream(call(messages=[Message.of("user", prompt)])))
            received = provider.requests[0]
            assert received.json["messages"][0]["content"] == prompt
            received.body = b""
            await asyncio.sleep(0.05)
            held, _ = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
            gc.enable()
    assert held < len(prompt)


async def test_plain_requests_share_the_error_handling(provider):
    provider.script(Reply.json({"data": [{"id": "m1"}]}), Reply.error(401), Reply([b"{"]))
    async with http_runtime(provider.url) as runtime:
        assert [model.id for model in await runtime.list_models("main")] == ["m1"]
        for code in (FailureCode.AUTH, FailureCode.MALFORMED_RESPONSE):
            with pytest.raises(LlmError) as raised:
                await runtime.list_models("main")
            assert raised.value.failure.code == code
    assert provider.requests[0].method == "GET"


async def test_a_reused_handle_keeps_nothing_of_its_last_request(provider):
    provider.script(*[chat.answer("Hi"), Reply.json({"data": []})] * 2)
    async with http_runtime(provider.url) as runtime:
        for _ in range(2):
            assert (await assemble(runtime.stream(call()))).text == "Hi"
            assert await runtime.list_models("main") == []
    sent = [(one.method, "content-length" in one.headers) for one in provider.requests]
    assert sent == [("POST", True), ("GET", False)] * 2


async def test_one_runtime_ending_does_not_cut_anothers_stream(provider):
    go_on = threading.Event()
    provider.script(chat.answer("One", go_on, "Two"))
    async with http_runtime(provider.url) as runtime:
        chunks = runtime.stream(call())
        await anext(chunks)
        async with http_runtime(provider.url):
            pass
        go_on.set()
        assert (await assemble(chunks)).text == "OneTwo"


async def test_a_prompt_is_not_sent_again_when_a_kept_connection_breaks():
    prompts = []

    async def answer_only_the_first(reader, writer):
        body = b"".join(chat.answer("One").parts)
        prompts.append(await reader.readuntil(b'"stream"'))
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body))
        prompts.append(await reader.readuntil(b'"stream"'))
        writer.close()

    async with await asyncio.start_server(answer_only_the_first, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        async with http_runtime(f"http://127.0.0.1:{port}") as runtime:
            first, second = [await assemble(runtime.stream(call())) for _ in range(2)]
    assert first.text == "One"
    assert second.reason.failure.code == FailureCode.TRANSPORT
    assert len(prompts) == 2


async def test_a_flood_is_decoded_a_little_in_each_turn_of_the_loop(provider, monkeypatch):
    turn, bytes_in_turn = 0, Counter()
    feed = SseFramer.feed

    def counted(framer, data):
        bytes_in_turn[turn] += len(data)
        return feed(framer, data)

    monkeypatch.setattr(SseFramer, "feed", counted)
    flood = gzip.compress(b"".join([b": " + b"x" * 4_000_000 + b"\n\n", *chat.answer("Hi").parts]))
    asking = asyncio.create_task(
        ask(provider, Reply([flood], headers={"content-encoding": "gzip"}))
    )
    while not asking.done():
        turn += 1
        await asyncio.sleep(0)
    assert asking.result().text == "Hi"
    assert max(bytes_in_turn.values()) < 256 * 1024


async def test_a_line_break_cannot_add_a_header(provider):
    request = httpx.Request("GET", provider.url, headers={"x-key": "a\r\nx-admin: yes"})
    async with http_runtime(provider.url):
        with pytest.raises(LlmError, match="line break"):
            await send_request(request, RouteSettings())
    assert not provider.requests


def test_a_loop_that_cannot_watch_sockets_is_served(provider):
    class LikeWindows(asyncio.SelectorEventLoop):
        def refuse(self, *arguments):
            raise NotImplementedError

        add_reader = add_writer = remove_reader = remove_writer = refuse

    with asyncio.Runner(loop_factory=LikeWindows) as runner:
        assert runner.run(ask(provider, chat.answer("One", 0.05, "Two"))).text == "OneTwo"


async def test_a_connection_times_out_while_other_calls_come_and_go(provider, monkeypatch):
    """Each of them moves libcurl's one timer."""
    monkeypatch.setitem(transport._EVERY_REQUEST, pycurl.CONNECTTIMEOUT, 1)
    provider.respond = lambda request: chat.answer("Hi")
    with socket.create_server(("127.0.0.1", 0)) as mute:
        # It never answers the handshake.
        url = f"https://127.0.0.1:{mute.getsockname()[1]}"
        async with http_runtime(url) as stuck, http_runtime(provider.url) as working:
            waiting = asyncio.create_task(assemble(stuck.stream(call())))
            for _ in range(5):
                assert (await assemble(working.stream(call()))).text == "Hi"
                await asyncio.sleep(0.05)
            failure = (await asyncio.wait_for(waiting, 30)).reason.failure
    assert failure.code == FailureCode.TRANSPORT
    assert "timed out" in failure.message.lower() or "timeout" in failure.message.lower()
