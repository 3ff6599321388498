"""Chromium drives the playground of a real `weir serve`."""

import json
import threading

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
    send,
    sign_in,
    visit,
)
from tests.real.tools import run
from tests.support import chat
from tests.support.fixtures import module_provider  # noqa: F401
from tests.support.provider import Reply
from tests.support.weir import Weir, eventually


@pytest.fixture(scope="module")
def weir(tmp_path_factory, provider):
    with Weir(tmp_path_factory.mktemp("console"), config_for(provider)) as started:
        yield started


@pytest.fixture(scope="module")
def locked_weir(tmp_path_factory, provider):
    folder = tmp_path_factory.mktemp("locked")
    with Weir(folder, config_for(provider), {"WEIR_API_KEY": ADMIN_KEY}) as started:
        yield started


def client_key(weir, name):
    return weir.http.post("/admin/keys", json={"name": name}).json()["secret"]


def test_an_answer_shows_while_it_streams_and_ends_with_its_receipt(page, weir, provider):
    go_on = threading.Event()
    parts = [chat.reasoning("Think."), "It is ", go_on, "Zürich", chat.tool_call('{"city": 1}')]
    provider.script(Reply.error(503), chat.answer(*parts, prompt=100, completion=20, cached=60))
    page.goto(weir.url)
    send(page, "smart")
    expect(page.locator("#answer")).to_have_text("It is")
    expect(page.locator("#reasoning")).to_have_text("Attempt 2: west/big Think.")
    expect(page.locator("#verdict")).to_have_text("Streaming…")
    go_on.set()
    expect(page.locator("#verdict")).to_have_text("Complete. The model asks for tools.")
    expect(page.locator("#answer p")).to_have_text("It is Zürich")
    expect(page.locator(".tool")).to_have_text('get_weathercall_1tool call{"city": 1}')
    expected = {
        "Model": "west/big",
        "Attempts": "2",
        "Prompt tokens": "100",
        "Cache hits": "60 (60%)",
        "Output tokens": "20",
        "Cost": "$0.086",
    }
    assert expected.items() <= facts(page).items()
    expect(page.locator("#chunks")).to_be_hidden()
    page.get_by_text("Raw chunks").click()
    chunks = [json.loads(line) for line in page.locator("#chunks").inner_text().splitlines()]
    assert (chunks[0]["type"], chunks[-1]["type"]) == ("attempt-start", "finish")


def test_a_long_answer_arrives_whole_and_its_pane_follows_the_end(page, weir, provider):
    lines = [f"{number} 世界🌍\u2028\n" for number in range(5000)]
    provider.script(chat.answer(b"".join(map(chat.text, lines)), chat.tool_call("{}")))
    page.goto(weir.url)
    send(page, "west/big")
    expect(page.locator("#verdict")).to_contain_text("Complete")
    assert page.locator("#answer p").text_content() == "".join(lines)
    expect(page.locator(".tool")).to_be_in_viewport()


def test_a_failure_in_mid_stream_keeps_the_text_and_says_incomplete(page, weir, provider):
    provider.script(chat.cut("Half an ", chat.tool_call('{"ci'), ending="clean"))
    page.goto(weir.url)
    send(page, "west/big")
    expect(page.locator("#verdict")).to_contain_text("Incomplete. west/big")
    expect(page.locator("#answer p")).to_have_text("Half an")
    expect(page.locator(".tool .tag")).to_have_text("incomplete tool call")
    assert facts(page)["Output tokens"].startswith("≈")

    provider.script(chat.answer("Anew", finish_reason="length"))
    send(page, "west/big")
    expect(page.locator("#verdict")).to_have_text("Incomplete: the answer reached its token limit.")
    expect(page.locator("#answer")).to_have_text("Anew")


def test_bad_input_is_explained_and_kept(page, weir):
    page.goto(weir.url)
    page.get_by_role("combobox", name="Model").select_option(label="Another model…")
    page.locator("#other-model").fill(" nowhere/m ")
    page.get_by_label("Prompt", exact=True).fill("Hello")
    page.get_by_role("button", name="Send").click()
    expect(page.locator("#verdict")).to_contain_text("No answer. No route serves")

    more, tools = page.get_by_text("System prompt and tools"), page.get_by_label("Tools")
    more.click()
    tools.fill("[{")
    more.click()
    page.get_by_role("button", name="Send").click()
    expect(tools).to_be_focused()
    assert "must be JSON" in tools.evaluate("field => field.validationMessage")
    expect(page.get_by_label("Prompt", exact=True)).to_have_value("Hello")


def test_html_in_answers_names_and_errors_stays_text(page, weir, provider):
    tool = chat.tool_call(HTML, name=HTML, call_id=HTML)
    provider.script(chat.answer(chat.reasoning(HTML), HTML, tool), Reply.error(400, HTML))
    page.goto(weir.url)
    markup = page.locator("main :is(img, script, b)")
    send(page, HTML, HTML)
    expect(page.locator("#verdict")).to_contain_text("Complete")
    for place in ("#reasoning p", "#answer p", ".tool strong", ".tool pre"):
        expect(page.locator(place)).to_have_text(HTML)
    assert (facts(page)["Model"], facts(page)["Cost"]) == (f"west/{HTML}", "no price")
    expect(markup).to_have_count(0)
    send(page, HTML)
    expect(page.locator("#verdict")).to_contain_text(f"west/{HTML}: ")
    expect(markup).to_have_count(0)
    assert page.title() == "Weir"


def test_the_copied_command_makes_the_same_call_without_holding_the_key(
    page, locked_weir, provider
):
    provider.script(chat.answer("Hi"), chat.answer("Hi"))
    sign_in(page, locked_weir.url)
    page.get_by_text("System prompt and tools").click()
    page.get_by_label("System prompt").fill("Be brief.")
    page.get_by_role("button", name="Insert an example").click()
    page.get_by_label("Token limit").fill("50")
    prompt = 'It\'s "$HOME" \\n\n`date` 世界!'
    send(page, "west/big", prompt)
    expect(page.locator("#verdict")).to_have_text("Complete.")
    page.get_by_role("button", name="Copy as curl").click()
    expect(page.locator("#curl-note")).to_have_text("Copied.")
    command = page.evaluate("navigator.clipboard.readText()")
    assert ADMIN_KEY not in command
    assert "[DONE]" in run("sh", "-c", command, env=locked_weir.env)
    from_page, from_shell = (request.json for request in provider.requests[-2:])
    assert from_shell == from_page
    assert [message["content"] for message in from_page["messages"]] == ["Be brief.", prompt]
    assert from_page["tools"][0]["function"]["name"] == "get_weather"

    page.get_by_label("Token limit").fill("7")
    expect(page.locator("#curl")).to_contain_text('"max_tokens":7,')
    expect(page.locator("#curl-note")).to_have_text("Changed since you copied it.")


def test_attempts_show_as_they_happen_and_each_owns_its_reasoning(page, weir, provider):
    first_fails, second_starts = threading.Event(), threading.Event()
    provider.script(
        Reply([chat.reasoning("Astray."), first_fails]),
        chat.answer(second_starts, chat.reasoning("Anew."), "Hi", prompt=100, completion=20),
    )
    page.goto(weir.url)
    send(page, "smart")
    attempts = page.locator("#attempts li")
    expect(attempts).to_contain_text(["east/smallanswering"])
    first_fails.set()
    expect(attempts).to_contain_text(["east/smallstream cut", "west/bigasking"])
    expect(page.locator("#verdict")).to_have_text("Waiting for west/big…")
    assert facts(page)["Model"] == "–"
    second_starts.set()
    expect(page.locator("#verdict")).to_have_text("Complete.")
    thoughts = ["Attempt 1: east/small discarded", "Astray.", "Attempt 2: west/big", "Anew."]
    expect(page.locator("#reasoning > *")).to_have_text(thoughts)
    # The first attempt was billed too, and it has no price.
    assert (facts(page)["Model"], facts(page)["Cost"]) == ("west/big", "no price")
    assert int(facts(page)["Output tokens"].removeprefix("≈ ")) > 20


def test_when_all_targets_fail_each_has_its_own_reason(page, weir, provider):
    provider.script(Reply.error(401, "Bad key."), Reply.error(404, "No such model."))
    page.goto(weir.url)
    send(page, "smart")
    expect(page.locator("#verdict")).to_contain_text("No answer. east/small: ")
    expect(page.locator("#attempts .tag")).to_contain_text(["key refused (401)", "(404)"])
    expect(page.locator("#attempts p")).to_contain_text(["Bad key.", "No such model."])
    assert (facts(page)["Model"], facts(page)["Cost"]) == ("–", "–")


def test_an_answer_with_nothing_in_it_is_not_called_complete(page, weir, provider):
    provider.script(chat.answer(chat.reasoning("Hm."), " \n"))
    page.goto(weir.url)
    send(page, "west/big")
    expect(page.locator("#verdict.warn")).to_contain_text("Empty.")


def test_the_picker_chooses_nothing_that_costs_and_names_routes_without_a_key(
    page, weir, make_weir
):
    page.goto(weir.url)
    expect(page.locator("#models-note")).to_have_text("north has no key. Set NORTH_API_KEY.")
    expect(page.locator("#model optgroup:disabled")).to_have_text("north: set NORTH_API_KEY")
    expect(page.locator("#model:invalid")).to_have_value("")
    config = {"providers": {"demo": {}}, "aliases": {"first": ["demo/other"]}}
    page.goto(make_weir(config).start().url)
    expect(page.locator("#model")).to_have_value("demo/demo-model")


def test_enter_twice_sends_once_and_stop_shows_a_client_what_was_billed(
    page, locked_weir, provider
):
    provider.script(chat.cut("For ever", ending="hang"))
    sent_before = len(provider.requests)
    sign_in(page, locked_weir.url, client_key(locked_weir, "stopper"))
    page.get_by_role("combobox", name="Model").select_option("west/big")
    page.get_by_label("Prompt", exact=True).fill("Hello")
    page.get_by_role("button", name="Send").press("Enter")
    page.keyboard.press("Enter")
    expect(page.locator("#answer")).to_have_text("For ever")
    page.keyboard.press("Enter")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#verdict")).to_have_text("Streaming…")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#verdict")).to_have_text("Incomplete. You stopped the call.")
    expect(page.get_by_role("button", name="Send")).to_be_focused()
    (request,) = provider.requests[sent_before:]
    assert request.abandoned.wait(15)

    expect(page.locator("#total")).to_contain_text("$")
    (booked,) = locked_weir.http.get("/admin/usage", params={"key": "stopper"}).json()
    assert facts(page)["Output tokens"] == f"≈ {booked['output_tokens']}"
    assert float(facts(page)["Cost"].removeprefix("$")) == pytest.approx(booked["cost_usd"])


def test_a_gateway_that_dies_leaves_an_incomplete_answer_and_is_seen_to_return(
    page, make_weir, provider
):
    doomed = make_weir(config_for(provider)).start()
    provider.script(chat.cut("Half an ", ending="hang"))
    page.goto(doomed.url)
    send(page, "west/big")
    expect(page.locator("#answer")).to_have_text("Half an")
    doomed.process.kill()
    expect(page.locator("#verdict")).to_contain_text("Incomplete. The connection to Weir broke")
    visit(page, "Status")
    expect(page.get_by_text("Weir does not answer")).to_be_visible()
    doomed.start()
    expect(page.locator("#routes")).to_contain_text("west")
    expect(page.get_by_text("Weir does not answer")).to_be_hidden()


def test_it_asks_for_a_key_and_an_ordinary_one_gets_the_first_view(page, locked_weir, provider):
    page.goto(locked_weir.url)
    enter_key(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("This key is not known.")
    page.keyboard.press("Escape")
    expect(page.locator("#view-note")).to_contain_text("This gateway needs a key.")

    press(page, "Key")
    enter_key(page, f' "{client_key(locked_weir, "ada")}" ')
    provider.script(chat.answer("Welcome"))
    send(page, "west/big")
    expect(page.locator("#answer")).to_have_text("Welcome")
    visit(page, "Status")
    expect(page.locator("#view-note")).to_contain_text("This view needs an admin key")
    expect(page.locator("#routes")).to_be_hidden()

    press(page, "Key")
    enter_key(page, ADMIN_KEY)
    expect(page.locator("#routes")).to_be_visible()
    expect(page.locator("#view-note")).to_be_hidden()
    assert page.evaluate("localStorage.length + sessionStorage.length + document.cookie") == "0"


def test_a_mistyped_key_and_cancel_keep_the_working_key(page, locked_weir):
    sign_in(page, locked_weir.url)
    press(page, "Key")
    enter_key(page, "mistyped")
    expect(page.get_by_role("alert")).to_contain_text("This key is not known.")
    press(page, "Cancel")
    visit(page, "Status")
    expect(page.locator("#routes")).to_be_visible()


def test_the_playground_works_while_the_database_is_away(page, locked_weir, provider):
    away = {"error": {"message": "The database is away."}}
    page.goto(locked_weir.url)
    expect(page.get_by_role("dialog")).to_be_visible()
    page.route("**/v1/key", lambda route: route.fulfill(status=503, json=away))
    enter_key(page, client_key(locked_weir, "stranded"))
    provider.script(chat.answer("Still here"))
    send(page, "west/big")
    expect(page.locator("#answer")).to_have_text("Still here")


def test_a_refusal_that_comes_late_does_not_reopen_the_dialog(page, locked_weir):
    secret = client_key(locked_weir, "leaver")
    sign_in(page, locked_weir.url, secret)
    held = []
    page.route("**/v1/stream", lambda route: held.append(route))
    send(page, "west/big")
    locked_weir.http.delete("/admin/keys/leaver")
    eventually(
        lambda: (
            locked_weir.chat("x", headers={"authorization": f"Bearer {secret}"}).status_code == 401
        )
    )
    page.evaluate("location.hash = '#/playground'")
    expect(page.get_by_role("alert")).to_contain_text("This key was revoked.")
    page.keyboard.press("Escape")
    held[0].continue_()
    expect(page.locator("#verdict")).to_contain_text("No answer. This key was revoked.")
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_on_a_phone_the_cost_is_on_the_screen(page, weir, provider):
    provider.script(chat.answer("w" * 500, chat.tool_call("w" * 500, name="w" * 64)))
    page.set_viewport_size({"width": 320, "height": 640})
    page.goto(weir.url)
    send(page, "west/big")
    expect(page.locator("#total")).to_have_text("15 tokens · $0.02")
    expect(page.locator("#total")).to_be_in_viewport(ratio=1)
    assert is_within_the_screen(page)


def test_the_api_page_works_with_no_other_host(page, weir):
    page.goto(f"{weir.url}/docs")
    page.get_by_text("/v1/models", exact=True).click()
    press(page, "Try it out")
    press(page, "Execute")
    expect(page.locator(".live-responses-table")).to_contain_text("west/big")
