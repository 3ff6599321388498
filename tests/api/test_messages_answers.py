import anthropic
import pytest
from hypothesis import given, settings

from adapters import (
    FailureCode,
    Finish,
    FinishKind,
    FinishReason,
    ReasoningBlock,
    ReplayState,
    TextBlock,
    ToolCallBlock,
    Usage,
)
from tests.support.streams import answers, block_stream, fails, says
from tests.support.weir import events

REQUEST = {"model": "scripted/m", "max_tokens": 50, "messages": [{"role": "user", "content": "Hi"}]}
CALL = ToolCallBlock("call_1", "weather", '{"city": "Zürich"}')
STOPPED = ("max_tokens", "refusal")


def streamed(claude, hold="live"):
    with claude.messages.stream(**REQUEST, extra_headers={"x-weir-hold": hold}) as stream:
        return stream.get_final_message()


def sent_back(weir, message):
    """The turn that a route gets. Its opening is new, so the copy that Weir keeps is not found."""
    content = [block.model_dump(exclude_none=True) for block in message.content]
    turns = [{"role": "user", "content": "Other"}, {"role": "assistant", "content": content}]
    assert weir.http.post("/v1/messages", json=REQUEST | {"messages": turns}).is_success
    return weir.adapter().calls[-1].messages[1].content


def essence(weir, message):
    """A signature can travel on its block or behind it, so compare what comes of it."""
    was_cut = message.stop_reason in STOPPED
    message.content = [b for b in message.content if not (was_cut and b.type == "tool_use")]
    shown = [
        block.model_dump(include={"type", "text", "thinking", "id", "name", "input"})
        for block in message.content
        if block.type != "redacted_thinking"
    ]
    return shown, sent_back(weir, message), message.stop_reason, message.usage.output_tokens


@settings(max_examples=60)
@given(chunks=answers())
def test_any_stream_assembles_to_the_whole_answer(scripted_weir, claude, chunks):
    scripted_weir.adapter().script(chunks, chunks, chunks)
    whole, *others = claude.messages.create(**REQUEST), streamed(claude), streamed(claude, "answer")
    expected = essence(scripted_weir, whole)
    assert [essence(scripted_weir, message) for message in others] == [expected, expected]


@settings(max_examples=40)
@given(chunks=answers())
def test_one_block_is_open_at_a_time(scripted_weir, chunks):
    scripted_weir.adapter().script(chunks)
    response = scripted_weir.http.post("/v1/messages", json=REQUEST | {"stream": True})
    first, *middle, delta, last = events(response)
    assert [e["type"] for e in (first, delta, last)] == [
        "message_start",
        "message_delta",
        "message_stop",
    ]
    started, is_open = [], False
    was_cut = delta["delta"]["stop_reason"] in STOPPED
    for event in middle:
        if event["type"] == "content_block_start":
            # Agents run a call at its stop, so one in a cut answer gets none.
            assert not is_open or (was_cut and started[-1] == "tool_use")
            started.append(event["content_block"]["type"])
        else:
            assert is_open
        is_open = event["type"] != "content_block_stop"
        assert event["index"] == len(started) - 1


@pytest.mark.parametrize("stream", [False, True])
def test_the_input_counts_are_disjoint(weir, claude, stream):
    weir.adapter().script(says("Hi", usage=Usage(20, 30, 80, 7)))
    usage = (streamed(claude) if stream else claude.messages.create(**REQUEST)).usage
    assert (usage.input_tokens, usage.output_tokens) == (20, 30)
    assert (usage.cache_read_input_tokens, usage.cache_creation_input_tokens) == (80, 7)


@pytest.mark.parametrize(
    ("reason", "word"),
    [
        (FinishReason(FinishKind.STOP), "end_turn"),
        (FinishReason(FinishKind.STOP, stop_sequence="END"), "stop_sequence"),
        (FinishReason(FinishKind.STOP, paused=True), "pause_turn"),
        (FinishReason(FinishKind.MAX_TOKENS), "max_tokens"),
        (FinishReason(FinishKind.CONTENT_FILTER), "refusal"),
    ],
)
def test_stop_reasons(weir, claude, reason, word):
    weir.adapter().script([*says("Hi")[:-1], Finish(reason)])
    message = streamed(claude)
    assert (message.stop_reason, message.stop_sequence) == (word, reason.stop_sequence)


def test_each_signature_returns_to_its_own_block(weir, claude):
    blocks = [ReasoningBlock("Hm."), TextBlock("Looking."), CALL]
    pieces = [None, None, ['{"city": ', '"Zürich"}']]
    chunks = [
        chunk
        for n in range(3)
        for chunk in block_stream(n, blocks[n], pieces[n], ReplayState("any", signature=f"sig{n}"))
    ]
    weir.adapter().script([*chunks, *says()])
    turn = sent_back(weir, streamed(claude))
    assert [type(block) for block in turn] == [ReasoningBlock, TextBlock, ToolCallBlock]
    assert [block.replay_state.signature for block in turn] == ["sig0", "sig1", "sig2"]


@pytest.mark.parametrize("keep", range(2, 7))
def test_the_sdk_raises_on_a_cut_stream_and_no_call_has_stopped(weir, claude, keep):
    weir.adapter().script(says("Looking.", CALL)[:keep])
    seen = []
    with pytest.raises(anthropic.APIStatusError, match="The stream ended before"):
        seen.extend(claude.messages.create(**REQUEST, stream=True))
    assert not [event for event in seen if event.type == "content_block_stop" and event.index]


def test_input_that_is_no_json_never_passes_for_a_good_call(weir, claude):
    pieces = ['{"city": ', '"Zü']
    broken = [
        *block_stream(0, ToolCallBlock("call_1", "weather", "".join(pieces)), pieces),
        *says(),
    ]
    weir.adapter().script(broken, broken)
    with pytest.raises(anthropic.APIStatusError, match="not valid JSON"):
        streamed(claude)
    assert streamed(claude, "tool-calls").content[0].input == {"invalid_json": "".join(pieces)}


@pytest.mark.parametrize(
    ("code", "status", "kind", "words"),
    [
        (FailureCode.CONTEXT_WINDOW_EXCEEDED, 400, "invalid_request_error", "prompt is too long"),
        (FailureCode.QUOTA, 429, "billing_error", "scripted/m"),
        (FailureCode.AUTH, 502, "api_error", "scripted/m"),
    ],
)
def test_an_early_failure_is_in_anthropics_form(weir, claude, code, status, kind, words):
    weir.adapter().script([fails(code)])
    with pytest.raises(anthropic.APIStatusError) as raised:
        streamed(claude)
    error = raised.value
    assert (error.status_code, error.body["type"]) == (status, "error")
    assert error.body["error"]["type"] == kind
    assert error.body["error"]["message"].startswith(words)
    assert error.request_id.startswith("req_")


@pytest.mark.parametrize("hold", ["live", "tool-calls"])
@pytest.mark.parametrize("arguments", ["", '{"city": "Zü'])
def test_a_call_that_a_filter_cut_gets_no_stop(weir, arguments, hold):
    cut = ToolCallBlock("call_1", "weather", arguments)
    weir.adapter().script(says(cut, kind=FinishKind.CONTENT_FILTER))
    body, headers = REQUEST | {"stream": True}, {"x-weir-hold": hold}
    sent = events(weir.http.post("/v1/messages", json=body, headers=headers))
    assert "content_block_stop" not in [event["type"] for event in sent]
    assert sent[-2]["delta"]["stop_reason"] == "refusal"
