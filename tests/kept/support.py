import threading
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from unittest.mock import patch

import openai
from sqlalchemy import func, select

from app.store import tables
from app.store.errors import StorageError
from tests.accounts.support import create_key
from tests.support import chat
from tests.support.inprocess import InProcessWeir
from tests.support.provider import Provider
from tests.support.weir import eventually, route

KEY = "the-admin-key"
WORDS = [f"word{number} " for number in range(6)]
TEXT = "".join(WORDS)
# So that nothing can wait for one unnoticed.
_NO_KEEPALIVE = {"keepalive_ms": 600_000}


@dataclass
class Pair:
    provider: Provider
    one: InProcessWeir
    two: InProcessWeir

    @property
    def asked(self):
        return len(self.provider.requests)

    @cached_property
    def stranger(self):
        """The headers of another client key."""
        create_key(self.one.gateway.storage.database, "other", "weir-other")
        headers = {"authorization": "Bearer weir-other"}
        for weir in (self.one, self.two):
            eventually(lambda w=weir: w.http.get("/models/cached", headers=headers).is_success)
        return headers

    def kept_bytes(self):
        with self.one.gateway.storage.database.read() as connection:
            return connection.scalar(select(func.sum(tables.replay.c.size))) or 0


@contextmanager
def running_pair(folder, database_url, **config):
    with Provider() as provider:
        provider.respond = lambda request: chat.answer(*WORDS)
        models = [{"id": "m", "price": {"input": 1, "output": 2}}]
        routes = {"p": route(provider, retry={"max_retries": 0}, models=models)}
        aliases = {"cached": {"targets": ["p/m"], "cache_ttl_ms": 60_000}}
        aliases["cached-*"] = {"targets": ["p/*"], "cache_ttl_ms": 60_000}
        config = {"providers": routes, "aliases": aliases, "drain_ms": 0} | _NO_KEEPALIVE | config
        settings = {"api_key": KEY, "database_url": database_url}
        with (
            InProcessWeir(folder / "one", config, **settings) as one,
            InProcessWeir(folder / "two", config, **settings) as two,
        ):
            yield Pair(provider, one, two)


def sdk(weir):
    address = f"{weir.url}/v1"
    return openai.OpenAI(base_url=address, api_key=KEY, max_retries=0, http_client=weir.http)


def unique():
    return uuid.uuid4().hex


def paused_answer(pair):
    """Scripts an answer that stops halfway, until the result is set."""
    go_on = threading.Event()
    pair.provider.script(chat.answer(*WORDS[:3], go_on, *WORDS[3:]))
    return go_on


@contextmanager
def database_away(weir):
    storage = weir.gateway.storage
    away = StorageError("The database is away.")
    with patch.object(storage.database, "read", side_effect=away):
        yield
    eventually(lambda: storage.health.ok and not storage.expiring.is_away)


def sse_events(response):
    """Each event's fields, as they arrive."""
    fields = {}
    for line in response.iter_lines():
        name, _, value = line.partition(": ")
        if name:
            fields[name] = value
        elif not line and fields:
            yield fields
            fields = {}
