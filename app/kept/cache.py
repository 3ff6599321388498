"""A stage that answers a request from an equal one before it, if the client or the alias asks.

A request has one entry in the store. It is empty while some worker asks the provider, which makes
the others wait, and then it holds the answer. Within a worker, equal calls wait for the first.
"""

import asyncio
import hashlib
import time
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any, Final, Generic, Protocol, TypeAlias

import msgspec
from msgspec import Struct

from adapters import Failure, FailureCode, LlmError, ModelSettings
from adapters.toolkit import offload
from app.call.call import CachePolicy, Call, now
from app.call.events import Sink
from app.call.operations import Options, Result
from app.call.records import Reused
from app.config.routes import Target
from app.dispatch.candidates import RetryLaterError
from app.dispatch.running import Handler, RunningCall
from app.kept.entries import LEASE_S, POLL_S, RENEW_S
from app.store.expiring import ExpiringStore, StoreAwayError, expiring_in, secret_for

_PENDING: Final = b""
_LARGEST_BYTES: Final = 32 * 2**20
# The settings of a route, or of its entry for a model, that cannot change an answer.
_NOT_IN_KEY: Final = {
    *("api_key_env", "api_key_file", "retry", "limits", "price", "free", "name", "description"),
    *("stream_idle_timeout_ms", "first_token_timeout_ms", "queue_timeout_ms", "models"),
}


class Cacheable(Protocol[Result]):
    """What the cache must know of an operation's results."""

    def is_complete(self, result: Result) -> bool: ...

    def pack(self, result: Result) -> bytes: ...

    def unpack(self, packed: bytes, call: Call[Any, Result]) -> Result: ...

    def stream(self, result: Result, sink: Sink[Result]) -> None:
        """Sends the events that would have led to it."""


class _Cached(Struct):
    made_at: float
    reused: Reused
    result: bytes


_Shared: TypeAlias = _Cached | LlmError | None
"""What the calls that waited get. None tells them to ask for themselves."""


class Cache(Generic[Options, Result]):
    def __init__(
        self, store: ExpiringStore, results: Cacheable[Result], proceed: Handler[Options, Result]
    ) -> None:
        self._store = store
        self._results = results
        self._proceed = proceed
        self._in_flight: dict[str, asyncio.Future[_Shared]] = {}

    def __call__(
        self, call: Call[Options, Result], running: RunningCall[Result]
    ) -> Awaitable[Result]:
        if call.cache is None:
            return self._proceed(call, running)
        return self._look_up(call, running, call.cache)

    async def _look_up(
        self, call: Call[Options, Result], running: RunningCall[Result], policy: CachePolicy
    ) -> Result:
        running.reuse(None)
        # The call that is waited for may be held up by its client. Half is left for attempts.
        give_up = now() + call.table.config.deadline_ms / 2000
        slot = _Slot(self._store, await offload(_secret_of, call), policy, give_up)
        if policy.only_if_cached:
            return self._reuse(await slot.must_find(), call, running)
        if policy.refreshes:
            return (await self._ask(slot, call, running))[0]
        while (first := self._in_flight.get(slot.secret)) is not None:
            await asyncio.wait([first], timeout=give_up - now())
            if not first.done():
                return (await self._ask(slot, call, running))[0]
            if isinstance(shared := first.result(), LlmError):
                raise shared
            if shared and slot.is_fresh(shared):
                return self._reuse(shared, call, running)
        return await self._lead(slot, call, running)

    async def _lead(
        self, slot: "_Slot", call: Call[Options, Result], running: RunningCall[Result]
    ) -> Result:
        self._in_flight[slot.secret] = asyncio.get_running_loop().create_future()
        shared: _Shared = None
        try:
            if shared := await slot.find_or_claim():
                return self._reuse(shared, call, running)
            result, shared = await self._ask(slot, call, running)
            return result
        except LlmError as error:
            # A stream that is cut after its first word is not retried, but the others can be.
            was_cut = call.hold is not None and running.record(None).first_token_s is not None
            shared = None if was_cut or error.failure.code is FailureCode.ABORTED else error
            raise
        finally:
            self._in_flight.pop(slot.secret).set_result(shared)

    async def _ask(
        self, slot: "_Slot", call: Call[Options, Result], running: RunningCall[Result]
    ) -> tuple[Result, _Cached]:
        to_keep = None
        try:
            result = await self._proceed(call, running)
            packed = self._results.pack(result)
            cached = _Cached(time.time(), Reused.of(running.record(None)), packed)
            if self._results.is_complete(result) and len(packed) <= _LARGEST_BYTES:
                to_keep = cached
            return result, cached
        finally:
            await slot.settle(to_keep)

    def _reuse(
        self, cached: _Cached, call: Call[Options, Result], running: RunningCall[Result]
    ) -> Result:
        result = self._results.unpack(cached.result, call)
        running.reuse(cached.reused)
        if call.hold is not None:
            self._results.stream(result, running.sink)
        return result


class _Slot:
    """One request's entry in the store. While the database is away, it is always a miss."""

    def __init__(
        self, store: ExpiringStore, secret: str, policy: CachePolicy, give_up: float
    ) -> None:
        self.secret = secret
        self._store = store
        self._policy = policy
        self._give_up = give_up
        self._renewing: asyncio.Task[None] | None = None

    async def must_find(self) -> _Cached:
        try:
            entry = (await self._store.read([self.secret])).get(self.secret)
        except StoreAwayError as error:
            raise RetryLaterError(Failure(FailureCode.SERVER, str(error), status=503)) from None
        if entry and (cached := self._if_fresh(entry.content)):
            return cached
        raise not_cached(
            "No answer to this request is cached. Send it once with `x-weir-cache-ttl`, and "
            "without `Cache-Control: only-if-cached`."
        )

    async def find_or_claim(self) -> _Cached | None:
        """Waits while another worker asks. After None, `settle` must follow."""
        with suppress(StoreAwayError):
            while entry := await self._store.claim(self.secret, expiring_in(LEASE_S, _PENDING)):
                if entry.content != _PENDING or now() > self._give_up:
                    return self._if_fresh(entry.content)
                await asyncio.sleep(POLL_S)
            self._renewing = asyncio.create_task(self._renew())
        return None

    async def settle(self, cached: _Cached | None) -> None:
        if self._renewing:
            self._renewing.cancel()
        elif cached is None:
            return
        entry = expiring_in(self._policy.ttl_s, msgspec.msgpack.encode(cached)) if cached else None
        with suppress(StoreAwayError):
            await self._store.write({self.secret: entry})

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(RENEW_S)
            with suppress(StoreAwayError):
                await self._store.write({self.secret: expiring_in(LEASE_S, _PENDING)})

    def is_fresh(self, cached: _Cached) -> bool:
        """Another request may accept an older answer than this one does."""
        return not self._policy.ttl_s or time.time() - cached.made_at <= self._policy.ttl_s

    def _if_fresh(self, content: bytes) -> _Cached | None:
        if content == _PENDING:
            return None
        cached = msgspec.msgpack.decode(content, type=_Cached)
        return cached if self.is_fresh(cached) else None


def not_cached(message: str) -> LlmError:
    """HTTP makes it a 504, but no provider has timed out, and no alert should say so."""
    return LlmError(Failure(FailureCode.INVALID_REQUEST, message, status=504))


def _secret_of(call: Call[Any, Any]) -> str:
    """The order of keys counts, since a model writes a schema's properties in their order."""
    targets = [(one.name, one.route.adapter_name, _settings_of(one)) for one in call.targets]
    request = msgspec.json.encode([call.api, call.choices, targets, call.options])
    return secret_for("cache", call.caller.name, hashlib.sha256(request).hexdigest())


def _settings_of(target: Target) -> str:
    """As text, since a plugin's settings need not be JSON."""
    route = target.route.adapter.settings
    model = route.model(target.model) or ModelSettings(id=target.model)
    return repr([one.model_dump(exclude=_NOT_IN_KEY) for one in (route, model)])
