"""What each dialect says of a call that its price depends on."""

import json

import msgspec
import pytest

from adapters import EmbedOptions, LlmRuntime, Usage, UsageChunk, load_adapter
from adapters.providers.anthropic.decode import MessagesDecoder
from adapters.providers.gemini.decode import GeminiDecoder
from adapters.providers.ollama.decode import OllamaDecoder
from adapters.toolkit import Billing
from tests.support.dialects import decoder_of
from tests.support.provider import Reply

COUNTS = {"prompt_tokens": 10, "completion_tokens": 5}


def last_usage(decoder, *events):
    """The stream is cut after the events."""
    data = "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()
    return [chunk.usage for chunk in decoder.feed(data) if isinstance(chunk, UsageChunk)][-1]


def chat(*events):
    return last_usage(decoder_of("openai-compatible"), *events)


def test_billing_is_kept_by_a_sum_and_left_out_of_json():
    billing = Billing(model="m", tier="flex", units={"web_searches": 1}, cost_usd=0.5)
    usage = Usage(1, 2).billed(billing)
    assert msgspec.json.encode(usage) == b'{"inputTokens":1,"outputTokens":2}'
    assert (usage + Usage(0, 0)).billing == (Usage(0, 0) + usage).billing == billing
    twice = (usage + usage).billing
    assert (twice.units, twice.cost_usd) == ({"web_searches": 2}, 1)
    with_estimate = (usage + Usage(0, 9)).billing
    assert (with_estimate.tier, with_estimate.cost_usd) == ("flex", None)


@pytest.mark.parametrize(
    ("fields", "usd"),
    [
        ({"cost": 0.25}, 0.25),
        ({"cost": 0}, 0),
        ({"cost": {"request_cost": 0.1, "total_cost": 0.25}}, 0.25),
        ({"cost_in_usd_ticks": 2_500_000_000}, 0.25),
        ({"cost": 0.25, "cost_details": {"upstream_inference_cost": 0.25}}, 0.25),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, 5.25),
        ({"cost": 0.25, "is_byok": True}, None),
        *[({"cost": odd}, None) for odd in (-1, 1e300, "0.25", True, [], {})],
    ],
)
def test_a_servers_own_cost(fields, usd):
    assert chat({"usage": COUNTS | fields}).billing.cost_usd == usd


def test_chat_reports_the_model_the_tier_and_the_media():
    details = {
        "prompt_tokens_details": {"audio_tokens": 4, "image_tokens": 0},
        "completion_tokens_details": {"audio_tokens": 3},
        "server_tool_use": {"web_search_requests": 2},
    }
    usage = chat({"model": "gpt", "service_tier": "default"}, {"usage": COUNTS | details})
    units = {"input_audio_tokens": 4, "output_audio_tokens": 3, "web_searches": 2}
    assert usage.billing == Billing(model="gpt", units=units)


def test_a_chat_stream_that_is_cut_has_told_its_tier():
    assert chat({"service_tier": "priority"}).billing.tier == "priority"


def test_responses_counts_each_paid_use_of_a_tool_once_even_if_cut():
    items = [
        {"type": "web_search_call", "action": {"type": "search"}},
        {"type": "web_search_call", "action": {"type": "open_page"}},
        {"type": "web_search_call", "status": "failed"},
        {"type": "file_search_call"},
    ]
    events = [{"type": "response.created", "response": {"model": "gpt", "service_tier": "flex"}}]
    for index, item in enumerate(items):
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    units = {"web_searches": 1, "storage_searches": 1}
    cut = last_usage(decoder_of("openai-responses"), *events)
    assert cut.billing == Billing(model="gpt", tier="flex", units=units)
    response = {"service_tier": "default", "output": items, "usage": {"input_tokens": 9}}
    events.append({"type": "response.completed", "response": response})
    assert last_usage(decoder_of("openai-responses"), *events).billing == Billing(
        model="gpt", units=units
    )


def claude(*events, **usage):
    start = {"type": "message_start", "message": {"model": "haiku", "usage": usage}}
    return last_usage(MessagesDecoder(), start, *events)


def claude_end(**usage):
    return {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}


def test_claude_reports_its_speed_and_region_and_its_searches_even_if_cut():
    result = {"type": "web_search_tool_result", "content": []}
    search = {"type": "content_block_start", "index": 0, "content_block": result}
    cut = claude(search, input_tokens=9, speed="fast", inference_geo="us", service_tier="standard")
    assert cut.billing == Billing(
        model="haiku", speed="fast", region="us", units={"web_searches": 1}
    )
    whole = claude(search, claude_end(server_tool_use={"web_search_requests": 5}))
    assert whole.billing.units == {"web_searches": 5}


def test_an_advisor_and_a_model_that_gave_up_midway_are_steps_of_their_own():
    steps = [
        {"type": "message", "model": "fable", "input_tokens": 9, "output_tokens": 0},
        {"type": "message", "model": "haiku", "input_tokens": 9, "output_tokens": 2},
        {"type": "advisor_message", "model": "opus", "input_tokens": 50, "output_tokens": 7},
        {"type": "fallback_message", "model": "sonnet", "input_tokens": 9, "output_tokens": 3},
    ]
    usage = claude(claude_end(input_tokens=9, output_tokens=3, iterations=steps))
    assert usage == Usage(68, 12)
    priced = [(step.billing.model, step.output_tokens) for step in usage.steps]
    assert priced == [("sonnet", 3), ("haiku", 2), ("opus", 7)]


REFUSALS = [("bio", True), ("frontier_llm", True), ("cyber", False), (None, False)]


@pytest.mark.parametrize(("category", "is_billed"), REFUSALS)
def test_a_model_that_declined_before_any_output_is_billed_by_the_category(category, is_billed):
    handover = {"type": "fallback", "trigger": {"type": "refusal", "category": category}}
    steps = [
        {"type": "message", "model": "fable", "input_tokens": 500, "output_tokens": 0},
        {"type": "fallback_message", "model": "opus", "input_tokens": 9, "output_tokens": 3},
    ]
    usage = claude(
        {"type": "content_block_start", "index": 0, "content_block": handover},
        claude_end(input_tokens=9, output_tokens=3, iterations=steps),
    )
    assert usage.billing.model == "opus"
    assert usage == Usage(509 if is_billed else 9, 3)


@pytest.mark.parametrize(("category", "is_billed"), REFUSALS)
def test_a_refusal_is_free_only_before_any_output_and_in_some_categories(category, is_billed):
    def cost(output):
        refusal = {"stop_reason": "refusal", "stop_details": {"category": category}}
        end = {"type": "message_delta", "delta": refusal, "usage": {"output_tokens": output}}
        return claude(end, input_tokens=500).billing.cost_usd

    assert cost(output=0) == (None if is_billed else 0)
    assert cost(output=2) is None


def test_ollama_reports_the_cached_part_of_its_prompt():
    line = {"done": True, "prompt_eval_count": 12, "prompt_eval_cached_count": 5, "eval_count": 3}
    chunks = OllamaDecoder().feed(json.dumps(line).encode() + b"\n")
    assert [chunk.usage for chunk in chunks if isinstance(chunk, UsageChunk)][-1] == Usage(7, 3, 5)


def test_gemini_reports_its_modalities_and_distinct_queries():
    counts = {
        "promptTokenCount": 10,
        "promptTokensDetails": [{"modality": "AUDIO", "tokenCount": 6}, {"modality": "TEXT"}],
        "cacheTokensDetails": [{"modality": "AUDIO", "tokenCount": 2}],
        "candidatesTokensDetails": [{"modality": "IMAGE", "tokenCount": 4}],
        "trafficType": "ON_DEMAND_FLEX",
    }
    grounded = {"groundingMetadata": {"webSearchQueries": ["a", "b", "a", ""]}}
    last = {"candidates": [grounded], "modelVersion": "flash"}
    usage = last_usage(GeminiDecoder(), {"usageMetadata": counts}, last, last)
    units = {
        "input_audio_tokens": 6,
        "cache_audio_read_tokens": 2,
        "output_image_tokens": 4,
        "web_searches": 2,
    }
    assert usage.billing == Billing(model="flash", tier="flex", units=units)


def test_a_gemini_search_without_grounding_is_counted():
    search = {"toolCall": {"toolType": "GOOGLE_SEARCH_WEB", "args": {"queries": ["a", "b"]}}}
    usage = last_usage(GeminiDecoder(), {"candidates": [{"content": {"parts": [search]}}]})
    assert usage.billing.units == {"web_searches": 2}


@pytest.mark.parametrize("dialect", ["chat", "responses"])
@pytest.mark.parametrize(
    ("prompt", "cached", "reasoning", "total", "expected"),
    [
        pytest.param(10, None, None, 95, Usage(10, 85), id="unnamed-reasoning"),
        pytest.param(10, 3, 3, 18, Usage(7, 8, 3, None, 3), id="named-reasoning"),
        pytest.param(10, 80, None, 95, Usage(10, 5, 80), id="cache-beside-the-prompt"),
        pytest.param(None, None, None, 95, Usage(90, 5), id="no-prompt"),
        pytest.param(10, None, None, 12, Usage(10, 5), id="total-too-low"),
    ],
)
def test_tokens_that_only_the_total_has_are_counted(
    dialect, prompt, cached, reasoning, total, expected
):
    ins, outs = ("prompt", "completion") if dialect == "chat" else ("input", "output")
    usage = {
        f"{ins}_tokens": prompt,
        f"{ins}_tokens_details": {"cached_tokens": cached},
        f"{outs}_tokens": 5,
        f"{outs}_tokens_details": {"reasoning_tokens": reasoning},
        "total_tokens": total,
    }
    if dialect == "chat":
        assert chat({"usage": usage}) == expected
    else:
        end = {"type": "response.completed", "response": {"usage": usage}}
        assert last_usage(decoder_of("openai-responses"), end) == expected


def test_geminis_total_gives_the_prompt_that_it_leaves_out():
    counts = {"candidatesTokenCount": 2, "thoughtsTokenCount": 40, "totalTokenCount": 942}
    usage = last_usage(GeminiDecoder(), {"usageMetadata": counts})
    assert usage == Usage(900, 42, reasoning_tokens=40)


async def test_embeddings_that_report_only_a_total_are_counted(provider):
    provider.script(Reply.json({"data": [{"embedding": [1]}], "usage": {"total_tokens": 8}}))
    adapter = load_adapter("openai-compatible", {"base_url": provider.url})
    async with LlmRuntime() as runtime:
        embedded = await runtime.embed(EmbedOptions(provider="p", model="m", inputs=["a"]), adapter)
    assert embedded.usage == Usage(8, 0)


def test_a_zero_at_the_end_does_not_undo_the_prompts_count():
    zeros = claude_end(input_tokens=0, cache_read_input_tokens=0, output_tokens=3)
    assert claude(zeros, input_tokens=9, cache_read_input_tokens=80) == Usage(9, 3, 80)
    all_cached = claude_end(input_tokens=0, cache_read_input_tokens=89, output_tokens=3)
    assert claude(all_cached, input_tokens=89) == Usage(0, 3, 89)
