"""Requests that are right in the client's API, on servers that take less."""

from itertools import count

import pytest

from tests.support import chat, gemini, messages, responses
from tests.support.fixtures import module_provider  # noqa: F401
from tests.support.inprocess import InProcessWeir
from tests.support.provider import Reply
from tests.support.weir import route

ADAPTERS = {
    "chat": "openai-compatible",
    "responses": "openai-responses",
    "claude": "anthropic",
    "google": "gemini",
}
ANSWERS = {
    "chat": chat.answer("Hello"),
    "responses": responses.answer(*responses.message("Hello")),
    "claude": messages.answer(messages.text("Hello")),
    "google": gemini.answer("Hello"),
}
HI = {"role": "user", "content": "Hi"}
PLAIN = {"type": "ephemeral"}
TOOL = {"name": "f", "input_schema": {"type": "object"}}
LOOP = [
    HI,
    {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "f", "input": {}}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": "4"}]},
]
THOUGHT = [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "Hello"}]
USER_ID = {"metadata": {"user_id": "u"}}
EXTRA = "Extra inputs are not permitted"
MODELS = (f"m{number}" for number in count())


@pytest.fixture(scope="module")
def weir(tmp_path_factory, provider):
    routes = {name: route(provider, kind, api_key_env=None) for name, kind in ADAPTERS.items()}
    with InProcessWeir(tmp_path_factory.mktemp("weir"), {"providers": routes}) as running:
        yield running


@pytest.fixture
def ask(weir, provider):
    """A Messages call to a model of its own, which is answered after these rejections."""

    model = next(MODELS)

    def ask(name, *rejections, **fields):
        provider.requests.clear()
        replies = iter([Reply.error(400, r) if isinstance(r, str) else r for r in rejections])
        provider.respond = lambda _: next(replies, ANSWERS[name])
        body = {"model": f"{name}/{model}", "max_tokens": 32_000, "messages": [HI]}
        return weir.http.post("/v1/messages", json=body | fields)

    return ask


def dropped(response):
    assert response.status_code == 200, response.text
    return response.headers.get("x-weir-dropped")


def marked(**marker):
    return [{"type": "text", "text": "Be brief.", "cache_control": PLAIN | marker}]


@pytest.mark.parametrize(
    ("name", "fields", "words", "field"),
    [
        ("chat", USER_ID, "`metadata` is not supported with this model", "metadata"),
        ("chat", USER_ID, "'metadata' is only allowed when 'store' is enabled.", "metadata"),
        ("responses", USER_ID, "Unsupported parameter: metadata", "metadata"),
        ("chat", {"temperature": 0.7}, "'temperature' does not support 0.7", "temperature"),
        ("responses", {"top_p": 0.7}, "Unsupported parameter: top_p", "top_p"),
        ("chat", {"system": marked()}, f"{EXTRA}, field: 'cache_control'", "cache_control"),
        (
            "claude",
            {"context_management": {}},
            f"context_management: {EXTRA}",
            "context_management",
        ),
        (
            "chat",
            {"thinking": {"type": "adaptive"}},
            "Unrecognized request argument supplied: reasoning_effort",
            "reasoning_effort",
        ),
        (
            "chat",
            {"messages": [HI, {"role": "assistant", "content": THOUGHT}, HI]},
            f"{EXTRA}, field: 'messages[1].reasoning_content'",
            "reasoning_content",
        ),
        (
            "chat",
            {"top_k": 5},
            Reply.json({"detail": [{"loc": ["body", "top_k"], "msg": EXTRA}]}, 422),
            "top_k",
        ),
    ],
)
def test_a_field_that_is_rejected_is_left_out_and_named(ask, provider, name, fields, words, field):
    assert dropped(ask(name, words, **fields)) == field
    assert [field.encode() in sent.body for sent in provider.requests] == [True, False]


@pytest.mark.parametrize(
    ("name", "fields", "words"),
    [
        ("chat", {"temperature": 5}, "Invalid 'temperature': decimal above maximum value."),
        ("claude", {"inference_geo": "us"}, f"inference_geo: {EXTRA}"),
        ("claude", {"mcp_servers": [{"uri": "a"}]}, f"mcp_servers.0.uri: {EXTRA}"),
        ("claude", {"container": "c"}, f"container: {EXTRA}"),
        ("claude", {"speed": "fast"}, "This model does not support `speed`."),
        ("chat", {}, "`max_tokens` must be less than or equal to `128,000`"),
    ],
)
def test_other_rejections_reach_the_client(ask, name, fields, words):
    assert ask(name, words, **fields).status_code == 400


@pytest.mark.parametrize(
    ("status", "words", "attempts"),
    [
        (400, "Unsupported parameter: user", 2),
        (400, 'Unknown name "store": Cannot find field.', 2),
        (400, "Unrecognized request arguments supplied: x, user", 2),
        (400, "Unsupported content type in a user message", 1),
        (400, "Unexpected role 'user'", 1),
        (400, "Unknown vector store vs_1", 1),
        (400, "This `safety_identifier` is not allowed to use the model", 1),
        (400, "unknown field `x`, expected one of `model`, `seed`, `user`", 1),
        (400, f"{{'msg': '{EXTRA}', 'input': {{'seed': 1, 'user': 'u'}}}}", 1),
        (404, "Unknown model seed-1.6", 1),
    ],
)
def test_a_field_is_left_out_only_if_the_complaint_is_about_it(
    weir, provider, status, words, attempts
):
    provider.requests.clear()
    provider.respond = lambda _: Reply.error(status, words)
    weir.chat("chat/m", user="u", store=False, safety_identifier="s", seed=1)
    assert [sent.method for sent in provider.requests].count("POST") == attempts


def test_a_repair_that_did_not_help_reaches_no_other_call(ask, provider):
    words = f"top_k: {EXTRA}, in a request with model, messages and stream_options"
    assert ask("chat", words, f"top_k: {EXTRA}", top_k=5).status_code == 200
    ask("chat")
    assert "stream_options" in provider.requests[0].json


@pytest.mark.parametrize("text", ["It does not support thinking", 'An effort must be "low"'])
@pytest.mark.parametrize("is_quoted", [True, False])
def test_only_the_servers_own_words_change_other_calls(ask, provider, text, is_quoted):
    effort = {"output_config": {"effort": "high"}}
    said = [{"role": "user", "content": text if is_quoted else "Hi"}]
    assert ask("chat", f"Cannot serve: {text}", messages=said, **effort).status_code == 200
    ask("chat", **effort)
    assert (provider.requests[0].json.get("reasoning_effort") == "high") is is_quoted


def test_unknown_fields_cost_a_bounded_number_of_attempts(ask, provider):
    fields = {f"x{number}": 1 for number in range(20)}
    assert ask("claude", *(f"{name}: {EXTRA}" for name in fields), **fields).status_code == 400
    assert len(provider.requests) == 9


@pytest.mark.parametrize(
    ("name", "words"),
    [
        (
            "claude",
            "max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens",
        ),
        ("claude", "InvalidParameter: Range of max_tokens should be [1, 8192]"),
        ("chat", "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]"),
        (
            "chat",
            "`max_tokens` in the request is not valid: expected a value <= 8192, but got more",
        ),
        ("chat", "max_tokens is too large: 32000. This model supports at most 8192 tokens"),
        (
            "chat",
            "`max_tokens` must be less than or equal to `8192`, the maximum value for `max_tokens` "
            "is less than the `context_window` for this model",
        ),
    ],
)
def test_a_limit_is_lowered_to_the_one_that_the_rejection_names(ask, provider, name, words):
    assert dropped(ask(name, words)) == "max_tokens"
    assert [sent.json["max_tokens"] for sent in provider.requests] == [32_000, 8192]
    assert dropped(ask(name)) is None


def test_rejected_cache_markers_become_plain_before_they_are_left_out(ask, provider):
    words = f"cache_control: {EXTRA}"
    assert dropped(ask("claude", words, system=marked(scope="global"))) == "cache_control"
    assert provider.requests[-1].json["system"] == marked()

    assert dropped(ask("claude", words, words, system=marked(ttl="1h"))) == "cache_control"
    assert b"cache_control" not in provider.requests[-1].body


def test_a_rejected_marker_for_the_whole_request_moves_to_the_last_block(ask, provider):
    assert dropped(ask("claude", f"cache_control: {EXTRA}", tools=[TOOL])) is None
    sent = provider.requests[-1].json
    assert "cache_control" not in sent
    assert sent["messages"][-1]["content"][-1]["cache_control"] == PLAIN


def test_a_turn_with_calls_gets_what_the_server_misses(ask, provider):
    words = ["Missing `reasoning_content` field", "Function call is missing a thought_signature"]
    assert dropped(ask("chat", *words, messages=LOOP, tools=[TOOL])) == "reasoning_details"
    turn = provider.requests[-1].json["messages"][1]
    assert turn["reasoning_content"] == ""
    google = turn["tool_calls"][0]["extra_content"]["google"]
    assert google == {"thought_signature": "skip_thought_signature_validator"}


def test_a_schema_of_a_list_is_asked_for_in_words_where_only_objects_are_taken(ask, provider):
    words = "Invalid schema for response_format 'x': schema must be a JSON Schema of 'type: object'"
    wanted = {"format": {"type": "json_schema", "schema": {"type": "array"}}}
    assert dropped(ask("chat", words, output_config=wanted)) == "response_format"
    sent = provider.requests[-1].json
    assert "response_format" not in sent
    assert '{"type":"array"}' in sent["messages"][0]["content"]


@pytest.mark.parametrize("name", ADAPTERS)
def test_of_two_tools_with_one_name_the_later_is_sent(ask, provider, name):
    tools = [TOOL | {"description": "Earlier"}, TOOL | {"description": "Later"}]
    assert dropped(ask(name, tools=tools)) == "tools.duplicate"
    assert b"Later" in provider.requests[-1].body
    assert b"Earlier" not in provider.requests[-1].body


@pytest.mark.parametrize(
    "address",
    [
        "https://www.youtube.com/watch?v=a",
        "https://youtu.be/a",
        "https://generativelanguage.googleapis.com/v1beta/files/a",
    ],
)
def test_no_type_is_guessed_for_googles_own_media(weir, provider, address):
    provider.script(ANSWERS["google"])
    parts = [{"fileData": {"fileUri": address}}]
    weir.http.post("/v1beta/models/google/m:generateContent", json={"contents": {"parts": parts}})
    assert provider.requests[-1].json["contents"][0]["parts"] == parts


@pytest.mark.parametrize(
    ("mode", "sent"), [("auto", "auto"), ("none", "none"), ("any", "required")]
)
def test_a_chat_client_may_give_the_tool_choice_as_a_type(weir, provider, mode, sent):
    provider.script(ANSWERS["chat"])
    weir.chat("chat/m", tools=[{"function": {"name": "f"}}], tool_choice={"type": mode})
    assert provider.requests[-1].json["tool_choice"] == sent


def test_a_tool_choice_that_names_a_function_forces_it_whatever_its_type(weir, provider):
    provider.script(ANSWERS["chat"])
    named = {"function": {"name": "f"}}
    weir.chat("chat/m", tools=[named], tool_choice=named | {"type": "required"})
    assert provider.requests[-1].json["tool_choice"] == named | {"type": "function"}


def test_a_providers_own_work_that_the_clients_api_cannot_show_is_named(weir, provider):
    provider.script(gemini.answer({"executableCode": {"code": "print(4)"}}, "4"))
    assert dropped(weir.chat("google/m")) == "answer.provider_block"
