import pytest

from adapters import MediaBlock, Message, ReasoningBlock, TextBlock, ToolCallBlock, ToolChoice
from tests.support import chat
from tests.support.inprocess import SCRIPTED
from tests.support.streams import says
from tests.support.weir import route

MODEL = "scripted/m"
CALL = ToolCallBlock("call_1", "weather", "{}")
WEATHER = {"type": "function", "name": "weather", "parameters": {"type": "object"}}


def respond(weir, headers=None, **fields):
    body = {"model": MODEL, "input": "Hello", **fields}
    return weir.http.post("/v1/responses", json=body, headers=headers)


def options_for(weir, **fields):
    response = respond(weir, **fields)
    assert response.is_success, response.text
    return weir.adapter().calls[-1]


def user(*parts):
    return [{"role": "user", "content": list(parts)}]


def references(answer):
    return [{"type": "item_reference", "id": item["id"]} for item in answer.json()["output"]]


def test_options_reach_the_route(weir):
    schema = {"type": "object"}
    options = options_for(
        weir,
        instructions="Be brief.",
        tools=[WEATHER],
        tool_choice={"type": "function", "name": "weather"},
        text={"format": {"type": "json_schema", "name": "sky", "schema": schema, "strict": True}},
        reasoning={"effort": "none"},
        max_output_tokens=50,
    )
    assert options.messages == [Message.of("system", "Be brief."), Message.of("user", "Hello")]
    assert options.tool_choice == ToolChoice("required", "weather")
    assert (options.response_format.name, options.response_format.schema) == ("sky", schema)
    assert (options.reasoning_effort, options.max_tokens) == ("off", 50)


def test_images_and_files_reach_the_route(weir):
    parts = user(
        {"type": "input_text", "text": "Read"},
        {"type": "input_image", "image_url": "data:image/png;base64,AAAA", "detail": "low"},
        {"type": "input_file", "filename": "a.pdf", "file_data": "BBBB"},
    )
    assert options_for(weir, input=parts).messages[0].content == [
        TextBlock("Read"),
        MediaBlock("image", "image/png", "AAAA", detail="low"),
        MediaBlock("file", "application/pdf", "BBBB", filename="a.pdf"),
    ]


def test_allowed_tools_narrow_the_offer(weir):
    choice = {"type": "allowed_tools", "mode": "required", "tools": [WEATHER]}
    options = options_for(weir, tools=[WEATHER, WEATHER | {"name": "clock"}], tool_choice=choice)
    assert [tool.name for tool in options.tools] == ["weather"]


def test_a_nested_tools_name_fits_every_provider_and_stays_apart(weir):
    def namespace(name):
        return {"type": "namespace", "name": name, "tools": [WEATHER]}

    tools = [WEATHER | {"name": "a__weather"}, namespace("a"), namespace("b." * 40)]
    names = [tool.name for tool in options_for(weir, tools=tools).tools]
    assert len(set(names)) == 3
    assert all(len(name) <= 64 and name.isidentifier() for name in names)


def test_references_stand_for_the_items_that_weir_sent(weir):
    weir.adapter().script(says(ReasoningBlock("Hm."), "Looking.", CALL))
    result = {"type": "function_call_output", "call_id": "call_1", "output": "sunny"}
    items = [{"role": "user", "content": "Go on"}, *references(respond(weir)), result]
    turn = options_for(weir, input=items).messages[1]
    assert turn.content == [ReasoningBlock("Hm."), TextBlock("Looking."), CALL]


def test_nothing_is_kept_of_a_call_that_says_not_to_store(weir):
    refused = respond(weir, input=references(respond(weir, store=False)))
    assert refused.status_code == 400
    assert "Send `store: false`" in refused.json()["error"]["message"]


def test_a_reference_does_not_cross_keys(serve):
    weir = serve({"providers": {"demo": {}}}, api_key="admin-key-of-the-test")
    secret = weir.http.post("/admin/keys", json={"name": "other"}).json()["secret"]
    other = {"x-api-key": secret, "authorization": ""}
    items = [*references(respond(weir, model="demo/m")), {"role": "user", "content": "More"}]
    assert respond(weir, model="demo/m", input=items).status_code == 200
    assert respond(weir, other, model="demo/m", input=items).status_code == 400


def test_references_cannot_multiply_a_body_past_its_limit(serve):
    weir = serve({"providers": {"scripted": SCRIPTED}, "max_body_bytes": 5000})
    weir.adapter().script(says("x" * 2000))
    refused = respond(weir, input=references(respond(weir)) * 3)
    assert (refused.status_code, "max_body_bytes" in refused.text) == (413, True)


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"input": [{"type": "item_reference", "id": "rs_1"}, *user()]}, "input.item_reference"),
        ({"input": [{"role": "user", "content": "Hi", "mood": "fine"}]}, "input.mood"),
        ({"tools": [WEATHER | {"defer_loading": True}]}, "tools.defer_loading"),
        ({"stream_options": {"include_obfuscation": True}}, "stream_options.include_obfuscation"),
        ({"api_key": "another"}, "api_key"),
    ],
)
def test_what_is_left_out_is_named(weir, fields, name):
    assert respond(weir, **fields).headers["x-weir-dropped"] == name


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"conversation": "conv_1"}, "conversation"),
        ({"background": True, "store": False}, "background"),
        ({"input": None}, "input"),
        ({"input": []}, "input"),
        ({"input": [{"role": "king", "content": "Hi"}]}, "input[0].role"),
        ({"input": [{"type": 7}]}, "input[0].type"),
        ({"input": [{"type": ["message"]}]}, "input[0].type"),
        ({"input": user({"type": "input_image"})}, "input[0].content[0].image_url"),
        ({"input": user({"type": ["input_text"]})}, "input[0].content[0].type"),
        ({"input": [{"type": "function_call", "name": "weather"}]}, "input[0].call_id"),
        ({"input": [{"type": "function_call_output", "output": "x"}]}, "input[0].call_id"),
        (
            {"input": [{"type": "reasoning", "encrypted_content": "weir1.!"}]},
            "input[0].encrypted_content",
        ),
        ({"tools": [{"type": "function"}]}, "tools[0].name"),
        ({"tool_choice": {"type": "function", "name": "absent"}}, "tool_choice"),
        ({"text": {"format": {"type": "json_schema"}}}, "text.format.schema"),
        ({"max_output_tokens": -1}, "max_output_tokens"),
    ],
)
def test_a_bad_request_names_its_field(weir, fields, param):
    response = respond(weir, **fields)
    assert (response.status_code, response.json()["error"]["param"]) == (400, param)
    assert weir.adapter().calls == []


def test_the_reasoning_of_a_failed_response_is_not_joined_to_that_of_its_retry(serve, provider):
    weir = serve({"providers": {"up": route(provider)}})
    provider.script(*(chat.answer(chat.reasoning(word), "Hi") for word in ("Cut", "Whole", "Next")))
    asked = {"model": "up/m", "input": [{"role": "user", "content": "Hi"}], "store": False}
    cut, whole = (weir.http.post("/v1/responses", json=asked).json()["output"] for _ in range(2))
    history = [*asked["input"], cut[0], *whole, *asked["input"]]
    response = weir.http.post("/v1/responses", json=asked | {"input": history})
    assert response.headers["x-weir-dropped"] == "input.reasoning"
    assert provider.requests[-1].json["messages"][1]["reasoning_content"] == "Whole"
