"""Reading the Responses streams of OpenAI and of the servers that imitate it."""

import pytest

from adapters import ProviderBlock, Usage, load_adapter
from adapters.testing import check_adapter
from tests.support.openai_route import Route
from tests.support.provider import Reply, sse
from tests.support.responses import (
    USAGE,
    added,
    answer,
    call,
    call_item,
    delta,
    done,
    ending,
    event,
    message,
    message_item,
    reasoning,
    reasoning_item,
)

FULL = answer(*reasoning("Hm."), *message("Grüße\u2028🌍", 1), *call('{"city":"Rome"}', 2))


@pytest.fixture
def route(provider):
    return Route(provider, "openai-responses", "gpt-5.5", FULL)


@pytest.mark.parametrize("adapter", ["openai", "openai-responses"])
async def test_it_conforms(adapter):
    def make(url):
        return load_adapter(adapter, {"base_url": url, "api_key_env": None})

    read = await check_adapter(make, b"".join(FULL.parts))
    assert (read.reasoning, read.text, read.reason.kind) == ("Hm.", "Grüße\u2028🌍", "tool-calls")
    assert read.usage == Usage(25, 30, 60, 15, 10)


async def test_encrypted_reasoning_is_taken_from_the_finished_item(route):
    final = [reasoning_item("a", encrypted_content="another ciphertext")]
    got = await route.ask(answer(*reasoning("One.", "Two."), *reasoning(at=1), output=final))
    summarised, hidden = got.answer.blocks
    assert (summarised.text, hidden.text) == ("One.\n\nTwo.", "")
    assert {block.replay_state.encrypted for block in got.answer.blocks} == {"sealed"}


async def test_parallel_calls_may_interleave(route):
    first, second = call('{"a":1}'), call('{"b":2}', 1, "call_2")
    mixed = [part for pair in zip(first, second, strict=True) for part in pair]
    got = await route.ask(answer(*mixed, *call("", 2, "call_3")))
    assert got.calls == [("weather", '{"a":1}'), ("weather", '{"b":2}'), ("weather", "{}")]
    assert [call.id for call in got.answer.tool_calls] == ["call_1", "call_2", "call_3"]


WHOLE = [reasoning_item("Hm."), message_item("Hello"), call_item('{"a":1}')]
RAW = reasoning_item(content=[{"type": "reasoning_text", "text": "Hm."}])
UNNUMBERED_CALL = {"type": "function_call", "call_id": "fc_9", "name": "weather"}
SAME_ANSWER = {
    "items-without-deltas": answer(*(done(item, at) for at, item in enumerate(WHOLE))),
    "only-in-the-last-event": answer(output=WHOLE),
    "empty-deltas": answer(
        delta("output_text", "", 1), *(done(item, at) for at, item in enumerate(WHOLE))
    ),
    "arguments-only-at-their-end": answer(
        *reasoning("Hm."),
        *message("Hello", 1),
        added(call_item(""), 2),
        event("function_call_arguments.done", output_index=2, arguments='{"a":1}'),
    ),
    "call-never-finished": answer(
        *reasoning("Hm."), *message("Hello", 1), added(call_item(""), 2), output=WHOLE
    ),
    "ids-change-between-events": answer(
        delta("reasoning_text", "Hm.", item_id="a"),
        done(RAW),
        delta("output_text", "Hel", 1, item_id="b"),
        delta("output_text", "lo", 1, item_id="c"),
        done(message_item("Hello"), 1),
        *call('{"a":1}', 2),
    ),
    "no-indexes-and-late-ends": answer(
        event("reasoning_text.delta", item_id="rs_1", delta="Hm."),
        event("output_text.delta", item_id="msg_1", delta="Hello"),
        event("output_item.added", item=UNNUMBERED_CALL),
        event("function_call_arguments.delta", item_id="fc_9", delta='{"a":1}'),
        event("output_item.done", item=RAW),
        event("output_item.done", item=message_item("Hello")),
        event("output_item.done", item=UNNUMBERED_CALL | {"arguments": '{"a":1}'}),
    ),
    "no-event-lines-and-a-sentinel": Reply(
        [*(part.partition(b"\n")[2] for part in answer(output=WHOLE).parts), sse("[DONE]")]
    ),
    "unknown-events": answer(
        event("shell_call_output_content.delta", delta={"stdout": "x"}, item=3),
        sse("still here", "ping"),
        event("output_text.done", text="ignored", surprise=[1]),
        output=WHOLE,
    ),
}


@pytest.mark.parametrize("reply", SAME_ANSWER.values(), ids=SAME_ANSWER)
async def test_every_servers_way_reads_the_same(route, reply):
    got = await route.ask(reply)
    assert [block.text for block in got.answer.blocks[:-1]] == ["Hm.", "Hello"]
    assert (got.calls, got.answer.reason.kind) == ([("weather", '{"a":1}')], "tool-calls")


async def test_reasoning_that_ends_after_the_text_keeps_its_state(route):
    late = done(RAW | {"encrypted_content": "sealed"})
    got = await route.ask(answer(delta("reasoning_text", "Hm."), *message("Hello", 1), late))
    assert (got.answer.reasoning, got.answer.text) == ("Hm.", "Hello")
    assert got.answer.blocks[-1].replay_state.encrypted == "sealed"


async def test_a_refusal_is_not_text(route):
    item = message_item("") | {"content": [{"type": "refusal", "refusal": "No."}]}
    got = await route.ask(answer(delta("refusal", "No."), done(item)))
    assert (got.answer.text, got.answer.refusal, got.answer.reason.kind) == ("", "No.", "stop")


async def test_logprobs_come_with_their_text(route):
    entry = {"token": "Hi", "logprob": -0.5, "top_logprobs": [{"token": "Yo", "logprob": -2}]}
    got = await route.ask(answer(delta("output_text", "Hi", logprobs=[entry])))
    [logprob] = got.answer.blocks[0].logprobs
    assert (logprob.token, logprob.logprob, logprob.alternatives[0].token) == ("Hi", -0.5, "Yo")


async def test_a_search_and_its_citations_are_kept(route):
    search = {"type": "web_search_call", "id": "ws_1", "arguments": {"not": "a string"}}
    link = {"type": "url_citation", "url": "https://a.example", "start_index": 0, "end_index": 4}
    item = message_item("See ")
    item["content"] += message_item("here", [link])["content"]
    got = await route.ask(answer(done(search), delta("output_text", "See here", 1), done(item, 1)))
    searched, said = got.answer.blocks
    assert isinstance(searched, ProviderBlock)
    assert (searched.dialect, searched.data) == ("responses", search)
    [cited] = said.citations
    assert (cited.url, said.text[cited.start_index : cited.end_index]) == (link["url"], "here")
    assert got.answer.reason.kind == "stop"


@pytest.mark.parametrize(
    ("reason", "kind"),
    [
        ("max_output_tokens", "max-tokens"),
        ("content_filter", "content-filter"),
        ("a_new_reason", "max-tokens"),
    ],
)
async def test_an_incomplete_answer_says_so(route, reason, kind):
    reply = answer(*message("Hel"), status="incomplete", incomplete_details={"reason": reason})
    got = await route.ask(reply)
    assert (got.answer.text, got.answer.reason.kind) == ("Hel", kind)
    assert got.answer.usage.output_tokens == 30


async def test_a_call_that_the_limit_cut_is_not_handed_over(route):
    got = await route.ask(answer(*call('{"city":"Ro'), status="incomplete"))
    assert (got.calls, got.answer.reason.kind) == ([], "max-tokens")


@pytest.mark.parametrize(
    ("model", "limit", "kind"),
    [("qwen3", 30, "max-tokens"), ("qwen3", 31, "stop"), ("gpt-5.5", 30, "stop")],
)
async def test_a_local_server_that_hides_the_limit_is_found_out(route, model, limit, kind):
    got = await route.ask(answer(*message("Hello")), model=model, max_tokens=limit)
    assert got.answer.reason.kind == kind


async def test_a_cut_at_the_models_own_limit_is_found_out_too(provider):
    models = [{"id": "qwen3", "rules": {"max_output_tokens": 30}}]
    route = Route(provider, "openai-responses", "qwen3", answer(*message("Hello")), models=models)
    got = await route.ask(max_tokens=500)
    assert (got.body["max_output_tokens"], got.answer.reason.kind) == (30, "max-tokens")


QUOTA = {"code": "insufficient_quota", "message": "Pay up."}
FAILURES = {
    "flat-error": (sse({"type": "error", "code": "server_error", "message": "Oh."}), "SERVER"),
    "nested-error": (sse({"type": "error", "error": QUOTA}, "error"), "QUOTA"),
    "bare-error": (sse({"error": {"code": 429, "message": "Slow."}}), "RATE_LIMIT"),
    "error-in-words": (sse("It broke.", "error"), "SERVER"),
    "failed": (ending("failed", error=QUOTA), "QUOTA"),
    "failed-without-a-cause": (ending("failed"), "SERVER"),
    "cancelled": (event("completed", response={"status": "cancelled"}), "SERVER"),
    "sentinel-alone": (sse("[DONE]"), "STREAM_CLOSED"),
    "not-json": (sse("{oops"), "MALFORMED_RESPONSE"),
    "broken-delta": (delta("output_text", {"not": "text"}), "MALFORMED_RESPONSE"),
    "broken-item": (done(call_item(7), 1), "MALFORMED_RESPONSE"),
    "missing-item": (event("output_item.done"), "MALFORMED_RESPONSE"),
    "missing-response": (event("completed"), "MALFORMED_RESPONSE"),
    "nameless-call": (done(call_item("{}", name=""), 1), "MALFORMED_RESPONSE"),
    "lost-piece": (
        b"".join(call('{"a":1}', 1)[::2]) + done(call_item("{}"), 1),
        "MALFORMED_RESPONSE",
    ),
}


@pytest.mark.parametrize(("last", "code"), FAILURES.values(), ids=FAILURES)
async def test_a_failure_inside_the_stream_keeps_its_meaning(route, last, code):
    got = await route.ask(Reply([*message("Hello"), last]))
    assert got.failure.code == code


async def test_a_failed_answer_is_still_counted(route):
    got = await route.ask(Reply([ending("failed", error=QUOTA, usage=USAGE)]))
    assert (got.failure.message, got.answer.usage.total_tokens) == ("Pay up.", 130)
