"""The requests that well-known vendors and unknown servers of chat completions are sent."""

import re

import pytest
from genai_prices.data import providers as price_lists
from pydantic import ValidationError

from adapters import (
    EmbedOptions,
    LlmRuntime,
    MediaBlock,
    Message,
    ProviderBlock,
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
from adapters.contract.options import NativeFields
from adapters.runtime.plugins import DEFAULT_ROUTES
from adapters.testing import check_adapter
from tests.support import chat
from tests.support.openai_route import HI, IMAGE, MARKER, WEATHER, Route, tool_turn, user
from tests.support.provider import Reply

VENDORS = ["groq", "mistral", "openrouter", "xai", "together", "fireworks", "cerebras"]
SCHEMA = ResponseFormat({"required": ["zip"]})


@pytest.fixture
def to(provider):
    def make(adapter="openai-compatible", model="m", **rules):
        models = [{"id": model, "rules": rules}]
        return Route(provider, adapter, model, chat.answer("Hello"), models=models)

    return make


def roles_of(got):
    return [message["role"] for message in got.body["messages"]]


async def test_it_conforms():
    def make(url):
        return load_adapter("openai-compatible", {"base_url": url})

    sample = b"".join(chat.answer(chat.reasoning("Hm."), "Grüße", chat.tool_call("{}")).parts)
    assert (await check_adapter(make, sample)).text == "Grüße"


@pytest.mark.parametrize("name", [*VENDORS, "deepseek", "openai"])
def test_a_built_in_route_has_the_price_list_of_its_address(name):
    adapter = load_adapter(name)
    [prices] = [p for p in price_lists if p.id == adapter.provider_info(name).price_list]
    assert re.match(prices.api_pattern, adapter.settings.base_url)
    assert name in DEFAULT_ROUTES and adapter.settings.api_key_env == f"{name.upper()}_API_KEY"


@pytest.mark.parametrize(
    ("name", "settings"), [("gemini", {}), ("openai", {"base_url": "https://a.openai.azure.com"})]
)
def test_the_other_price_lists_exist(name, settings):
    wanted = load_adapter(name, settings).provider_info(name).price_list
    assert wanted in [prices.id for prices in price_lists]


def test_a_vendor_is_known_by_its_address_but_gets_no_key_unasked():
    adapter = load_adapter("openai-compatible", {"base_url": "https://api.groq.com/openai/v1"})
    assert (adapter.provider_info("r").price_list, adapter.settings.key_source) == ("groq", None)


def test_an_unknown_vendor_is_an_error():
    with pytest.raises(ValidationError, match="must be one of groq"):
        load_adapter("openai-compatible", {"vendor": "grok"})


async def test_an_unknown_server_gets_what_the_caller_set_and_no_more(to):
    assert (await to().ask()).body.keys() == {"model", "messages", "stream", "stream_options"}
    options = {"max_tokens": 9, "top_k": 5, "stop": ["END"], "reasoning_effort": "low"}
    got = await to().ask(
        extra={"min_p": 0.1, "stream": False},
        native=NativeFields("chat", {"prediction": {}}),
        logprobs=0,
        **options,
    )
    expected = options | {"min_p": 0.1, "stream": True, "prediction": {}, "logprobs": True}
    assert expected.items() <= got.body.items()
    assert "top_logprobs" not in got.body and not got.dropped


async def test_another_dialects_fields_and_a_choice_without_tools_are_not_sent(to):
    native = NativeFields("responses", {"truncation": "auto"})
    got = await to().ask(native=native, tool_choice=ToolChoice("auto"), parallel_tool_calls=True)
    assert (got.body, got.dropped) == ((await to().ask()).body, ["truncation"])


async def test_a_schema_is_kept_and_always_has_an_object_at_its_root(to):
    nested = {"type": "object", "properties": {"a": {"$ref": "#/$defs/a"}}, "$defs": {"a": {}}}
    tools = [Tool("nested", None, nested), Tool("none"), Tool("bare", None, {"type": "object"})]
    sent = [tool["function"]["parameters"] for tool in (await to().ask(tools=tools)).body["tools"]]
    assert sent == [nested, *[{"type": "object", "properties": {}}] * 2]


async def test_parallel_results_follow_their_calls_and_their_images_follow_them(to):
    calls = [Message("assistant", [ToolCallBlock(id, "weather", "")]) for id in "ab"]
    results = [ToolResultBlock("b", [TextBlock("B")]), ToolResultBlock("a", [IMAGE], True)]
    got = await to().ask(messages=[HI, *calls, Message("tool", results)])
    assert roles_of(got) == ["user", "assistant", "tool", "tool", "user"]
    _, turn, first, second, images = got.body["messages"]
    assert [call["function"]["arguments"] for call in turn["tool_calls"]] == ["{}", "{}"]
    assert (first["content"], second["tool_call_id"], second["content"]) == ("", "b", "B")
    assert images["content"][1]["image_url"]["url"] == IMAGE.any_url
    assert got.dropped == ["messages.is_error"]


async def test_a_trimmed_history_is_made_valid(to):
    _, called, result = tool_turn()
    empty = Message("assistant", [ReasoningBlock("Hm.")])
    got = await to().ask(messages=[result, empty, HI, called, HI])
    assert roles_of(got) == ["user", "user", "assistant", "tool", "user"]
    assert {"messages.unpaired_tool_result", "messages.unpaired_tool_call"} <= set(got.dropped)


async def test_a_file_by_url_is_refused_since_weir_fetches_nothing(to):
    got = await to().ask(messages=[user(MediaBlock("file", url="https://a.example/a.pdf"))])
    assert got.refused[0] == "UNSUPPORTED_CONTENT" and "base64" in got.failure.message


@pytest.mark.parametrize(
    ("adapter", "dropped"),
    [("openai-compatible", []), ("gemini", ["messages.name"]), ("ollama", ["messages.name"])],
)
async def test_another_dialects_block_is_left_out_of_an_answer_but_not_of_a_prompt(
    to, adapter, dropped
):
    block = ProviderBlock("messages", {"type": "search"})
    history = [HI, Message("assistant", [block, TextBlock("So.")], "ann"), HI]
    got = await to(adapter).ask(messages=history)
    assert set(got.dropped) == {"messages.search", *dropped}
    assert (b'"ann"' in got.requests[0].body) == (not dropped)
    assert (await to(adapter).ask(messages=[user(block)])).refused[0] == "UNSUPPORTED_CONTENT"


async def test_cache_markers_are_passed_on(to):
    marked = [
        user(TextBlock("Hi", MARKER)),
        Message("assistant", [ToolCallBlock("a", "weather", "{}", MARKER)]),
        Message("tool", [ToolResultBlock("a", [TextBlock("sunny")], cache_control=MARKER)]),
    ]
    got = await to("openrouter").ask(messages=marked, tools=[Tool("t", cache_control=MARKER)])
    assert (got.requests[0].body.count(b"cache_control"), got.dropped) == (4, [])


async def test_a_signature_goes_back_only_to_the_route_that_issued_it(to):
    signed = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
    fragment = {"id": "call_1", "function": {"name": "weather", "arguments": "{}"}, **signed}
    first = await to().ask(chat.answer(chat.delta(tool_calls=[fragment])))
    history = [HI, first.answer.message, tool_turn()[-1]]
    [call] = (await to().ask(messages=history)).body["messages"][1]["tool_calls"]
    assert signed.items() <= call.items()
    elsewhere = await to().ask(messages=history, provider="other")
    assert b"c2ln" not in elsewhere.requests[0].body and elsewhere.dropped == ["reasoning_details"]


async def test_openrouter_gets_every_signature_as_reasoning_details(to):
    thought = ReasoningBlock("Hm.", ReplayState("anthropic-claude-v1", "c2ln"))
    history = tool_turn(thought, state=ReplayState("google-gemini-v1", "Y2FsbA"))
    got = await to("openrouter").ask(messages=history, reasoning_effort="high")
    on_thought, on_call = got.body["messages"][1]["reasoning_details"]
    assert (on_thought["text"], on_thought["signature"]) == ("Hm.", "c2ln")
    assert (on_call["id"], on_call["data"]) == ("call_1", "Y2FsbA")
    assert got.body["reasoning"] == {"effort": "high"}
    unknown = await to().ask(messages=history)
    assert b"c2ln" not in unknown.requests[0].body and unknown.dropped == ["reasoning_details"]


async def test_openrouter_takes_a_budget(to):
    got = await to("openrouter").ask(reasoning_effort="low", reasoning_budget=2000)
    assert got.body["reasoning"] == {"max_tokens": 2000}


async def test_groq_gets_json_with_tools_in_words(to):
    got = await to("groq").ask(tools=[WEATHER], response_format=SCHEMA)
    assert "response_format" not in got.body and "zip" in got.body["messages"][0]["content"]
    assert got.dropped == ["response_format"]


async def test_mistral_gets_its_own_names_ids_and_order_of_turns(to):
    got = await to("mistral").ask(messages=[*tool_turn(), HI], seed=1, hints={"user": "u"})
    assert got.body.keys() == {"model", "messages", "stream", "random_seed"}
    assert roles_of(got) == ["user", "assistant", "tool", "assistant", "user"]
    _, called, result, *_ = got.body["messages"]
    assert called["tool_calls"][0]["id"] == result["tool_call_id"]
    assert re.fullmatch("[a-zA-Z0-9]{9}", result["tool_call_id"])


async def test_mistral_gets_its_own_name_for_dimensions(to, provider):
    provider.script(Reply.json({"data": [{"embedding": [1]}]}))
    options = EmbedOptions(provider="r", model="m", inputs=["a"], dimensions=1, hints={"user": "u"})
    async with LlmRuntime() as runtime:
        embedded = await runtime.embed(options, to("mistral").adapter)
    assert provider.requests[0].json == {"model": "m", "input": ["a"], "output_dimension": 1}
    assert (embedded.usage, options.omissions.names) == (None, ["user"])


async def test_xai_takes_no_penalties_and_mostly_no_stop(to):
    assert (await to("xai", "grok-4.6").ask(presence_penalty=1)).dropped == ["presence_penalty"]
    assert (await to("xai", "grok-4.6").ask(stop=["END"])).refused[1] == "stop"
    assert (await to("xai", "grok-4.20-non-reasoning").ask(stop=["END"])).body["stop"] == ["END"]


@pytest.mark.parametrize(
    ("vendor", "model", "asked", "sent"),
    [
        ("xai", "grok-4.5", "off", "low"),
        ("xai", "grok-4.3", "off", "none"),
        ("groq", "openai/gpt-oss-120b", "max", "high"),
        ("groq", "qwen/qwen3-32b", "off", "none"),
        ("groq", "qwen/qwen3-32b", "high", None),
        ("groq", "llama-3.3-70b-versatile", "high", None),
        ("mistral", "mistral-small-latest", "low", "high"),
        ("mistral", "codestral-latest", "high", None),
    ],
)
async def test_a_vendors_model_gets_only_an_effort_that_it_takes(to, vendor, model, asked, sent):
    got = await to(vendor, model).ask(reasoning_effort=asked)
    assert got.body.get("reasoning_effort") == sent


async def test_rules_can_show_the_schema_to_a_model_that_would_never_see_it(to):
    got = await to(json_schema="native-and-prompt").ask(response_format=SCHEMA)
    assert got.body["response_format"]["json_schema"]["schema"] == SCHEMA.schema
    assert "zip" in got.body["messages"][0]["content"]


async def test_a_template_with_one_system_message_is_learnt_from_its_complaint(to):
    messages = [Message.of("system", "A"), Message.of("developer", "B"), HI]
    complaint = Reply.error(500, "System message must be at the beginning.")
    got = await to().ask(complaint, messages=[*messages, Message.of("system", "C")])
    assert [(m["role"], m["content"]) for m in got.body["messages"]] == [
        ("system", "A\nB"),
        ("user", "Hi"),
        ("user", "<system>\nC\n</system>"),
    ]


@pytest.mark.parametrize(
    ("words", "gone"),
    [
        ("'max_tokens' is not supported. Use 'max_completion_tokens' instead.", b'"max_tokens"'),
        ("Unrecognized request argument supplied: stream_options", b"stream_options"),
        ("property 'reasoning_content' is unsupported", b"reasoning_content"),
        ('"m" does not support thinking', b"reasoning_effort"),
    ],
)
async def test_a_field_that_the_server_names_is_mended_once(to, words, gone):
    options = {"max_tokens": 9, "reasoning_effort": "low"}
    history, rejection = tool_turn(ReasoningBlock("Hm.")), Reply.error(400, words)
    got = await to().ask(rejection, rejection, messages=history, **options)
    assert [gone in request.body for request in got.requests] == [True, False]
    assert got.failure.message == words


@pytest.mark.parametrize(
    ("words", "asked", "sent"),
    [
        ("""invalid reasoning value: 'xhigh' (must be "high", "max", or "none")""", "xhigh", "max"),
        ("'reasoning_effort': Input should be 'low' or 'high', 'input': 'none'", "off", "low"),
        ("`reasoning_effort` must be one of `low`, `medium`, or `high`", "minimal", "low"),
        ("reasoning_effort is not supported. Supported values are: 'none', 'high'", "low", "high"),
        ("`verbosity` must be one of `low` or `medium`", "high", "high"),
    ],
)
async def test_a_rejected_effort_becomes_the_nearest_that_the_server_lists(to, words, asked, sent):
    got = await to().ask(Reply.error(400, words), reasoning_effort=asked)
    assert got.body["reasoning_effort"] == sent


async def test_json_mode_keeps_the_start_of_the_prompt_the_same_on_every_turn(to):
    later = [HI, Message.of("assistant", "{}"), user("More JSON")]
    first = await to().ask(response_format=ResponseFormat())
    second = await to().ask(response_format=ResponseFormat(), messages=later)
    assert first.body["response_format"] == {"type": "json_object"}
    assert second.body["messages"][:2] == first.body["messages"]
    assert "JSON" in first.body["messages"][0]["content"]


async def test_a_server_that_insists_on_reasoning_gets_an_empty_one(to):
    rejection = Reply.error(400, "The `reasoning_content` must be passed back to the API.")
    got = await to().ask(rejection, messages=tool_turn(), tools=[WEATHER])
    assert (got.body["messages"][1]["reasoning_content"], got.answer.text) == ("", "Hello")


@pytest.mark.parametrize(
    "page", [{"data": [{"id": "m", "max_model_len": 8}]}, [{"id": "m", "context_length": 8}]]
)
async def test_models_are_listed_with_their_context(to, provider, page):
    provider.script(Reply.json(page))
    async with LlmRuntime():
        [model] = await to().adapter.discover_models("r")
    assert (model.id, model.context_window) == ("m", 8)
