"""What a client asks for. Nothing changes it: a stage that needs another call makes a copy."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, Literal, Self, TypeAlias

from msgspec import Struct, field
from msgspec.structs import replace

from adapters import CallOptions
from adapters.toolkit import is_large_request, offload
from app.call import routing
from app.call.attribution import NOBODY, Attribution
from app.call.caller import Caller, Priority
from app.call.operations import Choices, Operation, Options, Result
from app.config.routes import RouteTable, Target
from app.config.schema import Continuation, Hold

ApiName: TypeAlias = Literal[
    "chat",
    "stream",
    "responses",
    "messages",
    "google",
    "completions",
    "embeddings",
    "rerank",
    "moderations",
    "images",
    "audio",
]


def now() -> float:
    """The event loop's clock, which a simulation can replace."""
    return asyncio.get_running_loop().time()


@dataclass(frozen=True, slots=True)
class CachePolicy:
    ttl_s: float
    """How long to keep the answer, and the greatest age of one to reuse. 0 is any age."""
    refreshes: bool = False
    only_if_cached: bool = False


class Call(
    Struct, Generic[Options, Result], frozen=True, eq=False, kw_only=True, dict=True, weakref=True
):
    id: str
    api: ApiName
    caller: Caller
    table: RouteTable
    """A reload does not reach a call that has begun."""
    operation: Operation[Options, Result]
    options: Options
    """With the client's own `model`, and its `provider` or an empty string."""
    route_options: Mapping[str, Options] = field(default_factory=dict)
    """What a route is sent in place of `options`, by the route's name."""
    choices: int = 1
    hold: Hold | None = None
    """None for an answer that is sent whole."""
    continuation: Continuation = "off"
    priority: Priority = "normal"
    cache: CachePolicy | None = None
    keeps_reasoning: bool = True
    may_store: bool = True
    """The request does not say `store: false`."""
    next_call_id: str | None = None
    """For an API without ids: the one that the answer's tool call will have when it comes back."""
    reports_attempts: bool = False
    traceparent: str | None = None
    attribution: Attribution = NOBODY
    known_estimate: int | None = None
    started_at: float = field(default_factory=time.time)
    """In seconds since the epoch."""

    @property
    def is_low_priority(self) -> bool:
        return "low" in (self.priority, self.caller.priority)

    @cached_property
    def destination(self) -> routing.Destination:
        """Raises `LlmError` if no route serves the model."""
        return routing.find(self.table, self.options.model, self.options.provider)

    @cached_property
    def targets(self) -> list[Target]:
        """Those of the destination that may answer, in the order to try them."""
        return routing.in_order(self.destination, self.operation, self.options)

    @cached_property
    def prompt_estimate(self) -> int:
        return self.known_estimate or self.operation.prompt_tokens(self.options)

    async def estimated(self) -> Self:
        """A large prompt is estimated now, in a thread. Any other only if a step asks."""
        if not is_large_request.get():
            return self
        estimate = await offload(self.operation.prompt_tokens, self.options)
        return replace(self, known_estimate=estimate)


Generation: TypeAlias = Call[CallOptions, Choices]
