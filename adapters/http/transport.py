"""An httpx transport over libcurl.

httpx's own pool grows costlier with each open stream, and fails long before a thousand. libcurl
also pushes what it reads, and decrypts it without a layer of Python.
"""

import os
import re
import urllib.request
from contextlib import suppress
from functools import lru_cache
from typing import Final

import certifi
import httpx
import pycurl

from adapters.http.head import Head
from adapters.http.pool import IDLE_S, Handle, Pool
from adapters.http.transfer import Transfer

_CONTROL_CHARACTER: Final = re.compile(rb"[\0\r\n]")
_EVERY_REQUEST: Final = {
    pycurl.PROTOCOLS: pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS,
    # Over HTTP/2 a delta costs four times as much, and a slow client's stream fills memory.
    pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
    pycurl.CONNECTTIMEOUT: 10,
    pycurl.MAXAGE_CONN: IDLE_S,
    pycurl.NOSIGNAL: True,
    # Whatever comes compressed is decoded. A request's own header says what is asked for.
    pycurl.ACCEPT_ENCODING: "",
    # `_proxy_for` has decided.
    pycurl.NOPROXY: "",
}


class CurlTransport(httpx.AsyncBaseTransport):
    def __init__(self) -> None:
        self._pool = Pool()
        # The environment is read once for each address.
        self._destination = lru_cache(maxsize=1024)(_destination)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        head = request.extensions.get("head") or Head.of(request)
        assert isinstance(request.stream, httpx.SyncByteStream)
        # Not `request.read()`, which would keep a copy on the request.
        body = b"".join(request.stream)
        handle = self._pool.spare_handle() or _new_handle()
        if handle.head is not head:
            self._set_head(handle, head)
        handle.setopt(pycurl.POSTFIELDSIZE_LARGE, len(body))
        # libcurl keeps this buffer until the answer ends.
        handle.setopt(pycurl.UPLOAD_BUFFERSIZE, 2**16 if len(body) > 2**16 else 2**14)
        transfer = Transfer(self._pool, handle, body, request.extensions["timeout"]["read"])
        return await transfer.response()

    async def aclose(self) -> None:
        self._pool.close()

    def _set_head(self, handle: Handle, head: Head) -> None:
        for option, value in self._destination(str(head.url)):
            handle.setopt(option, value)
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


def _destination(address: str) -> list[tuple[int, str]]:
    return [(pycurl.URL, address), (pycurl.PROXY, _proxy_for(httpx.URL(address)))]


def _proxy_for(url: httpx.URL) -> str:
    proxies = urllib.request.getproxies()
    scheme = url.scheme if url.scheme in proxies else "all"
    local = url.host in ("localhost", "127.0.0.1", "::1")
    port = url.port or (443 if url.scheme == "https" else 80)
    if local or scheme not in proxies or urllib.request.proxy_bypass(f"{url.host}:{port}"):
        return ""
    address = proxies[scheme].strip()
    with suppress(httpx.InvalidURL):
        proxy = httpx.URL(address if "://" in address else f"http://{address}")
        if proxy.scheme in ("http", "https") and proxy.host:
            return str(proxy)
    # The value is not quoted, since it may hold a password.
    raise httpx.ProxyError(f"{scheme.upper()}_PROXY must be an http:// or https:// URL")


def _authorities() -> tuple[str | None, str | None]:
    """The file or the folder of those that are trusted, as httpx chooses them."""
    if file := os.environ.get("SSL_CERT_FILE"):
        return file, None
    if folder := os.environ.get("SSL_CERT_DIR"):
        return None, folder
    return certifi.where(), None
