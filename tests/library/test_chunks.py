"""The grammar, the writer that keeps it, and the assembler."""

import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters import (
    BlockAssembler,
    BlockEnd,
    BlockStart,
    BlockWriter,
    Failure,
    FailureCode,
    Finish,
    FinishKind,
    FinishReason,
    LlmError,
    ProviderBlock,
    ReasoningBlock,
    ReasoningDelta,
    ReplayState,
    TextBlock,
    ToolCallBlock,
    ToolCallDelta,
    Usage,
    UsageChunk,
    check_grammar,
)
from adapters.contract.assembler import block_chunks
from adapters.contract.details import from_details, to_details
from tests.library.support import STOP, says

START, DELTA, END, _ = says("Hi")
CALL = ToolCallBlock("id", "f", "{}")
BROKE = Failure(FailureCode.TRANSPORT, "It broke.")
SIGNED = ReplayState("any", "signed")

states = st.sampled_from([None, SIGNED])
words = st.text(max_size=5)
blocks = st.one_of(
    st.builds(TextBlock, words, refusal=st.booleans(), replay_state=states),
    st.builds(ReasoningBlock, words, states),
    st.builds(ToolCallBlock, st.just("id"), st.just("f"), st.just("{}"), replay_state=states),
    st.just(ProviderBlock("messages", {"type": "search"})),
)


def assembled(chunks):
    assembler = BlockAssembler()
    for chunk in chunks:
        assembler.add(chunk)
    return assembler.answer()


@pytest.mark.parametrize(
    ("chunks", "rule"),
    [
        ([], "no `finish`"),
        ([STOP, STOP], "after `finish`"),
        ([DELTA], "not an open text"),
        ([START, ReasoningDelta(0, "Hm.")], "not an open reasoning"),
        ([START, END, DELTA], "not an open text"),
        ([START, END, END], "not an open text"),
        ([START, BlockEnd(0, CALL)], "not an open tool-call"),
        ([START, END, START], "started twice"),
        ([START, STOP], "was open"),
        ([BlockStart(0, "tool-call"), ToolCallDelta(0, "id", "{}")], "lacks its id or name"),
        ([BlockStart(0, "tool-call"), BlockEnd(0, CALL)], "without a delta"),
        ([Finish(FinishReason(FinishKind.ERROR))], "carry a failure"),
        ([Finish(FinishReason(FinishKind.STOP, BROKE))], "carry a failure"),
        ([UsageChunk(Usage(1, 1, -1))], "negative"),
        (["Hi"], "not a chunk"),
    ],
)
def test_a_broken_rule_is_named(chunks, rule):
    with pytest.raises(LlmError, match=rule):
        check_grammar(chunks)


@given(st.lists(blocks, max_size=6), st.randoms(use_true_random=False))
def test_the_assembled_stream_is_the_whole_answer_however_blocks_interleave(whole, random):
    queues = [list(block_chunks(index, block)) for index, block in enumerate(whole)]
    turns = [queue for queue in queues for _ in queue]
    random.shuffle(turns)
    chunks = [*(queue.pop(0) for queue in turns), STOP]
    check_grammar(chunks)
    assert assembled(chunks).blocks == whole


@given(
    st.lists(st.tuples(st.sampled_from(["text", "reasoning", "refusal", "call", "more"]), words))
)
def test_the_writer_keeps_the_grammar_and_loses_nothing(pieces):
    out, calls = BlockWriter(), []
    for kind, piece in pieces:
        if kind == "call":
            calls.append([out.start_call("same", "f", "!"), "!"])
        elif kind != "more":
            getattr(out, kind)(piece)
        elif calls:
            out.call_arguments(calls[0][0], piece)
            calls[0][1] += piece
    out.finish(FinishKind.STOP)
    check_grammar(chunks := out.take())
    answer = assembled(chunks)
    for kind in ("text", "reasoning", "refusal"):
        assert getattr(answer, kind) == "".join(piece for said, piece in pieces if said == kind)
    assert [call.arguments for call in answer.tool_calls] == [written for _, written in calls]
    assert len({call.id for call in answer.tool_calls}) == len(calls)


def test_empty_deltas_open_nothing_but_a_signature_does():
    out = BlockWriter()
    out.text("")
    out.reasoning("")
    out.sign_reasoning(SIGNED)
    assert out.take() == [BlockStart(0, "reasoning"), BlockEnd(0, ReasoningBlock(""), SIGNED)]


@pytest.mark.parametrize(
    "ending",
    [
        [Finish(FinishReason(FinishKind.MAX_TOKENS))],
        [Finish.failed(BROKE)],
        [Finish.failed(Failure(FailureCode.ABORTED, "Gone."))],
        [],
    ],
)
def test_an_answer_that_was_cut_has_no_tool_calls(ending):
    answer = assembled([START, DELTA, END, *block_chunks(1, CALL), *ending])
    assert (answer.text, answer.tool_calls) == ("Hi", []) and answer.reason.kind.cuts_the_answer


def test_the_last_counts_stand_and_no_arguments_are_an_object():
    counts = [UsageChunk(Usage(5, 1)), UsageChunk(Usage(5, 9))]
    answer = assembled([*block_chunks(0, ToolCallBlock("id", "f", "")), *counts, STOP])
    assert (answer.usage, answer.tool_calls) == (Usage(5, 9), [CALL])


def test_the_input_counts_are_disjoint():
    usage = Usage.from_totals(100, 7, cache_read=60, cache_write=30)
    assert (usage.input_tokens, usage.prompt_tokens, usage.total_tokens) == (10, 100, 107)
    assert Usage.from_totals(5, 0, cache_read=9).input_tokens == 0
    assert usage + Usage(1, 1, reasoning_tokens=1) == Usage(11, 8, 60, 30, 1)


def test_replay_state_survives_as_reasoning_details():
    hidden = ReplayState("any", encrypted="hidden", id="rs_1", route="main")
    thoughts = [ReasoningBlock("Hm.", SIGNED), ReasoningBlock("In short.", hidden)]
    signed_call = ToolCallBlock("id", "f", "{}", replay_state=SIGNED)
    assert from_details(to_details([*thoughts, signed_call]), [CALL]) == (thoughts, [signed_call])


def test_an_open_block_holds_little_more_than_its_text():
    out = BlockWriter()
    tracemalloc.start()
    try:
        for number in range(10_000):
            out.text(f"{number:5}")
            out.take()
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert out.open_text == "".join(f"{number:5}" for number in range(10_000))
    assert held < 3 * len(out.open_text)
