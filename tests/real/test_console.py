"""Chromium drives the console of a real `weir serve`."""

import json
import os
import shutil
import threading

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.real.tools import program, run
from tests.support import chat
from tests.support.provider import Provider, Reply
from tests.support.weir import Weir, eventually, route

ADMIN_KEY = "admin-key-of-the-test"
HTML = '<img src=x onerror="document.title=1"><script>document.title=1</script></p><b>&amp;'
PRICED = {"id": "big", "price": {"input": 1000, "output": 2000, "cache_read": 100}}

expect.set_options(timeout=30_000)


def chromium_path():
    if not shutil.which("chromium") and shutil.which("apt-get") and os.geteuid() == 0:
        apt = ["apt-get", "--yes", "--option=DPkg::Lock::Timeout=600"]
        env = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
        run(*apt, "update", env=env)
        run(*apt, "install", "--no-install-recommends", "chromium", "fonts-dejavu-core", env=env)
    return program("chromium", "https://www.chromium.org")


@pytest.fixture(scope="module")
def browser():
    loopback_only = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path(), args=loopback_only)


@pytest.fixture(scope="module")
def provider():
    with Provider() as scripted:
        yield scripted


def config_for(provider):
    return {
        "providers": {
            "east": route(provider, models=["small"], circuit={"failures": 1}),
            "west": route(provider, models=[PRICED, HTML]),
            "north": route(provider, api_key_env="NORTH_API_KEY"),
        },
        "aliases": {"smart": ["east/small", "west/big"], HTML: [f"west/{HTML}"]},
    }


@pytest.fixture(scope="module")
def weir(tmp_path_factory, provider):
    with Weir(tmp_path_factory.mktemp("console"), config_for(provider)) as started:
        yield started


@pytest.fixture
def locked_weir(make_weir, provider):
    return make_weir(config_for(provider), {"WEIR_API_KEY": ADMIN_KEY}).start()


@pytest.fixture
def page(browser):
    """Fails the test on a script's error, and on whatever the policy had to block."""
    complaints = []
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("console", lambda message: complaints.append(message.text))
        yield page
    assert [line for line in complaints if not line.startswith("Failed to load resource")] == []


def send(page, model, prompt="Hello"):
    page.get_by_label("Model", exact=True).select_option(model)
    page.get_by_label("Prompt", exact=True).fill(prompt)
    page.get_by_role("button", name="Send").click()


def enter_key(page, key):
    page.get_by_label("Key", exact=True).fill(key)
    page.keyboard.press("Enter")


def receipt(page):
    names, values = (page.locator(f"#receipt {part}").all_text_contents() for part in ("dt", "dd"))
    return dict(zip(names, values, strict=True))


def row(page, table, name):
    return page.locator(f"#{table} tr", has=page.get_by_role("cell", name=name, exact=True))


def test_an_answer_shows_while_it_streams_and_ends_with_its_receipt(page, weir, provider):
    go_on = threading.Event()
    parts = [chat.reasoning("Think."), "It is ", go_on, "Zürich", chat.tool_call('{"city": 1}')]
    provider.script(Reply.error(503), chat.answer(*parts, prompt=100, completion=20, cached=60))
    page.goto(weir.url)
    send(page, "smart")
    expect(page.locator("#answer")).to_have_text("It is")
    expect(page.locator("#reasoning")).to_have_text("Think.")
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
    assert expected.items() <= receipt(page).items()
    expect(page.locator("#chunks")).to_be_hidden()
    page.get_by_text("Raw chunks").click()
    chunks = [json.loads(line) for line in page.locator("#chunks").inner_text().splitlines()]
    assert (chunks[0]["type"], chunks[-1]["type"]) == ("block-start", "finish")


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
    expect(page.locator("#verdict")).to_contain_text("Incomplete. STREAM_CLOSED: west/big")
    expect(page.locator("#answer p")).to_have_text("Half an")
    expect(page.locator(".tool .tag")).to_have_text("incomplete tool call")
    assert receipt(page)["Output tokens"].startswith("≈")

    provider.script(chat.answer("Anew", finish_reason="length"))
    send(page, "west/big")
    expect(page.locator("#verdict")).to_have_text("Incomplete: the answer reached its token limit.")
    expect(page.locator("#answer")).to_have_text("Anew")


def test_a_gateway_that_dies_leaves_an_incomplete_answer(page, make_weir, provider):
    doomed = make_weir(config_for(provider)).start()
    provider.script(chat.cut("Half an ", ending="hang"))
    page.goto(doomed.url)
    send(page, "west/big")
    expect(page.locator("#answer")).to_have_text("Half an")
    doomed.process.kill()
    expect(page.locator("#verdict")).to_contain_text("Incomplete. The connection to Weir broke")
    send(page, "west/big")
    expect(page.locator("#verdict")).to_contain_text("No answer. Weir does not answer.")


def test_the_keyboard_alone_sends_and_stops_and_the_provider_is_let_go(page, weir, provider):
    provider.script(chat.cut("For ever", ending="hang"))
    page.goto(weir.url)
    expect(page.locator("#model")).to_have_value("smart")
    for _ in ("Playground", "Status", "API", "Model", "Prompt"):
        page.keyboard.press("Tab")
    page.keyboard.type("Hello")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#answer")).to_have_text("For ever")
    page.get_by_role("button", name="Stop").press("Enter")
    expect(page.locator("#verdict")).to_have_text("Incomplete. You stopped the call.")
    expect(page.get_by_role("button", name="Send")).to_be_focused()
    assert provider.requests[-1].abandoned.wait(15)


def test_bad_input_is_explained_and_kept(page, weir):
    page.goto(weir.url)
    page.get_by_label("Model", exact=True).select_option(label="Another model…")
    page.get_by_placeholder("route/model").fill(" nowhere/m ")
    page.get_by_label("Prompt", exact=True).fill("Hello")
    page.get_by_role("button", name="Send").click()
    expect(page.locator("#verdict")).to_contain_text("No answer. NO_ADAPTER: No route serves")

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
    for place in ("#reasoning", "#answer p", ".tool strong", ".tool pre"):
        expect(page.locator(place)).to_have_text(HTML)
    assert (receipt(page)["Model"], receipt(page)["Cost"]) == (f"west/{HTML}", "no price")
    expect(markup).to_have_count(0)
    send(page, HTML)
    expect(page.locator("#verdict")).to_contain_text(f"west/{HTML}: ")
    page.get_by_role("link", name="Status").click()
    expect(row(page, "aliases", HTML)).to_be_visible()
    expect(row(page, "by-model", f"west/{HTML}")).to_be_visible()
    expect(markup).to_have_count(0)
    assert page.title() == "Weir"


def test_it_asks_for_a_key_and_an_ordinary_one_gets_the_first_view(page, locked_weir, provider):
    ordinary = locked_weir.run("keys", "create", "team").stdout.strip()
    headers = {"authorization": f"Bearer {ordinary}"}
    eventually(lambda: locked_weir.http.get("/v1/models", headers=headers).is_success)
    page.goto(locked_weir.url)
    enter_key(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("This key is not known.")
    page.keyboard.press("Escape")
    expect(page.locator("#models-note")).to_contain_text("This key is not known.")

    page.get_by_role("button", name="Key", exact=True).click()
    enter_key(page, f' "{ordinary}" ')
    provider.script(chat.answer("Welcome"))
    send(page, "west/big")
    expect(page.locator("#answer")).to_have_text("Welcome")
    page.get_by_role("link", name="Status").click()
    expect(page.locator("#status-note")).to_contain_text("This view needs the admin key")
    expect(page.locator("#routes")).to_be_hidden()

    page.get_by_role("button", name="Key", exact=True).click()
    enter_key(page, ADMIN_KEY)
    expect(row(page, "routes", "west")).to_be_visible()
    expect(page.locator("#status-note")).to_be_hidden()
    assert page.evaluate("localStorage.length + sessionStorage.length + document.cookie") == "0"


def test_the_copied_command_makes_the_same_call_without_holding_the_key(
    page, locked_weir, provider
):
    provider.script(chat.answer("Hi"), chat.answer("Hi"))
    page.goto(locked_weir.url)
    enter_key(page, ADMIN_KEY)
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


def test_the_status_view_shows_routes_and_charts_usage(page, locked_weir, provider):
    answer = chat.answer("Hi", prompt=100, completion=20, cached=60)
    provider.script(Reply.error(503), answer, Reply.error(400))
    assert [locked_weir.chat(model).status_code for model in ("smart", "west/big")] == [200, 400]
    page.goto(f"{locked_weir.url}/#/status")
    enter_key(page, ADMIN_KEY)
    expect(row(page, "routes", "east")).to_contain_text("open small")
    expect(row(page, "routes", "west")).to_contain_text("closed")
    expect(row(page, "routes", "north")).to_contain_text("not set NORTH_API_KEY")
    expect(row(page, "aliases", "smart")).to_contain_text("east/small → west/big")
    expect(page.locator(".chart strong")).to_have_text(["120", "$0.086", "60%", "1"])
    page.get_by_label("Period").select_option("7")
    bars = page.locator(".chart", has_text="Cache hit rate").locator(".bars span")
    expect(bars).to_have_count(7)
    shares = bars.evaluate_all("all => all.map(b => b.offsetHeight / b.parentNode.offsetHeight)")
    assert sorted(shares) == pytest.approx([0] * 6 + [0.6], abs=0.02)


def test_no_view_is_wider_than_a_phone(page, weir, provider):
    provider.script(chat.answer("w" * 500, chat.tool_call("w" * 500, name="w" * 64)))
    page.set_viewport_size({"width": 320, "height": 640})
    page.goto(weir.url)
    send(page, "west/big")
    expect(page.locator("#verdict")).to_contain_text("Complete")
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    page.get_by_role("link", name="Status").click()
    page.get_by_label("Period").select_option("90")
    expect(page.locator(".bars > div")).to_have_count(4 * 90)
    assert page.evaluate("document.documentElement.scrollWidth") == 320
