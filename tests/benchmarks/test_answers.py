from dataclasses import replace

import pytest

from benchmarks.answers import WrongAnswerError, check
from benchmarks.driver import measure
from benchmarks.mock.dialects import CHAT, CHAT_TOOL_CALL, Anthropic, Responses
from benchmarks.script import Kind
from benchmarks.servers import Lab
from benchmarks.workloads import Workload

TEXT = Workload(clients=1, deltas=6, history=4, tools=2)
ERROR = b'event: error\ndata: {"type": "error", "error": {"message": "cut"}}\n\n'

streams = pytest.mark.parametrize(
    ("workload", "dialect"),
    [
        pytest.param(TEXT, CHAT, id="chat"),
        pytest.param(replace(TEXT, kind=Kind.TOOL), CHAT_TOOL_CALL, id="tool-call"),
        pytest.param(replace(TEXT, api="responses"), Responses(), id="responses"),
        pytest.param(replace(TEXT, api="messages"), Anthropic(), id="messages"),
    ],
)


def stream(dialect, script, pieces=None):
    deltas = map(dialect.delta, pieces or script.pieces())
    return [*dialect.start(), *deltas, *dialect.end(script)]


@streams
def test_a_stream_passes_only_when_whole(workload, dialect):
    script = workload.script(7)
    events = stream(dialect, script)
    check(workload, script, 200, b"".join(events))
    for length in range(len(events)):
        with pytest.raises(WrongAnswerError, match="wrong ending"):
            check(workload, script, 200, b"".join(events[:length]))
    with pytest.raises(WrongAnswerError, match="wrong ending"):
        check(workload, script, 200, b"".join([*events, ERROR]))


@streams
def test_any_other_text_fails(workload, dialect):
    script = workload.script(7)
    right = list(script.pieces())
    for wrong in (
        right[:2] + right[3:],
        right + right[-1:],
        right[::-1],
        list(replace(script, call=8).pieces()),
        list(replace(script, marks=5).pieces()),
    ):
        with pytest.raises(WrongAnswerError, match="wrong text"):
            check(workload, script, 200, b"".join(stream(dialect, script, wrong)))


def test_a_whole_answer_needs_its_status_and_finish_reason():
    workload = replace(TEXT, streamed=False)
    script = workload.script(7)
    body = CHAT.whole(script)
    check(workload, script, 200, body)
    with pytest.raises(WrongAnswerError, match="HTTP 502"):
        check(workload, script, 502, body)
    with pytest.raises(WrongAnswerError, match="wrong ending"):
        check(workload, script, 200, body.replace(b'"stop"', b'"length"'))
    with pytest.raises(WrongAnswerError, match="unreadable"):
        check(workload, script, 200, body[:-1])


async def test_the_driver_counts_a_silent_cut_as_a_failure():
    with Lab() as lab:
        provider = lab.start_provider()
        right = await measure(provider, replace(TEXT, clients=3, ramp_s=0), 0, provider)
        cut = await measure(provider, replace(TEXT, kind=Kind.CUT, ramp_s=0), 0, provider)
    assert (right.answers, right.failures) == (3, {})
    assert (cut.answers, cut.failures) == (0, {"WrongAnswerError: wrong ending: []": 1})
