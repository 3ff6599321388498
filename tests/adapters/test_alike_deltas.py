"""Deltas that look alike are compared instead of read, which must never change an answer."""

import json
import re
from itertools import pairwise
from random import Random

import pytest

from adapters import CallOptions, Message, TextDelta, load_adapter
from adapters.dialects.chat.decode import ChatDecoder
from tests.support.chat import DONE, delta, text, usage

TEXTS = ["a", " déjà", '"', "\\", "\n\n", "", "<think>", "</think>", "🌍", '"content":"', '"}}]}']
TEXTS.append(',"obfuscation":"a"}\n\n')
OTHER_DELTAS = [
    {"reasoning_content": "Hm."},
    {"reasoning": "Hm.", "content": ""},
    {"content": "a", "refusal": "No."},
    {"content": "a", "tool_calls": [{"index": 0, "function": {"name": "f", "arguments": ""}}]},
    {"content": "a", "audio": {"transcript": "a"}},
    {"content": None},
    {"content": [{"type": "text", "text": "a"}]},
]
OTHER_EVENTS = [
    b": keep-alive\n\n",
    usage(),
    delta("length", content="a"),
    b'event: error\ndata: {"error": {"message": "Overloaded."}}\n\n',
    text("\ud83c"),
    text("\udf0d"),
    text("a").replace(b'"a"', b'"a"b"'),
    text("a").replace(b'"a"', b'"a" "b"'),
    text("a").replace(b'"a"', b'"a"\n"b"'),
    text("a").replace(b'"a"', b'"a\\"'),
]


def decoded(reads):
    adapter = load_adapter("openai-compatible", {"base_url": "http://127.0.0.1:1"})
    options = CallOptions(provider="p", model="m", messages=[Message.of("user", "Hi")])
    decoder = adapter.make_decoder(options)
    return [chunk for read in reads for chunk in decoder.feed(read)] + decoder.close()


def padded(event, letters):
    return b'%b,"obfuscation":"%b"}\n\n' % (event.removesuffix(b"}\n\n"), b"x" * letters)


def random_event(random, is_padded):
    if random.random() < 0.05:
        return random.choice(OTHER_EVENTS)
    is_usual = random.random() < 0.85
    fields = {"content": random.choice(TEXTS)} if is_usual else random.choice(OTHER_DELTAS)
    chunk = {"choices": [{"index": 0, "delta": fields, "finish_reason": None}]}
    event = b"data: %b\n\n" % json.dumps(chunk, ensure_ascii=random.random() < 0.3).encode()
    return padded(event, random.randrange(9)) if is_padded else event


def test_a_stream_reads_the_same_as_when_no_two_deltas_are_alike():
    for seed in range(500):
        random = Random(seed)
        events = [*(random_event(random, seed % 2) for _ in range(25)), delta("stop"), DONE]
        stream = b"".join(events)
        cuts = sorted(random.sample(range(len(stream)), random.choice([0, 3, 40])))
        pieces = [stream[start:end] for start, end in pairwise([0, *cuts, len(stream)])]
        # No template fits a line that ends in CRLF.
        expected = decoded([event.replace(b"\n", b"\r\n") for event in events])
        assert without_ids(decoded(events)) == without_ids(expected), seed
        assert without_ids(decoded(pieces)) == without_ids(expected), seed


def without_ids(chunks):
    """A tool call that has no id is given a random one."""
    return re.sub(r"call_\w+", "", repr(chunks))


@pytest.mark.parametrize("is_padded", [False, True])
@pytest.mark.parametrize("reads", [lambda events: events, lambda events: [b"".join(events)]])
def test_only_the_first_of_alike_deltas_is_parsed(monkeypatch, reads, is_padded):
    parsed, on_event = [], ChatDecoder.on_event
    monkeypatch.setattr(
        ChatDecoder, "on_event", lambda self, event: on_event(self, parsed.append(event) or event)
    )
    words = [f"word {number}" for number in range(50)]
    events = [padded(text(word), at) if is_padded else text(word) for at, word in enumerate(words)]
    chunks = decoded(reads([*events, delta("stop"), DONE]))
    assert [chunk.text for chunk in chunks if isinstance(chunk, TextDelta)] == words
    assert len(parsed) == 3


def test_an_unknown_field_is_kept_though_its_event_is_as_long_as_the_others():
    usual = [delta(content=f"word {number}", refusal=None) for number in range(5)]
    odd = delta(content="word 5", emotion="ah")
    assert len(odd) == len(usual[0])
    *_, finish = decoded([*(event.replace(b"\n", b"\r\n") for event in usual), odd, delta("stop")])
    assert finish.unknown.delta == {"emotion": "ah"}
