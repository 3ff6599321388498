"""Runs libcurl's transfers on the event loop, and keeps their connections for the next ones.

pycurl's `AsyncCurlMulti` does the same, but cannot say when a read is over. libcurl reports each
HTTP chunk by itself, and all that one read gave should be decoded, and written, in one go.
"""

import asyncio
import math
import select
from collections.abc import Callable
from contextvars import Context
from typing import Final, Protocol, cast

import pycurl

from adapters.http.head import Head

# Shorter than providers keep an idle connection, so that it is rarely they who close first.
IDLE_S: Final = 15
_MAX_CONNECTIONS_KEPT: Final = 4096
# Each keeps over 20 KB of buffers, and a new one takes only microseconds.
_MAX_SPARE_HANDLES: Final = 32
_POLL_S: Final = 0.01
_TEND_S: Final = 0.5


class Handle(pycurl.Curl):
    def __init__(self) -> None:
        self.head: Head | None = None
        """That of its last request, which the next need not set again."""


class Listener(Protocol):
    def on_read(self) -> None:
        """libcurl has returned, so it may be called again."""

    def on_end(self, code: int, message: str) -> None:
        """The transfer has left the pool. `code` is libcurl's, and 0 for a whole response."""


class Pool:
    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.have_read: list[Listener] = []
        """A transfer adds itself when libcurl hands it bytes."""
        self._listeners: dict[Handle, Listener] = {}
        self._spare: list[Handle] = []
        self._watched: dict[int, int] = {}
        self._wanted: dict[int, int] = {}
        """Changes to `_watched`. They wait until what was read has been sent on."""
        self._context = Context()
        self._timer: asyncio.Handle | None = None
        self._timer_at = math.inf
        self._tend_timer: asyncio.Handle | None = None
        self._poll_timer: asyncio.TimerHandle | None = None
        self._last_used = 0.0
        self._multi = self._new_multi()

    def spare_handle(self) -> Handle | None:
        return self._spare.pop() if self._spare else None

    def add(self, handle: Handle, listener: Listener) -> None:
        self._multi.add_handle(handle)
        self._listeners[handle] = listener
        self._last_used = self.loop.time()
        if self._tend_timer is None:
            self._tend_timer = self._later(_TEND_S, self._tend)

    def resume(self, handle: Handle) -> None:
        try:
            handle.pause(pycurl.PAUSE_CONT)
        except pycurl.error as error:
            self.remove(handle, *error.args)
        self._act(pycurl.SOCKET_TIMEOUT, 0)

    def remove(self, handle: Handle, code: int, message: str) -> None:
        """If the response is not whole, its connection is closed."""
        listener = self._listeners.pop(handle)
        self._multi.remove_handle(handle)
        self._last_used = self.loop.time()
        listener.on_end(code, message)
        if len(self._spare) < _MAX_SPARE_HANDLES:
            self._spare.append(handle)
        self._watch_as_wanted()

    def close(self) -> None:
        for handle in list(self._listeners):
            self.remove(handle, pycurl.E_RECV_ERROR, "the runtime was closed")
        self._multi.close()
        self._spare.clear()
        self._wanted.clear()
        for socket in list(self._watched):
            self._watch(socket, pycurl.POLL_NONE)
        for timer in (self._timer, self._tend_timer):
            if timer:
                timer.cancel()
        self._timer = self._tend_timer = None
        self._timer_at = math.inf

    def _new_multi(self) -> pycurl.CurlMulti:
        multi = pycurl.CurlMulti()
        multi.setopt(pycurl.M_SOCKETFUNCTION, self._on_socket)
        multi.setopt(pycurl.M_TIMERFUNCTION, self._set_timer)
        multi.setopt(pycurl.M_MAXCONNECTS, _MAX_CONNECTIONS_KEPT)
        return multi

    def _act(self, socket: int, event: int) -> None:
        _, running = self._multi.socket_action(socket, event)
        have_read = self.have_read
        while have_read:
            have_read.pop().on_read()
        if running != len(self._listeners):
            self._remove_ended()
        if self._wanted:
            self._watch_as_wanted()

    def _remove_ended(self) -> None:
        _, whole, broken = self._multi.info_read()
        for handle in whole:
            self.remove(cast(Handle, handle), pycurl.E_OK, "")
        for handle, code, message in broken:
            self.remove(cast(Handle, handle), code, message)

    def _on_socket(self, wanted: int, socket: int, *_: object) -> None:
        if wanted == pycurl.POLL_REMOVE:
            # At once, since libcurl may close it next.
            self._wanted.pop(socket, None)
            self._watch(socket, pycurl.POLL_NONE)
        else:
            self._wanted[socket] = wanted

    def _watch_as_wanted(self) -> None:
        while self._wanted:
            self._watch(*self._wanted.popitem())

    def _watch(self, socket: int, wanted: int) -> None:
        changed = wanted ^ self._watched.pop(socket, pycurl.POLL_NONE)
        if wanted:
            self._watched[socket] = wanted
        added, removed = changed & wanted, changed & ~wanted
        try:
            if added & pycurl.POLL_IN:
                self.loop.add_reader(socket, self._act, socket, pycurl.CSELECT_IN)
            if added & pycurl.POLL_OUT:
                self.loop.add_writer(socket, self._act, socket, pycurl.CSELECT_OUT)
            if removed & pycurl.POLL_IN:
                self.loop.remove_reader(socket)
            if removed & pycurl.POLL_OUT:
                self.loop.remove_writer(socket)
        except NotImplementedError:
            self._poll_timer = self._poll_timer or self.loop.call_later(_POLL_S, self._poll)

    def _poll(self) -> None:
        """Windows' default loop cannot watch sockets."""
        self._poll_timer = self.loop.call_later(_POLL_S, self._poll) if self._watched else None
        for socket in list(self._watched):
            self._act(socket, 0)

    def _set_timer(self, wait_ms: int) -> None:
        """A timer that is due sooner is left, since libcurl then says again what it wants."""
        at = self.loop.time() + wait_ms / 1000
        if wait_ms >= 0 and at < self._timer_at:
            if self._timer:
                self._timer.cancel()
            self._timer, self._timer_at = self._later(wait_ms / 1000, self._on_timer), at

    def _on_timer(self) -> None:
        self._timer, self._timer_at = None, math.inf
        self._act(pycurl.SOCKET_TIMEOUT, 0)

    def _later(self, wait_s: float, callback: Callable[[], None]) -> asyncio.Handle:
        """Without the context of the call that happens to run, which it would keep in memory."""
        return self.loop.call_later(wait_s, callback, context=self._context)

    def _tend(self) -> None:
        """libcurl closes old connections only when it is asked for a new one."""
        if self._listeners or self.loop.time() - self._last_used < IDLE_S:
            wait_s = _POLL_S if self._watch_reset_sockets() else _TEND_S
            self._tend_timer = self._later(wait_s, self._tend)
        else:
            self.close()
            self._multi = self._new_multi()

    def _watch_reset_sockets(self) -> bool:
        """uvloop reports a reset once, and libcurl may read only what came before it."""
        if not hasattr(select, "poll"):
            return False
        sockets = select.poll()
        for socket in self._watched:
            sockets.register(socket, select.POLLERR)
        reset = sockets.poll(0)
        for socket, _ in reset:
            wanted = self._watched[socket]
            self._watch(socket, pycurl.POLL_NONE)
            self._watch(socket, wanted)
        return bool(reset)
