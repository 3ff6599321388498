"""An httpx transport over libcurl.

httpx's own pool grows costlier with each open stream, and fails long before a thousand. libcurl
also pushes what it reads, and decrypts it without a layer of Python.
"""

import os
import re
import urllib.request
from contextlib import suppress
from functools import lru_cache
from typing import Final, NamedTuple

import certifi
import httpx
import pycurl

from adapters.http.endings import NoAddressError
from adapters.http.head import Head
from adapters.http.names import Resolver, needs_lookup
from adapters.http.pool import IDLE_S, Handle, Pool
from adapters.http.transfer import Transfer

_CONTROL_CHARACTER: Final = re.compile(rb"[\0\r\n]")
_EVERY_REQUEST: Final = {
    pycurl.PROTOCOLS: pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS,
    # Over HTTP/2 a delta costs four times as much, and a slow client's stream fills memory.
    pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
    pycurl.CONNECTTIMEOUT: 10,
    # A provider in a container comes back at another address.
    pycurl.DNS_CACHE_TIMEOUT: 10,
    pycurl.MAXAGE_CONN: IDLE_S,
    pycurl.NOSIGNAL: True,
    # Whatever comes compressed is decoded. A request's own header says what is asked for.
    pycurl.ACCEPT_ENCODING: "",
    # `_proxy_for` has decided.
    pycurl.NOPROXY: "",
}


class _Destination(NamedTuple):
    proxy: str
    host: str
    """Of the proxy, if there is one. So is the port."""
    port: int
    needs_lookup: bool


class CurlTransport(httpx.AsyncBaseTransport):
    def __init__(self) -> None:
        self._pool = Pool()
        self._resolver = Resolver()
        # The environment is read once for each address.
        self._destination = lru_cache(maxsize=1024)(_destination)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        head = request.extensions.get("head") or Head.of(request)
        assert isinstance(request.stream, httpx.SyncByteStream)
        # Not `request.read()`, which would keep a copy on the request.
        body = b"".join(request.stream)
        timeout_s = request.extensions["timeout"]["read"]
        try:
            return await Transfer(self._pool, self._handle(head, body), body, timeout_s).response()
        except NoAddressError:
            _, host, port, _ = self._destination(str(head.url))
        addresses = await self._resolver.addresses_of(host, timeout_s)
        handle = self._handle(head, body)
        # With the plus, the entry expires.
        handle.setopt(pycurl.RESOLVE, [f"+{host}:{port}:{','.join(addresses)}"])
        return await Transfer(self._pool, handle, body, timeout_s).response()

    async def aclose(self) -> None:
        self._pool.close()

    def _handle(self, head: Head, body: bytes) -> Handle:
        handle = self._pool.spare_handle() or _new_handle()
        if handle.head is not head:
            self._set_head(handle, head)
        handle.setopt(pycurl.POSTFIELDSIZE_LARGE, len(body))
        # libcurl keeps this buffer until the answer ends.
        handle.setopt(pycurl.UPLOAD_BUFFERSIZE, 2**16 if len(body) > 2**16 else 2**14)
        return handle

    def _set_head(self, handle: Handle, head: Head) -> None:
        address = str(head.url)
        destination = self._destination(address)
        handle.setopt(pycurl.URL, address)
        handle.setopt(pycurl.PROXY, destination.proxy)
        # For a proxy on port 80, libcurl would take 1080.
        handle.setopt(pycurl.PROXYPORT, destination.port)
        # If a GET started over, the answer to its new `CONNECT` would pass for the provider's.
        handle.setopt(pycurl.FRESH_CONNECT, bool(destination.proxy) and head.method == "GET")
        # True stops the transfer where libcurl would look the name up.
        handle.setopt(pycurl.RESOLVER_START_FUNCTION, lambda: destination.needs_lookup)
        handle.setopt(pycurl.HTTPHEADER, _header_lines(head.headers))
        handle.setopt(pycurl.CUSTOMREQUEST, head.method)
        handle.setopt(pycurl.POST, head.method != "GET")
        handle.head = head


def _new_handle() -> Handle:
    handle = Handle()
    for option, value in _EVERY_REQUEST.items():
        handle.setopt(option, value)
    file, folder = _authorities()
    for option in (pycurl.CAINFO, pycurl.PROXY_CAINFO):
        handle.setopt(option, file)
    for option in (pycurl.CAPATH, pycurl.PROXY_CAPATH):
        handle.setopt(option, folder)
    return handle


def _header_lines(headers: httpx.Headers) -> list[bytes]:
    # To libcurl, `name:` removes a header of its own, and `name;` is an empty one.
    lines = [name + b": " + value if value else name + b";" for name, value in headers.raw]
    if _CONTROL_CHARACTER.search(b"".join(lines)):
        raise httpx.LocalProtocolError("a header of the route, or its key, holds a line break")
    # Or else a large prompt would wait for a `100 Continue`.
    lines.append(b"expect:")
    return lines


def _destination(address: str) -> _Destination:
    url = httpx.URL(address)
    proxy = _proxy_for(url)
    host = (proxy or url).raw_host.decode()
    return _Destination(str(proxy or ""), host, _port_of(proxy or url), needs_lookup(host))


def _port_of(url: httpx.URL) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


def _proxy_for(url: httpx.URL) -> httpx.URL | None:
    proxies = urllib.request.getproxies()
    scheme = url.scheme if url.scheme in proxies else "all"
    local = url.host in ("localhost", "127.0.0.1", "::1")
    if local or scheme not in proxies or urllib.request.proxy_bypass(f"{url.host}:{_port_of(url)}"):
        return None
    address = proxies[scheme].strip()
    with suppress(httpx.InvalidURL):
        proxy = httpx.URL(address if "://" in address else f"http://{address}")
        if proxy.scheme in ("http", "https") and proxy.host:
            return proxy
    # The value is not quoted, since it may hold a password.
    raise httpx.ProxyError(f"{scheme.upper()}_PROXY must be an http:// or https:// URL")


def _authorities() -> tuple[str | None, str | None]:
    """The file or the folder of those that are trusted, as httpx chooses them."""
    if file := os.environ.get("SSL_CERT_FILE"):
        return file, None
    if folder := os.environ.get("SSL_CERT_DIR"):
        return None, folder
    return certifi.where(), None
