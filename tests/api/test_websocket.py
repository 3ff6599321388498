"""Responses over a WebSocket: its conversations, and the checks that it shares with HTTP."""

import json
import threading

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.support import chat
from tests.support.provider import Reply
from tests.support.weir import Weir, eventually, route

ENDINGS = ("response.completed", "response.incomplete", "response.failed", "error")


@pytest.fixture
def start(serve, provider):
    provider.respond = lambda request: chat.answer("Hello")

    def started(config=None, **settings):
        routes = {"up": route(provider, retry={"max_retries": 0}, free=True)}
        return serve({"providers": routes, **(config or {})}, **settings)

    return started


def opened(weir, **headers):
    address = f"ws://127.0.0.1:{weir.port}/v1/responses"
    return connect(address, additional_headers=headers, proxy=None, close_timeout=1)


def create(socket, said="Hi", **fields):
    event = {"type": "response.create", "model": "up/m", "input": said, "store": False}
    socket.send(json.dumps(event | fields))


def events(socket):
    """Up to the end of one call."""
    got = [json.loads(socket.recv(30))]
    while got[-1]["type"] not in ENDINGS:
        got.append(json.loads(socket.recv(30)))
    return got


def ask(socket, said="Hi", **fields):
    create(socket, said, **fields)
    return events(socket)[-1]


def after(ending):
    return {"previous_response_id": ending["response"]["id"]}


def last_prompt(provider):
    return [turn["content"] for turn in provider.requests[-1].json["messages"]]


def test_it_has_the_events_of_a_stream_and_its_calls_are_counted(start):
    weir = start()
    streamed = weir.http.post(
        "/v1/responses", json={"model": "up/m", "input": "Hi", "stream": True}
    )
    with opened(weir) as socket:
        create(socket)
        names = [f"event: {event['type']}" for event in events(socket)]
    assert names == [line for line in streamed.text.splitlines() if line.startswith("event:")]
    assert weir.metric("weir_requests_total", api="responses", outcome="ok") == 2


def test_what_is_not_stored_is_remembered_by_its_own_connection_alone(start, provider):
    weir = start()
    with opened(weir) as socket, opened(weir) as other:
        second = ask(socket, "Two", **after(ask(socket, "One")))
        refused = ask(other, **after(second))
        stored = ask(socket, "Three", store=True, **after(second))
        assert ask(other, "Four", **after(stored))["type"] == "response.completed"
    assert (refused["status"], refused["error"]["code"]) == (400, "previous_response_not_found")
    assert last_prompt(provider) == ["One", "Hello", "Two", "Hello", "Three", "Hello", "Four"]


def test_a_conversation_can_be_prepared_without_asking_the_model(start, provider):
    with opened(start()) as socket:
        prepared = ask(socket, "One", generate=False)
        assert (prepared["response"]["output"], provider.requests) == ([], [])
        ask(socket, "Two", **after(prepared))
    assert last_prompt(provider) == ["One", "Two"]


def test_a_cut_has_one_ending_and_its_conversation_is_forgotten(start, provider):
    with opened(start()) as socket:
        first = ask(socket)
        provider.script(chat.cut("Hel", 0.02))
        assert ask(socket, **after(first))["type"] == "response.failed"
        create(socket, **after(first))
        [refused] = events(socket)
    assert refused["error"]["code"] == "previous_response_not_found"


def test_a_fork_that_fails_leaves_its_parents_lane_alone(start, provider):
    with opened(start()) as socket:
        parent = ask(socket, "One", stream_id="main")
        assert ask(socket, stream_id="fork", model="nowhere", **after(parent))["status"] == 404
        ask(socket, "Two", stream_id="main", **after(parent))
    assert last_prompt(provider) == ["One", "Hello", "Two"]


def test_the_error_of_a_bad_message_names_its_lane_and_its_field(start):
    with opened(start()) as socket:
        for field, value in {"type": "response.steer", "previous_response_id": 5}.items():
            refused = ask(socket, stream_id="a", **{field: value})
            assert (refused["stream_id"], refused["error"]["param"]) == ("a", field)


def test_lanes_run_side_by_side_and_each_in_turn(start, provider):
    go_on = threading.Event()
    provider.script(chat.answer(go_on, "Slow"))
    with opened(start()) as socket:
        create(socket, "First", stream_id="a")
        create(socket, "Second", stream_id="a")
        eventually(lambda: provider.requests)
        create(socket, "Beside", stream_id="b")
        assert {event["stream_id"] for event in events(socket)} == {"b"}
        go_on.set()
        endings = [events(socket)[-1]["response"] for _ in range(2)]
    assert [one["output"][0]["content"][0]["text"] for one in endings] == ["Slow", "Hello"]


@pytest.mark.parametrize(
    ("message", "status"),
    [
        ("", 400),
        ("[1", 400),
        (b"\xff", 400),
        ('{"type": "response.steer"}', 400),
        ('{"type": "response.create"}', 400),
        ('{"type": "response.create", "model": "nowhere", "input": "Hi"}', 404),
        ('{"type": "response.create", "model": "nowhere", "generate": false}', 404),
        (json.dumps({"type": "response.create", "model": "up/m", "input": "x" * 2000}), 413),
    ],
    ids=lambda value: str(value)[:70],
)
def test_a_bad_message_is_answered_and_the_connection_goes_on(start, message, status):
    with opened(start({"max_body_bytes": 2000})) as socket:
        socket.send(message)
        [error] = events(socket)
        assert (error["type"], error["status"]) == ("error", status)
        assert ask(socket)["type"] == "response.completed"


def test_a_message_far_too_large_is_not_read_to_its_end(start):
    with opened(start({"max_body_bytes": 2000})) as socket:
        socket.send("x" * 3_000_000)
        [error] = events(socket)
        with pytest.raises(ConnectionClosed) as closed:
            socket.recv(30)
    assert "max_body_bytes" in error["error"]["message"]
    assert (error["status"], closed.value.rcvd.code) == (413, 1009)


@pytest.mark.parametrize(
    ("settings", "headers", "status"),
    [({"api_key": "the-admin-key-of-this-test"}, {}, 401), ({}, {"origin": "https://a.test"}, 403)],
)
def test_a_stranger_gets_no_connection(start, settings, headers, status):
    with pytest.raises(InvalidStatus) as refused:
        opened(start(**settings), **headers)
    assert refused.value.response.status_code == status


def test_connections_and_their_calls_are_bounded(start, provider):
    provider.respond = lambda request: Reply(ending="hang")
    weir = start({"max_calls_in_flight": 1})
    with opened(weir) as socket:
        with pytest.raises(InvalidStatus, match="503"):
            opened(weir)
        for _ in range(17):
            create(socket)
        assert events(socket)[-1]["status"] == 429
        eventually(lambda: provider.requests)
    assert provider.requests[0].abandoned.wait(15)
    eventually(lambda: weir.metric("weir_requests_total", outcome="aborted") == 1)
    assert len(provider.requests) == 1


def test_refusals_are_listed_with_their_key(start):
    weir = start({"max_calls_in_flight": 1, "max_body_bytes": 2000}, api_key="the-admin-key")
    secret = weir.http.post("/admin/keys", json={"name": "ada"}).json()["secret"]
    headers = {"authorization": f"Bearer {secret}", "x-weir-labels": "job=7"}
    with opened(weir, **headers) as socket:
        with pytest.raises(InvalidStatus) as refused:
            opened(weir, **headers)
        ids = [refused.value.response.headers["x-request-id"]]
        for message in ("not JSON", "x" * 3_000_000):
            socket.send(message)
            ids.append(events(socket)[-1]["headers"]["x-request-id"])
    calls = weir.http.get("/admin/calls", params={"key": "ada", "label:job": "7"}).json()["data"]
    assert [(call["id"], call["status"], call["refusal"]) for call in reversed(calls)] == [
        (ids[0], 503, "overload"),
        (ids[1], 400, "invalid"),
        (ids[2], 413, "too_large"),
    ]


def test_each_call_meets_its_keys_limits_and_a_running_one_outlasts_sigterm(provider, tmp_path):
    go_on = threading.Event()
    provider.respond = lambda request: chat.answer("Hello")
    weir = Weir(tmp_path, {"providers": {"up": route(provider)}})
    limited = weir.run("keys", "create", "limited", "--rpm", "1", "--model", "up/m").stdout.strip()
    free = weir.run("keys", "create", "free").stdout.strip()
    with weir, opened(weir, authorization=f"Bearer {limited}") as socket:
        assert ask(socket, model="up/other")["status"] == 403
        assert ask(socket)["type"] == "response.completed"
        assert "retry-after" in ask(socket)["headers"]
        weir.run("keys", "revoke", "limited")
        eventually(lambda: ask(socket)["status"] == 401)
        with opened(weir, authorization=f"Bearer {free}") as busy:
            provider.script(chat.answer("Hel", go_on, "lo"))
            create(busy)
            busy.recv(30)
            weir.process.terminate()
            with pytest.raises(ConnectionClosed, match="1012"):
                socket.recv(30)
            go_on.set()
            assert events(busy)[-1]["type"] == "response.completed"
        weir.process.wait(15)
    assert "Traceback" not in weir.log
