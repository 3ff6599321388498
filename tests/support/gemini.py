"""A provider's side of Gemini's dialect."""

import json

from tests.support.provider import Reply

COUNTS = {"promptTokenCount": 10, "candidatesTokenCount": 5}


def frame(response):
    return f"data: {json.dumps(response, ensure_ascii=False)}\r\n\r\n".encode()


def event(*parts, usage=None, **candidate):
    """A string stands for a text part."""
    listed = [{"text": part} if isinstance(part, str) else part for part in parts]
    candidates = [{"content": {"role": "model", "parts": listed}, **candidate}]
    return frame({"candidates": candidates, "usageMetadata": usage})


def thought(text, **fields):
    return {"text": text, "thought": True, **fields}


def call(name="weather", args=None, call_id=None, **fields):
    return {"functionCall": {"name": name, "args": args, "id": call_id}, **fields}


def answer(*parts, reason="STOP"):
    """A complete answer, with one event for each part."""
    return Reply([*map(event, parts), event(finishReason=reason, usage=COUNTS)])
