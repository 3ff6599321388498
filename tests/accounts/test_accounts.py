"""Several `Accounts` on one database stand for workers. tests/real runs the class on PostgreSQL."""

import asyncio
import sqlite3
from contextlib import closing, contextmanager

import pytest
from sqlalchemy import event

from adapters import FailureCode, Usage
from app.call.refusal import RefusalError
from app.store import tables, threads
from app.store.leases import lock_accounts
from app.store.ledger import record
from tests.accounts.support import (
    USD,
    accounts_for,
    add_attempt,
    begin,
    create_key,
    end,
    entry,
    new_call,
    outcome,
    revoke_key,
    rows,
    until,
    usage_by,
)


class TestWorkers:
    async def test_a_failover_is_one_request_and_each_target_is_billed(self, settings, database):
        create_key(database)
        async with accounts_for(settings) as accounts:
            call = await begin(accounts, "deepseek/priced", "demo/m", alias="smart")
            add_attempt(call, Usage(5, 2), FailureCode.STREAM_CLOSED)
            add_attempt(call, Usage(5, 1), FailureCode.STREAM_CLOSED)
            call.target = call.call.targets[1]
            end(call, output_tokens=7)
            report = await usage_by(accounts, "model")
        assert [(r["model"], r["requests"], r["output_tokens"], r["cost_usd"]) for r in report] == [
            ("deepseek/priced", 0, 3, 3.0),
            ("demo/m", 1, 7, 0.0),
        ]

    async def test_no_name_or_count_can_block_the_ledger(self, settings, database):
        names = ["a\0b", "\ud800", "'); DROP TABLE ledger; --", "%s %(x)s :y ?", "水" * 5000]
        async with accounts_for(settings) as accounts:
            for name in names:
                assert (
                    await outcome(accounts, f"demo/{name}", output_tokens=10**30, alias="a") == "ok"
                )
        stored = {row.model for row in rows(database, tables.ledger)}
        assert stored == {"a\\x00b", "\\ud800", names[2], names[3], "水" * 200}

    async def test_parallel_calls_on_two_workers_stop_at_the_budget(self, settings, database):
        create_key(database, budget_nanos=5 * USD)
        async with accounts_for(settings) as one, accounts_for(settings) as two:
            tries = [begin(worker) for worker in [one, two] * 10]
            results = await asyncio.gather(*tries, return_exceptions=True)
            refusals = [result.code for result in results if isinstance(result, RefusalError)]
            assert refusals == ["rate_limit_exceeded"] * 15
            for call in results:
                if not isinstance(call, RefusalError):
                    end(call)
        async with accounts_for(settings) as restarted:
            assert await outcome(restarted) == "insufficient_quota"

    async def test_a_large_budget_is_not_overrun_either(self, settings, database, monkeypatch):
        # On a busy machine a worker would take the database to be away, and decide alone.
        monkeypatch.setattr(threads, "PATIENCE_S", 60)
        create_key(database, budget_nanos=500 * USD)

        async def spend(worker):
            while await outcome(worker) != "insufficient_quota":
                await asyncio.sleep(0)

        async with accounts_for(settings) as one, accounts_for(settings) as two:
            await asyncio.gather(*map(spend, [one, two] * 8))
        assert 500 <= len(rows(database, tables.ledger)) <= 510

    async def test_workers_split_the_rest_of_a_budget_while_the_database_hangs(
        self, settings, database, monkeypatch
    ):
        monkeypatch.setattr(threads, "PATIENCE_S", 60)
        create_key(database, budget_nanos=22 * USD)
        async with accounts_for(settings) as one, accounts_for(settings) as two:
            for worker in (one, two):
                assert await outcome(worker) == "ok"
                await usage_by(worker, "key")
            # A call that costs nothing, so that the first has seen the second's lease too.
            assert await outcome(one, output_tokens=0) == "ok"
            await usage_by(one, "key")
            with monkeypatch.context() as patch, database.write() as connection:
                patch.setattr(threads, "PATIENCE_S", 0.05)
                lock_accounts(connection, ["team"])
                outcomes = [await outcome(worker) for worker in [one, two] * 25]
            assert outcomes.count("ok") == 20
            assert outcomes[-2:] == ["unavailable"] * 2
        assert sum(row.cost_nanos for row in rows(database, tables.ledger)) == 22 * USD

    async def test_workers_share_a_rate_limit_that_outlasts_them(self, settings, database):
        create_key(database, rpm=3)
        async with accounts_for(settings) as one, accounts_for(settings) as two:
            outcomes = await asyncio.gather(*map(outcome, [one, two] * 4))
        assert outcomes.count("ok") == 3
        async with accounts_for(settings) as restarted:
            assert await outcome(restarted) == "rate_limit_exceeded"

    async def test_retention_never_lowers_what_a_budget_has_spent(self, settings, database):
        create_key(database, budget_nanos=5 * USD)
        recent = entry(cost_nanos=USD)
        record(database, [entry("2020-01-01", cost_nanos=4 * USD), recent])
        async with accounts_for(settings, ledger_retention_days=30) as accounts:
            await until(lambda: len(rows(database, tables.ledger)) == 1)
            assert rows(database, tables.ledger)[0].call_id == recent.call_id
            assert await outcome(accounts) == "insufficient_quota"
            assert (await usage_by(accounts, "key"))[0]["cost_usd"] == 5

    async def test_replay_state_reaches_other_workers_until_it_expires(self, settings, database):
        record(database, [entry("2020-01-01")])
        async with accounts_for(settings) as one, accounts_for(settings) as two:
            await one.storage.expiring.save({"aa": b"first"}, 60)
            await one.storage.expiring.save({"aa": b"\0\xff"}, 60)
            await one.storage.expiring.save({"bb": b"brief"}, 0.000001)
            await one.storage.expiring.save({"cc": b"never"}, 0)
            for worker in (one, two):
                assert await worker.storage.expiring.load(["aa", "bb", "cc", "dd"]) == {
                    "aa": b"\0\xff"
                }
        async with accounts_for(settings):
            await until(lambda: len(rows(database, tables.replay)) == 1)
        assert len(rows(database, tables.ledger)) == 1


async def test_revoking_the_last_key_does_not_open_the_door(settings, database):
    async with accounts_for(settings) as accounts:
        assert await outcome(accounts, secret=None) == "ok"
        create_key(database)
        await until(lambda: accounts.requires_key)
        assert await outcome(accounts) == "ok"
        revoke_key(database, "team")
        await usage_by(accounts, "key")
        for secret, reason in (("team", "revoked"), (None, "needs a key"), ("\ud800", "not known")):
            with pytest.raises(RefusalError, match=reason):
                accounts.identify(secret)


async def test_a_key_that_is_revoked_while_its_request_uploads_is_refused(settings, database):
    create_key(database)
    async with accounts_for(settings) as accounts:
        call = new_call(caller=accounts.identify("team"))
        revoke_key(database, "team")
        await accounts.storage.next_sync()
        with pytest.raises(RefusalError, match="was revoked"):
            await accounts.admit(call)


async def test_which_models_a_key_may_use(settings, database):
    create_key(database, models=["demo/a*", "demo/m[1m]", "smart"])
    create_key(database, "budgeted", budget_nanos=USD)
    create_key(database, "broke", budget_nanos=0)
    async with accounts_for(settings) as accounts:
        names = ["demo/a/b", "demo/m[1m]", "demo/m1", "demo/A", "deepseek/priced"]
        assert [name for name in names if await outcome(accounts, name) == "ok"] == names[:2]
        assert await outcome(accounts, "deepseek/priced", alias="smart") == "ok"
        with pytest.raises(RefusalError, match="price of 'deepseek/unheard-of' is not known"):
            await begin(accounts, "demo/m", "deepseek/unheard-of", secret="budgeted")
        assert await outcome(accounts, secret="broke") == "insufficient_quota"


async def test_a_client_that_leaves_while_it_waits_holds_nothing(settings, database):
    create_key(database, budget_nanos=USD)
    async with accounts_for(settings) as accounts:
        waiting = asyncio.create_task(begin(accounts))
        await asyncio.sleep(0)
        waiting.cancel()
        await asyncio.wait([waiting])
        assert await outcome(accounts) == "ok"


@contextmanager
def outage(database):
    """Every look at the keys fails, as everything does when a server is away."""
    with closing(sqlite3.connect(database.name, isolation_level=None)) as other:
        other.execute("ALTER TABLE api_keys RENAME TO away")
        yield
        other.execute("ALTER TABLE away RENAME TO api_keys")


async def test_during_an_outage_limits_hold_and_no_call_is_lost(settings, database):
    create_key(database, budget_nanos=5 * USD)
    record(database, [entry(cost_nanos=3 * USD)])
    async with accounts_for(settings) as accounts:
        with outage(database):
            await until(lambda: not accounts.storage.health.ok)
            assert [await outcome(accounts) for _ in range(3)] == ["ok", "ok", "insufficient_quota"]
            await accounts.storage.expiring.save({"aa": b"state"}, 60)
            assert await accounts.storage.expiring.load(["aa"]) == {"aa": b"state"}
            with pytest.raises(RefusalError, match="database is away"):
                await usage_by(accounts, "key")
        await until(lambda: accounts.storage.health.ok)
        assert (await usage_by(accounts, "key"))[0]["cost_usd"] == 5


async def test_the_event_loop_runs_on_while_the_database_is_locked(settings, database):
    create_key(database)
    create_key(database, "limited", rpm=10)
    async with accounts_for(settings) as accounts:
        with database.write():
            waiting = asyncio.create_task(outcome(accounts, secret="limited"))
            await asyncio.sleep(0.05)
            assert await outcome(accounts) == "ok"
            assert not waiting.done()
            assert await waiting == "ok"
    assert len(rows(database, tables.ledger)) == 2


def test_batches_of_many_sizes_share_a_few_statements(database):
    statements = set()
    event.listen(database._engine, "before_cursor_execute", lambda *a: statements.add(a[2]))
    entries = [entry() for _ in range(64)]
    for size in range(65):
        record(database, entries[:size])
    assert len(rows(database, tables.ledger)) == 64
    assert len(statements) < 16
