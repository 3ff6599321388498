"""The httpx client that all adapters on an event loop share."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http.cookiejar import CookieJar

import httpx

from adapters.wire.transport import AiohttpTransport

_clients: dict[asyncio.AbstractEventLoop, httpx.AsyncClient] = {}
_users: Counter[asyncio.AbstractEventLoop] = Counter()


class _NoCookies(CookieJar):
    """One caller's cookie must never reach the provider with another caller's request."""

    def extract_cookies(self, response: object, request: object) -> None:
        pass


def shared_client() -> httpx.AsyncClient:
    loop = asyncio.get_running_loop()
    if loop not in _clients:
        transport = AiohttpTransport()
        _clients[loop] = httpx.AsyncClient(
            transport=transport, cookies=_NoCookies(), trust_env=False
        )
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
