"""Reading chat completions streams, with the oddities of the servers that send them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters import BlockAssembler, CallOptions, Usage, check_grammar, load_adapter
from tests.support.chat import DONE, answer, delta, reasoning, text, tool_call
from tests.support.openai_route import HI, Route
from tests.support.provider import Reply, sse

STOP = delta("stop")


@pytest.fixture
def route(provider):
    return Route(provider, "openai-compatible", "m", None)


def fragment(arguments=None, name=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


def detail(**fields):
    return {"type": "reasoning.text", "format": "anthropic-claude-v1", **fields}


THOUGHT = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
SAME_ANSWER = {
    "reasoning": [delta(reasoning="Hm."), text("Hi"), STOP, DONE],
    "two-fields-at-once": [delta(reasoning="Hm.", reasoning_content="Hm."), text("Hi"), STOP],
    "reasoning-and-details": [
        delta(reasoning="Hm.", reasoning_details=[detail(text="Hm.")]),
        text("Hi"),
        STOP,
    ],
    "details-alone": [delta(reasoning_details=[detail(text="Hm.")]), text("Hi"), STOP],
    "one-delta-for-all": [delta("stop", reasoning="Hm.", content="Hi")],
    "typed-parts": [delta(content=[THOUGHT, {"type": "text", "text": "Hi"}]), STOP],
    "reasoning-after-text": [text("Hi"), reasoning("Hm."), STOP],
    "text-after-the-finish": [reasoning("Hm."), text("H"), STOP, text("i"), STOP, DONE],
    "details-repeat-the-whole": [
        reasoning("Hm."),
        delta(reasoning_details=[detail(text="Hm.", signature="s")]),
        text("Hi"),
        STOP,
    ],
    "a-word-of-its-own-for-stop": [reasoning("Hm."), text("Hi"), delta("eos"), DONE],
    "tool-calls-without-a-call": [reasoning("Hm."), text("Hi"), delta("tool_calls"), DONE],
    "nulls-and-empty-choices": [
        sse({"id": "", "created": None, "choices": []}),
        sse({"choices": [{"delta": None}], "usage": None, "error": None}),
        delta(content=None, reasoning_content="Hm.", tool_calls=None),
        delta("", content="Hi", reasoning_content="", tool_calls=[]),
        STOP,
    ],
    "cumulative-message": [
        reasoning("Hm."),
        sse({"choices": [{"delta": {"content": "Hi"}, "message": {"content": "Hi"}}]}),
        sse({"object": "chat.completion.done", "choices": [{"finish_reason": "stop"}]}),
    ],
    "comments-and-pings": [b": busy\n\n", sse("x", "ping"), reasoning("Hm."), text("Hi"), STOP],
    "chatter-after-done": [reasoning("Hm."), text("Hi"), STOP, DONE, text("!")],
}


@pytest.mark.parametrize("parts", SAME_ANSWER.values(), ids=SAME_ANSWER)
async def test_every_servers_way_reads_the_same(route, parts):
    read = (await route.ask(Reply(parts))).answer
    assert (read.reasoning, read.text, read.reason.kind) == ("Hm.", "Hi", "stop")


A, B = '{"a":1}', '{"b":2}'
SAME_CALLS = {
    "interleaved": [
        fragment('{"a"', "f", index=0, id="x"),
        fragment('{"b"', "f", index=1, id="y"),
        fragment(":1}", index=0),
        fragment(":2}", index=1),
    ],
    "indexes-from-three": [fragment(A, "f", index=3, id="x"), fragment(B, "f", index=7, id="y")],
    "one-index-for-all": [fragment(A, "f", index=0, id="x"), fragment(B, "f", index=0, id="y")],
    "one-id-for-all": [fragment(A, "f", index=0, id="x"), fragment(B, "f", index=1, id="x")],
    "no-indexes": [fragment('{"a"', "f", id="x"), fragment(":1}"), fragment(B, "f", id="y")],
    "no-ids-or-indexes": [fragment(A, "f"), fragment(B, "f")],
    "empty-id-and-name-later": [
        fragment('{"a"', "f", index=0, id="x"),
        fragment(":1}", "", index=0, id=""),
        fragment(B, "f", index=1, id="y"),
    ],
    "header-repeated": [
        fragment('{"a"', "f", index=0, id="x"),
        fragment(":1}", "f", index=0, id="x"),
        fragment(B, "f", index=1, id="y"),
    ],
    "name-comes-late": [
        fragment('{"a"', index=0, id="x"),
        fragment(":1}", "f", index=0),
        fragment(B, "f", index=1),
    ],
    "objects-in-one-chunk": [
        delta(tool_calls=[{"function": {"name": "f", "arguments": json.loads(a)}} for a in (A, B)])
    ],
}


@pytest.mark.parametrize("parts", SAME_CALLS.values(), ids=SAME_CALLS)
async def test_every_servers_calls_read_the_same(route, parts):
    got = await route.ask(answer(*parts, finish_reason="stop"))
    assert (got.calls, got.answer.reason.kind) == ([("f", A), ("f", B)], "tool-calls")
    assert len({call.id for call in got.answer.tool_calls} - {""}) == 2


ARGUMENTS = st.dictionaries(st.text(max_size=3), st.text(max_size=9), max_size=3)


@given(st.lists(ARGUMENTS, min_size=1, max_size=4), st.data())
def test_arguments_join_to_what_the_model_wrote_however_they_are_cut(arguments, data):
    whole = [json.dumps(value) for value in arguments]
    left = dict(enumerate(whole))
    frames = [fragment("", "f", index=index, id=f"call_{index}") for index in left]
    while left:
        index, size = data.draw(st.sampled_from(list(left))), data.draw(st.integers(1, 20))
        frames.append(fragment(left[index][:size], index=index))
        left[index] = left[index][size:]
        left = {index: rest for index, rest in left.items() if rest}
    options = CallOptions(provider="r", model="m", messages=[HI])
    chunks = load_adapter("deepseek").make_decoder(options).feed(b"".join([*frames, STOP, DONE]))
    check_grammar(chunks)
    assembler = BlockAssembler()
    for chunk in chunks:
        assembler.add(chunk)
    assert [call.arguments for call in assembler.answer().tool_calls] == whole


@pytest.mark.parametrize(
    ("reason", "kind"),
    [
        ("length", "max-tokens"),
        ("model_length", "max-tokens"),
        ("MAX_TOKENS", "max-tokens"),
        ("max_output_tokens", "max-tokens"),
        ("content_filter", "content-filter"),
        ("SAFETY", "content-filter"),
        ("STOP", "stop"),
        ("end_turn", "stop"),
    ],
)
async def test_finish_reasons(route, reason, kind):
    read = (await route.ask(answer(reasoning("Hm"), finish_reason=reason))).answer
    assert (read.reasoning, read.text, read.reason.kind) == ("Hm", "", kind)


async def test_a_later_or_normalised_stop_does_not_hide_a_cut(route):
    native = sse({"choices": [{"finish_reason": "stop", "native_finish_reason": "max_tokens"}]})
    for ending in ([delta("length"), STOP], [native]):
        got = await route.ask(Reply([text("Hi"), *ending, DONE]))
        assert got.answer.reason.kind == "max-tokens"


@pytest.mark.parametrize("reason", ["aborted", "eos", "something_new"])
async def test_where_the_reasons_are_listed_no_other_is_a_stop(provider, reason):
    route = Route(provider, "deepseek", "m", answer("Half", finish_reason=reason))
    failure = (await route.ask()).failure
    assert failure.code == "SERVER" and reason in failure.message


async def test_done_without_a_reason_is_a_cut_unless_a_rule_says_otherwise(provider):
    models = [{"id": "terse", "rules": {"sends_finish_reason": False}}]
    route = Route(provider, "openai-compatible", "m", Reply([text("Hi"), DONE]), models=models)
    failure = (await route.ask()).failure
    assert failure.code == "STREAM_CLOSED" and "sends_finish_reason" in failure.message
    assert (await route.ask(model="terse")).answer.reason.kind == "stop"


@pytest.mark.parametrize("reason", ["length", "tool_calls"])
async def test_a_call_that_the_limit_cut_is_not_handed_over(route, reason):
    reply = answer(tool_call('{"city": "Ro'), finish_reason=reason, completion=9)
    got = await route.ask(reply, max_tokens=9)
    assert (got.calls, got.answer.reason.kind) == ([], "max-tokens")


@pytest.mark.parametrize(("asked", "sent"), [(500, 9), (None, None)])
async def test_a_call_that_the_models_own_limit_cut_is_not_handed_over(provider, asked, sent):
    reply = answer(tool_call('{"city": "Ro'), finish_reason="tool_calls", completion=9)
    models = [{"id": "m", "rules": {"max_output_tokens": 9}}]
    got = await Route(provider, "openai-compatible", "m", reply, models=models).ask(
        max_tokens=asked
    )
    assert got.body.get("max_tokens") == sent
    assert (got.calls, got.answer.reason.kind) == ([], "max-tokens")


async def test_broken_arguments_within_the_limit_are_the_agents_to_judge(route):
    got = await route.ask(answer(tool_call("{city}"), completion=5), max_tokens=9)
    assert (got.calls, got.answer.reason.kind) == ([("get_weather", "{city}")], "tool-calls")


FAILED_CALL = {"message": "Bad call.", "code": "tool_use_failed", "status_code": 400}
FAILURES = {
    "clean-end-without-a-finish": ([text("Hi")], "STREAM_CLOSED"),
    "done-alone": ([DONE], "STREAM_CLOSED"),
    "done-inside-arguments": ([tool_call('{"a"'), DONE], "STREAM_CLOSED"),
    "error-after-the-finish": ([STOP, sse({"error": {"code": 429}}), DONE], "RATE_LIMIT"),
    "error-as-a-string": ([sse({"error": "It broke."})], "SERVER"),
    "error-as-the-object": ([sse({"object": "error", "code": 400})], "INVALID_REQUEST"),
    "error-in-a-choice": ([sse({"choices": [{"error": {"code": 502}}]}), DONE], "SERVER"),
    "error-event": ([sse({"error": FAILED_CALL}, "error")], "INVALID_REQUEST"),
    "error-in-x-groq": ([sse({"x_groq": {"error": "over_capacity"}}), DONE], "SERVER"),
    "error-as-finish-reason": ([text("Hi"), delta("error"), DONE], "SERVER"),
    "cut-as-finish-reason": ([text("Hi"), delta("cancelled"), STOP, DONE], "SERVER"),
    "nameless-call": ([fragment("{}", id="x"), STOP, DONE], "MALFORMED_RESPONSE"),
    "broken-known-field": ([delta(content=7), STOP, DONE], "MALFORMED_RESPONSE"),
}


@pytest.mark.parametrize(("parts", "code"), FAILURES.values(), ids=FAILURES)
async def test_a_broken_stream_never_looks_complete(route, parts, code):
    assert (await route.ask(Reply(parts))).failure.code == code


COUNTS = {"prompt_tokens": 10, "completion_tokens": 5}
REASONED = {"completion_tokens_details": {"reasoning_tokens": 3}}
USAGES = {
    "x-groq": ({"x_groq": {"usage": COUNTS}}, Usage(10, 5)),
    "in-the-choice": ({"choices": [{"usage": COUNTS}]}, Usage(10, 5)),
    "zeros-change-nothing": ({"usage": {"prompt_tokens": 0, "completion_tokens": 0}}, Usage(9, 1)),
    "reasoning-inside": (
        {"usage": COUNTS | REASONED | {"total_tokens": 15}},
        Usage(10, 5, reasoning_tokens=3),
    ),
    "reasoning-beside": (
        {"usage": COUNTS | REASONED | {"total_tokens": 18}},
        Usage(10, 8, reasoning_tokens=3),
    ),
    "reasoning-at-the-top": (
        {"usage": COUNTS | {"reasoning_tokens": 3}},
        Usage(10, 5, reasoning_tokens=3),
    ),
    "cache-writes": (
        {
            "usage": COUNTS
            | {"prompt_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 5}}
        },
        Usage(1, 5, 4, 5),
    ),
    "more-cached-than-sent": ({"usage": COUNTS | {"cached_tokens": 12}}, Usage(0, 5, 12)),
}


@pytest.mark.parametrize(("chunk", "usage"), USAGES.values(), ids=USAGES)
async def test_the_last_counts_replace_earlier_ones(route, chunk, usage):
    early = sse({"usage": {"prompt_tokens": 9, "completion_tokens": 1}})
    assert (await route.ask(Reply([early, STOP, sse(chunk), DONE]))).answer.usage == usage


async def test_a_signature_closes_its_reasoning(route):
    parts = [
        delta(reasoning_details=[detail(**one)]) for one in ({"text": "Hm."}, {"signature": "s"})
    ]
    thought, _ = (await route.ask(answer(*parts, "Hi"))).answer.blocks
    assert (thought.text, thought.replay_state.signature) == ("Hm.", "s")


async def test_a_refusal_is_not_text(route):
    read = (await route.ask(answer("Hi", delta(refusal="No.")))).answer
    assert (read.text, read.refusal, read.reasoning) == ("Hi", "No.", "")


async def test_citations_come_once(route):
    listed = sse({"citations": ["https://a.example"], "choices": [{"delta": {"content": "Hi"}}]})
    annotated = delta(annotations=[{"url_citation": {"url": "https://b.example", "end_index": 2}}])
    [said] = (await route.ask(answer(listed, listed, annotated))).answer.blocks
    cited = [(citation.url, citation.end_index) for citation in said.citations]
    assert cited == [("https://a.example", None), ("https://b.example", 2)]


async def test_a_token_that_is_half_a_character_keeps_its_logprob(route):
    def token(content, byte):
        logprobs = {"content": [{"token": "?", "logprob": -1, "bytes": [byte]}]}
        return sse({"choices": [{"delta": {"content": content}, "logprobs": logprobs}]})

    [said] = (await route.ask(answer(token("", 195), token("é", 169)))).answer.blocks
    assert (said.text, [logprob.bytes for logprob in said.logprobs]) == ("é", [[195], [169]])


@pytest.mark.parametrize(
    ("status", "body", "code", "words"),
    [
        (400, {"error": {"type": "exceed_context_size_error"}}, "CONTEXT_WINDOW_EXCEEDED", ""),
        (400, {"error": {"code": 400, "metadata": {"raw": "Why"}}}, "INVALID_REQUEST", "Why"),
        (400, {"error": "Incorrect API key provided."}, "AUTH", "Incorrect"),
        (422, {"detail": [{"msg": "Extra inputs"}]}, "INVALID_REQUEST", "Extra inputs"),
        (429, {"message": "Slow down."}, "RATE_LIMIT", "Slow down."),
    ],
)
async def test_each_shape_of_error_body_keeps_its_meaning(route, status, body, code, words):
    failure = (await route.ask(Reply.json(body, status))).failure
    assert failure.code == code and words in failure.message
