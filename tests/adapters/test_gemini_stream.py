"""Reading Gemini's streams, errors, model list, embeddings and token counts."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters import (
    BlockAssembler,
    CallOptions,
    EmbedOptions,
    LlmError,
    LlmRuntime,
    Message,
    Usage,
    check_grammar,
    load_adapter,
)
from adapters.testing import check_adapter
from tests.support.gemini import COUNTS, answer, call, event, frame, thought
from tests.support.openai_route import HI, Route
from tests.support.provider import Reply, sse

STOP = event(finishReason="STOP")
CODE = {"executableCode": {"language": "PYTHON", "code": "print(1)"}}


@pytest.fixture
def route(provider):
    return Route(provider, "gemini", "gemini-3.5-flash", None)


async def test_it_conforms(monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "a-long-secret")
    sample = b"".join(answer(thought("Hm."), "Grü\u2028ße", call(thoughtSignature="c2ln")).parts)
    read = await check_adapter(lambda url: load_adapter("gemini", {"base_url": url}), sample)
    assert (read.reasoning, read.text, read.reason.kind) == ("Hm.", "Grü\u2028ße", "tool-calls")


async def test_each_call_has_its_own_id_and_an_object_of_arguments(route):
    calls = event(call(args={"city": "Köln"}, call_id="a"), call(call_id="a"), call())
    got = await route.ask(Reply([calls, event("", finishReason="STOP")]))
    assert got.calls == [("weather", '{"city":"Köln"}'), ("weather", "{}"), ("weather", "{}")]
    ids = [made.id for made in got.answer.tool_calls]
    assert (ids[0], len(set(ids)), got.answer.reason.kind) == ("a", 3, "tool-calls")


@pytest.mark.parametrize(
    ("parts", "blocks"),
    [
        ([{"text": "H", "thoughtSignature": "A"}, "i"], [("Hi", "A")]),
        (["Hi", {"text": "", "thoughtSignature": "A"}], [("Hi", "A")]),
        ([thought("Hm.", thoughtSignature="A"), "Hi"], [("Hm.", "A"), ("Hi", None)]),
        ([{"text": s, "thoughtSignature": s} for s in "AB"], [("A", "A"), ("B", "B")]),
        (["Hi", {"thoughtSignature": "A"}], [("Hi", "A")]),
    ],
    ids=["on-the-first-piece", "on-an-empty-last-part", "on-a-thought", "never-merged", "alone"],
)
async def test_a_signature_stays_with_what_it_signs(route, parts, blocks):
    read = (await route.ask(answer(*parts))).answer
    assert [(b.text, b.replay_state and b.replay_state.signature) for b in read.blocks] == blocks


PARTS = st.sampled_from(["a", "", thought("t"), call(), CODE, {"unknown": 1}, {}])


@given(st.lists(st.tuples(PARTS, st.booleans()), max_size=8))
def test_any_order_of_parts_loses_no_word_and_no_signature(drawn):
    parts = [
        ({"text": part} if isinstance(part, str) else part)
        | ({"thoughtSignature": f"s{number}"} if is_signed else {})
        for number, (part, is_signed) in enumerate(drawn)
    ]
    decoder = load_adapter("gemini").make_decoder(CallOptions(provider="r", model="m", messages=[]))
    chunks = decoder.feed(b"".join(answer(*parts).parts)) + decoder.close()
    check_grammar(chunks)
    assembler = BlockAssembler()
    for chunk in chunks:
        assembler.add(chunk)
    read = assembler.answer()
    texts = [part.get("text") for part in parts]
    assert (read.text, read.reasoning) == ("a" * texts.count("a"), "t" * texts.count("t"))
    signatures = [block.replay_state.signature for block in read.blocks if block.replay_state]
    assert signatures == [part["thoughtSignature"] for part in parts if "thoughtSignature" in part]


@pytest.mark.parametrize(
    ("reason", "kind"),
    [
        ("MAX_TOKENS", "max-tokens"),
        ("CONTINUATION", "max-tokens"),
        ("SAFETY", "content-filter"),
        ("RECITATION", "content-filter"),
    ],
)
async def test_finish_reasons(route, reason, kind):
    read = (await route.ask(answer(thought("Hm"), reason=reason))).answer
    assert (read.reasoning, read.text, read.reason.kind) == ("Hm", "", kind)


async def test_a_blocked_prompt_is_filtered_and_counted(route):
    blocked = {"promptFeedback": {"blockReason": "BLOCKLIST"}, "usageMetadata": COUNTS}
    read = (await route.ask(Reply([frame(blocked)]))).answer
    assert (read.reason.kind, read.usage) == ("content-filter", Usage(10, 5))
    assert "BLOCKLIST" in read.reason.explanation
    assert read.unknown.answer == {"promptFeedback": {"blockReason": "BLOCKLIST"}}


FAILURES = {
    "no-finish-reason": ([event("Hi")], "STREAM_CLOSED"),
    "unspecified": ([event("Hi", finishReason="FINISH_REASON_UNSPECIFIED")], "STREAM_CLOSED"),
    "stop-of-a-step": ([event(CODE, finishReason="STOP")], "STREAM_CLOSED"),
    "text-after-a-stop": ([event("Hi"), STOP, event("More")], "STREAM_CLOSED"),
    "a-call-after-a-stop": ([event("Hi"), STOP, event(call())], "STREAM_CLOSED"),
    "malformed-call": ([event(finishReason="MALFORMED_FUNCTION_CALL")], "SERVER"),
    "a-reason-of-the-future": ([event("Hi", finishReason="NEW")], "SERVER"),
    "no-signature": ([event(finishReason="MISSING_THOUGHT_SIGNATURE")], "INVALID_REQUEST"),
    "error-event": ([event("Hi"), frame({"error": {"code": 429}})], "RATE_LIMIT"),
    "error-without-data": ([event("Hi"), b'{\n "error": {\n "code": 503\n }\n}\n'], "SERVER"),
    "error-after-a-stop": ([STOP, b'{"error": {"code": 500}}'], "SERVER"),
    "broken-known-field": ([event({"text": 7}), STOP], "MALFORMED_RESPONSE"),
}


@pytest.mark.parametrize(("parts", "code"), FAILURES.values(), ids=FAILURES)
async def test_a_broken_stream_never_looks_complete(route, parts, code):
    assert (await route.ask(Reply(parts))).failure.code == code


async def test_unknown_events_and_googles_own_code_are_not_text(route):
    parts = [
        sse("x", "ping"),
        event(CODE, finishReason="STOP"),
        frame({"new": 1}),
        event("1"),
        STOP,
    ]
    read = (await route.ask(Reply(parts))).answer
    assert (read.text, read.reason.kind, read.blocks[0].data) == ("1", "stop", CODE)


async def test_counts_are_running_totals_and_survive_a_cut(route):
    first = {"promptTokenCount": 100, "cachedContentTokenCount": 60, "thoughtsTokenCount": 7}
    second = {"toolUsePromptTokenCount": 3, "candidatesTokenCount": 2, "thoughtsTokenCount": 9}
    parts = [event("a", usage=counts) for counts in (first, second, {})]
    read = (await route.ask(Reply(parts))).answer
    assert read.usage == Usage(43, 11, cache_read_tokens=60, reasoning_tokens=9)


async def test_a_citation_counts_characters_and_comes_once(route):
    grounding = {
        "groundingChunks": [{"web": {"uri": "https://a.example", "title": "A"}}],
        "groundingSupports": [
            {"segment": {"startIndex": 6, "endIndex": 9}, "groundingChunkIndices": [0, 7]}
        ],
    }
    parts = [event("Köln ist", groundingMetadata=grounding), event(groundingMetadata=grounding)]
    [said] = (await route.ask(Reply([*parts, STOP]))).answer.blocks
    [cited] = said.citations
    assert (cited.title, said.text[cited.start_index : cited.end_index]) == ("A", "ist")


async def test_a_citation_is_found_by_its_words_if_its_offsets_are_another_parts(route):
    support = {"segment": {"endIndex": 3, "text": "two"}, "groundingChunkIndices": [0]}
    sources = event("one ", groundingMetadata={"groundingChunks": [{"web": {"uri": "a"}}]})
    supported = event("two", groundingMetadata={"groundingSupports": [support]})
    recited = event(citationMetadata={"citationSources": [{"uri": "b", "endIndex": 99}]})
    [said] = (await route.ask(Reply([sources, supported, recited, STOP]))).answer.blocks
    spans = [(cited.url, cited.start_index, cited.end_index) for cited in said.citations]
    assert spans == [("a", None, None), ("a", 4, 7), ("b", None, None)]


def quota(name):
    return [{"violations": [{"quotaId": name}]}, {"retryDelay": "0.5s"}]


@pytest.mark.parametrize(
    ("status", "error", "code", "wait"),
    [
        (400, {"details": [{"reason": "API_KEY_INVALID"}]}, "AUTH", None),
        (400, {"message": "Above the number of tokens allowed"}, "CONTEXT_WINDOW_EXCEEDED", None),
        (429, {"details": quota("RequestsPerMinute")}, "RATE_LIMIT", 500),
        (429, {"details": quota("RequestsPerDay")}, "QUOTA", 500),
    ],
)
async def test_an_error_keeps_its_meaning(route, status, error, code, wait):
    got = await route.ask(Reply.json({"error": {"code": status, **error}}, status))
    assert (got.failure.code, got.failure.provider_retry_after_ms) == (code, wait)
    assert len(got.requests) == 1


async def test_models_are_listed_from_every_page(route, provider):
    chat = {"name": "models/a", "displayName": "A", "inputTokenLimit": 8}
    video = {"name": "models/veo", "supportedGenerationMethods": ["predictLongRunning"]}
    embedding = {"name": "models/e", "supportedGenerationMethods": ["embedContent"]}
    provider.script(
        Reply.json({"models": [chat, video], "nextPageToken": "x=&"}),
        Reply.json({"models": [embedding]}),
    )
    async with LlmRuntime():
        models = await route.adapter.list_models("r")
    assert [(m.id, m.name, m.context_window) for m in models] == [("a", "A", 8), ("e", None, None)]
    assert provider.requests[1].path == "/v1beta/models?pageSize=1000&pageToken=x%3D%26"


async def test_embeddings_go_in_batches_and_keep_their_order(route, provider):
    def embed(request):
        texts = [one["content"]["parts"][0]["text"] for one in request.json["requests"]]
        vectors = [{"values": [int(text)]} for text in texts]
        return Reply.json({"embeddings": vectors, "usageMetadata": {"promptTokenCount": 4}})

    provider.respond = embed
    inputs = [str(number) for number in range(101)]
    options = EmbedOptions(
        provider="r", model="e", inputs=inputs, dimensions=1, hints={"user": "u"}
    )
    async with LlmRuntime() as runtime:
        embedded = await runtime.embed(options, route.adapter)
    assert (embedded.vectors, embedded.usage) == ([[n] for n in range(101)], Usage(8, 0))
    _, last = provider.requests
    assert (last.path, options.omissions.names) == ("/v1beta/models/e:batchEmbedContents", ["user"])
    assert last.json["requests"] == [
        {"model": "models/e", "outputDimensionality": 1, "content": {"parts": [{"text": "100"}]}}
    ]


async def test_token_ids_cannot_be_embedded(route):
    with pytest.raises(LlmError, match="Send text"):
        await route.adapter.embed(EmbedOptions(provider="r", model="e", inputs=[[1]]))


async def test_the_system_instruction_is_counted_too(route, provider):
    provider.script(Reply.json({"totalTokens": 12}))
    options = CallOptions(provider="r", model="m", messages=[Message.of("system", "Be brief."), HI])
    async with LlmRuntime():
        assert await route.adapter.count_tokens(options) == 12
    [sent] = provider.requests
    assert sent.path == "/v1beta/models/m:countTokens"
    assert {"model", "systemInstruction"} <= sent.json["generateContentRequest"].keys()
