"""Chat's `functions` and `function_call`, which came before tools."""

import pytest
from msgspec.structs import replace

from adapters import FinishKind, ReasoningBlock, Tool, ToolCallBlock, ToolChoice
from tests.support.streams import says
from tests.support.weir import events

QUESTION = {"role": "user", "content": "Weather?"}
ASK = {"model": "scripted/m", "functions": [{"name": "weather"}], "messages": [QUESTION]}
CALL = ToolCallBlock("toolu_01AbCdEfGhIjKlMnOp", "weather", '{"city": "Oslo"}')


def choice_of(client, streamed, **fields):
    if not streamed:
        return client.chat.completions.create(**ASK | fields).choices[0]
    with client.chat.completions.stream(**ASK | fields) as stream:
        return stream.get_final_completion().choices[0]


@pytest.mark.parametrize("streamed", [False, True])
def test_a_loop_gets_its_reasoning_back_without_ids(weir, client, streamed):
    thought = ReasoningBlock(f"Look it up. {streamed}")
    weir.adapter().script(says(thought, CALL, kind=FinishKind.TOOL_CALLS))
    choice = choice_of(client, streamed, function_call={"name": "weather"})
    called = choice.message.function_call.model_dump()
    assert called == {"name": "weather", "arguments": CALL.arguments}
    assert (choice.finish_reason, choice.message.tool_calls) == ("function_call", None)

    turn = {"role": "assistant", "content": None, "function_call": called}
    result = {"role": "function", "name": "weather", "content": "Rain"}
    assert choice_of(client, streamed, messages=[QUESTION, turn, result]).finish_reason == "stop"
    first, second = weir.adapter().calls
    assert (first.tools, first.parallel_tool_calls) == ([Tool("weather")], False)
    assert first.tool_choice == ToolChoice("required", "weather")
    (restored, call), (answered,) = (message.content for message in second.messages[1:])
    assert (restored, answered.call_id, answered.text) == (thought, call.id, "Rain")


def test_further_calls_are_left_out_and_named(weir):
    empty = ToolCallBlock("call_1", "weather", "")
    weir.adapter().script(*[says(empty, CALL, kind=FinishKind.TOOL_CALLS)] * 3)
    whole = weir.http.post("/v1/chat/completions", json=ASK)
    assert whole.json()["choices"][0]["message"]["function_call"]["arguments"] == "{}"
    assert whole.headers["x-weir-dropped"] == "parallel_tool_calls"
    *chunks, _ = events(weir.http.post("/v1/chat/completions", json=ASK | {"stream": True}))
    deltas = [chunk["choices"][0]["delta"].get("function_call", {}) for chunk in chunks]
    assert "".join(delta.get("arguments", "") for delta in deltas) == "{}"
    assert chunks[-1]["weir"]["dropped"] == ["parallel_tool_calls"]
    for _ in ("begun", "resumed"):
        kept = weir.http.post("/v1/chat/completions", json=ASK, headers={"idempotency-key": "two"})
        assert kept.headers["x-weir-dropped"] == "parallel_tool_calls"


def test_further_calls_are_named_in_the_ledger_and_only_for_functions(weir):
    weir.adapter().script(says(CALL, replace(CALL, id="two"), kind=FinishKind.TOOL_CALLS))
    tools = [{"type": "function", "function": {"name": "weather"}}]
    as_tools = ASK | {"functions": None, "tools": tools, "parallel_tool_calls": False}
    further = ["parallel_tool_calls"]
    for body, dropped in ((ASK, further), (ASK, further), (as_tools, [])):
        answer = weir.http.post("/chat/completions", json=body, headers={"x-weir-cache-ttl": "9"})
        call = weir.http.get(f"/admin/calls/{answer.headers['x-request-id']}").json()
        assert call["dropped"] == answer.headers.get_list("x-weir-dropped") == dropped
    assert len(weir.adapter().calls) == 1
