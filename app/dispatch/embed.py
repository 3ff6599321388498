"""The operation that turns texts into vectors."""

from collections.abc import Sequence
from functools import partial
from typing import Final

from adapters import Embeddings, EmbedOptions, Failure, FailureCode, Usage
from adapters.toolkit import batches_of, check_vectors, embed_batch
from app.call.call import Call
from app.call.estimates import input_tokens
from app.config.routes import Target
from app.dispatch.attempt import Attempt, Bill, was_hung_up
from app.dispatch.counts import checked_input
from app.dispatch.running import RunningCall
from app.dispatch.schedule import Dispatcher, Schedule

_NO_REPORT: Final = Usage(0, 0)


async def embed(
    dispatcher: Dispatcher, call: Call[EmbedOptions, Embeddings], running: RunningCall[Embeddings]
) -> Embeddings:
    schedule = Schedule(dispatcher, call, running)
    return await schedule.until_answered(lambda target, _: EmbedAttempt(call, target))


class EmbedAttempt(Attempt[EmbedOptions, Embeddings]):
    """It counts batch by batch, since a failure does not refund the batches before it."""

    def __init__(self, call: Call[EmbedOptions, Embeddings], target: Target) -> None:
        super().__init__(call, target)
        self._awaited: EmbedOptions | None = None
        self._reports: list[Usage] = []
        """One for each batch that was answered. Each is priced as a request of its own."""
        self._unreported = 0

    async def run(self) -> Embeddings:
        adapter = self.target.route.adapter
        vectors: list[Sequence[float]] = []
        for batch in batches_of(self.options, adapter):
            self._awaited = batch
            embedded = await embed_batch(batch, adapter)
            self._awaited = None
            estimate = partial(input_tokens, batch.inputs)
            usage = checked_input(embedded.usage, estimate) if embedded.usage else _NO_REPORT
            self._reports.append(usage)
            if not usage.total_tokens:
                self._unreported += estimate()
            check_vectors(batch, embedded)
            vectors += embedded.vectors
            if self.on_output:
                self.on_output(self)
        return Embeddings(vectors, _sum_of(self._reports))

    def bill(self, failure: Failure | None) -> Bill:
        reports, tokens = self._reports, self._unreported
        if self._awaited and failure and (was_hung_up(failure) or _was_lost(failure)):
            reports = [*reports, _NO_REPORT]
            tokens += input_tokens(self._awaited.inputs)
        return Bill(_sum_of(reports), Usage(tokens, 0) if tokens else None)


def _sum_of(reports: list[Usage]) -> Usage | None:
    if len(reports) > 1:
        return Usage.of_steps(reports)
    return reports[0] if reports and reports[0].total_tokens else None


def _was_lost(failure: Failure) -> bool:
    """The provider had begun to answer, so it has done the work."""
    return failure.status == 200 or failure.code is FailureCode.MALFORMED_RESPONSE
