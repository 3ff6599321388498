"""The httpx client that all adapters on an event loop share."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager

import httpx

from adapters.http.transport import CurlTransport


class _NoCookies(httpx.Cookies):
    """One caller's cookie must never reach the provider with another caller's request."""

    def extract_cookies(self, response: httpx.Response) -> None:
        pass


class _Client(httpx.AsyncClient):
    cookies = _NoCookies()  # type: ignore[override]

    def __init__(self) -> None:
        self.transport = CurlTransport()
        super().__init__(transport=self.transport, trust_env=False)


_clients: dict[asyncio.AbstractEventLoop, _Client] = {}
_users: Counter[asyncio.AbstractEventLoop] = Counter()


def open_plain(request: httpx.Request) -> Awaitable[httpx.Response]:
    return _shared_client().send(request, stream=True)


def open_stream(request: httpx.Request) -> Awaitable[httpx.Response]:
    """Straight to the transport, which saves a twentieth of a short call."""
    return _shared_client().transport.handle_async_request(request)


def _shared_client() -> _Client:
    loop = asyncio.get_running_loop()
    if loop not in _clients:
        # A program that calls `asyncio.run` for each answer would run out of descriptors.
        for other in list(_clients):
            if other.is_closed():
                _clients.pop(other, None)
        _clients[loop] = _Client()
    return _clients[loop]


@asynccontextmanager
async def shared_connections() -> AsyncIterator[None]:
    """Closes this loop's client when the last of its users leaves."""
    loop = asyncio.get_running_loop()
    _users[loop] += 1
    try:
        yield
    finally:
        _users[loop] -= 1
        if not _users[loop]:
            del _users[loop]
            if client := _clients.pop(loop, None):
                await client.aclose()
