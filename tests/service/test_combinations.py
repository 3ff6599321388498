"""Middleware, the cache, resuming and hedging change nothing in what a client is told."""

from random import Random
from types import SimpleNamespace

from adapters import FinishKind, ReasoningBlock, ToolCallBlock
from tests.simulation import apis
from tests.support.asgi import Reply
from tests.support.inprocess import SCRIPTED
from tests.support.streams import fails, says

ANSWERS = [
    says("Hello"),
    says(ReasoningBlock("Hm."), "One. ", "Two."),
    says("Look.", ToolCallBlock("call_1", "weather", '{"a":1}'), kind=FinishKind.TOOL_CALLS),
    says("Cu", kind=FinishKind.MAX_TOKENS),
]
LOST_THOUGHT = [*says(ReasoningBlock("Lost."))[:2], fails()]


def told(weir, plan, scripts, headers):
    weir.adapter("one").script(*scripts)
    body = apis.APIS[plan.api].request(plan)
    response = weir.http.post(apis.path(plan), json=body, headers=headers)
    reply = Reply(response.status_code, response.headers, [response.content], is_whole=True)
    read = apis.read(plan.api, reply, plan.choices)
    assert read.is_complete, plan
    return read.choices, read.usage, read.model


def test_any_combination_tells_what_a_plain_call_does(serve):
    routes = {"one": SCRIPTED | {"circuit": {"failures": 1000}}}
    aliases = {"hedged": {"targets": ["one/m", "one/spare"], "hedge_ms": 600_000}}
    config = {"providers": routes, "aliases": aliases}
    plain, guarded = serve(config), serve(config | {"middleware": ["redact"]})
    for seed in range(60):
        random = Random(seed)
        api = random.choice(["chat", "google", "stream", "responses", "messages"])
        choices = random.choice([1, 2]) if api in ("chat", "google") else 1
        plan = SimpleNamespace(api=api, model="one/m", prompt=f"Seed {seed}", choices=choices)
        plan.streamed = api == "stream"
        scripts = [random.choice(ANSWERS)] * choices
        expected = told(plain, plan, scripts, {})

        weir = random.choice([plain, guarded, guarded])
        if random.random() < 0.3:
            plan.model = "hedged"
        elif random.random() < 0.5:
            scripts = [LOST_THOUGHT, *scripts]
        # The second call hits the cache, if the answer was complete.
        for turn in ("first", "second"):
            plan.streamed = api == "stream" or random.random() < 0.5
            headers = {"x-weir-cache-ttl": "60"}
            headers["x-weir-hold"] = random.choice(["live", "tool-calls", "answer"])
            if api != "google" and random.random() < 0.3:
                headers["idempotency-key"] = f"{seed} {turn}"
            assert told(weir, plan, scripts, headers) == expected, seed
