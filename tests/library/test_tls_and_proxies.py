"""What a company's network needs. Loopback is never proxied, so the provider gets a name."""

import asyncio
import base64
import os
import socket
import ssl
import struct
import threading
import time
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import pycurl
import pytest
import trustme
import uvloop

from adapters import FailureCode, LlmError, WireRequest, assemble, load_adapter
from adapters.http import transport
from tests.library.support import call, http_runtime, runtime_with
from tests.support import chat
from tests.support.provider import Provider

# libcurl takes every name under `localhost` for this machine.
HOST = "api.provider.localhost"


@pytest.fixture(autouse=True)
def own_network(monkeypatch):
    """No inherited proxy or authority."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture
def trusted(authority, tmp_path, monkeypatch):
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))


@pytest.fixture
def context(authority):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(HOST).configure_cert(context)
    return context


@pytest.fixture
def secure(context):
    with Provider(context) as provider:
        yield provider


class Proxy:
    """Tunnels for `CONNECT` and forwards anything else, always to loopback."""

    def __init__(self):
        self.heads = []
        self.refuses = False

    async def serve(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        self.heads.append(head.decode())
        method, target, _ = head.decode().split(" ", 2)
        if self.refuses:
            writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\ncontent-length: 0\r\n\r\n")
            writer.close()
            return
        port = urlsplit(f"//{target}" if method == "CONNECT" else target).port
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        if method == "CONNECT":
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            far_writer.write(head)
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))


async def pipe(reader, writer):
    with suppress(OSError, asyncio.CancelledError):
        while data := await reader.read(2**16):
            writer.write(data)
    writer.close()


@pytest.fixture
async def proxy():
    proxy = Proxy()
    server = await asyncio.start_server(proxy.serve, "127.0.0.1", 0)
    proxy.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    yield proxy
    server.close()


async def ask(provider, host=HOST):
    provider.script(chat.answer("Hi"))
    url = provider.url.replace("127.0.0.1", host)
    async with http_runtime(url, headers={"x-api-key": "sk-secret"}) as runtime:
        return await assemble(runtime.stream(call()))


async def test_an_unknown_authority_is_refused(secure):
    failure = (await ask(secure)).reason.failure
    assert failure.code == FailureCode.TRANSPORT
    assert "issuer certificate" in failure.message
    assert "SSL_CERT_FILE" in failure.message
    assert not secure.requests


async def test_ssl_cert_file_names_the_authority(secure, trusted):
    assert (await ask(secure)).text == "Hi"


async def test_another_hosts_certificate_is_refused(secure, trusted):
    failure = (await ask(secure, "other.provider.localhost")).reason.failure
    assert "subjectAltName" in failure.message
    assert not secure.requests


async def test_a_missing_ssl_cert_file_is_named(secure, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    assert "SSL_CERT_FILE" in (await ask(secure)).reason.failure.message


@pytest.mark.parametrize("variable", ["HTTPS_PROXY", "https_proxy", "ALL_PROXY"])
async def test_https_is_tunnelled(secure, trusted, proxy, monkeypatch, variable):
    monkeypatch.setenv(variable, f"http://ada:p%40ss@{proxy.address}")
    assert (await ask(secure)).text == "Hi"
    [head] = proxy.heads
    assert head.startswith(f"CONNECT {HOST}:{secure.port} ")
    assert base64.b64encode(b"ada:p@ss").decode() in head
    assert "sk-secret" not in head
    assert "proxy-authorization" not in secure.requests[0].headers


async def test_a_tunnel_is_verified_too(secure, proxy, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"http://{proxy.address}")
    assert "issuer certificate" in (await ask(secure)).reason.failure.message


@pytest.mark.parametrize("scheme", ["http://", ""])
async def test_http_is_forwarded(provider, proxy, monkeypatch, scheme):
    monkeypatch.setenv("HTTP_PROXY", f"{scheme}{proxy.address}")
    assert (await ask(provider)).text == "Hi"
    assert proxy.heads[0].startswith(f"POST http://{HOST}:{provider.port}/chat/completions ")


@pytest.mark.parametrize(
    ("no_proxy", "host", "proxied"),
    [
        (HOST, HOST, False),
        ("other.test, .provider.localhost", HOST, False),
        ("*", HOST, False),
        ("other.test", HOST, True),
        ("", "127.0.0.1", False),
        ("", "localhost", False),
    ],
)
async def test_no_proxy(provider, proxy, monkeypatch, no_proxy, host, proxied):
    monkeypatch.setenv("HTTP_PROXY", f"http://{proxy.address}")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert (await ask(provider, host)).text == "Hi"
    assert bool(proxy.heads) == proxied


@pytest.mark.parametrize(
    ("form", "words"),
    [
        ("http://ada:hunter2@{}", "407"),
        ("socks5://ada:hunter2@{}", "HTTPS_PROXY"),
        ("http://ada:hunter2@{}x", "HTTPS_PROXY"),
    ],
)
async def test_a_proxy_failure_keeps_the_password(secure, proxy, monkeypatch, form, words):
    proxy.refuses = True
    monkeypatch.setenv("HTTPS_PROXY", form.format(proxy.address))
    failure = (await ask(secure)).reason.failure
    assert failure.code == FailureCode.TRANSPORT
    assert words in failure.message
    assert "hunter2" not in failure.message


@pytest.mark.parametrize(
    ("address", "port"),
    [("http://proxy.localhost:80", 80), ("proxy.localhost", 80), ("https://proxy.localhost", 443)],
)
async def test_a_proxy_on_the_port_of_its_scheme(provider, monkeypatch, address, port):
    """No socket is opened, since a test cannot listen there."""
    ports = []

    def note_port(purpose, target):
        ports.append(target.addr[1])
        return pycurl.SOCKET_BAD

    monkeypatch.setitem(transport._EVERY_REQUEST, pycurl.OPENSOCKETFUNCTION, note_port)
    monkeypatch.setenv("HTTP_PROXY", address)
    await ask(provider)
    assert set(ports) == {port}


@contextmanager
def abrupt_server(context, answer):
    """Sends one answer and closes without `close_notify`. With no answer, it resets."""

    def serve():
        with context.wrap_socket(listener.accept()[0], server_side=True) as connection:
            request = b""
            while not request.endswith(b"}") and (data := connection.recv(2**16)):
                request += data
            if answer:
                connection.sendall(answer)
            else:
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"https://{HOST}:{listener.getsockname()[1]}"


@pytest.mark.parametrize(
    ("header", "ending", "code"),
    [
        (b"connection: close", chat.delta("stop"), None),
        (b"connection: close", b"", FailureCode.STREAM_CLOSED),
        (b"content-length: 9999", chat.delta("stop"), FailureCode.TRANSPORT),
    ],
    ids=["whole", "cut", "shorter-than-said"],
)
async def test_a_stream_may_end_without_close_notify(context, trusted, header, ending, code):
    head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n%b\r\n\r\n" % header
    with abrupt_server(context, head + chat.text("Hi") + ending) as url:
        async with http_runtime(url) as runtime:
            failure = (await assemble(runtime.stream(call()))).reason.failure
    assert (failure and failure.code) == code


async def test_audio_that_ends_without_close_notify_may_be_cut(context, trusted):
    with abrupt_server(context, b"HTTP/1.0 200 OK\r\ncontent-type: audio/mpeg\r\n\r\nID3") as url:
        adapter = load_adapter("openai-compatible", {"base_url": url})
        async with runtime_with(adapter):
            with pytest.raises(LlmError, match="mid-answer"):
                await adapter.fetch_body(WireRequest("/audio/speech", {}))


def test_a_reset_right_after_the_handshake_is_no_silence(context, trusted):
    """On a busy loop it arrives together with TLS's session tickets."""

    async def ask_while_busy(url):
        async with http_runtime(url, stream_idle_timeout_ms=8000) as runtime:
            asking = asyncio.create_task(assemble(runtime.stream(call())))
            while not asking.done():
                time.sleep(0.02)
                await asyncio.sleep(0)
            return asking.result()

    with abrupt_server(context, None) as url:
        assert uvloop.run(ask_while_busy(url)).reason.failure.code == FailureCode.TRANSPORT


async def test_the_answer_to_a_second_tunnel_is_not_the_providers(
    context, trusted, proxy, monkeypatch
):
    body = b'{"data": [{"id": "m"}]}'
    statuses = iter([200, 401])

    async def answer_only_the_first(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        head = b"HTTP/1.1 %d X\r\ncontent-length: %d\r\n\r\n" % (next(statuses), len(body))
        writer.write(head + body)
        await reader.read(2**16)
        writer.close()

    monkeypatch.setenv("HTTPS_PROXY", f"http://{proxy.address}")
    server = await asyncio.start_server(answer_only_the_first, "127.0.0.1", 0, ssl=context)
    url = f"https://{HOST}:{server.sockets[0].getsockname()[1]}"
    adapter = load_adapter("openai-compatible", {"base_url": url})
    async with server, runtime_with(adapter):
        await adapter.fetch_models()
        with pytest.raises(LlmError) as raised:
            await adapter.fetch_models()
    assert raised.value.failure.code is FailureCode.AUTH
