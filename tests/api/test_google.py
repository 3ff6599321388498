import base64
import json
import logging

import pytest
from google import genai
from google.genai import errors, types
from hypothesis import given, settings

from adapters import (
    FailureCode,
    FinishKind,
    MediaBlock,
    ReasoningBlock,
    ReplayState,
    ResponseFormat,
    TextBlock,
    ToolCallBlock,
    ToolChoice,
)
from adapters.toolkit import block_chunks
from app.meter.log import hide_secrets
from tests.support.inprocess import SCRIPTED
from tests.support.provider import Reply, sse
from tests.support.streams import answers, block_stream, fails, says
from tests.support.weir import route

MODEL = "scripted/m"
PATH = f"/v1beta/models/{MODEL}"
HI = {"role": "user", "parts": [{"text": "Hi"}]}
THOUGHTS = {"thinking_config": {"include_thoughts": True}}
CALL = ToolCallBlock("call_1", "weather", '{\n"city": "Zürich"}')


def client_of(weir, **options):
    return genai.Client(api_key="unused", http_options={"base_url": weir.url, **options})


@pytest.fixture(scope="module")
def sdk(scripted_weir):
    with client_of(scripted_weir) as client:
        yield client


def sent(weir, **body):
    """The options that a route gets."""
    response = weir.http.post(f"{PATH}:generateContent", json={"contents": [HI]} | body)
    assert response.is_success, response.text
    return weir.adapter().calls[-1]


def sent_back(weir, responses):
    """The opening is new, so the copy that Weir keeps is not found."""
    turns = [
        response.candidates[0].content.model_dump(mode="json", exclude_none=True)
        for response in responses
    ]
    return sent(weir, contents=[{"parts": {"text": "Other"}}, *turns]).messages[1].content


@settings(max_examples=40)
@given(chunks=answers())
def test_any_stream_says_what_the_whole_answer_does(scripted_weir, sdk, chunks):
    scripted_weir.adapter().script(chunks, chunks)
    ask = {"model": MODEL, "contents": "Hi", "config": THOUGHTS}
    whole = [sdk.models.generate_content(**ask)]
    streamed = list(sdk.models.generate_content_stream(**ask))

    def essence(responses):
        blocks, last = sent_back(scripted_weir, responses), responses[-1]
        prose = [
            "".join(block.text for block in blocks if type(block) is kind)
            for kind in (TextBlock, ReasoningBlock)
        ]
        calls = [block for block in blocks if type(block) is ToolCallBlock]
        states = sorted(str(block.replay_state) for block in blocks if block.replay_state)
        return prose, calls, states, last.candidates[0].finish_reason, last.usage_metadata

    assert essence(streamed) == essence(whole)


def test_usage_counts_thoughts_apart(weir, sdk):
    usage = sdk.models.generate_content(model=MODEL, contents="Hi").usage_metadata
    assert usage.model_dump(exclude_none=True) == {
        "prompt_token_count": 100,
        "cached_content_token_count": 80,
        "candidates_token_count": 20,
        "thoughts_token_count": 10,
        "total_token_count": 130,
    }


def test_a_calls_signature_restores_its_reasoning_and_its_id(weir, sdk):
    state = ReplayState("anthropic-claude-v1", "c2ln", route="scripted")
    thought = block_stream(1, ReasoningBlock("Hm?>>~~"), state=state)
    weir.adapter().script([*thought, *says(CALL, kind=FinishKind.TOOL_CALLS)])
    (response,) = sdk.models.generate_content_stream(model=MODEL, contents="Hi")
    (part,) = response.parts
    assert part.function_call.args == {"city": "Zürich"}
    part.function_call.id = None
    result = types.Part.from_function_response(name="weather", response={"output": "Sun"})
    sdk.models.generate_content(model=MODEL, contents=["Other", part, result])
    _, answer, results = weir.adapter().calls[-1].messages
    assert answer.content[0] == ReasoningBlock("Hm?>>~~", state)
    assert (answer.content[1].id, results.content[0].call_id) == ("call_1", "call_1")
    assert results.content[0].text == "Sun"


def test_results_without_ids_go_to_the_calls_of_their_name_in_order(weir):
    placeholder = {"thoughtSignature": "skip_thought_signature_validator"}
    calls = [{"functionCall": {"name": name}, **placeholder} for name in "aba"]
    said = [("b", {"error": "No."}), ("a", {"n": 1}), ("a", {"output": [2]})]
    results = [{"function_response": {"name": name, "response": value}} for name, value in said]
    contents = [HI, {"role": "model", "parts": calls}, {"role": "user", "parts": results}]
    _, answer, tool = sent(weir, contents=contents).messages
    ids = [call.id for call in answer.content if call.replay_state is None]
    assert [(ids.index(one.call_id), one.text, one.is_error) for one in tool.content] == [
        (1, "No.", True),
        (0, '{"n":1}', False),
        (2, "[2]", False),
    ]


def test_a_chat_keeps_a_streamed_turn_as_one_text(weir, sdk):
    weir.adapter().script([*block_stream(0, TextBlock("Hello"), ["Hel", "lo"]), *says()])
    chat = sdk.chats.create(model=MODEL)
    list(chat.send_message_stream("Hi"))
    chat.send_message("And?")
    assert weir.adapter().calls[-1].messages[1].content == [TextBlock("Hello")]


def test_the_sdk_raises_on_a_cut_and_has_seen_no_call(weir, sdk):
    weir.adapter().script([*says("Hel", CALL)[:-2], fails()])
    seen = []
    with pytest.raises(errors.ServerError, match="STREAM_CLOSED"):
        seen.extend(sdk.models.generate_content_stream(model=MODEL, contents="Hi"))
    assert [(one.text, one.function_calls) for one in seen] == [("Hel", None)]


def test_a_cut_stream_ends_outside_an_event_too(weir):
    weir.adapter().script([*says("Hel")[:-2], fails()])
    response = weir.http.post(f"{PATH}:streamGenerateContent?alt=sse", json={"contents": [HI]})
    *_, event, bare = response.text.strip().split("\n\n")
    assert event == f"data: {bare}" and json.loads(bare)["error"]["code"] == 502


def test_a_call_that_the_token_limit_cut_is_left_out(weir, sdk):
    weir.adapter().script(says("So", CALL, kind=FinishKind.MAX_TOKENS))
    response = sdk.models.generate_content(model=MODEL, contents="Hi")
    assert (response.candidates[0].finish_reason, response.function_calls) == ("MAX_TOKENS", None)


def test_the_sdk_reads_a_stream_that_is_kept_alive(serve):
    weir = serve({"providers": {"scripted": SCRIPTED}, "keepalive_ms": 20})
    for headers in ({}, {"idempotency-key": "once"}):
        weir.adapter().script([0.1, *says("Hello")[:2], 0.1, *says("Hello")[2:]])
        with client_of(weir, headers=headers) as client:
            responses = client.models.generate_content_stream(model=MODEL, contents="Hi")
            assert [one.text for one in responses] == ["Hello", ""]


def test_without_alt_a_stream_is_an_array(weir):
    body = {"contents": [HI], "generationConfig": {"candidateCount": 2}}
    (answer,) = weir.http.post(f"/v1/models/{MODEL}:streamGenerateContent", json=body).json()
    assert [candidate["index"] for candidate in answer["candidates"]] == [0, 1]


def test_images_go_both_ways(weir, sdk):
    picture = b"\xfb\xff\xfe\x00"
    image = MediaBlock("image", "image/png", base64.b64encode(picture).decode())
    weir.adapter().script([*block_chunks(0, image), *says()])
    given = types.Part.from_bytes(data=picture, mime_type="image/png")
    first, _ = sdk.models.generate_content_stream(model=MODEL, contents=[given])
    assert weir.adapter().calls[0].messages[0].content == [image]
    assert first.parts == [given]


def test_googles_schemas_become_json_schema(weir):
    given = {
        "type": "OBJECT",
        "properties": {
            "any_of": {"type": "ARRAY", "min_items": "1", "items": {"ref": "#/defs/Unit"}},
            "type": {"type": "STRING", "enum": ["STRING"], "nullable": True},
        },
        "defs": {"Unit": {"any_of": [{"type": "INTEGER"}]}},
        "propertyOrdering": ["type"],
    }
    expected = {
        "type": "object",
        "properties": {
            "type": {"type": ["string", "null"], "enum": ["STRING", None]},
            "any_of": {"type": "array", "minItems": 1, "items": {"$ref": "#/$defs/Unit"}},
        },
        "$defs": {"Unit": {"anyOf": [{"type": "integer"}]}},
    }
    options = sent(
        weir,
        tools={"function_declarations": [{"name": "f", "parameters": given}]},
        generationConfig={"responseJsonSchema": given},
        tool_config={"function_calling_config": {"mode": "any", "allowedFunctionNames": ["f"]}},
    )
    assert options.tools[0].parameters == expected
    assert list(options.tools[0].parameters["properties"]) == ["type", "any_of"]
    assert options.response_format == ResponseFormat(expected)
    assert options.tool_choice == ToolChoice("required", "f")


@pytest.mark.parametrize(
    ("thinking", "expected"),
    [
        ({"includeThoughts": True}, (None, None)),
        ({"thinkingBudget": 0}, ("off", None)),
        ({"thinkingBudget": -1}, ("auto", None)),
        ({"thinkingBudget": 8192}, ("medium", 8192)),
        ({"thinking_level": "low"}, ("low", None)),
    ],
)
def test_thinking(weir, thinking, expected):
    options = sent(weir, generationConfig={"thinkingConfig": thinking})
    assert (options.reasoning_effort, options.reasoning_budget) == expected


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({}, "contents"),
        ({"contents": [{"parts": []}]}, "contents"),
        ({"contents": [{"parts": [{"text": 1}]}]}, "contents[0].parts[0].text"),
        ({"contents": [{"parts": [{"functionCall": {"name": "f"}}]}]}, "contents[0].parts[0]"),
        (
            {"contents": [HI], "toolConfig": {"functionCallingConfig": {"mode": "ANY"}}},
            "toolConfig.functionCallingConfig",
        ),
    ],
)
def test_bad_requests_name_the_field(weir, body, named):
    error = weir.http.post(f"{PATH}:generateContent", json=body).json()["error"]
    assert (error["code"], error["status"]) == (400, "INVALID_ARGUMENT")
    assert error["details"][0]["metadata"] == {"param": named}


def test_a_routes_refusal_uses_googles_name_for_the_option(weir, sdk):
    weir.adapter().script([fails(FailureCode.UNSUPPORTED_OPTION, "No `stop`.", param="stop")])
    with pytest.raises(errors.ClientError, match=r"No `generationConfig\.stopSequences`"):
        sdk.models.generate_content(model=MODEL, contents="Hi")


def test_the_key_is_in_a_header_or_the_query(serve):
    key = "a-long-enough-admin-key-0123456789"
    weir = serve(api_key=key)
    weir.http.headers.pop("authorization", None)

    def status(**how):
        return weir.http.post(f"{PATH}:generateContent", json={"contents": [HI]}, **how).status_code

    assert status(headers={"x-goog-api-key": key}) == status(params={"key": key}) == 200
    assert status() == status(params={"key": "wröng\n"}) == 401
    assert weir.metric("weir_requests_total", api="google", outcome="ok") == 2


def test_the_access_log_of_plain_uvicorn_has_no_query():
    record = logging.makeLogRecord({"msg": "%s %d", "args": (f"{PATH}?alt=sse&key=secret", 200)})
    assert hide_secrets(record)
    assert record.getMessage() == f"{PATH}?... 200"


def test_tokens_are_counted_in_either_form(weir, sdk):
    prompt = "A prompt of some length. " * 10
    counted = sdk.models.count_tokens(model=MODEL, contents=prompt).total_tokens
    nested = {"model": f"models/{MODEL}", "contents": [{"parts": [{"text": prompt}]}]}
    response = weir.http.post(f"{PATH}:countTokens", json={"generateContentRequest": nested})
    assert response.json() == {"totalTokens": counted} and 50 < counted < 80
    assert response.headers["x-weir-estimated"] == "true" and not weir.adapter().calls


@pytest.fixture
def gemini(serve, provider):
    routes = {"gemini": route(provider, "gemini", api_key_env=None, models=[{"id": "m"}])}
    return serve({"providers": routes})


def test_a_gemini_route_gets_what_only_gemini_reads(gemini, provider):
    said = {"content": {"parts": [{"text": "Hi"}]}, "finishReason": "STOP", "avgLogprobs": -1}
    provider.script(Reply([sse({"candidates": [said]})]))
    own = {"labels": {"team_name": "a"}, "tools": [{"googleSearch": {}}]}
    config = {"response_modalities": ["IMAGE"], "seed": 1}
    body = {"contents": [HI], "generation_config": config, "api_key": "k", **own}
    response = gemini.http.post("/v1beta/models/gemini/m:generateContent", json=body)
    assert response.json()["candidates"][0]["avgLogprobs"] == -1
    assert response.headers["x-weir-dropped"] == "api_key"
    got = provider.requests[0].json
    assert own.items() <= got.items()
    assert {"responseModalities": ["IMAGE"], "seed": 1}.items() <= got["generationConfig"].items()


def test_embeddings_keep_their_task(gemini, provider):
    vectors = [{"values": [0.5, 1.0]}, {"values": [2.0, 0.25]}]
    provider.script(Reply.json({"embeddings": vectors}), Reply.json({"embeddings": vectors[:1]}))
    config = {"task_type": "RETRIEVAL_QUERY", "output_dimensionality": 2}
    with client_of(gemini) as client:
        got = client.models.embed_content(model="gemini/m", contents=["a", "b"], config=config)
    assert [{"values": one.values} for one in got.embeddings] == vectors
    sent = provider.requests[0].json["requests"][1]
    assert (sent["taskType"], sent["outputDimensionality"]) == ("RETRIEVAL_QUERY", 2)
    one = gemini.http.post("/v1/models/gemini/m:embedContent", json={"content": HI})
    assert one.json()["embedding"] == vectors[0]


def test_models_are_listed_in_the_form_of_the_client(gemini):
    for version in ("v1", "v1beta"):
        with client_of(gemini, api_version=version) as client:
            assert [model.name for model in client.models.list()] == ["models/gemini/m"]
            assert client.models.get(model="gemini/m").name == "models/gemini/m"
            with pytest.raises(errors.ClientError, match="NOT_FOUND"):
                client.models.get(model="nowhere/m")
    assert gemini.http.get("/v1/models").json()["data"][0]["id"] == "gemini/m"


def test_an_idempotency_key_tells_a_stream_from_an_array(weir):
    ask = {"json": {"contents": [HI]}, "headers": {"idempotency-key": "either form"}}
    forms = ("?alt=sse", "?alt=sse", "")
    responses = [weir.http.post(f"{PATH}:streamGenerateContent{form}", **ask) for form in forms]
    assert [response.status_code for response in responses] == [200, 200, 422]
    assert responses[0].text == responses[1].text and len(weir.adapter().calls) == 1


@pytest.mark.parametrize("retried", [False, True])
def test_each_streamed_thought_comes_back_with_its_own_signature(weir, sdk, retried):
    thoughts = ["One."] if retried else ["One.", "Two."]
    chunks = []
    for index, text in enumerate(thoughts):
        chunks += block_stream(index, ReasoningBlock(text), state=ReplayState("acme", text))
    chunks += [*block_stream(2, TextBlock("Hi")), *says()]
    lost = [*says(ReasoningBlock("Lost."))[:2], fails()]
    weir.adapter().script(*([lost, chunks] if retried else [chunks]))
    stream = sdk.models.generate_content_stream(model=MODEL, contents="Hi", config=THOUGHTS)
    *back, said = sent_back(weir, list(stream))
    assert [(one.text, one.replay_state.signature) for one in back] == [(t, t) for t in thoughts]
    assert said == TextBlock("Hi")
