import json

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from adapters import MediaBlock, Message, ResponseFormat, ToolChoice, Usage, load_adapter
from adapters.testing import check_adapter
from tests.support.cloud import google_answer, google_chunk, no_cloud  # noqa: F401
from tests.support.openai_route import AUDIO, HI, IMAGE, PDF, WEATHER, Route, tool_turn, user
from tests.support.provider import Reply, sse

MODEL = "gemini-3.5-flash"
SIGNATURE = "c2lnbmVk"
HELLO = google_answer({"text": "Hello"})
CALLING = google_answer(
    {"text": "Hm.", "thought": True},
    {"text": "Grüße\u2028🌍"},
    {"functionCall": {"name": "weather", "args": {"city": "Oslo"}}, "thoughtSignature": SIGNATURE},
)


@pytest.fixture
def route(provider):
    return Route(provider, "vertex", MODEL, HELLO, api_key_env="CLOUD_KEY")


@pytest.fixture
def account(provider, tmp_path):
    """A service account whose token service is the scripted provider."""
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    fields = {
        "type": "service_account",
        "project_id": "acme",
        "client_email": "weir@acme.test",
        "private_key": key.decode(),
        "token_uri": f"{provider.url}/token",
    }
    path = tmp_path / "account.json"
    path.write_text(json.dumps(fields), "utf-8-sig")
    return path


async def test_it_conforms():
    read = await check_adapter(
        lambda url: load_adapter("vertex", {"base_url": url, "api_key_env": "CLOUD_KEY"}),
        b"".join(CALLING.parts),
        model=MODEL,
    )
    assert (read.reasoning, read.text, read.reason.kind) == ("Hm.", "Grüße\u2028🌍", "tool-calls")


async def test_a_plain_call(route):
    got = await route.ask(messages=[Message.of("system", "Be brief."), HI], stop=["END"])
    [request] = got.requests
    assert request.path.endswith(f"/google/models/{MODEL}:streamGenerateContent?alt=sse")
    assert request.headers["x-goog-api-key"] == "a-long-cloud-key"
    assert got.body["contents"] == [{"role": "user", "parts": [{"text": "Hi"}]}]
    assert got.body["systemInstruction"]["parts"] == [{"text": "Be brief."}]
    assert got.body["generationConfig"]["stopSequences"] == ["END"]
    assert (got.answer.text, got.dropped) == ("Hello", [])


async def test_the_providers_names_for_the_answer_are_reported(route):
    candidate = {"content": {"parts": [{"text": "Hi"}]}, "finishReason": "STOP"}
    event = {"responseId": "a", "modelVersion": "gemini-0611", "candidates": [candidate]}
    served = []
    await route.ask(Reply([f"data: {json.dumps(event)}\n\n".encode()]), on_served=served.append)
    assert [(one.id, one.model) for one in served] == [("a", "gemini-0611")]


async def test_a_service_account_signs_in_once(provider, account):
    route = Route(provider, "vertex", MODEL, HELLO, credentials_file=account, location="us-east5")
    await route.ask(Reply.json({"access_token": "a-token", "expires_in": 3600}))
    [request] = (await route.ask()).requests
    assert "/projects/acme/locations/us-east5/" in request.path
    assert request.headers["authorization"] == "Bearer a-token"


async def test_a_refused_account_is_an_auth_failure(provider, account):
    route = Route(provider, "vertex", MODEL, HELLO, credentials_file=account)
    got = await route.ask(Reply.json({"error": "invalid_grant"}, 400))
    assert got.failure.code == "AUTH" and "invalid_grant" in got.failure.message


@pytest.mark.parametrize("content", [None, "", "{}", "[]"])
async def test_a_bad_credentials_file_fails_the_call_with_a_remedy(provider, tmp_path, content):
    path = tmp_path / "account.json"
    if content is not None:
        path.write_text(content)
    got = await Route(provider, "vertex", MODEL, HELLO, credentials_file=path).ask()
    assert got.refused == ("MISSING_CREDENTIAL", None)
    assert "`credentials_file`" in got.failure.message


async def test_missing_default_credentials_fail_the_call(provider):
    got = await Route(provider, "vertex", MODEL, HELLO).ask()
    assert got.refused == ("MISSING_CREDENTIAL", None)


async def test_a_signature_survives_a_tool_loop(route):
    first = await route.ask(CALLING, tools=[WEATHER])
    assert first.calls == [("weather", '{"city":"Oslo"}')]
    result = tool_turn(call_id=first.answer.tool_calls[0].id)[-1]
    second = await route.ask(messages=[HI, first.answer.message, result], tools=[WEATHER])
    _, said, answered = second.body["contents"]
    assert [part.get("thoughtSignature") for part in said["parts"]] == [None, SIGNATURE]
    assert answered["parts"][0]["functionResponse"]["name"] == "weather"
    assert second.dropped == []


async def test_a_call_without_a_signature_gets_the_stand_in(route):
    got = await route.ask(messages=tool_turn(), tools=[WEATHER])
    assert got.body["contents"][1]["parts"][0]["thoughtSignature"]


async def test_options_are_translated(route):
    got = await route.ask(
        messages=[user("See.", IMAGE, PDF, AUDIO)],
        tools=[WEATHER],
        tool_choice=ToolChoice("required", "weather"),
        response_format=ResponseFormat({"type": "object", "properties": {"zip": {}}}),
        reasoning_effort="low",
        presence_penalty=0.5,
    )
    config = got.body["generationConfig"]
    assert "zip" in config["responseJsonSchema"]["properties"]
    assert "LOW" in config["thinkingConfig"].values()
    assert got.body["toolConfig"]["functionCallingConfig"]["mode"] == "ANY"
    assert sum("inlineData" in part for part in got.body["contents"][0]["parts"]) == 3
    assert got.dropped == ["presence_penalty"]


@pytest.mark.parametrize(
    ("options", "refusal"),
    [
        ({"logprobs": 1}, ("UNSUPPORTED_OPTION", "logprobs")),
        ({"model": "projects/other/models/m"}, ("INVALID_REQUEST", "model")),
        (
            {"messages": [user(MediaBlock("image", url="http://127.0.0.1:1/a.png"))]},
            ("UNSUPPORTED_CONTENT", "messages"),
        ),
    ],
)
async def test_what_cannot_be_honoured_is_refused_before_it_is_sent(route, options, refusal):
    assert (await route.ask(**options)).refused == refusal


async def test_thoughts_are_output_and_cache_reads_are_kept_apart(route):
    reply = google_answer({"text": "Hi"}, thoughtsTokenCount=7, cachedContentTokenCount=4)
    assert (await route.ask(reply)).answer.usage == Usage(6, 12, 4, reasoning_tokens=7)


async def test_a_prompt_that_only_the_total_includes_is_counted(route):
    counts = {"candidatesTokenCount": 1, "thoughtsTokenCount": 20, "totalTokenCount": 621}
    reply = Reply([google_chunk({"text": "Hi"}, finishReason="STOP", counts=counts)])
    assert (await route.ask(reply)).answer.usage == Usage(600, 21, reasoning_tokens=20)


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (google_answer({"text": "Hi"}, reason="MAX_TOKENS"), "max-tokens"),
        (google_answer(reason="SAFETY"), "content-filter"),
        (Reply([sse({"promptFeedback": {"blockReason": "SAFETY"}})]), "content-filter"),
        (google_answer(reason="MALFORMED_FUNCTION_CALL"), "error"),
        (google_answer(reason="OTHER"), "error"),
    ],
)
async def test_finish_reasons(route, reply, kind):
    assert (await route.ask(reply)).answer.reason.kind == kind


OVERLOADED = {"error": {"code": 429, "message": "Slow down.", "status": "RESOURCE_EXHAUSTED"}}


@pytest.mark.parametrize(
    ("last", "code"),
    [
        (sse(OVERLOADED), "RATE_LIMIT"),
        (json.dumps(OVERLOADED).encode(), "RATE_LIMIT"),
        (sse("{broken"), "MALFORMED_RESPONSE"),
        (sse({"candidates": 7}), "MALFORMED_RESPONSE"),
        (b"", "STREAM_CLOSED"),
    ],
)
async def test_a_failure_inside_the_stream_keeps_the_counts(route, last, code):
    first = google_chunk({"text": "Hi"}, counts={"promptTokenCount": 10})
    got = await route.ask(Reply([first, last]))
    assert (got.failure.code, got.answer.usage.input_tokens) == (code, 10)


@pytest.mark.parametrize(
    ("ending", "kind"), [({}, "error"), ({"finishReason": "CONTINUATION"}, "max-tokens")]
)
async def test_the_library_does_not_resume_an_answer_by_itself(route, ending, kind):
    got = await route.ask(Reply([google_chunk({"text": "Hi"}, continuationToken="dG9r", **ending)]))
    assert (len(got.requests), got.answer.reason.kind) == (1, kind)


async def test_the_tier_and_the_sound_in_a_prompt_are_reported(route):
    sound = [{"modality": "AUDIO", "tokenCount": 6}]
    reply = google_answer({"text": "Hi"}, promptTokensDetails=sound, trafficType="ON_DEMAND_FLEX")
    billing = (await route.ask(reply)).answer.usage.billing
    assert (billing.tier, billing.units) == ("flex", {"input_audio_tokens": 6})
