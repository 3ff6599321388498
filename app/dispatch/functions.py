"""The stage for chat's `functions`, whose answer has room for one call."""

from collections.abc import Awaitable

from adapters import CallOptions
from app.call.call import Generation
from app.call.operations import Choices
from app.dispatch.running import Handler, RunningCall


class OneCall:
    """It is outermost, since the cache and middleware give answers that no attempt has seen."""

    def __init__(self, proceed: Handler[CallOptions, Choices]) -> None:
        self._proceed = proceed

    def __call__(self, call: Generation, running: RunningCall[Choices]) -> Awaitable[Choices]:
        answering = self._proceed(call, running)
        return _naming_further_calls(answering, running) if call.next_call_id else answering


async def _naming_further_calls(
    answering: Awaitable[Choices], running: RunningCall[Choices]
) -> Choices:
    """A model may make several calls although it was asked for one. The client gets the first."""
    choices = await answering
    if any(len(answer.tool_calls) > 1 for answer, _ in choices):
        running.note_dropped("parallel_tool_calls")
    return choices
