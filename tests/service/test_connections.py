"""What `weir serve` does with connections, below the routes."""

import json
import socket
import subprocess
import time
from http.client import HTTPResponse

import pytest

from tests.support import chat
from tests.support.weir import Weir, eventually, route

BODY = json.dumps({"model": "demo/m", "messages": [{"role": "user", "content": "Hi"}]}).encode()
DEMO = {"providers": {"demo": {}}}


@pytest.fixture(scope="module")
def weir(tmp_path_factory):
    """Nobody reads its log, as when a log shipper has died."""
    weir = Weir(tmp_path_factory.mktemp("weir"), DEMO)
    command = [weir.command, "serve", "--port", str(weir.port)]
    weir.process = subprocess.Popen(command, cwd=weir.folder, env=weir.env, stderr=subprocess.PIPE)
    weir.process.stderr.close()
    with weir:
        eventually(lambda: accepts(weir), seconds=60)
        yield weir


def accepts(weir):
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", weir.port)) == 0


def test_a_broken_log_fails_no_request(weir):
    assert [weir.chat(model).status_code for model in ("demo/m", "none/m")] == [200, 404]


@pytest.mark.parametrize("split_at", [0, 30, -len(BODY) - 1, -len(BODY), -5])
def test_an_offer_of_http2_is_declined_and_the_body_read(weir, split_at):
    head = (
        "POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nUpgrade: h2c\r\n"
        f"Connection: Upgrade, HTTP2-Settings\r\nContent-Length: {len(BODY)}\r\n\r\n"
    )
    request = head.encode() + BODY
    with socket.create_connection(("127.0.0.1", weir.port), timeout=30) as connection:
        for _ in range(2):
            connection.sendall(request[:split_at])
            time.sleep(0.01)
            connection.sendall(request[split_at:])
            response = HTTPResponse(connection)
            response.begin()
            assert json.loads(response.read())["model"] == "demo/m"


def test_workers_that_drain_refuse_new_connections(make_weir, provider):
    weir = make_weir({"providers": {"one": route(provider)}}).start("--workers", "2")
    provider.script(chat.cut("Hi", ending="hang"))
    body = {**json.loads(BODY), "model": "one/m", "stream": True}
    with weir.http.stream("POST", "/v1/chat/completions", json=body):
        weir.process.terminate()
        eventually(lambda: not accepts(weir), seconds=30)
        assert weir.process.poll() is None
