"""Charge-back, single calls and the health of routes."""

import itertools
import random
from collections import Counter
from pathlib import Path

import pytest

from adapters import FailureCode
from app.access.operations import editing
from app.store import activity, audit, ledger, tables
from app.store.calls import list_calls
from app.store.keys import Key
from app.store.ledger import record
from app.store.report import Report
from tests.accounts.support import accounts_for, create_key, entry, rows, until
from tests.admin.support import ADMIN, ROUTE, error, get, new_key, new_team
from tests.support import chat
from tests.support.provider import sse
from tests.support.weir import events

DAYS = ("2026-01-31", "2026-02-01", "2026-02-02")


@pytest.mark.parametrize("most_rows", [ledger.MOST_TAGGED_ROWS, 3])
def test_every_grouping_and_filter_agrees_with_the_calls(database, monkeypatch, most_rows):
    monkeypatch.setattr(ledger, "MOST_TAGGED_ROWS", most_rows)
    chance, calls, entries = random.Random(0), [], []
    for _ in range(200):
        day, key, model = chance.choice(DAYS), chance.choice("ab"), chance.choice("mn")
        team, user, label = (chance.choice([None, "x", "y'"]) for _ in range(3))
        names = {"key": key, "model": f"p/{model}", "day": day, "month": day[:7]}
        calls.append(names | {"team": team, "user": user, "label:a.b": label})
        labels = label and f'{{"a.b":"{label}"}}'
        entries.append(
            entry(day, key_name=key, model=model, team=team, end_user=user, labels=labels)
        )
    for _ in range(2):
        record(database, entries[:100])
        record(database, entries)
    groups = [*itertools.combinations(calls[0], 1), *itertools.combinations(calls[0], 2)]
    filters = [{}, {"key": "a"}, {"team": "x"}, {"user": "y'", "model": "p/m"}, {"label:a.b": "x"}]
    for by, wanted in itertools.product(groups, filters):
        report = Report.parse({"by": ",".join(by), "until": DAYS[1], **wanted})
        counted = [one for one in calls if wanted.items() <= one.items() and one["day"] <= DAYS[1]]
        expected = Counter(tuple(call[name] for name in by) for call in counted)
        got = {group: sums["requests"] for group, sums in report.sums(database).items()}
        assert got == expected, (by, wanted)


async def test_ids_that_differ_for_each_call_do_not_grow_the_sums(settings, database, monkeypatch):
    def spent(by, **filters):
        sums = Report.parse({"by": by, **filters}).sums(database)
        return {name: counts["cost_nanos"] for (name,), counts in sums.items()}

    monkeypatch.setattr(ledger, "MOST_TAGGED_ROWS", 2)
    create_key(database, "ada", labels={"centre": "42"})
    call = {"key_name": "ada", "team": "t", "cost_nanos": 1}
    for n in range(20):
        labels = f'{{"centre":"42","job":"{n}"}}'
        record(database, [entry("2020-01-01", end_user=f"u{n}", labels=labels, **call)])
    record(database, [entry("2020-01-01", key_name="bob", end_user="b", cost_nanos=5)])
    assert len(rows(database, tables.tagged_usage)) == 3
    assert spent("label:job", user="u19") == {"19": 1}

    async with accounts_for(settings, ledger_retention_days=30):
        await until(lambda: not rows(database, tables.ledger))
    assert len(rows(database, tables.tagged_usage)) == 4
    assert spent("user") == {"u0": 1, "u1": 1, "(other)": 18, "b": 5}
    assert spent("label:job", team="t") == {"0": 1, "1": 1, None: 18}
    assert spent("key", **{"label:centre": "42"}) == {"ada": 20}


def test_invented_models_do_not_grow_the_sums(database, monkeypatch):
    monkeypatch.setattr(ledger, "MOST_MODELS", 5)
    monkeypatch.setattr(ledger, "MOST_UNUSED_MODELS", 2)
    call = {"key_name": "ada", "team": "t", "end_user": "u"}
    paid = {"output_tokens": 3, "cost_nanos": 5, **call}
    record(database, [entry(DAYS[0], model=f"refused-{n}", **call) for n in range(10)])
    for n in [*range(10), 0]:
        record(database, [entry(DAYS[0], model=f"paid-{n}", **paid)])
    record(database, [entry(DAYS[1], **call), entry(DAYS[0], key_name="bob")])

    for by in ("key", "team", "user"):
        report = Report.parse({"by": f"{by},model", "key": "ada", "until": DAYS[0]})
        assert {
            model: (sums["requests"], sums["output_tokens"], sums["cost_nanos"])
            for (_, model), sums in report.sums(database).items()
        } == {
            "p/refused-0": (1, 0, 0),
            "p/refused-1": (1, 0, 0),
            "p/paid-0": (2, 6, 10),
            "p/paid-1": (1, 3, 5),
            "p/(other)": (16, 24, 40),
        }
    assert len(list_calls(database, {"model": "p/m"}).data) == 2


def test_a_call_beyond_the_bound_on_models_still_names_its_model(weir, monkeypatch):
    monkeypatch.setattr(ledger, "MOST_MODELS", 0)
    key = new_key(weir)
    weir.chat("a/made-up", headers=key)
    [call] = get(weir, "/admin/calls", key=key.name)["data"]
    assert (call["model"], call["attempts"][0]["model"]) == ("a/(other)", "a/made-up")


def test_pages_leave_out_no_call_and_repeat_none(database):
    entries = [entry(day) for day in DAYS for _ in range(5)]
    record(database, entries)
    seen, parameters = [], {"limit": "4", "until": DAYS[1]}
    while (page := list_calls(database, parameters)).next:
        seen += page.data
        parameters["before"] = page.next
    ids = [call["id"] for call in seen + page.data]
    assert sorted(ids) == sorted(one.call_id for one in entries[:10])


def test_a_call_is_booked_with_its_team_user_and_labels(weir):
    team = new_team(weir)
    key = new_key(weir, team=team, labels={"centre": "42"})
    labels = {"x-weir-labels": "feature = café, centre=7,".encode()}
    weir.chat("a/m", headers=key | labels, user="=u1\0")
    turn = {"role": "user", "content": "Hi"}
    body = {"model": "a/m", "max_tokens": 9, "messages": [turn], "metadata": {"user_id": "u2"}}
    weir.http.post("/v1/messages", json=body, headers=key)
    parameters = {"by": "user,label:centre,label:feature", "team": team, "format": "csv"}
    lines = weir.http.get("/admin/usage", params=parameters).text.splitlines()
    assert [line.split(",")[:4] for line in lines] == [
        ["user", "label:centre", "label:feature", "requests"],
        ["'=u1\\x00", "42", "café", "1"],
        ["u2", "42", "", "1"],
    ]
    assert len(get(weir, "/admin/calls", **{"label:feature": "café"})["data"]) == 1


@pytest.mark.parametrize(
    "labels",
    ["a", "a=", "a b=c", "a=1,a=2", "a=" + "x" * 101, ",".join(f"a{n}=1" for n in range(11))],
)
def test_bad_labels_are_refused(weir, labels):
    response = weir.chat("a/m", headers={"x-weir-labels": labels})
    assert (response.status_code, response.json()["error"]["param"]) == (400, "x-weir-labels")


@pytest.mark.parametrize(
    "query",
    [
        *("usage?by=teem", "usage?by=", 'usage?by=label:"', "usage?key=", "usage?key=a&key=b"),
        *("usage?since=2026-02-01&until=2026-01-01", "usage?until=soon", "usage?format=xml"),
        *("calls?limit=0", "calls?limit=1001", "calls?failed=maybe", "calls?before=x"),
        *("calls?since=", "audit?before=-1", "audit?label:a=b", "audit?subject="),
        *("calls?since=2026-02-01&until=2026-01-31", "calls?since=1801011200000"),
    ],
)
def test_a_bad_parameter_is_a_400(weir, query):
    response = weir.http.get(f"/admin/{query}")
    assert response.status_code == 400
    assert f"{response.json()['error']['param']}=" in query


def test_a_call_explains_itself_without_anyones_words(weir):
    key = new_key(weir)
    weir.adapter("a").script(error(FailureCode.TIMEOUT, 408, request_id="req_theirs"))
    answered = weir.chat("pair", "A private prompt.", key | {"x-request-id": "job/17"})
    call_id = answered.headers["x-request-id"]
    call = get(weir, "/admin/calls/job/17")
    assert call == get(weir, f"/admin/calls/{call_id}")
    assert (call["id"], call["outcome"], call["model"]) == (call_id, "ok", "b/m")
    assert call["cost_usd"] == answered.json()["usage"]["cost"]
    fields = ("model", "failure", "status", "provider_request_id")
    assert [[attempt[name] for name in fields] for attempt in call["attempts"]] == [
        ["a/m", "TIMEOUT", 408, "req_theirs"],
        ["b/m", None, None, None],
    ]
    assert "prompt" not in str(call)
    own = f"/v1/key/calls/{call_id}"
    assert weir.http.get(own, headers=key).json() == call
    assert weir.http.get(own, headers=new_key(weir)).status_code == 404


def test_every_attempt_has_the_providers_request_id(serve, provider):
    route = {"adapter": "openai-compatible", "base_url": provider.url, "retry": {"max_retries": 0}}
    config = {"providers": {"a": route, "b": route}, "aliases": {"pair": ["a/m", "b/m"]}}
    cut, whole = chat.cut(), chat.answer(chat.text("Hi"))
    cut.headers, whole.headers = {"Request-Id": "req_cut"}, {"X-Request-Id": "req_whole"}
    provider.script(cut, whole)
    weir = serve(config, api_key=ADMIN)
    call = get(weir, f"/admin/calls/{weir.chat('pair').headers['x-request-id']}")
    ids = [(bool(one["failure"]), one["provider_request_id"]) for one in call["attempts"]]
    assert ids == [(True, "req_cut"), (False, "req_whole")]


def test_refusals_are_kept_within_bounds_and_are_no_usage(weir, monkeypatch):
    monkeypatch.setattr(activity, "REFUSALS_A_MINUTE", 3)
    flooding, other = new_key(weir, models=["b/*"]), new_key(weir)
    for _ in range(10):
        weir.chat("a/m", headers=flooding, user="u")
    weir.chat("nowhere\0", headers=other)
    kept = get(weir, "/admin/calls", key=flooding.name)["data"]
    # The minute may have turned.
    assert 3 <= len(kept) <= 6
    fields = ("outcome", "status", "refusal", "requested", "user")
    assert [kept[0][name] for name in fields] == ["refused", 403, "permission", "a/m", "u"]
    assert get(weir, "/admin/calls", key=other.name)["data"][0]["requested"] == "nowhere\\x00"
    assert get(weir, "/admin/usage", key=flooding.name) == []
    monkeypatch.setattr(activity, "MOST_REFUSALS", 2)
    database = weir.gateway.storage.database
    oldest_us = activity.oldest_refusal_to_keep(database)
    database.delete_some(tables.refusals.c.started_at_us, oldest_us)
    assert [row.key_name for row in rows(database, tables.refusals)] == [flooding.name, other.name]


def test_health_follows_the_recent_attempts(weir):
    def after(*scripts):
        weir.adapter("shaky").script(*scripts)
        for _ in scripts or [None]:
            weir.chat("shaky/m")
        routes = {route["name"]: route["health"] for route in get(weir, "/admin/routes")["routes"]}
        assert routes["spare"]["state"] == "unused"
        return routes["shaky"]

    assert after(error(FailureCode.INVALID_REQUEST, 400))["state"] == "idle"
    assert after()["state"] == "healthy"
    health = after(error())
    assert (health["state"], health["attempts"], health["failed"]) == ("degraded", 2, 1)
    assert health["last_failure"]["status"] == 503
    assert after(*[error()] * 4)["state"] == "failing"


@pytest.mark.parametrize("payer", ["key", "team", None])
def test_all_agree_on_what_a_budget_paid_for_a_partly_unpriced_call(serve, provider, payer):
    route = ROUTE | {"adapter": "openai-compatible", "base_url": provider.url}
    weir = serve({"providers": {"a": route}}, api_key=ADMIN)
    budgets = {payer: {"budget_usd": 100}}
    team = new_team(weir, **budgets.get("team", {}))
    key = new_key(weir, team=team, **budgets.get("key", {}))
    provider.script(chat.answer(sse({"choices": [], "service_tier": "rare"}), "Hi", completion=5))
    receipt = events(weir.chat("a/m", headers=key, stream=True))[-2]["weir"]
    [row], [call] = get(weir, "/admin/usage"), get(weir, "/admin/calls")["data"]
    paid = 5 if payer else None
    assert receipt.get("least_cost") == call["least_cost_usd"] == row["cost_usd"] == paid
    assert (receipt.get("cost"), call["cost_usd"]) == (None, None)
    assert weir.metric("weir_cost_usd_total") == (paid or 0)
    assert weir.metric("weir_unpriced_tokens_total") == row["unpriced_tokens"] == 15
    if payer:
        assert get(weir, key.path if payer == "key" else f"/admin/teams/{team}")["spent_usd"] == 5


def test_a_call_is_found_at_every_target_that_it_tried(weir):
    key = new_key(weir)
    weir.adapter("a").script(error(), error())
    newest_first = [weir.chat("pair", headers=key).headers["x-request-id"] for _ in range(2)][::-1]

    def found(**filters):
        return [call["id"] for call in get(weir, "/admin/calls", key=key.name, **filters)["data"]]

    assert found(provider="a") == found(model="a/m") == found(provider="b") == newest_first
    assert found(provider="a", failed="false", limit=1) == newest_first[:1]
    assert found(provider="a", model="b/m") == found(provider="spare") == []


async def test_retention_shortens_the_audit_but_keeps_what_imports_need(
    settings, database, monkeypatch
):
    def subjects():
        return [change["subject"] for change in audit.read_audit(database, {}).data]

    with monkeypatch.context() as past:
        past.setattr(audit, "now_us", lambda: 1)
        create_key(database, "old")
        with editing(database, "test") as editor:
            editor.add_key(Key("imported", "0" * 64), "import")
            editor.note_imported_team("team", "their-id")
        create_key(database, "last")
    async with accounts_for(settings, ledger_retention_days=30):
        await until(lambda: subjects() == ["last", "team", "imported"])
    create_key(database, "new")
    async with accounts_for(settings, ledger_retention_days=30):
        await until(lambda: subjects() == ["new", "team", "imported"])
    assert audit.read_audit(database, {}).data[0]["id"] == 5


def test_reloads_push_only_reloads_out_of_the_audit(database, monkeypatch):
    monkeypatch.setattr(audit, "MOST_RELOADS", 2)
    create_key(database, "ada")
    for number in range(5):
        audit.note_reload(database, Path(str(number)), b"%d" % number, is_applied=number % 2)
    assert [one["subject"] for one in audit.read_audit(database, {}).data] == ["4", "3", "ada"]
