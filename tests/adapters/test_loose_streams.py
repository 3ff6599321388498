"""Streams whose ending or counts say less, or other, than what happened."""

import pytest

from adapters import FailureCode, FinishKind
from tests.support import chat, gemini, messages, responses
from tests.support.dialects import read
from tests.support.provider import sse


@pytest.mark.parametrize(
    ("adapter", "reply"),
    [
        ("openai-compatible", chat.answer(chat.tool_call("{}"), finish_reason="tool_calls")),
        ("anthropic", messages.answer(messages.tool_use("{}"), reason="tool_use")),
    ],
)
def test_a_call_that_ends_just_at_the_limit_is_cut_though_the_server_closed_it(adapter, reply):
    cut, whole = (read(adapter, reply.parts, max_tokens=limit) for limit in (5, 6))
    assert (cut.reason.kind, len(cut.tool_calls)) == (FinishKind.MAX_TOKENS, 0)
    assert (whole.reason.kind, len(whole.tool_calls)) == (FinishKind.TOOL_CALLS, 1)


@pytest.mark.parametrize(("limit", "calls"), [(100, 1), (20, 0)])
def test_reasoning_that_is_counted_beside_the_output_is_beside_the_limit(limit, calls):
    counts = {"prompt_tokens": 10, "completion_tokens": 20, "total_tokens": 110}
    parts = [chat.tool_call("{}"), chat.delta("tool_calls"), sse({"choices": [], "usage": counts})]
    assert len(read("openai-compatible", parts, max_tokens=limit).tool_calls) == calls


@pytest.mark.parametrize(
    "events",
    [
        responses.message("Hello", status="incomplete"),
        [responses.done(responses.call_item('{"a":', status="incomplete"))],
        [responses.added(responses.call_item("")), responses.delta("function_call_arguments", "{")],
    ],
)
def test_a_completed_response_whose_last_item_is_not_is_cut(events):
    answer = read("openai-responses", responses.answer(*events).parts)
    assert (answer.reason.kind, len(answer.tool_calls)) == (FinishKind.MAX_TOKENS, 0)


def test_the_word_null_is_no_finish_reason():
    answer = read("openai-compatible", [chat.delta("null", content="Hel")])
    assert answer.reason.failure.code is FailureCode.STREAM_CLOSED


def test_a_message_in_place_of_deltas_is_no_empty_answer():
    whole = sse({"choices": [{"message": {"content": "Hello"}}]})
    failure = read("openai-compatible", chat.answer(whole).parts).reason.failure
    assert failure.code is FailureCode.MALFORMED_RESPONSE
    assert read("openai-compatible", chat.answer("Hello", whole).parts).text == "Hello"


@pytest.mark.parametrize(("named", "sequence"), [("END", "END"), (128_009, None), ("eos", None)])
def test_the_stop_sequence_that_vllm_names_is_kept(named, sequence):
    last = sse({"choices": [{"delta": {}, "finish_reason": "stop", "stop_reason": named}]})
    answer = read("openai-compatible", [chat.text("Hello"), last], stop=["END"])
    assert answer.reason.stop_sequence == sequence


def test_a_prompt_that_is_counted_only_at_the_start_stays_counted():
    reply = chat.answer(chat.usage(900, 1, cached=800), "Hello", prompt=0)
    usage = read("openai-compatible", reply.parts).usage
    assert (usage.input_tokens, usage.cache_read_tokens, usage.output_tokens) == (100, 800, 5)


@pytest.mark.parametrize(
    "counts",
    [
        {"candidatesTokenCount": 20, "thoughtsTokenCount": 80},
        {"candidatesTokenCount": 100, "thoughtsTokenCount": 80},
        {"thoughtsTokenCount": 80},
        {},
    ],
)
def test_geminis_output_adds_up_to_its_total(counts):
    counts = {"promptTokenCount": 10, "totalTokenCount": 110, **counts}
    usage = read("gemini", [gemini.event("Hello", finishReason="STOP", usage=counts)]).usage
    assert (usage.input_tokens, usage.output_tokens) == (10, 100)
