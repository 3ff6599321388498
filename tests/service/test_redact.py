"""With `redact`, no field of any API takes a credential to a provider."""

import base64
import json

import pytest

from tests.support.provider import Reply
from tests.support.weir import route

SECRET = "AKIA" + "ABCDEFGH23456789"
FILE = base64.b64encode(f"key={SECRET}\n".encode()).decode()
SCHEMA = {
    "type": "object",
    "properties": {"signature": {"type": "string", "description": SECRET}, SECRET: {}},
}
FUNCTION = {"name": "f", "description": SECRET, "parameters": SCHEMA}
FORMAT = {"name": "out", "description": SECRET, "schema": SCHEMA}
TEXT_FILE = {"filename": SECRET, "file_data": f"data:text/plain;base64,{FILE}"}
CHAT = {
    "messages": [
        {"role": "user", "name": SECRET, "content": [{"type": "file", "file": TEXT_FILE}]},
        {"role": "assistant", "content": "Hi", "reasoning_content": SECRET},
        {"role": "user", "content": "Go on", "note": SECRET},
    ],
    "tools": [{"type": "function", "function": FUNCTION}],
    "response_format": {"type": "json_schema", "json_schema": FORMAT},
    "stop": [SECRET],
    "metadata": {SECRET: "a"},
    "documents": [{"type": "base64", "title": SECRET}],
}
RESPONSES = {
    "input": [{"role": "user", "content": [{"type": "input_file", **TEXT_FILE}]}],
    "tools": [
        {"type": "function", **FUNCTION},
        {"type": "custom", "name": "g", "description": SECRET},
        {"type": "mcp", "server_label": "a", "server_description": SECRET},
    ],
    "text": {"format": {"type": "json_schema", **FORMAT}},
}
SOURCE = {"type": "text", "media_type": "text/plain", "data": SECRET}
DOCUMENT = {"type": "document", "source": SOURCE, "title": SECRET, "context": SECRET}
MESSAGES = {
    "messages": [{"role": "user", "content": [DOCUMENT]}],
    "tools": [{"name": "f", "description": SECRET, "input_schema": SCHEMA}],
    "stop_sequences": [SECRET],
    "max_tokens": 9,
}
GOOGLE = {
    "contents": [{"parts": [{"inlineData": {"mimeType": "text/plain", "data": FILE}}]}],
    "tools": [{"functionDeclarations": [FUNCTION]}],
    "generationConfig": {"stopSequences": [SECRET]},
}
REQUESTS = [
    ("/v1/chat/completions", "openai-compatible", CHAT),
    ("/v1/responses", "openai-responses", RESPONSES),
    ("/v1/messages", "anthropic", MESSAGES),
    ("/v1/messages/count_tokens", "anthropic", MESSAGES),
    ("/v1beta/models/up/m:generateContent", "gemini", GOOGLE),
    ("/v1/images/generations", "openai", {"prompt": "A river", "negative_prompt": SECRET}),
    ("/v1/rerank", "openai", {"query": "a", "documents": ["b"], "instruction": SECRET}),
]


@pytest.fixture
def sent(serve, provider):
    """Makes a call, and returns what the provider got."""

    def call(path, adapter, body):
        provider.script(Reply.error(400))
        weir = serve({"providers": {"up": route(provider, adapter)}, "middleware": ["redact"]})
        named = body if adapter == "gemini" else {"model": "up/m", **body}
        response = weir.http.post(path, json=named)
        assert provider.requests, response.text
        return json.dumps(provider.requests[0].json)

    return call


@pytest.mark.parametrize(("path", "adapter", "body"), REQUESTS, ids=[one[0] for one in REQUESTS])
def test_every_field_is_masked(sent, path, adapter, body):
    got = sent(path, adapter, body)
    assert SECRET not in got and FILE not in got and "[redacted:aws_key]" in got


def test_what_the_provider_itself_needs_stays(sent):
    address = f"https://bucket.example/a.png?X-Amz-Credential={SECRET}%2F"
    picture = f"data:image/png;base64,AAA/{SECRET}/AAA"
    parts = [{"type": "input_image", "image_url": url} for url in (address, picture)]
    tool = {"type": "mcp", "server_label": "a", "headers": {"X-Key": f"mcp {SECRET}"}}
    body = {"input": [{"role": "user", "content": parts}], "tools": [tool], "sketch": picture}
    got = sent("/v1/responses", "openai-responses", body)
    assert got.count(SECRET) == 4 and "redacted" not in got
