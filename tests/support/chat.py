"""A provider's side of the chat completions dialect."""

from tests.support.provider import Reply, sse

DONE = sse("[DONE]")


def delta(finish_reason=None, **fields):
    return sse({"choices": [{"index": 0, "delta": fields, "finish_reason": finish_reason}]})


def text(content):
    return delta(content=content)


def reasoning(content):
    return delta(reasoning_content=content)


def tool_call(arguments, name="get_weather", call_id="call_1", index=0):
    function = {"name": name, "arguments": arguments}
    return delta(tool_calls=[{"index": index, "id": call_id, "function": function}])


def usage(prompt=10, completion=5, cached=0):
    counts = {"prompt_tokens": prompt, "completion_tokens": completion}
    details = {"prompt_tokens_details": {"cached_tokens": cached}}
    return sse({"choices": [], "usage": counts | details})


def answer(*parts, finish_reason="stop", **counts):
    """A complete answer. A string stands for a text delta."""
    frames = [text(part) if isinstance(part, str) else part for part in parts]
    return Reply([*frames, delta(finish_reason), usage(**counts), DONE])


def cut(*parts, ending="cut"):
    return Reply([text(part) if isinstance(part, str) else part for part in parts], ending=ending)
