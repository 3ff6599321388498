"""A provider's side of Bedrock's and Vertex's streams, and a machine that is in no cloud."""

import json
import socket
import struct
from zlib import crc32

import pytest

from tests.support.provider import Reply, sse

AWS_STREAM = "application/vnd.amazon.eventstream"


@pytest.fixture(autouse=True)
def no_cloud(monkeypatch, tmp_path):
    """The SDKs find no credentials of the developer's, and can reach nothing but loopback."""
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    # Google's search ends at this variable, and so never comes to the metadata server.
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "absent.json"))
    monkeypatch.setenv("CLOUD_KEY", "a-long-cloud-key")
    strangers, resolve = [], socket.getaddrinfo

    def loopback_only(host, *arguments, **options):
        if host != "127.0.0.1":
            strangers.append(host)
            raise OSError("Tests stay on loopback.")
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    yield
    assert not strangers


def aws_frame(name, payload, kind="event"):
    fields = {":message-type": kind, f":{kind}-type": name, ":content-type": "application/json"}
    headers = b"".join(
        struct.pack(f"!B{len(key)}sBH", len(key), key.encode(), 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    body = json.dumps(payload, ensure_ascii=False).encode()
    prelude = struct.pack("!II", len(headers) + len(body) + 16, len(headers))
    message = prelude + struct.pack("!I", crc32(prelude)) + headers + body
    return message + struct.pack("!I", crc32(message))


def aws_block(index, *deltas, start=None):
    place = {"contentBlockIndex": index}
    frames = [aws_frame("contentBlockStart", place | {"start": start})] if start else []
    frames += [aws_frame("contentBlockDelta", place | {"delta": delta}) for delta in deltas]
    return b"".join([*frames, aws_frame("contentBlockStop", place)])


def aws_answer(*blocks, reason="end_turn", **counts):
    usage = {"inputTokens": 10, "outputTokens": 5, "totalTokens": 15, **counts}
    parts = [
        aws_frame("messageStart", {"role": "assistant"}),
        *blocks,
        aws_frame("messageStop", {"stopReason": reason}),
        aws_frame("metadata", {"usage": usage, "metrics": {"latencyMs": 1}}),
    ]
    return Reply(parts, content_type=AWS_STREAM)


def google_chunk(*parts, counts=None, **candidate):
    content = {"content": {"role": "model", "parts": list(parts)}}
    usage = {"usageMetadata": counts} if counts else {}
    chunk = {"candidates": [content | candidate], **usage}
    return sse(json.dumps(chunk, ensure_ascii=False))


def google_answer(*parts, reason="STOP", **counts):
    counts = {"promptTokenCount": 10, "candidatesTokenCount": 5, **counts}
    end = google_chunk({"text": ""}, finishReason=reason, counts=counts)
    return Reply([*map(google_chunk, parts), end])
