import inspect
import textwrap
from collections import Counter

import pytest

from adapters import LlmError
from app.dispatch import recovery
from app.dispatch.call import Call
from app.dispatch.dispatcher import Dispatcher
from app.dispatch.recovery import Recovery
from app.dispatch.relay import Relay, Tally
from tests.simulation.laws import check_seed, outcome_of

SEEDS = 400
# A stalled client leaves after an attempt has finished.
RARE_SEEDS = (800, 955)


def test_the_laws_hold():
    outcomes = Counter()
    for seed in (*range(SEEDS), *RARE_SEEDS):
        try:
            outcomes.update(map(outcome_of, check_seed(seed).clients))
        except Exception as error:
            error.add_note(f"Seed {seed} failed.")
            raise
    assert min(outcomes[name] for name in ("answered", "recovered", "failed", "left")) > 50


FAULTS = {
    "retries after text": (Relay, "_open", "self.committed = True", "pass"),
    "leaves reasoning open": (Relay, "restart", "self._open_thoughts.items()", "()"),
    "reuses an index": (Relay, "restart", "self.tally =", "self._blocks_sent = 0; self.tally ="),
    "holds nothing": (Relay, "_start", "_HELD[self._call.hold]", "()"),
    "loses what was held": (Relay, "succeed", "index in self._held", "False"),
    "forgets cut output": (Tally, "billed", "self.chars > self.chars_at_usage", "False"),
    "leaks the gauge": (Recovery, "end", "candidate.series.in_flight.dec()", "pass"),
    "never ends a probe": (Recovery, "_tell_circuit", "circuit.end_probe()", "pass"),
    "ignores the deadline": (Recovery, "_choose", "moment >= self._deadline", "False"),
    "buys output again": (recovery, "decide", "situation.cut_answers >=", "0 >="),
    "outlives its client": (Call, "abort", "self._scope.reschedule(0)", "pass"),
    "takes a cut for an end": (Dispatcher, "_answer", "= answer.reason.failure", "= None"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_it_catches_code_that(fault, monkeypatch):
    owner, name, right, wrong = FAULTS[fault]
    function = getattr(owner, name)
    source = textwrap.dedent(inspect.getsource(function))
    assert right in source
    scope = dict(function.__globals__)
    exec(source.replace(right, wrong), scope)
    monkeypatch.setattr(owner, name, scope[name])
    with pytest.raises((AssertionError, LlmError)):
        for seed in range(SEEDS):
            check_seed(seed)
