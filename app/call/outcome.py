"""How a call ended."""

from typing import Generic, TypeAlias

from msgspec import Struct

from adapters import Failure
from app.call.operations import Result
from app.call.records import CallRecord


class Answered(Struct, Generic[Result], frozen=True):
    result: Result
    record: CallRecord


class Failed(Struct, frozen=True):
    failure: Failure
    record: CallRecord
    client_may_retry: bool = False
    """The provider named a wait that is too long for Weir, so the client gets it."""


Outcome: TypeAlias = Answered[Result] | Failed
