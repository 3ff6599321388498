"""What a client's own key makes of a call: a wait for its budget, its priority, its headers."""

import asyncio
from collections import Counter

from adapters import Usage
from tests.accounts.support import revoke_key
from tests.pacing.virtual import Answer, in_a_world
from tests.simulation.clock import now

# A call reserves a dollar, and costs a cent.
PRICED = {"max_tokens": 100, "models": [{"id": "m", "price": {"input": 0, "output": 10_000}}]}
DOLLAR = 10**9


@in_a_world
async def test_a_call_waits_for_its_budget_and_keeps_its_turn(world):
    await world.start(p=PRICED)
    key = await world.new_key(budget_nanos=DOLLAR)
    world.respond = lambda seen: Answer(after_s=1, usage=Usage(3, 40))
    calls = []
    for number in range(5):
        calls.append(asyncio.create_task(world.chat(prompt=str(number), headers=key)))
        await asyncio.sleep(0.01)
    assert await world.metric("weir_calls_queued") == 4
    replies = await asyncio.gather(*calls)
    assert [one.prompt for one in world.seen] == ["0", "1", "2"]
    assert [round(one.at - world.seen[0].at, 1) for one in world.seen] == [0, 1, 2]
    assert all(b"insufficient_quota" in reply.body for reply in replies[3:])


@in_a_world
async def test_a_wait_for_the_budget_ends_at_the_timeout_or_when_the_client_leaves(world):
    await world.start(p=PRICED | {"queue_timeout_ms": 2000})
    key = await world.new_key(budget_nanos=DOLLAR)
    world.respond = lambda seen: Answer(after_s=5)
    leaver, began = world.connect(headers=key), now()
    asyncio.get_running_loop().call_later(1, leaver.close)
    first = asyncio.create_task(world.chat(headers=key))
    await asyncio.sleep(0.01)
    _, late = await asyncio.gather(leaver.ask(world.apps[0]), world.chat(headers=key))
    assert (late.status, late.headers["retry-after"], round(now() - began)) == (429, "1", 2)
    assert b"queue_timeout_ms" in late.body
    assert ((await first).status, len(world.seen)) == (200, 1)
    assert await world.metric("weir_requests_total", outcome="aborted") == 1
    assert (await world.chat(headers=key)).status == 200


@in_a_world
async def test_a_call_is_not_refused_for_the_reservation_of_one_that_ended_elsewhere(world):
    await world.start(replicas=2, p=PRICED)
    key = await world.new_key(budget_nanos=DOLLAR)
    assert [(await world.chat(headers=key, replica=one)).status for one in (0, 1)] == [200, 200]


@in_a_world
async def test_keys_take_turns(world):
    await world.start(p={"limits": {"concurrency": 1}})
    key = await world.new_key()
    world.respond = lambda seen: Answer(after_s=0.1)
    flood = world.at_once(6, prompt="batch")
    await asyncio.sleep(0.05)
    await asyncio.gather(world.at_once(2, headers=key), flood)
    assert [one.prompt for one in world.seen[:5]] == ["batch", "Hi", "batch", "Hi", "batch"]


@in_a_world
async def test_a_revoked_keys_waiting_calls_end_and_its_running_one_goes_on(world):
    await world.start(p={"limits": {"concurrency": 1}}, q={"retry": {"mode": "always"}})
    key = await world.new_key()
    world.respond = lambda seen: Answer(after_s=30) if seen.route == "p" else Answer(status=500)
    backlog = world.at_once(4, headers=key)
    retrying = asyncio.create_task(world.chat("q/m", headers=key))
    await asyncio.sleep(1)
    other = asyncio.create_task(world.chat(prompt="Another key's"))
    revoke_key(world.apps[0].state.gateway.storage.database, "client")
    assert Counter(reply.status for reply in await backlog) == {200: 1, 503: 3}
    assert retrying.done() and b"revoked" in retrying.result().body
    assert (await other).status == 200
    assert [one.prompt for one in world.seen if one.route == "p"] == ["Hi", "Another key's"]


@in_a_world
async def test_a_key_with_rate_limits_is_told_what_is_left(world):
    await world.start(p={})
    key = await world.new_key(rpm=2, tpm=100)
    replies = [await world.chat(headers=key, stream=stream) for stream in (False, True, False)]
    assert Counter(reply.status for reply in replies) == {200: 2, 429: 1}

    def told(name):
        return [reply.headers[f"x-ratelimit-{name}"] for reply in replies]

    assert told("limit-requests") == ["2"] * 3 and told("remaining-requests") == ["1", "0", "0"]
    assert told("limit-tokens") == ["100"] * 3 and told("remaining-tokens") == ["99", "95", "92"]
    assert told("reset-requests")[0] == told("reset-tokens")[0] == "60s"
    assert not [name for name in (await world.chat()).headers if "ratelimit" in name]
