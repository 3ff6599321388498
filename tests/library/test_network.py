"""Names of hosts, and connections that outlive a call."""

import asyncio
import gc
import socket
import threading
import weakref

import pycurl
import pytest

from adapters import FailureCode, assemble, load_adapter
from adapters.http import transport
from tests.library.support import call, http_runtime, runtime_with
from tests.support import chat


class NameServer:
    """Stands in for the system's resolver."""

    def __init__(self):
        self.asked = []
        self.addresses = ["127.0.0.1"]
        self.answers = threading.Event()
        self.answers.set()

    def getaddrinfo(self, host, *_):
        self.asked.append(host)
        if host == "slow.test":
            self.answers.wait(30)
        if not self.addresses:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [
            (socket.AF_INET6 if ":" in address else socket.AF_INET, 1, 6, "", (address, 0))
            for address in self.addresses
        ]


@pytest.fixture
def names(provider, monkeypatch):
    names = NameServer()
    monkeypatch.setattr(socket, "getaddrinfo", names.getaddrinfo)
    monkeypatch.setenv("no_proxy", "*")
    provider.respond = lambda request: chat.answer("Hi")
    yield names
    names.answers.set()


def ask(runtime):
    return assemble(runtime.stream(call()))


@pytest.mark.parametrize("host", ["llm.test", "LLM.test.", "my_llm", "modèle.test"])
async def test_a_burst_shares_one_lookup(provider, names, host):
    names.addresses = ["127.0.0.1", "::1"]
    async with http_runtime(f"http://{host}:{provider.port}") as runtime:
        answers = await asyncio.gather(*[ask(runtime) for _ in range(5)])
        answers += await asyncio.gather(*[ask(runtime) for _ in range(10)])
    assert [answer.text for answer in answers] == ["Hi"] * 15
    assert (len(names.asked), len(provider.requests)) == (1, 15)


async def test_a_failed_lookup_is_not_remembered(provider, names):
    async with http_runtime(f"http://llm.test:{provider.port}") as runtime:
        names.addresses = []
        failure = (await ask(runtime)).reason.failure
        names.addresses = ["127.0.0.1"]
        assert (await ask(runtime)).text == "Hi"
    assert failure.code == FailureCode.TRANSPORT
    assert "llm.test" in failure.message


async def test_an_address_expires(provider, names, monkeypatch):
    monkeypatch.setitem(transport._EVERY_REQUEST, pycurl.DNS_CACHE_TIMEOUT, 1)
    monkeypatch.setitem(transport._EVERY_REQUEST, pycurl.FORBID_REUSE, True)
    async with http_runtime(f"http://llm.test:{provider.port}") as runtime, asyncio.timeout(15):
        while len(names.asked) < 2:
            await ask(runtime)
            await asyncio.sleep(0.1)


async def test_a_slow_name_holds_up_no_other(provider, names):
    names.answers.clear()
    slow = http_runtime(f"http://slow.test:{provider.port}")
    async with slow, http_runtime(f"http://llm.test:{provider.port}") as other:
        leaving, *staying = [asyncio.create_task(ask(slow)) for _ in range(40)]
        assert (await ask(other)).text == "Hi"
        leaving.cancel()
        names.answers.set()
        assert {answer.text for answer in await asyncio.gather(*staying)} == {"Hi"}


async def test_a_lookup_times_out(provider, names):
    names.answers.clear()
    url = f"http://slow.test:{provider.port}"
    async with http_runtime(url, stream_idle_timeout_ms=50) as runtime:
        failure = (await ask(runtime)).reason.failure
    names.answers.set()
    assert failure.code in (FailureCode.TRANSPORT, FailureCode.TIMEOUT)


async def test_a_get_is_sent_again_when_a_kept_connection_breaks():
    async def answer_only_the_first(reader, writer):
        body = b'{"data": [{"id": "m"}]}'
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body))
        await reader.read(2**16)
        writer.close()

    async with await asyncio.start_server(answer_only_the_first, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        adapter = load_adapter("openai-compatible", {"base_url": url})
        async with runtime_with(adapter):
            for _ in range(2):
                assert [model.id for model in await adapter.fetch_models()] == ["m"]


def test_the_connections_of_a_closed_loop_are_given_up(provider):
    provider.respond = lambda request: chat.answer("Hi")
    runtime, loops = http_runtime(provider.url), []

    async def main():
        loops.append(weakref.ref(asyncio.get_running_loop()))
        assert (await ask(runtime)).text == "Hi"

    async def main_that_closes():
        async with runtime:
            await main()

    asyncio.run(main())
    asyncio.run(main_that_closes())
    gc.collect()
    assert loops[0]() is None
