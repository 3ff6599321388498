"""What Gemini is sent. Every body is also checked against the types of Google's SDK."""

import json

import pytest
from google.genai import types
from msgspec.structs import replace
from pydantic import BaseModel
from pydantic.alias_generators import to_camel

from adapters import (
    MediaBlock,
    Message,
    ReasoningBlock,
    ReplayState,
    ResponseFormat,
    TextBlock,
    Tool,
    ToolCallBlock,
    ToolChoice,
    ToolResultBlock,
    load_adapter,
)
from adapters.contract.options import NativeFields, ProviderTool
from tests.support.gemini import answer, call, thought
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
from tests.support.provider import Reply

# The SDK only warns of a word that none of its enums has.
pytestmark = pytest.mark.filterwarnings("error:.* is not a valid")

SKIP = "skip_thought_signature_validator"
SIGNED = ReplayState("google-gemini-v1", "c2ln")
SCHEMA = {"type": "object", "properties": {"zip": {"type": "string"}}}
INLINE_IMAGE = {"inlineData": {"mimeType": "image/png", "data": IMAGE.data}}


class Body(BaseModel, extra="forbid", alias_generator=to_camel):
    contents: list[types.Content]
    system_instruction: types.Content | None = None
    tools: list[types.Tool] = []
    tool_config: types.ToolConfig | None = None
    generation_config: types.GenerationConfig
    safety_settings: list[types.SafetySetting] = []


@pytest.fixture
def route(provider):
    yield Route(provider, "gemini", "gemini-3.6-flash", answer("Hello"))
    for request in provider.requests:
        Body.model_validate_json(request.body)


def turns(got):
    return [(turn["role"], turn["parts"]) for turn in got.body["contents"]]


def declared(got):
    return got.body["tools"][0]["functionDeclarations"][0]


async def test_a_plain_call(route):
    opening = [Message.of("system", "A"), Message.of("developer", "B")]
    got = await route.ask(messages=[*opening, HI], max_tokens=9, stop=["END"], temperature=0)
    assert got.requests[0].path == "/v1beta/models/gemini-3.6-flash:streamGenerateContent?alt=sse"
    assert got.body == {
        "systemInstruction": {"parts": [{"text": "A"}, {"text": "B"}]},
        "contents": [{"role": "user", "parts": [{"text": "Hi"}]}],
        "generationConfig": {
            "maxOutputTokens": 9,
            "stopSequences": ["END"],
            "thinkingConfig": {"includeThoughts": True},
            "temperature": 0,
        },
    }
    assert not got.dropped


@pytest.mark.parametrize(("model", "sent"), [("models/a", "a"), ("../b?c#", "..%2Fb%3Fc%23")])
async def test_a_models_name_cannot_change_the_path(route, model, sent):
    [request] = (await route.ask(model=model)).requests
    assert request.path == f"/v1beta/models/{sent}:streamGenerateContent?alt=sse"


async def test_the_key_and_the_safety_settings(route, provider, monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", "first")
    monkeypatch.setenv("GEMINI_API_KEY", "second")
    assert load_adapter("gemini").settings.read_key() == "first"
    thresholds = {"HARM_CATEGORY_HARASSMENT": "BLOCK_NONE"}
    settings = {
        "base_url": provider.url,
        "api_key_env": "GOOGLE_API_KEY",
        "safety_settings": thresholds,
    }
    route.adapter = load_adapter("gemini", settings)
    got = await route.ask()
    assert got.requests[0].headers["x-goog-api-key"] == "first"
    assert {s["category"]: s["threshold"] for s in got.body["safetySettings"]} == thresholds
    assert got.dropped == []
    stricter = [{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "BLOCK_LOW_AND_ABOVE"}]
    overruled = await route.ask(native=NativeFields("gemini", {"safetySettings": stricter}))
    assert (overruled.body, overruled.dropped) == (got.body, ["safetySettings"])


async def test_what_it_would_reject_or_ignore_is_reported(route):
    got = await route.ask(
        messages=[user(TextBlock("Hi", MARKER))],
        tools=[WEATHER],
        provider_tools=[ProviderTool("responses", "web_search", {})],
        parallel_tool_calls=False,
        presence_penalty=1,
        frequency_penalty=0,
        max_tokens=100_000,
        seed=2**40 + 1,
        hints={"user": "u"},
        extra={"min_p": 0.1},
    )
    options = {"parallel_tool_calls", "presence_penalty", "max_tokens", "user", "min_p"}
    assert set(got.dropped) == options | {"cache_control", "tools.web_search"}
    generation = got.body["generationConfig"]
    assert generation.keys() == {"maxOutputTokens", "seed", "thinkingConfig"}
    assert (generation["maxOutputTokens"], generation["seed"]) == (65_536, 1)


@pytest.mark.parametrize(
    "option", [{"logprobs": 0}, {"logit_bias": {"1": 5}}, {"stop": list("abcdef")}]
)
async def test_what_cannot_be_honoured_is_refused_or_dropped_by_name(route, option):
    assert (await route.ask(**option)).refused == ("UNSUPPORTED_OPTION", *option)
    assert (await route.ask(drop=True, **option)).dropped == list(option)


SHOWN = {"includeThoughts": True}


@pytest.mark.parametrize(
    ("model", "options", "sent", "weakened"),
    [
        ("gemini-2.0-flash", {"reasoning_effort": "high"}, None, True),
        ("gemini-2.5-flash-lite", {}, None, False),
        ("gemini-2.5-flash-lite", {"reasoning_effort": "off"}, {"thinkingBudget": 0}, False),
        ("gemini-2.5-flash-lite", {"reasoning_budget": 9}, SHOWN | {"thinkingBudget": 512}, True),
        ("gemini-2.5-flash", {"reasoning_effort": "off"}, {"thinkingBudget": 128}, True),
        ("gemini-2.5-pro", {"reasoning_effort": "off"}, {"thinkingBudget": 128}, True),
        ("gemini-2.5-pro", {"reasoning_effort": "auto"}, SHOWN | {"thinkingBudget": -1}, False),
        (
            "gemini-2.5-pro",
            {"reasoning_effort": "high", "max_tokens": 1000},
            SHOWN | {"thinkingBudget": 500},
            True,
        ),
        ("gemini-3.6-flash", {"reasoning_effort": "off"}, {"thinkingLevel": "MINIMAL"}, True),
        ("gemini-3.7-flash", {"reasoning_effort": "off"}, {"thinkingLevel": "LOW"}, True),
        (
            "gemini-3.1-pro",
            {"reasoning_effort": "minimal"},
            SHOWN | {"thinkingLevel": "LOW"},
            False,
        ),
        ("gemini-4-neon", {"reasoning_effort": "max"}, SHOWN | {"thinkingLevel": "XHIGH"}, False),
        ("a-future-model", {"reasoning_effort": "max"}, SHOWN | {"thinkingLevel": "HIGH"}, False),
    ],
)
async def test_thinking_is_what_the_model_takes(route, model, options, sent, weakened):
    got = await route.ask(model=model, **options)
    assert got.body["generationConfig"].get("thinkingConfig") == sent
    assert got.dropped == ["reasoning_effort"] * weakened


async def test_rejected_thinking_is_left_out_of_a_second_request(route):
    rejection = Reply.error(400, "Thinking level is not supported for this model.")
    got = await route.ask(rejection, reasoning_effort="low")
    assert (got.answer.text, got.body["generationConfig"]) == ("Hello", {})
    assert got.dropped == ["reasoning_effort"]


async def test_an_answer_goes_back_with_each_signature_in_its_place(route):
    parts = [
        thought("Hm.", thoughtSignature="b25l"),
        {"executableCode": {"language": "PYTHON", "code": "1"}},
        {"text": "Looking.", "thoughtSignature": "dHdv"},
        call(args={"city": "Rome"}, call_id="a", thoughtSignature="c2ln"),
        call("clock", {}, "b"),
    ]
    first = await route.ask(answer(*parts))
    results = [
        ToolResultBlock("b", [TextBlock("late")], is_error=True),
        ToolResultBlock("a", [TextBlock('{"$ref": "#/x"}')]),
    ]
    history = [HI, first.answer.message, *(Message("tool", [result]) for result in results)]
    got = await route.ask(messages=history)
    responses = [
        {"id": "a", "name": "weather", "response": {"output": '{"$ref": "#/x"}'}},
        {"id": "b", "name": "clock", "response": {"error": "late"}},
    ]
    assert turns(got)[1:] == [
        ("model", parts),
        ("user", [{"functionResponse": response} for response in responses]),
    ]
    assert not got.dropped


async def test_a_signature_that_came_back_on_its_own_goes_on_the_first_call(route):
    got = await route.ask(messages=tool_turn(ReasoningBlock("", SIGNED), TextBlock("Looking.")))
    assert [part.get("thoughtSignature") for part in turns(got)[1][1]] == [None, "c2ln"]


@pytest.mark.parametrize(
    "state", [None, ReplayState("anthropic-claude-v1", "c2ln"), replace(SIGNED, route="vertex")]
)
async def test_a_call_without_this_routes_signature_gets_the_stand_in(route, state):
    got = await route.ask(messages=tool_turn(ReasoningBlock("Hm.", state), state=state))
    [part] = turns(got)[1][1]
    assert part["thoughtSignature"] == SKIP and "reasoning_details" in got.dropped


async def test_a_rejected_signature_is_replaced_in_a_second_request(route):
    rejection = Reply.error(400, "Corrupted thought signature.")
    got = await route.ask(rejection, messages=tool_turn(state=SIGNED))
    sent = [r.json["contents"][1]["parts"][0]["thoughtSignature"] for r in got.requests]
    assert (sent, got.dropped) == (["c2ln", SKIP], ["reasoning_details"])
    assert len((await route.ask(rejection)).requests) == 1


async def test_a_trimmed_history_is_made_valid(route):
    called = Message("assistant", [TextBlock(""), ToolCallBlock("a", "weather", "{city")])
    got = await route.ask(messages=[Message.of("assistant", "So."), called, user(""), HI])
    assert [role for role, _ in turns(got)] == ["user", "model", "user", "user"]
    said, made = turns(got)[1][1]
    assert (said, made["functionCall"]["args"]) == ({"text": "So."}, {"invalid_json": "{city"})
    assert "error" in turns(got)[2][1][0]["functionResponse"]["response"]


async def test_contents_are_never_empty(route):
    got = await route.ask(messages=[Message.of("system", "Write a poem.")])
    assert [role for role, _ in turns(got)] == ["user"]


async def test_only_an_older_model_may_have_the_last_word(route):
    history = [HI, Message.of("assistant", "Once")]
    newer = await route.ask(messages=history)
    assert (turns(newer)[-1][0], newer.dropped) == ("user", ["messages.prefill"])
    assert turns(await route.ask(model="gemini-2.5-pro", messages=history))[-1][0] == "model"


async def test_a_later_turn_only_appends(route):
    history = [Message.of("system", "A"), *tool_turn()]
    first = await route.ask(messages=history)
    later = [Message.of("assistant", "Sunny."), Message.of("system", "B"), HI]
    second = await route.ask(messages=history + later)
    assert second.body | {"contents": second.body["contents"][:3]} == first.body
    assert turns(second)[4] == ("user", [{"text": "<system>\nB\n</system>"}])


async def test_media_go_inline_or_by_url_but_not_by_another_providers_id(route):
    linked = MediaBlock("image", url="https://a.example/b.webp?size=2")
    [(_, parts)] = turns(await route.ask(messages=[user(IMAGE, PDF, AUDIO, linked)]))
    assert [part["inlineData"]["data"] for part in parts[:3]] == [IMAGE.data, PDF.data, AUDIO.data]
    assert parts[3] == {"fileData": {"mimeType": "image/webp", "fileUri": linked.url}}
    by_id = await route.ask(messages=[user(MediaBlock("file", file_id="file-1"))])
    assert by_id.refused == ("UNSUPPORTED_CONTENT", "messages")


async def test_an_image_is_inside_its_result_or_for_an_older_model_behind_it(route):
    history = tool_turn(result=[IMAGE])
    newer = await route.ask(messages=history)
    assert turns(newer)[-1][1][0]["functionResponse"]["parts"] == [INLINE_IMAGE]
    *_, (_, [result]), (_, behind) = turns(
        await route.ask(model="gemini-2.5-pro", messages=history)
    )
    assert "parts" not in result["functionResponse"] and behind[-1] == INLINE_IMAGE


@pytest.mark.parametrize(
    ("tool", "choice", "sent"),
    [
        (WEATHER, ToolChoice("none"), {"mode": "NONE"}),
        (WEATHER, ToolChoice("required"), {"mode": "ANY"}),
        (
            WEATHER,
            ToolChoice("required", "weather"),
            {"mode": "ANY", "allowedFunctionNames": ["weather"]},
        ),
        (replace(WEATHER, strict=True), ToolChoice("auto"), {"mode": "VALIDATED"}),
    ],
)
async def test_tool_choice(route, tool, choice, sent):
    got = await route.ask(tools=[tool], tool_choice=choice)
    assert (got.body["toolConfig"]["functionCallingConfig"], got.dropped) == (sent, [])


async def test_a_name_that_gemini_rejects_is_changed_and_changed_back(route):
    options = {"tools": [Tool("2fa")], "tool_choice": ToolChoice("required", "2fa")}
    first = await route.ask(**options)
    name = declared(first)["name"]
    assert name[0].isalpha() and first.requests[0].body.count(name.encode()) == 2
    assert declared(first)["parametersJsonSchema"] == {"type": "object", "properties": {}}
    assert (await route.ask(answer(call(name)), **options)).calls == [("2fa", "{}")]


async def test_a_schema_keeps_its_meaning_in_geminis_keywords(route):
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$defs": {"unit": {"const": "C", "examples": ["C"]}},
        "properties": {
            "unit": {"$ref": "#/$defs/unit"},
            "days": {"type": ["integer", "null"], "exclusiveMinimum": 0},
            "place": {"oneOf": [{"type": "string"}], "discriminator": {"propertyName": "a"}},
        },
        "additionalProperties": False,
    }
    got = await route.ask(tools=[Tool("t", None, schema, strict=True)])
    bound = 'JSON Schema: {"exclusiveMinimum":0}'
    assert declared(got)["parametersJsonSchema"] == {
        "type": "object",
        "properties": {
            "unit": {"type": "string", "enum": ["C"]},
            "days": {"type": ["integer", "null"], "description": bound},
            "place": {"anyOf": [{"type": "string"}]},
        },
        "additionalProperties": False,
    }
    assert got.dropped == ["tools.strict"]


async def test_a_cycle_passes_only_through_optional_properties(route):
    tree = {"type": "object", "properties": {"child": {"$ref": "#"}}, "required": ["child"]}
    got = await route.ask(response_format=ResponseFormat(tree))
    sent = got.body["generationConfig"]["responseJsonSchema"]
    [(name, shape)] = sent["$defs"].items()
    assert shape["properties"]["child"] == {"$ref": f"#/$defs/{name}"}
    assert (sent["required"], shape["required"], got.dropped) == ([], [], ["response_format"])


async def test_a_broken_schema_is_refused_with_its_tools_name(route):
    got = await route.ask(tools=[Tool("lost", None, {"$ref": "https://a.example/b.json"})])
    assert got.refused == ("UNSUPPORTED_OPTION", "tools") and "`lost`" in got.failure.message


@pytest.mark.parametrize("schema", [SCHEMA, None])
async def test_structured_output(route, schema):
    got = await route.ask(response_format=ResponseFormat(schema), tools=[WEATHER])
    generation = got.body["generationConfig"]
    assert generation["responseMimeType"] == "application/json"
    assert (generation.get("responseJsonSchema"), got.dropped) == (schema, [])


@pytest.mark.parametrize(
    "options", [{"model": "gemini-2.5-pro"}, {"tool_choice": ToolChoice("required")}]
)
async def test_json_is_asked_for_in_words_where_tools_rule_it_out(route, options):
    got = await route.ask(response_format=ResponseFormat(SCHEMA), tools=[WEATHER], **options)
    assert "responseMimeType" not in got.body["generationConfig"]
    assert "zip" in json.dumps(got.body["systemInstruction"])
    assert got.dropped == ["response_format"]
