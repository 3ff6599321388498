"""The one path of every call: it is admitted, goes through its stages, and ends here."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Final, TypeAlias

from adapters import CallOptions, Embeddings, EmbedOptions, Failure, FailureCode, LlmError
from app.access.accounts import Accounts, Reservations
from app.access.waiting import BudgetQueue
from app.call.operations import EMBED, FORWARD, GENERATE, Choices, Operation, Result
from app.call.outcome import Answered, Failed, Outcome
from app.call.records import CallRecord
from app.call.refusal import RefusalError
from app.dispatch.candidates import RetryLaterError
from app.dispatch.catalogue import Catalogue
from app.dispatch.embed import embed
from app.dispatch.forward import forward
from app.dispatch.functions import OneCall
from app.dispatch.generate import generate
from app.dispatch.memory import ReasoningMemory
from app.dispatch.middleware.answers import AnswerMiddlewareStage
from app.dispatch.middleware.stage import MiddlewareStage
from app.dispatch.running import ABANDONED, Handler, RunningCall
from app.dispatch.schedule import Dispatcher
from app.dispatch.suggestions import ModelSuggestions
from app.kept.cache import Cache
from app.kept.results import CachedChoices, CachedEmbeddings
from app.meter.log import log_bug
from app.store.expiring import ExpiringStore

Observer: TypeAlias = Callable[[CallRecord], None]

_READ_ON_S: Final = 0.5
_WATCH_KEYS_S: Final = 1
_BUG: Final = Failure(FailureCode.SERVER, "Weir itself failed; its log has the place.")
_CRASHED: Final = Failure(FailureCode.SERVER, "The process died while the call ran.")


class Pipeline:
    def __init__(
        self,
        accounts: Accounts,
        dispatcher: Dispatcher,
        store: ExpiringStore,
        catalogue: Catalogue,
        observers: Sequence[Observer],
    ) -> None:
        self.in_flight: set[RunningCall[Any]] = set()
        self.draining = False
        self.has_drained = False
        self._accounts = accounts
        self._budget_queue = BudgetQueue(accounts)
        self._dispatcher = dispatcher
        self.observers = list(observers)
        # Each stage wraps the handler on the line before it.
        answers: Handler[CallOptions, Choices] = partial(generate, dispatcher)
        answers = Cache(store, CachedChoices(), answers)
        answers = ReasoningMemory(store, answers)
        answers = OneCall(AnswerMiddlewareStage(ModelSuggestions(catalogue, answers)))
        vectors: Handler[EmbedOptions, Embeddings] = partial(embed, dispatcher)
        vectors = Cache(store, CachedEmbeddings(), vectors)
        vectors = MiddlewareStage(ModelSuggestions(catalogue, vectors))
        self._handlers: dict[Operation[Any, Any], Handler[Any, Any]] = {
            GENERATE: answers,
            EMBED: vectors,
            FORWARD: MiddlewareStage(ModelSuggestions(catalogue, partial(forward, dispatcher))),
        }

    async def run(
        self, running: RunningCall[Result], on_admitted: Callable[[], None] | None = None
    ) -> Outcome[Result]:
        """Raises `RefusalError` or `LlmError` for a call that is not let in.

        Any other call is recorded once, however it ends, and before its client hears of the end.
        """
        self._check_room(running.call.table.config.max_calls_in_flight)
        self.in_flight.add(running)
        try:
            reservation = await self._admit(running)
            try:
                if on_admitted:
                    on_admitted()
                outcome = await self._answer(running)
            except BaseException:
                self._end(running, reservation, Failed(ABANDONED, running.record(ABANDONED)))
                raise
            self._end(running, reservation, outcome)
            return outcome
        finally:
            self.in_flight.remove(running)

    def checkpoints(self) -> Iterator[CallRecord]:
        """Each call that has reached a provider, as it is to be booked if the process dies now."""
        for running in list(self.in_flight):
            if running.attempts_begun:
                yield running.record(_CRASHED)

    async def watch_for_stopped_keys(self) -> None:
        """Ends their calls that wait for a turn or a retry. An answer that is paid for goes on."""
        while True:
            await asyncio.sleep(_WATCH_KEYS_S)
            for running in self.in_flight:
                if self._accounts.is_stopped(running.call.caller) and running.is_waiting:
                    running.abort("This key was revoked or expired while the call waited.")

    def drain(self, wait_s: float) -> None:
        """Takes no new call, and ends with an error those that outlast the wait."""
        if not self.draining:
            self.draining = True
            asyncio.get_running_loop().call_later(wait_s, self._abort_all)

    def _abort_all(self) -> None:
        self.has_drained = True
        reason = "The gateway shut down before the answer was complete (`drain_ms`)."
        for running in self.in_flight:
            running.abort(reason, _READ_ON_S)

    def _check_room(self, limit: int) -> None:
        if self.draining:
            message = "The gateway is shutting down. Try again."
            raise RefusalError("unavailable", message, 1, reason="draining")
        if len(self.in_flight) >= limit:
            message = f"The gateway has {limit} calls in flight (`max_calls_in_flight`). Try again."
            raise RefusalError("unavailable", message, 1, reason="overload")

    async def _admit(self, running: RunningCall[Any]) -> Reservations:
        call, queue = running.call, self._budget_queue
        reservations = await queue.admit(call)
        if reservations is None:
            series = self._dispatcher.targets.of(running.target, call.table).series
            try:
                reservations = await queue.admit_in_turn(call, series, running.abort_scope)
            except LlmError as error:
                if error.failure.code is not FailureCode.ABORTED:
                    raise
                # It goes on only to be recorded, like any call whose client has left.
                return ()
        for reservation in reservations:
            running.headroom += reservation.headroom
        return reservations

    async def _answer(self, running: RunningCall[Result]) -> Outcome[Result]:
        """All that can fail a call is in here, the encoding of its end too."""
        try:
            with running.abort_scope:
                result = await self._handlers[running.call.operation](running.call, running)
            answered = Answered(result, running.record(None))
            await running.sink.prepare(answered)
            return answered
        except LlmError as error:
            failure = error.failure
            return Failed(failure, running.record(failure), isinstance(error, RetryLaterError))
        except Exception as error:
            log_bug(error)
            return Failed(_BUG, running.record(_BUG))

    def _end(
        self, running: RunningCall[Result], reservation: Reservations, outcome: Outcome[Result]
    ) -> None:
        series = self._dispatcher.targets.of(running.target, running.call.table).series
        settle = partial(self._accounts.settle, reservation)
        observers: list[Observer] = [settle, series.count_call, *self.observers]
        for observe in observers:
            try:
                observe(outcome.record)
            except Exception as error:
                log_bug(error)
        if reservation:
            self._budget_queue.look_again()
        running.sink.end(outcome)
