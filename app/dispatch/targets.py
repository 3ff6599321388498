"""What a worker has learnt of each target from the calls so far."""

from dataclasses import dataclass, field
from functools import partial
from typing import Final

from adapters import Repair
from app.call.call import now
from app.config.routes import RouteTable, Target
from app.dispatch.circuit import Circuit
from app.dispatch.pacing.pacer import Pacer
from app.dispatch.pacing.queue import RouteQueue
from app.dispatch.pacing.routes import RouteQueues
from app.meter.metrics import Metrics
from app.meter.series import Series

# Clients choose the names of these, and so how many there are.
_MOST_UNLISTED: Final = 1000
# A server may be upgraded, and then take what it once rejected.
_REPAIRS_LAST_S: Final = 3600


@dataclass(slots=True, eq=False)
class TargetState:
    series: Series
    circuit: Circuit
    queue: RouteQueue
    """Its route's."""
    pacer: Pacer = field(default_factory=Pacer)
    _repairs: tuple[Repair, ...] = ()
    _repairs_expire: float = 0

    @property
    def repairs(self) -> tuple[Repair, ...]:
        """What the target has shown that its requests need."""
        return self._repairs if self._repairs and now() < self._repairs_expire else ()

    def remember(self, repairs: tuple[Repair, ...]) -> None:
        """Takes the repairs of a request that was answered. Only the last has shown its worth."""
        known, last = self.repairs, repairs[-1]
        if last.lasting and last not in known:
            self._repairs, self._repairs_expire = (*known, last), now() + _REPAIRS_LAST_S

    def forget(self) -> None:
        self.circuit.close()
        self.pacer.forget()
        self._repairs = ()


class TargetStates:
    def __init__(self, metrics: Metrics) -> None:
        self.queues = RouteQueues()
        self._metrics = metrics
        self._listed: dict[tuple[str, str], TargetState] = {}
        self._unlisted: dict[tuple[str, str], TargetState] = {}

    def of(self, target: Target, table: RouteTable) -> TargetState:
        name = (target.route.name, target.model)
        state = self._listed.get(name) or self._unlisted.get(name)
        if state is None:
            series = self._metrics.series(target, table)
            circuit = Circuit(partial(self._show_circuits, series))
            state = TargetState(series, circuit, self.queues.of(target.route.name))
            (self._listed if table.lists(target) else self._unlisted)[name] = state
            if len(self._unlisted) > _MOST_UNLISTED:
                self._unlisted.pop(next(iter(self._unlisted))).forget()
        return state

    def open_models(self, route: str) -> list[str]:
        states = (self._listed | self._unlisted).items()
        return [name[1] for name, state in states if name[0] == route and state.circuit.is_open]

    def forget_all(self) -> None:
        for state in (self._listed | self._unlisted).values():
            state.forget()

    def _show_circuits(self, series: Series) -> None:
        """Unlisted models can share a series."""
        states = (self._listed | self._unlisted).values()
        series.show_circuit(any(one.series is series and one.circuit.is_open for one in states))
