"""A provider's side of Anthropic's Messages dialect."""

import json

from tests.support.provider import Reply, sse


def event(kind, **fields):
    return sse(json.dumps({"type": kind, **fields}, ensure_ascii=False), kind)


def block(start, *deltas):
    """A content block, to which `answer` gives its index."""
    return start, deltas


def text(*pieces):
    deltas = [{"type": "text_delta", "text": piece} for piece in pieces]
    return block({"type": "text", "text": ""}, *deltas)


def thinking(thought, signature="signed"):
    return block(
        {"type": "thinking", "thinking": ""},
        {"type": "thinking_delta", "thinking": thought},
        {"type": "signature_delta", "signature": signature},
    )


def tool_use(*pieces, **start):
    deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
    call = {"type": "tool_use", "id": "toolu_1", "name": "weather", "input": {}}
    return block(call | start, *deltas)


def answer(*blocks, reason="end_turn", first=None, last=None, **outcome):
    """`first` and `last` are the counts at the message's start and end."""
    usage = first or {"input_tokens": 10, "output_tokens": 1}
    parts = [event("message_start", message={"content": [], "usage": usage})]
    for index, (start, deltas) in enumerate(blocks):
        parts.append(event("content_block_start", index=index, content_block=start))
        parts += [event("content_block_delta", index=index, delta=delta) for delta in deltas]
        parts.append(event("content_block_stop", index=index))
    delta = {"stop_reason": reason, **outcome}
    parts.append(event("message_delta", delta=delta, usage=last or {"output_tokens": 5}))
    return Reply([*parts, event("message_stop")])


def error(status, message, kind="invalid_request_error", **fields):
    return Reply.json(
        {"type": "error", "error": {"type": kind, "message": message, **fields}}, status
    )
