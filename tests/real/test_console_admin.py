"""Chromium administers a real `weir serve` with two workers."""

import csv
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.real.console import (
    ADMIN_KEY,
    HTML,
    config_for,
    enter_key,
    facts,
    is_within_the_screen,
    press,
    row,
    sign_in,
    visit,
)
from tests.support import chat
from tests.support.provider import Provider, Reply
from tests.support.weir import Weir, eventually

ODD_NAME = "=<b>a/b?c#d%20</b>"


def bearer(secret):
    return {"authorization": f"Bearer {secret}"}


def create(weir, kind, name, **fields):
    response = weir.http.post(f"/admin/{kind}", json={"name": name, **fields})
    return response.raise_for_status().json()


@pytest.fixture(scope="module")
def weir(tmp_path_factory):
    """With a day's history: two teams, a failover, a failure, a refusal, and 52 small calls."""
    folder, env = tmp_path_factory.mktemp("admin"), {"WEIR_API_KEY": ADMIN_KEY}
    with (
        Provider() as provider,
        Weir(folder, config_for(provider), env).start("--workers", "2") as weir,
    ):
        for team in ("search", "support"):
            create(weir, "teams", team)
        ada = bearer(create(weir, "keys", "ada", team="search", labels={"centre": "42"})["secret"])
        odd = create(weir, "keys", ODD_NAME, team="support", models=["west/*"])["secret"]
        provider.script(
            Reply.error(503, headers={"x-request-id": "theirs-1"}),
            chat.answer("Hi", prompt=100, completion=20, cached=60),
            Reply.error(400),
        )
        provider.respond = lambda request: chat.answer("Hi")
        statuses = [
            weir.chat("smart", headers=ada | {"x-request-id": "job/17"}, max_tokens=9).status_code,
            weir.chat("west/big", headers=ada, max_tokens=9).status_code,
            weir.chat("east/small", headers=bearer(odd)).status_code,
        ]
        assert statuses == [200, 400, 403]
        for _ in range(52):
            weir.chat(f"west/{HTML}", headers=bearer(odd), user=HTML).raise_for_status()
        eventually(lambda: len(weir.http.get("/admin/calls?limit=99").json()["data"]) == 55)
        yield weir


def status_of(weir, secret):
    return weir.http.get("/v1/key", headers=bearer(secret)).status_code


def take_secret(page):
    press(page, "Copy")
    expect(page.locator("#secret-note")).to_have_text("Copied.")
    press(page, "Done")
    expect(page.locator("#secret")).to_be_empty()
    return page.evaluate("navigator.clipboard.readText()")


def test_a_key_is_made_changed_rotated_and_revoked(page, weir):
    sign_in(page, f"{weir.url}/#/keys")
    dialog, name = page.get_by_role("dialog"), "grace/<i>?#%"
    press(page, "New key")
    dialog.get_by_label("Name").first.fill("ada")
    dialog.get_by_label("Team").select_option("search")
    dialog.get_by_label("Budget in USD").fill("50")
    dialog.get_by_role("textbox", name="Models").fill("smart , west/*")
    dialog.get_by_label("Expires").fill("2099-01-02T03:04")
    dialog.get_by_label("Labels").fill("centre")
    press(dialog, "Save")
    expect(page.get_by_role("alert")).to_have_text('Write the label "centre" as name=value.')
    dialog.get_by_label("Labels").fill("centre = 7\n\nsite=a=b")
    press(dialog, "Save")
    expect(page.get_by_role("alert")).to_contain_text("ada")
    dialog.get_by_label("Name").first.fill(name)
    press(dialog, "Save")
    first = take_secret(page)
    made = weir.http.get("/v1/key", headers=bearer(first)).json()
    expected = {"name": name, "team": "search", "budget_usd": 50, "budget_period": "month"}
    expected |= {"models": ["smart", "west/*"], "labels": {"centre": "7", "site": "a=b"}}
    assert expected.items() <= made.items() and made["expires_at"].startswith("2099-01-02T03:04")

    listed = row(page, "key-rows", name)
    press(listed, "Change")
    assert weir.run("keys", "update", name, "--rpm", "60").returncode == 0
    dialog.get_by_label("Budget in USD").fill("75")
    dialog.get_by_role("textbox", name="Models").clear()
    press(dialog, "Save")
    expect(listed).to_contain_text("all models60 rpm$0.00 of $75.00 a month")

    press(listed, "Rotate")
    press(dialog, "Rotate")
    second = take_secret(page)
    expect(listed).to_contain_text("old secret ends")
    assert second != first and status_of(weir, first) == status_of(weir, second) == 200

    press(listed, "Revoke")
    press(dialog, "Revoke")
    expect(listed).to_be_hidden()
    eventually(lambda: status_of(weir, second) == 401)
    page.get_by_label("Show revoked").check()
    page.get_by_role("searchbox").fill("CENTRE=7")
    expect(page.locator("#key-rows tbody tr")).to_contain_text(["revoked"])
    visit(page, "Audit")
    expect(row(page, "audit-rows", "budget_usd: 50 → 75")).to_contain_text(f"key.update{name}")


def test_a_team_is_made_changed_and_deleted_unless_it_has_keys(page, weir):
    sign_in(page, f"{weir.url}/#/teams")
    dialog, listed = page.get_by_role("dialog"), row(page, "team-rows", "research")
    press(page, "New team")
    dialog.get_by_label("Name").first.fill("research")
    dialog.get_by_label("Budget in USD").fill("5")
    press(dialog, "Save")
    press(listed, "Change")
    dialog.get_by_label("Budget period").select_option("week")
    press(dialog, "Save")
    expect(listed).to_contain_text("$0.00 of $5.00 a week")
    press(listed, "Change")
    dialog.get_by_label("Budget in USD").clear()
    press(dialog, "Save")
    expect(listed).not_to_contain_text("$")
    press(listed, "Delete")
    press(dialog, "Delete")
    expect(listed).to_be_hidden()
    press(row(page, "team-rows", "support"), "Delete")
    press(dialog, "Delete")
    expect(page.get_by_role("alert")).to_contain_text("key")


def test_an_admin_who_rotates_the_key_in_use_stays_signed_in(page, weir):
    sign_in(page, f"{weir.url}/#/keys", create(weir, "keys", "ops", role="admin")["secret"])
    press(row(page, "key-rows", "opsadmin"), "Rotate")
    page.get_by_label("The old secret works").select_option("0")
    press(page.get_by_role("dialog"), "Rotate")
    take_secret(page)
    visit(page, "Teams")
    expect(row(page, "team-rows", "support")).to_be_visible()
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_a_viewer_reads_but_is_offered_no_change(page, weir):
    sign_in(page, f"{weir.url}/#/keys", create(weir, "keys", "eve", role="viewer")["secret"])
    expect(row(page, "key-rows", "centre=42")).to_be_visible()
    expect(page.locator("#keys-note")).to_contain_text("A change needs an admin key. Enter one")
    expect(page.locator("#keys").get_by_role("button")).to_have_count(0)


def test_without_an_admin_key_it_gives_the_command_that_makes_one(page, make_weir):
    fresh = make_weir({"providers": {"demo": {}}}).start()
    page.goto(f"{fresh.url}/#/keys")
    expect(page.locator("#keys-note")).to_contain_text("there is none yet")
    _, *command = page.locator("#keys-note").inner_text().splitlines()[-1].split()
    secret = fresh.run(*command).stdout.strip()
    press(page, "Key")
    enter_key(page, secret)
    expect(page.get_by_role("button", name="New key")).to_be_visible()


def test_usage_is_grouped_filtered_charted_and_downloaded(page, weir):
    sign_in(page, f"{weir.url}/#/usage")
    form, totals = page.locator("#usage-filters"), page.locator("#charts strong")
    expect(totals).to_have_text(["$0.086", "900", "9.7%", "1"])
    form.get_by_label("Period").select_option("7-days")
    bars = page.locator(".chart", has_text="Failed calls").locator(".bars span")
    expect(bars).to_have_count(7)
    shares = bars.evaluate_all("all => all.map(b => b.offsetHeight / b.parentNode.offsetHeight)")
    assert sorted(shares) == pytest.approx([0] * 6 + [1], abs=0.03)

    form.get_by_role("checkbox", name="team").check()
    form.get_by_label("Group by labels").fill("centre")
    press(form, "Show")
    rows = page.locator("#usage-rows tbody tr")
    expect(rows).to_contain_text(["adasearch42$0.086", f"{ODD_NAME}support(none)no price"])
    expect(page.locator(".ranking").first).to_contain_text("ada · search · 42$0.086")
    with page.expect_download() as download:
        press(page, "Download CSV")
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        saved = {line["key"]: line["label:centre"] for line in csv.DictReader(file)}
    assert saved == {"ada": "42", f"'{ODD_NAME}": ""}

    form.get_by_text("Filters").click()
    form.get_by_role("textbox", name="Team").fill("support")
    press(form, "Show")
    expect(totals).to_have_text(["no price", "780", "0%", "0"])
    page.go_back()
    expect(totals.first).to_have_text("$0.086")


def test_periods_are_days_in_utc_and_a_bad_one_shows_no_figures(page, weir):
    sign_in(page, f"{weir.url}/#/usage?period=last-month")
    last = datetime.now(UTC).date().replace(day=1) - timedelta(days=1)
    expect(page.locator("#usage-period")).to_contain_text(f"{last.replace(day=1)} to {last}")
    page.goto(f"{weir.url}/#/usage?period=custom&since=2024-01-15&until=2024-12-31")
    expect(page.locator(".bars > div")).to_have_count(4 * 12)
    expect(page.locator("#usage-rows")).to_have_text("No calls in this period.")
    page.locator("#usage-filters").get_by_label("First day").fill("2025-01-01")
    press(page, "Show")
    expect(page.locator("#view-note")).to_contain_text("first day first")
    expect(page.locator("#charts")).to_be_hidden()


def test_calls_are_paged_and_filtered_and_one_shows_why_its_attempt_failed(page, weir):
    sign_in(page, f"{weir.url}/#/calls")
    rows = page.locator("#call-rows tbody tr")
    expect(rows).to_have_count(50)
    page.get_by_role("link", name="Older").click()
    expect(rows).to_have_count(5)
    page.get_by_label("Outcome").select_option("true")
    expect(rows).to_contain_text(["refused: permission (403)", "invalid request"])

    page.get_by_label("Request id").fill(" job/17 ")
    press(page, "Find")
    attempts = page.locator("#call-attempts tbody tr")
    expect(attempts).to_contain_text(["east/smallserver error (503)", "west/biganswered"])
    expect(attempts.first).to_contain_text("theirs-1")
    expected = {"Key": "ada", "Asked for": "smart", "Labels": "centre=42", "Cost": "$0.086"}
    assert expected.items() <= facts(page, "#call-facts").items()
    page.goto(f"{weir.url}/#/call?id=none")
    expect(page.locator("#view-note")).to_be_visible()
    expect(page.locator("#call-facts")).to_be_hidden()


def test_health_is_in_plain_words_and_the_same_from_every_worker(page, weir):
    sign_in(page, f"{weir.url}/#/status")
    east = row(page, "routes", "east")
    expect(east).to_contain_text("failing1 of 1 recent attempt failed")
    expect(row(page, "routes", "west")).to_contain_text("working")
    expect(row(page, "routes", "north")).to_contain_text("not yet used–not set NORTH_API_KEY")
    expect(row(page, "aliases", "smart")).to_contain_text("east/small → west/big")
    for _ in range(10):
        routes = weir.http.get("/admin/routes", headers={"connection": "close"}).json()["routes"]
        assert routes[0]["health"]["state"] == "failing"
    east.get_by_role("link", name="server error (503)").click()
    expect(page.locator("#call-facts")).to_contain_text("job/17")


def test_the_keyboard_keeps_its_place_when_a_table_is_drawn_again(page, weir):
    create(weir, "keys", "typist")
    sign_in(page, f"{weir.url}/#/keys")
    typist = row(page, "key-rows", "typist")
    typist.get_by_role("button", name="Change").press("Enter")
    page.get_by_label("Calls a minute").fill("5")
    page.keyboard.press("Enter")
    expect(typist).to_contain_text("5 rpm")
    expect(typist.get_by_role("button", name="Change")).to_be_focused()
    for key in ("Tab", "Enter", "Shift+Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#secret")).not_to_be_empty()
    page.keyboard.press("Escape")
    expect(typist).to_contain_text("old secret ends")
    expect(typist.get_by_role("button", name="Rotate")).to_be_focused()


def test_a_long_value_does_not_squeeze_the_other_columns(page, weir):
    create(weir, "keys", "wordy", models=["m" * 200])
    page.set_viewport_size({"width": 1000, "height": 640})
    sign_in(page, f"{weir.url}/#/audit")
    actor = row(page, "audit-rows", "wordy").get_by_role("cell", name="(admin)")
    lines = """cell => {
        const text = new Range();
        text.selectNodeContents(cell);
        return text.getClientRects().length;
    }"""
    assert actor.evaluate(lines) == 1


def test_every_view_fits_a_phone_and_keeps_markup_as_text(page, weir):
    page.set_viewport_size({"width": 320, "height": 640})
    newest = weir.http.get("/admin/calls").json()["data"][0]["id"]
    views = {
        "usage?period=90-days&by=user&by=model&team=support": HTML,
        "calls": HTML,
        f"call?id={newest}": HTML,
        "keys": ODD_NAME,
        "teams": "support",
        "status": HTML,
        "audit": ODD_NAME,
    }
    sign_in(page, weir.url)
    for view, text in views.items():
        page.goto(f"{weir.url}/#/{view}")
        expect(page.locator(f"#{view.partition('?')[0]}.loaded")).to_contain_text(text)
        assert is_within_the_screen(page), view
    expect(page.locator("main :is(img, script, b)")).to_have_count(0)
    assert page.title() == "Weir"
