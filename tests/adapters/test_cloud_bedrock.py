import asyncio
import json
import threading
from base64 import b64encode

import pytest

from adapters import (
    MediaBlock,
    Message,
    ReasoningBlock,
    ReplayState,
    ResponseFormat,
    TextBlock,
    ToolChoice,
    Usage,
    load_adapter,
)
from adapters.testing import check_adapter
from tests.support.cloud import AWS_STREAM, aws_answer, aws_block, aws_frame, no_cloud  # noqa: F401
from tests.support.openai_route import (
    AUDIO,
    HI,
    IMAGE,
    MARKER,
    PDF,
    WEATHER,
    Route,
    tool_turn,
    user,
)
from tests.support.provider import Provider, Reply

CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
NEWEST = "us.anthropic.claude-opus-5-5"
LLAMA = "meta.llama3-3-70b-instruct-v1:0"
SETTINGS = {"region": "us-east-1", "api_key_env": "CLOUD_KEY"}
SCHEMA = ResponseFormat({"type": "object", "properties": {"zip": {"type": "string"}}})


def thought(index, text, signature):
    deltas = [{"reasoningContent": {"text": text}}, {"reasoningContent": {"signature": signature}}]
    return aws_block(index, *deltas)


def tool_use(index, *pieces, call_id="tooluse_1"):
    deltas = [{"toolUse": {"input": piece}} for piece in pieces]
    return aws_block(index, *deltas, start={"toolUse": {"toolUseId": call_id, "name": "weather"}})


HELLO = aws_answer(aws_block(0, {"text": "Hello"}))
CALLING = aws_answer(
    thought(0, "Hm.", "signed"),
    aws_block(1, {"text": "Grü"}, {"text": "ße"}),
    tool_use(2, '{"city":', '"Oslo"}'),
    reason="tool_use",
)


@pytest.fixture(scope="module")
def route():
    """Shared, since botocore is slow to make a client."""
    with Provider() as provider:
        yield Route(provider, "bedrock", CLAUDE, HELLO, **SETTINGS)


async def test_it_conforms():
    read = await check_adapter(
        lambda url: load_adapter("bedrock", {"base_url": url, **SETTINGS}),
        b"".join(CALLING.parts),
        content_type=AWS_STREAM,
        model=CLAUDE,
    )
    assert (read.reasoning, read.text, read.reason.kind) == ("Hm.", "Grüße", "tool-calls")
    assert read.tool_calls[0].arguments == '{"city":"Oslo"}'


async def test_a_plain_call(route):
    got = await route.ask(messages=[Message.of("system", "Be brief."), HI], max_tokens=99)
    assert got.requests[0].path == f"/model/{CLAUDE.replace(':', '%3A')}/converse-stream"
    assert got.requests[0].headers["authorization"] == "Bearer a-long-cloud-key"
    assert got.body == {
        "system": [{"text": "Be brief."}],
        "messages": [{"role": "user", "content": [{"text": "Hi"}]}],
        "inferenceConfig": {"maxTokens": 99},
    }
    assert (got.answer.text, got.dropped) == ("Hello", [])


async def test_without_an_api_key_the_request_is_signed(provider, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-a-real-secret")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "a-session-token")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    route = Route(provider, "bedrock", CLAUDE, HELLO)
    headers = (await route.ask()).requests[0].headers
    assert headers["authorization"].startswith("AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/")
    assert "/eu-west-1/bedrock/aws4_request" in headers["authorization"]
    assert headers["x-amz-security-token"] == "a-session-token"

    quote = "Bad signature.\n\nThe Canonical String should have been 'a-session-token'"
    got = await route.ask(Reply.json({"message": quote}, 403))
    assert (got.failure.code, got.failure.message) == ("AUTH", "Bad signature.")


@pytest.mark.parametrize(
    "settings", [{}, {"region": "us-east-1"}, {"region": "us-east-1", "profile": "absent"}]
)
async def test_missing_credentials_fail_the_call_with_a_remedy(provider, settings):
    got = await Route(provider, "bedrock", CLAUDE, HELLO, **settings).ask()
    assert got.refused == ("MISSING_CREDENTIAL", None)
    assert "`api_key_env`" in got.failure.message


async def test_reasoning_survives_a_tool_loop(route):
    hidden = b64encode(b"hidden").decode()
    redacted = aws_block(3, {"reasoningContent": {"redactedContent": hidden}})
    reply = aws_answer(thought(0, "Hm.", "signed"), redacted, tool_use(4, ""), reason="tool_use")
    first = await route.ask(reply, tools=[WEATHER], reasoning_effort="low")
    assert first.calls == [("weather", "{}")]
    result = tool_turn(call_id="tooluse_1")[-1]
    messages = [HI, first.answer.message, result]
    second = await route.ask(messages=messages, tools=[WEATHER], reasoning_effort="low")
    assert second.body["messages"][1]["content"] == [
        {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "signed"}}},
        {"reasoningContent": {"redactedContent": hidden}},
        {"toolUse": {"toolUseId": "tooluse_1", "name": "weather", "input": {}}},
    ]
    assert second.body["additionalModelRequestFields"]["thinking"]["type"] == "enabled"
    assert second.dropped == []


@pytest.mark.parametrize("state", [None, ReplayState("google-gemini-v1", "theirs")])
async def test_a_loop_without_its_signed_thought_goes_on_without_thinking(route, state):
    messages = tool_turn(ReasoningBlock("Secret.", state), call_id="a.b:c")
    got = await route.ask(messages=messages, tools=[WEATHER], reasoning_effort="low")
    [call], [result] = (turn["content"] for turn in got.body["messages"][1:])
    assert call["toolUse"]["toolUseId"] == result["toolResult"]["toolUseId"] != "a.b:c"
    assert "enabled" not in json.dumps(got.body) and "reasoning_effort" in got.dropped


async def test_tool_history_is_valid_without_the_tools(route):
    got = await route.ask(messages=tool_turn())
    assert [tool["toolSpec"]["name"] for tool in got.body["toolConfig"]["tools"]] == ["weather"]


@pytest.mark.parametrize(
    "options", [{"max_tokens": 500}, {"tools": [WEATHER], "tool_choice": ToolChoice("required")}]
)
@pytest.mark.parametrize("thinking", [{"reasoning_effort": "high"}, {"reasoning_budget": 2000}])
async def test_thinking_gives_way_to_a_low_limit_and_to_a_forced_tool(route, options, thinking):
    got = await route.ask(**thinking, **options)
    assert "enabled" not in json.dumps(got.body) and got.dropped == ["reasoning_effort"]


async def test_a_tool_is_forced(route):
    got = await route.ask(tools=[WEATHER], tool_choice=ToolChoice("required", "weather"))
    assert got.body["toolConfig"]["toolChoice"] in ({"tool": {"name": "weather"}}, {"any": {}})


async def test_what_the_library_leaves_out_is_reported(route):
    got = await route.ask(model=NEWEST, temperature=0.2, seed=1, max_tokens=10**6)
    assert got.body["inferenceConfig"] == {"maxTokens": 128_000}
    assert set(got.dropped) == {"temperature", "seed", "max_tokens"}


async def test_a_temperature_above_one_is_clamped(route):
    got = await route.ask(temperature=1.5)
    assert (got.body["inferenceConfig"]["temperature"], got.dropped) == (1, ["temperature"])


async def test_a_schema_is_enforced_or_else_asked_for(route):
    enforced = await route.ask(response_format=SCHEMA)
    assert "zip" in json.dumps(enforced.body["outputConfig"]) and not enforced.dropped
    asked = await route.ask(model=LLAMA, response_format=SCHEMA)
    assert "zip" in asked.body["system"][0]["text"] and asked.dropped == ["response_format"]


async def test_media_and_cache_markers_are_sent(route):
    got = await route.ask(messages=[user(TextBlock("See.", MARKER), IMAGE, PDF)])
    kinds = {kind for block in got.body["messages"][0]["content"] for kind in block}
    assert (kinds, got.dropped) == ({"text", "image", "document", "cachePoint"}, [])


@pytest.mark.parametrize(
    "messages",
    [
        [Message.of("system", "Be brief.")],
        [Message.of("assistant", "Welcome."), HI],
        [user(" ")],
    ],
)
async def test_a_conversation_starts_with_a_user_turn(route, messages):
    first = (await route.ask(messages=messages)).body["messages"][0]
    assert first["role"] == "user" and first["content"][0]["text"].strip()


async def test_a_conversation_ends_with_a_user_turn(route):
    got = await route.ask(messages=[HI, Message.of("assistant", "Well,")])
    assert (got.body["messages"][-1]["role"], got.dropped) == ("user", ["messages.prefill"])


FORCED = {"tools": [WEATHER], "tool_choice": ToolChoice("required")}
CONTENT = ("UNSUPPORTED_CONTENT", "messages")


@pytest.mark.parametrize(
    ("options", "refusal"),
    [
        ({"logprobs": 1}, ("UNSUPPORTED_OPTION", "logprobs")),
        ({"model": LLAMA, **FORCED}, ("UNSUPPORTED_OPTION", "tool_choice")),
        ({"model": NEWEST, **FORCED}, ("UNSUPPORTED_OPTION", "tool_choice")),
        ({"messages": [user("Hi", AUDIO)]}, CONTENT),
        ({"messages": [user(MediaBlock("image", "image/tiff", "aGk="))]}, CONTENT),
        ({"messages": [user(MediaBlock("file", "application/zip", "aGk="))]}, CONTENT),
        ({"messages": [user(MediaBlock("image", url="http://127.0.0.1:1/a.png"))]}, CONTENT),
        (
            {"messages": [user(MediaBlock("image", "image/png", "ä"))]},
            ("INVALID_REQUEST", "messages"),
        ),
    ],
)
async def test_what_cannot_be_honoured_is_refused_before_it_is_sent(route, options, refusal):
    assert (await route.ask(**options)).refused == refusal


async def test_media_that_it_cannot_take_from_a_tool_becomes_a_note(route):
    got = await route.ask(
        aws_answer(aws_block(0, {"text": "Hi"})), messages=tool_turn(result=[AUDIO])
    )
    assert "messages.tool_result.audio" in got.dropped


async def test_cache_counts_are_kept_apart(route):
    text = aws_block(0, {"text": "Hi"})
    got = await route.ask(aws_answer(text, cacheReadInputTokens=70, cacheWriteInputTokens=20))
    assert got.answer.usage == Usage(10, 5, 70, 20)


@pytest.mark.parametrize(
    ("reason", "kind"),
    [
        ("stop_sequence", "stop"),
        ("max_tokens", "max-tokens"),
        ("guardrail_intervened", "content-filter"),
        ("malformed_tool_use", "error"),
    ],
)
async def test_finish_reasons(route, reason, kind):
    got = await route.ask(aws_answer(aws_block(0, {"text": "Hi"}), reason=reason))
    assert (got.answer.reason.kind, got.answer.usage.output_tokens) == (kind, 5)


@pytest.mark.parametrize(
    ("last", "code"),
    [
        (aws_frame("throttlingException", {"message": "Slow."}, "exception"), "RATE_LIMIT"),
        (aws_frame("internalServerException", {"message": "Oh."}, "exception"), "SERVER"),
        (aws_frame("messageStop", {"stopReason": "end_turn"})[:-1] + b"?", "MALFORMED_RESPONSE"),
        (aws_frame("messageStop", {}), "MALFORMED_RESPONSE"),
        (aws_block(5, {"toolUse": {"input": "{}"}}), "MALFORMED_RESPONSE"),
    ],
    ids=["throttled", "server", "checksum", "no-reason", "never-opened"],
)
async def test_a_failure_inside_the_stream(route, last, code):
    got = await route.ask(Reply([*HELLO.parts[:2], last], content_type=AWS_STREAM))
    assert got.failure.code == code


async def test_silence_is_a_timeout(provider):
    silent = Reply(HELLO.parts[:2], content_type=AWS_STREAM, ending="hang")
    route = Route(provider, "bedrock", CLAUDE, silent, stream_idle_timeout_ms=100, **SETTINGS)
    assert (await route.ask()).failure.code == "TIMEOUT"


async def test_calls_that_wait_together_get_their_own_answers(provider):
    route = Route(provider, "bedrock", CLAUDE, HELLO, **SETTINGS)
    count = 50

    def echo(request):
        text = request.json["messages"][0]["content"][0]["text"]
        reply = aws_answer(aws_block(0, {"text": text}))
        if len(provider.requests) == count:
            all_open.set()
        reply.parts.insert(1, all_open)
        return reply

    all_open, provider.respond = threading.Event(), echo
    async with asyncio.timeout(30):
        got = await asyncio.gather(*(route.ask(messages=[user(str(n))]) for n in range(count)))
    assert [each.answer.text for each in got] == [str(n) for n in range(count)]


async def test_cache_writes_for_an_hour_are_told_apart(route):
    details = [{"ttl": "1h", "inputTokens": 15}, {"ttl": "5m", "inputTokens": 5}]
    reply = aws_answer(aws_block(0, {"text": "Hi"}), cacheWriteInputTokens=20, cacheDetails=details)
    assert (await route.ask(reply)).answer.usage.long_cache_write_tokens == 15
