"""Pools whose keys are limited or refused in different ways, on a virtual clock."""

import asyncio

import pytest

from tests.pacing.virtual import Answer, in_a_world

POOL = {"api_key_env": ["A", "B"]}
REFUSED = Answer(status=401)


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    for name in "ABC":
        monkeypatch.setenv(name, f"sk-{name * 12}")


def limited(seconds):
    return Answer(status=429, headers={"retry-after": str(seconds)})


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("other", [REFUSED, limited(600)], ids=["refused", "limited"])
@in_a_world
async def test_a_client_hears_of_the_key_that_is_free_first(world, other, order):
    await world.start(p=POOL)
    answers = [limited(30), other][::order]
    # An answer, so that a call which never stops asking fails the test at once.
    world.respond = lambda seen: answers[seen.key] if len(world.seen) < 10 else Answer()
    replies = [await world.chat(), await world.chat()]
    assert [(one.status, one.headers.get("retry-after")) for one in replies] == [(429, "30")] * 2
    assert len(world.seen) == 3


@pytest.mark.parametrize("other", [REFUSED, limited(600)], ids=["refused", "limited"])
@in_a_world
async def test_a_call_waits_for_the_key_that_is_free_first(world, other):
    await world.start(p=POOL)
    answers = iter([limited(2), other, Answer()])
    world.respond = lambda seen: next(answers)
    assert (await world.chat()).status == 200
    first, _, last = world.seen
    assert (last.key, round(last.at - first.at)) == (first.key, 2)


@in_a_world
async def test_a_key_that_a_reload_brings_has_no_part_in_the_old_ones_limit(world):
    await world.start(p=POOL)
    await world.chat()
    own = world.seen[0].key
    answers = iter([Answer(after_s=1, status=500), limited(86_400)])
    world.respond = lambda seen: next(answers, Answer())
    old_call = asyncio.create_task(world.chat())
    await asyncio.sleep(0.5)
    world.reconfigure(p={"api_key_env": ["C", "B"] if own == 0 else ["A", "C"]})
    assert (await old_call).status == 200
    world.seen.clear()
    for question in range(16):
        await world.chat(prompt=str(question))
    assert {one.key for one in world.seen} == {0, 1}
