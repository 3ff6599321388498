import asyncio

from sqlalchemy import update

from app.access import webhook
from app.access.forms import KeyChange, NewTeam
from app.access.operations import editing
from app.store import tables
from app.store.ledger import record
from tests.accounts.support import USD, accounts_for, create_key, entry, rows, until
from tests.admin.support import ADMIN, CONFIG, get, new_key
from tests.support.provider import Reply
from tests.support.weir import eventually


async def test_each_threshold_is_told_once_by_all_workers(settings, database, provider):
    provider.respond = lambda _: Reply.json({})
    with editing(database, "test") as editor:
        editor.create_team(NewTeam.parse({"name": "<t>", "budget_usd": 12}))
    create_key(database, "ada", team="<t>", budget_nanos=10 * USD, budget_period="month")
    async with accounts_for(settings) as one, accounts_for(settings) as other:

        async def told_after(usd):
            provider.requests.clear()
            record(database, [entry(key_name="ada", team="<t>", cost_nanos=usd * USD)])
            workers = (one, other, one)
            await asyncio.gather(*[webhook.send_warnings(w.storage, provider.url) for w in workers])
            return sorted((sent.json["name"], sent.json["percent"]) for sent in provider.requests)

        assert await told_after(7) == []
        assert await told_after(1) == [("ada", 80)]
        assert await told_after(1) == []
        assert await told_after(1) == [("<t>", 80), ("ada", 100)]
        assert all("<" not in sent.json["text"] for sent in provider.requests)
        with editing(database, "test") as editor:
            editor.update_key("ada", KeyChange.parse({"budget_usd": 11}))
        assert await told_after(0) == [("ada", 80)]


async def test_a_warning_that_is_not_taken_is_sent_again(settings, database, provider, caplog):
    create_key(database, budget_nanos=10)
    record(database, [entry(cost_nanos=8)])
    provider.script(Reply.error(500), Reply.json({}))
    url = f"{provider.url}/hunter2"
    async with accounts_for(settings) as accounts:
        counts = []
        for _ in range(3):
            for _ in range(2):
                await webhook.send_warnings(accounts.storage, url)
            counts.append(len(provider.requests))
            waiting = tables.budget_warnings.c.send_at_us
            with database.write() as connection:
                connection.execute(update(waiting.table).values(send_at_us=waiting - 61 * 10**6))
    assert counts == [1, 2, 2]
    assert provider.requests[0].json == provider.requests[1].json
    assert "status 500" in caplog.text
    assert "hunter2" not in caplog.text


async def test_only_warnings_that_could_be_due_again_are_kept(settings, database, provider):
    provider.respond = lambda _: Reply.json({})
    for name, period in (("monthly", "month"), ("raised", "total"), ("same", "total")):
        create_key(database, name, budget_nanos=10, budget_period=period)
        record(database, [entry(key_name=name, cost_nanos=8)])
    async with accounts_for(settings) as accounts:
        await webhook.send_warnings(accounts.storage, provider.url)
    with editing(database, "test") as editor:
        editor.update_key("raised", KeyChange.parse({"budget_usd": 1}))
    noted = tables.budget_warnings.c.noted_at_us
    with database.write() as connection:
        connection.execute(update(noted.table).values(noted_at_us=noted - 33 * tables.DAY_US))
    async with accounts_for(settings):
        await until(lambda: len(rows(database, noted.table)) == 1)
    assert rows(database, noted.table)[0].name == "same"


def test_a_reload_is_audited_and_brings_the_webhook(serve, provider, monkeypatch):
    monkeypatch.setattr(webhook, "INTERVAL_S", 0.05)
    weir = serve(CONFIG, api_key=ADMIN)
    weir.chat("a/m", headers=new_key(weir, budget_usd=0.5))
    provider.respond = lambda _: Reply.json({})
    weir.configure(CONFIG | {"budget_webhook": provider.url})
    eventually(lambda: [sent.json["percent"] for sent in provider.requests] == [80, 100])
    weir.configure(CONFIG | {"budget_webhook": "hunter2"})
    eventually(lambda: get(weir, "/admin/audit", action="config.reject")["data"])
    actions = [change["action"] for change in get(weir, "/admin/audit")["data"]]
    assert actions == ["config.reject", "config.reload", "key.create"]
