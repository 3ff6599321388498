"""Looks up the names of hosts for libcurl.

Its own resolver asks anew for each connection of a burst, so one slow name takes all of its
threads. It also remembers a failure, which the retries would then meet, and blocks when it closes.
"""

import asyncio
import socket
from contextlib import suppress
from ipaddress import ip_address

import httpx


def needs_lookup(host: str) -> bool:
    """libcurl knows an address, and every name under `localhost`, without asking."""
    with suppress(ValueError):
        ip_address(host)
        return False
    return host.rpartition(".")[2] != "localhost"


class Resolver:
    """Calls that want a name at the same time share one lookup. libcurl keeps the result."""

    def __init__(self) -> None:
        self._lookups: dict[str, asyncio.Task[list[str]]] = {}

    async def addresses_of(self, host: str, timeout_s: float) -> list[str]:
        if host not in self._lookups:
            self._lookups[host] = asyncio.create_task(_look_up(host))
            self._lookups[host].add_done_callback(lambda _: self._forget(host))
        lookup = self._lookups[host]
        # Unlike `await`, this leaves the lookup running for the others.
        await asyncio.wait([lookup], timeout=timeout_s)
        if not lookup.done():
            raise httpx.ConnectTimeout(f"the lookup of {host} timed out")
        if error := lookup.exception():
            raise httpx.ConnectError(f"the lookup of {host} failed ({error})")
        return lookup.result()

    def _forget(self, host: str) -> None:
        lookup = self._lookups.pop(host)
        if not lookup.cancelled():
            # Or else asyncio logs a failure that no call has waited for.
            lookup.exception()


async def _look_up(host: str) -> list[str]:
    loop = asyncio.get_running_loop()
    found = await loop.getaddrinfo(host, None, type=socket.SOCK_STREAM, flags=socket.AI_ADDRCONFIG)
    return [
        f"[{address[0]}]" if family == socket.AF_INET6 else str(address[0])
        for family, *_, address in found
    ]
