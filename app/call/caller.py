from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal, TypeAlias

from app.call.attribution import Labels
from app.call.routing import Destination

Priority: TypeAlias = Literal["normal", "low"]
"""In a queue, low yields to normal."""
Role: TypeAlias = Literal["client", "viewer", "admin"]


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    """The name of the client key. The ledger knows the caller by it."""
    role: Role = "client"
    is_local: bool = False
    """It is on this machine, and no key exists yet."""
    models: tuple[str, ...] = ()
    """Patterns. Without any, every model is allowed."""
    priority: Priority = "normal"
    """A call can ask for less, but not for more."""
    team: str | None = None
    team_models: tuple[str, ...] = ()
    labels: Labels = ()
    has_budget: bool = False
    """Its key or its team has one."""

    @property
    def may_read_admin(self) -> bool:
        return self.role != "client" or self.is_local

    def may_reach(self, destination: Destination) -> bool:
        for allowed in (self.models, self.team_models):
            if allowed and not _reaches(allowed, destination):
                return False
        return self.role != "viewer"

    def may_use(self, name: str) -> bool:
        """`name` is an alias, or `provider/model`."""
        return _fits(self.models, name) and _fits(self.team_models, name) and self.role != "viewer"


def _reaches(allowed: tuple[str, ...], destination: Destination) -> bool:
    """Any name that fits an alias's pattern reaches its targets, so such a name proves nothing.

    The key must then have that very name, or a pattern that covers the alias's.
    """
    name, pattern = destination.name, destination.pattern
    if (
        pattern is None
        or destination.keeps_name
        or (name in allowed and not {"*", "?"} & set(name))
    ):
        return _fits(allowed, name)
    return _fits(allowed, name) and _fits(allowed, pattern)


def _fits(allowed: tuple[str, ...], name: str) -> bool:
    # Only * and ? are wild: brackets occur in the names of models.
    return not allowed or any(fnmatchcase(name, one.replace("[", "[[]")) for one in allowed)
