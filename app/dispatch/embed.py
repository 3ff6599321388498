"""The operation that turns texts into vectors."""

from collections.abc import Sequence
from functools import partial

from adapters import Embeddings, EmbedOptions, Failure, FailureCode, LlmRuntime, Usage
from adapters.toolkit import batches_of
from app.call.call import Call
from app.call.estimates import input_tokens
from app.config.routes import Target
from app.dispatch.attempt import Attempt, Bill, was_hung_up
from app.dispatch.counts import checked_input
from app.dispatch.running import RunningCall
from app.dispatch.schedule import Dispatcher, Schedule


async def embed(
    dispatcher: Dispatcher, call: Call[EmbedOptions, Embeddings], running: RunningCall[Embeddings]
) -> Embeddings:
    schedule = Schedule(dispatcher, call, running)
    return await schedule.until_answered(
        lambda target, _: EmbedAttempt(dispatcher.runtime, call, target)
    )


class EmbedAttempt(Attempt[EmbedOptions, Embeddings]):
    """It counts batch by batch, since a failure does not refund the batches before it."""

    def __init__(
        self, runtime: LlmRuntime, call: Call[EmbedOptions, Embeddings], target: Target
    ) -> None:
        super().__init__(call, target)
        self._runtime = runtime
        self._batch = self.options
        self._reported: Usage | None = None
        self._unreported = 0

    async def run(self) -> Embeddings:
        adapter = self.target.route.adapter
        vectors: list[Sequence[float]] = []
        for batch in batches_of(self.options, adapter):
            self._batch = batch
            embedded = await self._runtime.embed(batch, adapter)
            vectors += embedded.vectors
            if self.on_output:
                self.on_output(self)
            estimate = partial(input_tokens, batch.inputs)
            usage = checked_input(embedded.usage, estimate) if embedded.usage else None
            if usage and usage.total_tokens:
                self._reported = self._reported + usage if self._reported else usage
            else:
                self._unreported += estimate()
        return Embeddings(vectors, self._reported)

    def bill(self, failure: Failure | None) -> Bill:
        tokens = self._unreported
        if failure and (was_hung_up(failure) or _was_lost(failure)):
            tokens += input_tokens(self._batch.inputs)
        return Bill(self._reported, Usage(tokens, 0) if tokens else None)


def _was_lost(failure: Failure) -> bool:
    """The provider had begun to answer, so it has done the work."""
    return failure.status == 200 or failure.code is FailureCode.MALFORMED_RESPONSE
