"""Whatever an adapter does, its consumer gets a well-formed stream."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters import (
    BlockEnd,
    BlockStart,
    Failure,
    FailureCode,
    Finish,
    FinishKind,
    FinishReason,
    LlmError,
    ReasoningBlock,
    ReplayState,
    ToolCallBlock,
    ToolCallDelta,
    Usage,
    UsageChunk,
    assemble,
    check_grammar,
)
from tests.library.support import STOP, Scripted, call, collect, runtime_with, says

START, DELTA, END, _ = says("Hi")
TOOL_CALL = [
    BlockStart(1, "tool-call"),
    ToolCallDelta(1, "id", "{}", "f"),
    BlockEnd(1, ToolCallBlock("id", "f", "{}")),
]
LIMITED = Failure(FailureCode.RATE_LIMIT, "Slow down.", 429, 1000)


async def answer_of(*steps, **settings):
    return await assemble(runtime_with(Scripted(*steps, **settings)).stream(call()))


@given(
    st.lists(
        st.sampled_from([*says("Hi"), *TOOL_CALL, "junk", None, KeyError(), LlmError(LIMITED)])
    )
)
def test_any_behaviour_gives_a_stream_that_keeps_the_grammar(steps):
    adapter = Scripted(*steps)
    check_grammar(asyncio.run(collect(runtime_with(adapter).stream(call()))))
    assert adapter.closed == 1


async def test_a_raised_failure_becomes_the_finish():
    chunks = await collect(runtime_with(Scripted(START, DELTA, LlmError(LIMITED))).stream(call()))
    assert chunks == [START, DELTA, Finish.failed(LIMITED)]


@pytest.mark.parametrize(
    ("steps", "code"),
    [
        ([], "STREAM_CLOSED"),
        ([START, DELTA, END], "STREAM_CLOSED"),
        ([DELTA, STOP], "MALFORMED_RESPONSE"),
        ([START, DELTA, STOP], "MALFORMED_RESPONSE"),
        ([TimeoutError()], "SERVER"),
    ],
)
async def test_an_unsound_stream_never_looks_complete(steps, code):
    assert (await answer_of(*steps)).reason.failure.code == code


async def test_a_crash_is_not_worth_a_retry_and_its_words_are_not_logged(caplog):
    words = "a private prompt"
    failure = (await answer_of(ValueError(words))).reason.failure
    assert (failure.code, failure.permanent) == ("SERVER", True)
    assert "ValueError" in caplog.text and words not in caplog.text


async def test_a_failure_is_short_and_holds_no_secret(monkeypatch):
    monkeypatch.setenv("ACME_KEY", "sk-the-key")
    quoting = LlmError.of(FailureCode.AUTH, "Bad sk-the-key, the-token. " + "x" * 9000)
    headers = {"X-Token": "Bearer the-token"}
    failure = (await answer_of(quoting, api_key_env="ACME_KEY", headers=headers)).reason.failure
    assert (
        failure.message.startswith("Bad [redacted], [redacted].") and len(failure.message) <= 2000
    )


async def test_the_finish_says_whether_tools_were_called():
    assert (await answer_of(*TOOL_CALL, STOP)).reason.kind == "tool-calls"
    calling = Finish(FinishReason(FinishKind.TOOL_CALLS))
    assert (await answer_of(START, END, calling)).reason.kind == "stop"


async def test_replay_state_is_stamped_with_its_route():
    state = ReplayState("any", "signed")
    thought = [BlockStart(0, "reasoning"), BlockEnd(0, ReasoningBlock("", state))]
    answer = await answer_of(*thought, Finish(STOP.reason, state))
    assert answer.blocks[0].replay_state.route == answer.replay_state.route == "main"


async def test_only_output_stops_the_first_token_timer():
    silent = await answer_of(UsageChunk(Usage(3, 0)), START, 30, first_token_timeout_ms=20)
    assert (silent.reason.failure.code, silent.usage) == ("TIMEOUT", Usage(3, 0))
    assert (await answer_of(START, DELTA, 0.05, END, STOP, first_token_timeout_ms=20)).text == "Hi"


async def test_an_error_of_the_consumer_stays_raised():
    adapter = Scripted(*says("Hi"))
    chunks = runtime_with(adapter).stream(call())
    await anext(chunks)
    with pytest.raises(ZeroDivisionError):
        await chunks.athrow(ZeroDivisionError())
    assert adapter.closed == 1


async def test_a_cancellation_stays_one_and_closes_the_adapter():
    adapter = Scripted(30)
    reading = asyncio.create_task(collect(runtime_with(adapter).stream(call())))
    await asyncio.sleep(0)
    reading.cancel()
    await asyncio.wait([reading])
    assert reading.cancelled() and adapter.closed == 1
