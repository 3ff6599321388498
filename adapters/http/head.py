"""A request without its body. Most requests of a route share one, so it is worked out once."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import httpx


@dataclass(frozen=True, eq=False)
class Head:
    method: str
    url: httpx.URL
    headers: httpx.Headers

    @classmethod
    def of(cls, request: httpx.Request) -> Self:
        return cls(request.method, request.url, request.headers)

    def request(self, body: bytes) -> httpx.Request:
        # For `content`, httpx would search the headers again and again: 6% of a short call.
        stream = httpx.ByteStream(body)
        extensions = {"head": self}
        return httpx.Request(
            self.method, self.url, headers=self.headers, stream=stream, extensions=extensions
        )


@lru_cache(maxsize=1024)
def shared_head(method: str, base_url: str, path: str, *headers: tuple[str, str]) -> Head:
    """A query in `base_url` is kept."""
    base, _, query = base_url.partition("?")
    if query:
        path += ("&" if "?" in path else "?") + query
    return Head(method, httpx.URL(base.rstrip("/") + path), httpx.Headers(headers))
