"""The operation that passes a request on as it is, and its answer back."""

from adapters import Failure, Forwarded, ForwardOptions, LlmError, LlmRuntime, Usage
from app.call.call import Call, now
from app.config.routes import Target
from app.dispatch.attempt import Attempt, Bill, was_hung_up
from app.dispatch.running import RunningCall
from app.dispatch.schedule import Dispatcher, Schedule
from app.meter.prices import charges_by_request


async def forward(
    dispatcher: Dispatcher, call: Call[ForwardOptions, Forwarded], running: RunningCall[Forwarded]
) -> Forwarded:
    schedule = Schedule(dispatcher, call, running)
    return await schedule.until_answered(
        lambda target, _: ForwardAttempt(dispatcher.runtime, call, target)
    )


class ForwardAttempt(Attempt[ForwardOptions, Forwarded]):
    """The answer is read whole before any of it is sent, so a cut one is retried unseen."""

    def __init__(
        self, runtime: LlmRuntime, call: Call[ForwardOptions, Forwarded], target: Target
    ) -> None:
        super().__init__(call, target)
        self._runtime = runtime
        self._call = call
        self._reported: Usage | None = None

    async def run(self) -> Forwarded:
        try:
            forwarded = await self._runtime.forward(self.options, self.target.route.adapter)
        except LlmError as error:
            # The provider had begun to answer, so it has done the work.
            if error.failure.status == 200:
                self.first_output = now()
            raise
        self._reported = forwarded.usage
        if self.on_output:
            self.on_output(self)
        return forwarded

    def bill(self, failure: Failure | None) -> Bill:
        is_free = failure and not was_hung_up(failure) and self.first_output is None
        if self._reported or is_free:
            return Bill(self._reported, None)
        # At least one token, so that a call without a price shows among the unpriced.
        return Bill(None, Usage(max(self._call.prompt_estimate, 1), 0))

    def _prices_estimates(self) -> bool:
        """An estimate of the text says nothing of what pictures, seconds or searches cost."""
        return charges_by_request(self.target)
