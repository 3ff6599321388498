"""Valid chunk streams: plain ones by hand, and any at all by hypothesis."""

import json

from hypothesis import strategies as st

from adapters import (
    BlockEnd,
    BlockStart,
    Failure,
    FailureCode,
    Finish,
    FinishKind,
    FinishReason,
    ReasoningBlock,
    ReasoningDelta,
    ReplayState,
    TextBlock,
    TextDelta,
    ToolCallBlock,
    ToolCallDelta,
    Usage,
    UsageChunk,
)

USAGE = Usage(20, 30, cache_read_tokens=80, reasoning_tokens=10)


def block_stream(index, block, pieces=None, state=None):
    if isinstance(block, ToolCallBlock):
        first, *rest = pieces or [block.arguments]
        start = BlockStart(index, "tool-call")
        deltas = [ToolCallDelta(index, block.id, first, block.name)]
        deltas += [ToolCallDelta(index, block.id, piece) for piece in rest]
    else:
        is_text = isinstance(block, TextBlock)
        start = BlockStart(index, "text" if is_text else "reasoning", is_text and block.refusal)
        delta = TextDelta if is_text else ReasoningDelta
        deltas = [delta(index, piece) for piece in pieces or [block.text] if piece]
    return [start, *deltas, BlockEnd(index, block, state)]


def says(*blocks, kind=FinishKind.STOP, usage=USAGE):
    """A complete answer. A string stands for a text block."""
    chunks = []
    for index, block in enumerate(blocks):
        chunks += block_stream(index, TextBlock(block) if isinstance(block, str) else block)
    return [*chunks, *([UsageChunk(usage)] if usage else []), Finish(FinishReason(kind))]


def fails(code=FailureCode.STREAM_CLOSED, message="It broke.", **fields):
    return Finish.failed(Failure(code, message, **fields))


_WORDS = st.text(st.sampled_from('ab "\\\n\u2028é世🌍'), min_size=1, max_size=12)
_ARGUMENTS = st.just("") | st.dictionaries(_WORDS, _WORDS | st.integers(0, 9), max_size=2).map(
    lambda arguments: json.dumps(arguments, ensure_ascii=False)
)
_SIGNATURES = st.sampled_from(
    [
        None,
        ReplayState("anthropic-claude-v1", signature="c2lnbmVk"),
        ReplayState("openai-responses-v1", encrypted="c2VhbGVk", id="rs_1"),
        ReplayState("google-gemini-v1", signature="dGhvdWdodA=="),
    ]
)
_KINDS = [FinishKind.STOP, FinishKind.STOP, FinishKind.MAX_TOKENS, FinishKind.CONTENT_FILTER]


@st.composite
def _block(draw, index):
    kind = draw(st.sampled_from(["text", "reasoning", "tool-call", "refusal", "signature"]))
    whole = "" if kind == "signature" else draw(_ARGUMENTS if kind == "tool-call" else _WORDS)
    cuts = sorted(draw(st.sets(st.integers(0, len(whole)), max_size=3)))
    pieces = [whole[a:b] for a, b in zip([0, *cuts], [*cuts, len(whole)], strict=True)]
    if kind == "tool-call":
        block = ToolCallBlock(f"call_{index}", draw(st.sampled_from(["weather", "clock"])), whole)
        pieces = [pieces[0], *filter(None, pieces[1:])]
    elif kind in ("text", "refusal"):
        block = TextBlock(whole, refusal=kind == "refusal")
    else:
        block = ReasoningBlock(whole)
    state = draw(_SIGNATURES.filter(bool) if kind == "signature" else _SIGNATURES)
    return block_stream(index, block, pieces, state)


@st.composite
def answers(draw):
    """Any complete answer with some output. Tool calls stay open while later blocks go on."""
    chunks, unfinished = [], []
    for index in range(draw(st.integers(1, 5))):
        steps = draw(_block(index))
        sent = (
            draw(st.integers(2, len(steps))) if steps[0].block_type == "tool-call" else len(steps)
        )
        chunks += steps[:sent]
        unfinished += [steps[sent:]] if steps[sent:] else []
        while unfinished and draw(st.booleans()):
            chunks.append(unfinished[draw(st.integers(0, len(unfinished) - 1))].pop(0))
            unfinished = [steps for steps in unfinished if steps]
    chunks += [chunk for steps in unfinished for chunk in steps]
    if all(isinstance(chunk, BlockStart | BlockEnd) for chunk in chunks):
        chunks += block_stream(len(chunks) // 2, TextBlock("Done."))
    return [*chunks, UsageChunk(USAGE), Finish(FinishReason(draw(st.sampled_from(_KINDS))))]
