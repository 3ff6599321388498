"""One request to one target. Each operation has its own kind."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Final, Generic, NamedTuple, TypeVar

from msgspec.structs import replace

from adapters import Failure, FailureCode, FinishKind, Repair, Served, Usage
from app.call.call import Call, now
from app.call.operations import Options
from app.call.records import AttemptRecord
from app.config.routes import Target
from app.dispatch.pacing.permit import Permit
from app.meter.prices import cost_of, least_cost_of

T_co = TypeVar("T_co", covariant=True)

# Only these can be in Weir's own words. A provider's may quote the prompt.
_SAFE_TO_LOG: Final = (FailureCode.TRANSPORT, FailureCode.TIMEOUT, FailureCode.MISSING_CREDENTIAL)


class Bill(NamedTuple):
    reported: Usage | None
    estimated: Usage | None
    """What must be added for the counts that the provider did not report."""


class Attempt(ABC, Generic[Options, T_co]):
    def __init__(self, call: Call[Options, Any], target: Target, choice: int = 0) -> None:
        route = target.route.name
        options = call.route_options.get(route, call.options)
        # The omissions start as those of the request's parser, and the adapter adds to them.
        omissions = options.omissions.copy()
        self.options = replace(options, provider=route, model=target.model, omissions=omissions)
        self.target = target
        self.choice = choice
        self._has_budget = call.caller.has_budget
        self.started, self._started_at = now(), time.time()
        self.permit: Permit | None = None
        """Set once it runs."""
        self.first_output: float | None = None
        self.finish: FinishKind | None = None
        self.is_continued = False
        """It was cut, and the next attempt is to go on from its text."""
        self.served: list[Served] = []
        """At most one. The adapter gets `append`, since a method of this would make a cycle."""
        self.repair: Repair | None = None
        """After a rejection, the change that would make the target take the request."""
        self.on_output: Callable[[Any], None] | None = None
        """Set in a race. It gets the attempt at its first output, and may then call `win`."""

    @abstractmethod
    async def run(self) -> T_co:
        """Raises `LlmError` if it fails."""

    @abstractmethod
    def bill(self, failure: Failure | None) -> Bill:
        """What the provider charges if the attempt ends now."""

    def win(self) -> None:
        """Until this is called, an attempt in a race keeps everything from the client."""

    @property
    def is_committed(self) -> bool:
        """The client has output that can neither be taken back nor continued."""
        return False

    @property
    def is_empty(self) -> bool:
        """The provider said that the answer is complete, but there is nothing in it."""
        return self.finish is FinishKind.STOP and self.first_output is None

    def _prices_estimates(self) -> bool:
        """Whether an estimate alone tells the cost."""
        return True

    def record(self, failure: Failure | None) -> AttemptRecord:
        reported, estimated = self.bill(failure)
        usage = reported + estimated if reported and estimated else reported or estimated
        cost = least_cost = None
        if usage and (reported or self._prices_estimates()):
            cost = cost_of(self.target, usage, self._started_at)
        if usage and cost is None and self._has_budget:
            least_cost = least_cost_of(self.target, usage, self._started_at)
        request_id = self.permit.request_id if self.permit else None
        return AttemptRecord(
            provider=self.target.route.name,
            model=self.target.model,
            choice=self.choice,
            started_at=self._started_at,
            duration_s=now() - self.started,
            first_token_s=None if self.first_output is None else self.first_output - self.started,
            server=self.target.route.server,
            adapter=self.target.route.adapter_name,
            price_list=self.target.route.info.price_list,
            served=self.served[0] if self.served else None,
            failure=failure.code if failure else None,
            status=failure.status if failure else None,
            request_id=(failure.request_id if failure else None) or request_id,
            cause=failure.message if failure and _is_in_own_words(failure) else None,
            finish=None if failure else self.finish,
            is_continued=self.is_continued,
            usage=usage,
            estimated=estimated,
            cost=cost,
            least_cost=least_cost,
            dropped=self.options.omissions.names,
        )


def _is_in_own_words(failure: Failure) -> bool:
    """A timeout with a status is the provider's 408."""
    return failure.code in _SAFE_TO_LOG and failure.status is None


def was_hung_up(failure: Failure) -> bool:
    """Weir gave up on a provider that was at work, and that charges for the prompt."""
    timed_out = failure.code is FailureCode.TIMEOUT and failure.status is None
    return timed_out or failure.code is FailureCode.ABORTED
