"""A provider's side of the Responses dialect."""

from tests.support.provider import Reply, sse

USAGE = {
    "input_tokens": 100,
    "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 15},
    "output_tokens": 30,
    "output_tokens_details": {"reasoning_tokens": 10},
}


def event(kind, **fields):
    return sse({"type": f"response.{kind}", **fields}, f"response.{kind}")


def added(item, at=0):
    return event("output_item.added", output_index=at, item=item)


def done(item, at=0):
    return event("output_item.done", output_index=at, item=item)


def delta(kind, piece, at=0, **fields):
    return event(f"{kind}.delta", output_index=at, delta=piece, **fields)


def ending(status="completed", **fields):
    return event(status, response={"status": status, "usage": USAGE, **fields})


def message_item(text, annotations=(), **fields):
    part = {"type": "output_text", "text": text, "annotations": list(annotations)}
    return {"type": "message", "id": "msg_1", "role": "assistant", "content": [part], **fields}


def reasoning_item(*summary, **fields):
    parts = [{"type": "summary_text", "text": text} for text in summary]
    return {"type": "reasoning", "id": "rs_1", "summary": parts, **fields}


def call_item(arguments, call_id="call_1", **fields):
    names = {"id": f"fc_{call_id}", "call_id": call_id, "name": "weather"}
    return {"type": "function_call", "arguments": arguments, **names, **fields}


def message(text, at=0, **fields):
    return [
        added(message_item(""), at),
        delta("output_text", text[:2], at),
        delta("output_text", text[2:], at),
        done(message_item(text, **fields), at),
    ]


def reasoning(*summary, at=0, encrypted="sealed"):
    """The item that opens holds only a part of the encrypted reasoning, as at OpenAI."""
    return [
        added(reasoning_item(encrypted_content="partial"), at),
        *(delta("reasoning_summary_text", s, at, summary_index=n) for n, s in enumerate(summary)),
        done(reasoning_item(*summary, encrypted_content=encrypted), at),
    ]


def call(arguments, at=0, call_id="call_1", **fields):
    return [
        added(call_item("", call_id), at),
        delta("function_call_arguments", arguments[:3], at),
        delta("function_call_arguments", arguments[3:], at),
        done(call_item(arguments, call_id, **fields), at),
    ]


def answer(*events, **fields):
    return Reply([event("created", response={"status": "in_progress"}), *events, ending(**fields)])
