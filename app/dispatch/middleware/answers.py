"""The stage for generated answers, whose chunks middleware may watch, change or make itself.

Middleware pulls chunks, while attempts push them. So an `Asker` runs the attempts in a task of
their own, and their events wait in a `Channel`. A `ChoiceWriter` splices what the middleware yields
into the real sink. The choices of a call share one stream, in which a block's index modulo `n` is
its choice.
"""

from collections.abc import Awaitable
from contextlib import aclosing

from adapters import CallOptions, Finish, FinishKind, LlmError, UsageChunk
from app.call.call import Generation
from app.call.operations import Choice, Choices
from app.dispatch.middleware.asking import Asker, Reply
from app.dispatch.middleware.choices import ChoiceWriter
from app.dispatch.middleware.stage import Chain
from app.dispatch.running import Handler, RunningCall


class AnswerMiddlewareStage:
    def __init__(self, proceed: Handler[CallOptions, Choices]) -> None:
        self._proceed = proceed

    def __call__(self, call: Generation, running: RunningCall[Choices]) -> Awaitable[Choices]:
        if not call.table.middleware:
            return self._proceed(call, running)
        return self._through_middleware(call, running)

    async def _through_middleware(self, call: Generation, running: RunningCall[Choices]) -> Choices:
        sink, chain = running.sink, Chain(call)
        writers = [ChoiceWriter(running, choice) for choice in range(call.choices)]
        asker = Asker(chain, running, self._proceed, writers)
        try:
            async with aclosing(chain.stream(asker.stream)) as chunks:
                async for chunk in chunks:
                    if isinstance(chunk, Finish):
                        finish = chunk
                    elif not isinstance(chunk, UsageChunk):
                        writers[chunk.index % len(writers)].write(chunk, is_late=asker.has_replied)
                        if sink.full:
                            await sink.drain()
        except LlmError as error:
            asker.return_to_failure(error.failure)
            raise
        finally:
            running.sink = sink
        reply = asker.return_to_reply(finish)
        if reply is None:
            return _own_choices(writers, finish, running)
        return [_replied_choice(writer, finish, reply) for writer in writers]


def _own_choices(
    writers: list[ChoiceWriter], finish: Finish, running: RunningCall[Choices]
) -> Choices:
    """Middleware that answers by itself is not told how many choices the client wants."""
    first = writers[0].end(finish)
    for writer in writers[1:]:
        writer.write_if_empty(first.blocks)
    answers = [first, *[writer.end(finish) for writer in writers[1:]]]
    return [Choice(answer, running.target) for answer in answers]


def _replied_choice(writer: ChoiceWriter, finish: Finish, reply: Reply) -> Choice:
    """Each choice keeps its own finish, unless the middleware has changed the reason."""
    writer.follow(reply.without_blocks.get(writer.choice))
    own, target = reply.choices[writer.choice]
    if writer.choice:
        # Middleware sees only the first choice's finish, and cannot know of this cut.
        is_cut = own.reason.kind not in (FinishKind.STOP, FinishKind.TOOL_CALLS)
        stays = is_cut or finish.reason == reply.finish.reason
        finish = Finish(own.reason if stays else finish.reason, own.replay_state, own.unknown)
    return Choice(writer.end(finish), target)
