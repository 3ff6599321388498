"""The operation that asks a model for an answer."""

import asyncio
from collections.abc import Coroutine
from functools import partial
from typing import TypeVar

from app.call.call import Generation
from app.call.operations import Choices
from app.dispatch.continuation import ContinuingSplicer
from app.dispatch.generate_attempt import GenerateAttempt
from app.dispatch.running import RunningCall
from app.dispatch.schedule import Dispatcher, Schedule
from app.dispatch.splice import Splicer

T = TypeVar("T")


async def generate(
    dispatcher: Dispatcher, call: Generation, running: RunningCall[Choices]
) -> Choices:
    schedule = Schedule(dispatcher, call, running)
    splicers, answers = [], []
    for choice in range(call.choices):
        splicer = _splicer(call, running, choice)
        attempt = partial(GenerateAttempt, dispatcher, call, splicer)
        splicers.append(splicer)
        answers.append(schedule.until_answered(attempt, splicer.may_ask))
    choices = [await answers[0]] if call.choices == 1 else await _all_or_none(answers)
    for splicer in splicers:
        splicer.release()
    return choices


def _splicer(call: Generation, running: RunningCall[Choices], choice: int) -> Splicer:
    # An answer whose text is withheld can simply be asked for again.
    if call.continuation == "off" or call.hold in (None, "answer"):
        return Splicer(running.sink, choice, call.hold)
    return ContinuingSplicer(running.sink, choice, call)


async def _all_or_none(answers: list[Coroutine[None, None, T]]) -> list[T]:
    """The first failure stops the others."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(answer) for answer in answers]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [task.result() for task in tasks]
