"""Clients that leave or stall, and the limits that keep memory level."""

import gc
import json
import re
import socket
import sys
import time
import weakref
from contextlib import contextmanager

import pytest

from app.meter.metrics import MAX_UNLISTED_MODELS
from app.server.protocol import HttpProtocol
from tests.support import chat
from tests.support.inprocess import SCRIPTED
from tests.support.provider import Reply
from tests.support.streams import says
from tests.support.weir import eventually, route


@contextmanager
def client_that_never_reads(weir, requests=1, **fields):
    body = json.dumps({"model": "one/m", "messages": [{"role": "user", "content": "Hi"}], **fields})
    head = f"POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(body)}"
    with socket.create_connection(("127.0.0.1", weir.port)) as connection:
        connection.sendall(f"{head}\r\n\r\n{body}".encode() * requests)
        yield connection


def has_output(running):
    return any(attempt.first_output for attempt in list(running._latest.values()))


@pytest.fixture(params=[HttpProtocol, "httptools"], ids=["weir-serve", "plain-uvicorn"])
def weir(request, serve, provider):
    patient = {"initial_delay_ms": 60_000, "max_delay_ms": 60_000}
    config = {"providers": {"one": route(provider, retry=patient)}, "max_calls_in_flight": 2}
    return serve(config, protocol=request.param)


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_at_any_stage_ends_the_call(weir, provider, stream):
    provider.script(Reply(ending="hang"), Reply.error(500), chat.cut("word" * 25, ending="hang"))
    stages = [
        lambda: provider.requests,
        lambda: weir.metric("weir_attempts_total", code="SERVER"),
        lambda: any(map(has_output, list(weir.gateway.pipeline.in_flight))),
    ]
    for number, is_reached in enumerate(stages, 1):
        with client_that_never_reads(weir, stream=stream):
            eventually(is_reached)
        eventually(lambda n=number: weir.metric("weir_requests_total", outcome="aborted") == n)
    before_output, _, in_mid_answer = provider.requests
    assert before_output.abandoned.wait(5) and in_mid_answer.abandoned.wait(5)
    assert weir.metric("weir_tokens_total", kind="output", source="estimated") == 25
    assert weir.metric("weir_streams_in_flight") == 0


def test_a_client_that_leaves_with_a_request_in_line_logs_no_error(serve, provider, caplog):
    weir = serve({"providers": {"one": route(provider)}}, protocol=HttpProtocol)
    provider.script(Reply(ending="hang"))
    with client_that_never_reads(weir, requests=2):
        eventually(lambda: provider.requests)
    eventually(lambda: weir.metric("weir_requests_total", outcome="aborted"))
    assert len(provider.requests) == 1
    assert not [record for record in caplog.records if record.exc_info]


def test_a_client_that_does_not_read_leaves_no_error_at_shutdown(make_weir, provider):
    weir = make_weir({"providers": {"one": route(provider)}, "drain_ms": 0})
    hasty = "import app.shutdown, app.cli.main as cli; app.shutdown._FAREWELL_S = 0.2; cli.main()"
    weir.launch([sys.executable, "-c", hasty, "serve", "--port", str(weir.port)])
    provider.script(chat.cut(*["x" * 50_000] * 400, ending="hang"))
    with client_that_never_reads(weir, stream=True) as connection:
        connection.recv(1)
        time.sleep(0.2)
        weir.stop()
    assert '"aborted"' in weir.log
    assert "Traceback" not in weir.log


def test_a_client_that_reads_by_fits_gets_every_delta_in_order(weir, provider):
    pieces = [f"<{number}>".ljust(5000) for number in range(600)]
    provider.script(chat.answer(*pieces))
    received = bytearray()
    with client_that_never_reads(weir, stream=True) as connection:
        # Shorter than the time between keep-alives, so that a stall fails the test.
        connection.settimeout(8)
        while not received.endswith(b"0\r\n\r\n"):
            before = len(received)
            received += connection.recv(2**16)
            assert len(received) > before
            if len(received) // 2**20 > before // 2**20:
                time.sleep(0.15)
    assert re.findall(rb"<(\d+)>", received) == [b"%d" % number for number in range(600)]
    assert b"[DONE]" in received


def test_a_client_that_does_not_read_stops_the_reading(weir, provider):
    sent = []

    def flood():
        while len(sent) < 2000:
            sent.append(1)
            yield chat.text("x" * 50_000)

    provider.script(Reply(flood()), chat.answer("Hello"))
    with client_that_never_reads(weir, stream=True):
        seen = []
        eventually(lambda: seen.append(len(sent)) or (sent and seen[-20:] == [len(sent)] * 20))
        assert len(sent) < 1000
        assert weir.chat("one/m").status_code == 200
    assert provider.requests[0].abandoned.wait(5)


def test_calls_past_the_cap_are_refused_until_one_ends(weir, provider):
    provider.script(Reply(ending="hang"), Reply(ending="hang"), chat.answer("Hello"))
    with client_that_never_reads(weir):
        with client_that_never_reads(weir):
            eventually(lambda: len(provider.requests) == 2)
            refused = weir.chat("one/m")
            assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
            assert "max_calls_in_flight" in refused.text
        eventually(lambda: weir.chat("one/m").status_code == 200)


def test_sizes_past_their_limits_are_refused_by_name(serve):
    limits = {"max_body_bytes": 1000, "max_answer_chars": 1000}
    weir = serve({"providers": {"scripted": SCRIPTED}, **limits})
    for body in (b" " * 1001, iter([b" " * 600] * 2)):
        response = weir.http.post("/v1/chat/completions", content=body)
        assert response.status_code == 413 and "max_body_bytes" in response.text
    for answer in (says("x" * 1001), says(*[""] * 10)):
        weir.adapter().script(answer)
        assert "max_answer_chars" in weir.chat("scripted/m").json()["error"]["message"]
        assert len(weir.adapter().calls) == 1


def test_made_up_models_share_one_series_and_listed_ones_keep_theirs(serve):
    weir = serve({"providers": {"scripted": SCRIPTED | {"models": ["listed"]}}})
    for number in range(MAX_UNLISTED_MODELS + 5):
        weir.chat(f'scripted/"made\\up {number}')
    weir.chat("scripted/listed")
    weir.chat("nowhere/m")
    counts = [weir.metric("weir_requests_total", model=m) for m in ("other", "listed", "none")]
    assert counts == [5, 1, 1]


@pytest.mark.parametrize("stream", [False, True])
def test_a_prompt_is_freed_without_the_garbage_collector(weir, provider, stream):
    calls = []
    pipeline = weir.gateway.pipeline
    pipeline.observers.append(
        lambda _: calls.extend(weakref.ref(r.call) for r in pipeline.in_flight)
    )
    provider.script(chat.answer("First", 0.05, "last"))
    gc.disable()
    try:
        assert "last" in weir.chat("one/m", stream=stream).text
        eventually(lambda: calls[0]() is None, seconds=5)
    finally:
        gc.enable()


def test_a_closed_connection_is_freed_without_the_garbage_collector(weir, provider):
    provider.script(chat.cut("word", ending="hang"))
    gc.disable()
    try:
        with client_that_never_reads(weir, stream=True) as client:
            client.recv(1)
            (connection,) = map(weakref.ref, weir._server.server_state.connections)
        eventually(lambda: connection() is None, seconds=5)
    finally:
        gc.enable()
