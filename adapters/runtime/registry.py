"""Which adapter serves which route. Every change is all or nothing."""

import logging
from collections.abc import Callable, Iterable, Mapping
from typing import Generic, TypeVar

from adapters.contract.adapter import LlmAdapter
from adapters.contract.failures import FailureCode, LlmError

logger = logging.getLogger("weir")

T = TypeVar("T")


class Hooks(Generic[T]):
    """Functions in the order of their adding. The same one can be added twice."""

    def __init__(self) -> None:
        self._hooks: dict[object, T] = {}

    def add(self, hook: T) -> Callable[[], None]:
        ticket = object()
        self._hooks[ticket] = hook

        def remove() -> None:
            self._hooks.pop(ticket, None)

        return remove

    def all(self) -> list[T]:
        return list(self._hooks.values())


class Registry:
    def __init__(self) -> None:
        self._owners: dict[Registration, dict[str, LlmAdapter]] = {}
        self._adapters: dict[str, LlmAdapter] = {}
        self._listeners: Hooks[Callable[[], None]] = Hooks()

    @property
    def providers(self) -> list[str]:
        return list(self._adapters)

    def adapter(self, provider: str) -> LlmAdapter:
        if provider not in self._adapters:
            known = ", ".join(self._adapters) or "none"
            message = f"There is no route {provider!r}. The routes are: {known}."
            raise LlmError.of(FailureCode.NO_ADAPTER, message, "model")
        return self._adapters[provider]

    def register_adapter(self, providers: Iterable[str], adapter: LlmAdapter) -> "Registration":
        routes = _routes_to(providers, adapter)
        if not routes:
            raise LlmError.of(FailureCode.INVALID_ADAPTER, "An adapter needs at least one route.")
        registration = Registration(self._assign, adapter)
        self._assign(registration, routes)
        return registration

    def register_routes(self, routes: Mapping[str, LlmAdapter]) -> "Registration":
        """Registers several adapters under one handle, so that they can be replaced together."""
        registration = Registration(self._assign, None)
        self._assign(registration, dict(routes))
        return registration

    def on_change(self, listener: Callable[[], None]) -> Callable[[], None]:
        """Calls `listener` after each change, until the returned function is called."""
        return self._listeners.add(listener)

    def _assign(self, owner: "Registration", routes: dict[str, LlmAdapter]) -> None:
        owned = self._owners.get(owner, {})
        for name, adapter in routes.items():
            if not name or not isinstance(adapter, LlmAdapter):
                message = f"Route {name!r} needs a name and an instance of LlmAdapter."
                raise LlmError.of(FailureCode.INVALID_ADAPTER, message)
            if name in self._adapters and name not in owned:
                raise _duplicate(name)
        others = {name: kept for name, kept in self._adapters.items() if name not in owned}
        self._adapters = others | routes
        self._owners.pop(owner, None)
        if routes:
            self._owners[owner] = routes
        self._notify()

    def _notify(self) -> None:
        for listener in self._listeners.all():
            try:
                listener()
            except Exception:
                # The change has been made, and the other listeners must still hear of it.
                logger.exception("A registry listener failed.")


class Registration:
    """A handle on registered routes. Calls in flight keep the adapter that they began with."""

    def __init__(
        self,
        assign: Callable[["Registration", dict[str, LlmAdapter]], None],
        adapter: LlmAdapter | None,
    ) -> None:
        self._assign = assign
        self._adapter = adapter
        self._disposed = False

    def replace(self, providers: Iterable[str] | Mapping[str, LlmAdapter]) -> None:
        """Swaps this handle's routes in one step. A mapping names each route's adapter."""
        if self._disposed:
            message = "This registration was disposed. Register the adapter again."
            raise LlmError.of(FailureCode.REGISTRATION_DISPOSED, message)
        if isinstance(providers, Mapping):
            self._assign(self, dict(providers))
        elif self._adapter:
            self._assign(self, _routes_to(providers, self._adapter))
        else:
            message = "This handle holds several adapters. Pass a mapping of route to adapter."
            raise LlmError.of(FailureCode.INVALID_ADAPTER, message)

    def dispose(self) -> None:
        if not self._disposed:
            self._disposed = True
            self._assign(self, {})


def _routes_to(providers: Iterable[str], adapter: LlmAdapter) -> dict[str, LlmAdapter]:
    routes: dict[str, LlmAdapter] = {}
    for name in [providers] if isinstance(providers, str) else providers:
        if name in routes:
            raise _duplicate(name)
        routes[name] = adapter
    return routes


def _duplicate(name: str) -> LlmError:
    message = f"Route {name!r} already has an adapter. Dispose of it or choose another name."
    return LlmError.of(FailureCode.DUPLICATE_ADAPTER, message)
