"""Replicas on real PostgreSQL, and the tests of the store that must hold on both databases."""

import itertools
import json
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import psutil
import psycopg
import pytest

from app.config.settings import Settings
from app.store import tables
from app.store.database import Database
from app.store.errors import StorageError
from app.store.ledger import record
from app.store.report import Report
from tests.accounts import support
from tests.accounts.test_accounts import TestWorkers  # noqa: F401
from tests.accounts.test_database import TestFormat  # noqa: F401
from tests.accounts.test_expiring import TestStore  # noqa: F401
from tests.accounts.test_journal import TestExactlyOnce  # noqa: F401
from tests.real.postgres_server import PASSWORD, running_postgres
from tests.support import chat
from tests.support.weir import events, eventually, route

CLIENTS = 8
MODELS = [{"id": "m", "price": {"input": 1, "output": 2}}]


@pytest.fixture(scope="module")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture
def url(postgres):
    return postgres.new_database()


@pytest.fixture
def settings(tmp_path, url):
    return Settings(data_dir=tmp_path / "data", database_url=url)


@pytest.fixture
def database(settings):
    with Database(settings) as opened:
        yield opened


@pytest.fixture
def replicas(make_weir, provider, url):
    """Started at the same moment on an empty database, each with a data directory of its own."""
    config = {"providers": {"p": route(provider, "deepseek", api_key_env="KEY", models=MODELS)}}
    env = {"WEIR_DATABASE_URL": url, "WEIR_API_KEY": "admin", "KEY": "provider-key"}
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda weir: weir.start(), [make_weir(config, env) for _ in "ab"]))


def create_key(replicas, name, *flags):
    secret = replicas[0].run("keys", "create", name, *flags).stdout.strip()
    headers = {"authorization": f"Bearer {secret}"}
    eventually(lambda: all(r.http.get("/v1/models", headers=headers).is_success for r in replicas))
    return headers


def kill(weir):
    weir.process.kill()
    weir.process.wait()


class Load:
    """Each call has a number, which the provider reports as its input tokens."""

    def __init__(self, replicas, provider, keys):
        self.answered = {}
        self.cut = set()
        self.refused = []
        self.answers_by_replica = Counter()
        self._replicas, self._keys = replicas, keys
        self._numbers = itertools.count(1)
        self._over = threading.Event()
        provider.respond = lambda request: chat.answer(
            "Hi", prompt=int(request.json["messages"][0]["content"]), completion=3
        )

    @contextmanager
    def running(self):
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(self._client, self._replicas[n % 2]) for n in range(CLIENTS)]
            try:
                yield self
            finally:
                self._over.set()
        for client in clients:
            client.result()

    def wait_for_answers(self, *replicas):
        goals = {weir: self.answers_by_replica[weir] + 50 for weir in replicas}
        eventually(lambda: all(self.answers_by_replica[w] >= goals[w] for w in replicas), 30)

    def _client(self, weir):
        while not self._over.wait(0.02):
            number = next(self._numbers)
            key, stream = self._keys[number % len(self._keys)], number % 3 == 0
            try:
                response = weir.chat("p/m", str(number), key, stream=stream)
            except httpx.ConnectError:
                continue
            except httpx.TransportError:
                self.cut.add(number)
                continue
            if response.is_success and (not stream or events(response)[-1] == "[DONE]"):
                self.answered[number] = response.headers["x-request-id"]
                self.answers_by_replica[weir] += 1
            else:
                self.refused.append(response.text)


def test_the_ledger_is_what_clients_saw_through_kills_and_an_outage(
    replicas, provider, postgres, url
):
    keys = [
        create_key(replicas, "plain"),
        create_key(replicas, "limited", "--budget-usd", "1000", "--rpm", "100000"),
    ]
    victim, survivor = replicas
    with Load(replicas, provider, keys).running() as load:
        load.wait_for_answers(*replicas)
        kill(victim)
        load.wait_for_answers(survivor)
        victim.start()
        load.wait_for_answers(*replicas)

        postgres.stop()
        try:
            back_at = time.monotonic() + 10
            while time.monotonic() < back_at:
                load.wait_for_answers(*replicas)
            # Ten seconds of its calls are now in its journal alone.
            kill(victim)
        finally:
            postgres.start()
        victim.start()
        load.wait_for_answers(*replicas)
    assert load.refused == []
    assert len(load.cut) <= 2 * CLIENTS

    def recorded():
        with psycopg.connect(url) as connection:
            rows = connection.execute("SELECT input_tokens, call_id FROM ledger").fetchall()
        return rows if load.answered.items() <= set(rows) else None

    rows = eventually(recorded)
    # A call that `kill -9` cut is there if it had ended, and only its last bytes were lost.
    assert sorted(row for row in rows if row[0] not in load.cut) == sorted(load.answered.items())
    assert len(dict(rows)) == len(rows)
    report = json.loads(survivor.run("usage", "--by", "provider", "--format", "json").stdout)
    cost = sum(number + 2 * 3 for number, _ in rows) / 10**6
    assert [(row["requests"], row["cost_usd"]) for row in report] == [(len(rows), cost)]
    assert survivor.log.count("known keys keep working") == survivor.log.count("is back.") >= 1
    assert "Traceback" not in survivor.log
    assert PASSWORD not in survivor.log


def test_a_tool_loop_goes_on_at_another_replica(replicas, provider):
    thought = chat.reasoning("The user wants the weather.")
    provider.script(chat.answer(thought, chat.tool_call("{}"), finish_reason="tool_calls"))
    provider.script(chat.answer("Sunny."))
    tools = [{"type": "function", "function": {"name": "get_weather"}}]
    first = replicas[0].chat("p/m", "Weather?", tools=tools)
    kill(replicas[0])
    calls = first.json()["choices"][0]["message"]["tool_calls"]
    messages = [
        {"role": "user", "content": "Weather?"},
        {"role": "assistant", "content": None, "tool_calls": calls},
        {"role": "tool", "tool_call_id": calls[0]["id"], "content": "Sun"},
    ]
    assert replicas[1].chat("p/m", messages=messages, tools=tools).is_success
    assert b"The user wants the weather." in provider.requests[1].body


async def test_a_database_that_hangs_holds_up_no_call_for_long(settings, database, postgres):
    support.create_key(database, budget_nanos=2 * support.USD)
    async with support.accounts_for(settings) as accounts:
        server = psutil.Process(postgres.process.pid)
        processes = [server, *server.children()]
        for process in processes:
            process.send_signal(signal.SIGSTOP)
        try:
            outcomes = [await support.outcome(accounts) for _ in range(3)]
            assert outcomes == ["ok", "ok", "insufficient_quota"]
            assert not accounts.storage.health.ok
        finally:
            for process in processes:
                process.send_signal(signal.SIGCONT)
        await support.until(lambda: len(support.rows(database, tables.ledger)) == 2)


def test_a_wrong_password_is_named_and_not_shown(tmp_path, url):
    with pytest.raises(StorageError, match="password authentication failed") as raised:
        Database(Settings(data_dir=tmp_path, database_url=url.replace(PASSWORD, "hunter2")))
    assert "hunter2" not in str(raised.value)


def test_days_and_months_do_not_follow_the_servers_style_of_dates(tmp_path, url):
    german = f"{url}?options=-cdatestyle%3DGerman"
    with Database(Settings(data_dir=tmp_path, database_url=german)) as database:
        record(database, [support.entry("2026-01-31")])
        sums = Report.parse({"by": "month,day"}).sums(database)
    assert list(sums) == [("2026-01", "2026-01-31")]
