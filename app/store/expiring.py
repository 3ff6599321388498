"""Bytes that expire, each sealed under a secret that the caller must present to get it back.

A secret is made of the client key's name and of what only the client has, such as an id that
Weir gave it. The database gets neither the secret nor the content.

There are two ways in. `load` and `save` are for entries that never change, and that a call can do
without: they have a cache in memory, which is all there is while the database is away. The other
methods always ask the database, and raise `StoreAwayError` if it does not answer.
"""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Final, TypeAlias, TypeVar

from cachetools import LRUCache

from app.call.refusal import RefusalError
from app.store import entries
from app.store.database import Database
from app.store.entries import BYTES_PER_ROW, Entry
from app.store.tables import DAY_US, SECOND_US, now_us
from app.store.threads import PATIENCE_S, DatabaseThread

T = TypeVar("T")
Changes: TypeAlias = Mapping[str, Entry | None]
"""By secret. None deletes."""

_CACHE_BYTES: Final = 8 * 2**20
# Its secret, and its place in the three tables of the cache.
_BYTES_PER_ITEM: Final = 700
_MISS_US: Final = 30 * SECOND_US
_LONGEST_TTL_US: Final = 36_500 * DAY_US
_SLOW_DISK_BYTES_PER_S: Final = 4 * 2**20


class StoreAwayError(RefusalError):
    def __init__(self) -> None:
        message = "This request needs the gateway's database, which is away. Try again."
        super().__init__("unavailable", message, 1)


def secret_for(kind: str, key_name: str, *presented: object) -> str:
    """With the client key's name in it, no entry can cross keys."""
    return repr((kind, key_name, *presented))


def expiring_in(ttl_s: float, content: bytes) -> Entry:
    return Entry(_expiry_us(ttl_s), content)


@dataclass(slots=True)
class _Item:
    expires_at_us: int
    content: bytes | None
    """None remembers that the database had nothing."""
    is_only_here: bool = False
    """It has not reached the database."""

    @property
    def size(self) -> int:
        return _BYTES_PER_ITEM + len(self.content or b"")


@dataclass(eq=False)
class _Write:
    changes: Changes
    is_done: bool = False


class ExpiringStore:
    def __init__(self, database: Database, thread: DatabaseThread) -> None:
        self._database = database
        self._thread = thread
        self._cache = LRUCache[str, _Item](_CACHE_BYTES, getsizeof=lambda item: item.size)
        self._waiting: deque[_Write] = deque()
        self._waiting_bytes = 0
        self.written_bytes = 0

    @property
    def is_away(self) -> bool:
        return not self._thread.health.ok

    def was_away_within(self, seconds: float) -> bool:
        return now_us() - self._thread.health.back_since_us < seconds * SECOND_US

    async def load(self, secrets: Sequence[str]) -> Mapping[str, bytes]:
        """The entries that exist and have not expired, by their secrets."""
        now = now_us()
        items = {secret: self._cached(secret, now) for secret in secrets}
        if unknown := [secret for secret, item in items.items() if item is None]:
            with suppress(StoreAwayError):
                found, miss = await self.read(unknown), (now + _MISS_US, None)
                for secret in unknown:
                    # A save may have come in meanwhile.
                    latest = self._cached(secret, now) or _Item(*found.get(secret, miss))
                    items[secret] = latest
                    self._remember(secret, latest)
        return {key: one.content for key, one in items.items() if one and one.content is not None}

    async def load_current(self, secrets: Sequence[str]) -> Mapping[str, bytes]:
        """Like `load`, for entries that another process may delete. It asks the database first."""
        try:
            found = await self.read(secrets)
        except StoreAwayError:
            return await self.load(secrets)
        contents, now = {}, now_us()
        for secret in secrets:
            if entry := found.get(secret):
                contents[secret] = entry.content
                self._remember(secret, _Item(*entry))
            elif (item := self._cached(secret, now)) and item.is_only_here and item.content:
                contents[secret] = item.content
            else:
                self._cache.pop(secret, None)
        return contents

    async def save(self, contents: Mapping[str, bytes], ttl_s: float) -> None:
        """Returns once other processes can load them, or the database is known to be away."""
        if contents and ttl_s > 0:
            with suppress(StoreAwayError):
                await self.write(self.remember(contents, ttl_s))

    def remember(self, contents: Mapping[str, bytes], ttl_s: float) -> dict[str, Entry]:
        """The first half of `save`. Until the entries are written, only this process has them."""
        saved = {secret: expiring_in(ttl_s, content) for secret, content in contents.items()}
        for secret, entry in saved.items():
            self._remember(secret, _Item(*entry, is_only_here=True))
        return saved

    async def read(self, secrets: Sequence[str]) -> dict[str, Entry]:
        """Up to 250 entries are read as they were at one moment."""
        return await self._run(partial(entries.find, self._database, secrets))

    async def write(self, changes: Changes) -> None:
        """All or none. Writes take effect in the order that they began."""
        write = _Write(changes)
        size = sum([len(entry.content) + BYTES_PER_ROW for entry in changes.values() if entry])
        self._waiting.append(write)
        self._waiting_bytes += size
        try:
            await self._run(self._write_all)
        finally:
            self._waiting_bytes -= size
            if not write.is_done:
                with suppress(ValueError):
                    self._waiting.remove(write)
        if not write.is_done:
            raise StoreAwayError
        self.written_bytes += size
        for secret in changes:
            if item := self._cache.get(secret):
                item.is_only_here = False

    async def delete(self, secrets: Iterable[str]) -> None:
        changes = dict.fromkeys(secrets)
        for secret in changes:
            self._cache.pop(secret, None)
        await self.write(changes)

    async def claim(self, secret: str, entry: Entry) -> Entry | None:
        """Writes the entry unless there is one, which is then returned. Of many, one succeeds."""
        return await self._run(partial(entries.claim, self._database, secret, entry))

    async def renew(self, secrets: Sequence[str], ttl_s: float) -> None:
        """The entries then count as new, also when the oldest are evicted."""
        await self._run(partial(entries.renew, self._database, secrets, _expiry_us(ttl_s)))

    async def _run(self, job: Callable[[], T]) -> T:
        health = self._thread.health
        if health.ok:
            patience_s = PATIENCE_S + self._waiting_bytes / _SLOW_DISK_BYTES_PER_S
            try:
                return await self._thread.run(job, patience_s)
            except Exception as error:
                health.fail(error)
        raise StoreAwayError

    def _cached(self, secret: str, now: int) -> _Item | None:
        item = self._cache.get(secret)
        return item if item and item.expires_at_us > now else None

    def _remember(self, secret: str, item: _Item) -> None:
        self._cache.pop(secret, None)
        if item.size <= _CACHE_BYTES // 4:
            self._cache[secret] = item

    def _write_all(self) -> None:
        """Does every write that is waiting, so that under load they share a commit."""
        writes: list[_Write] = []
        with suppress(IndexError):
            for _ in range(len(self._waiting)):
                writes.append(self._waiting.popleft())
        if changes := {secret: new for one in writes for secret, new in one.changes.items()}:
            entries.change(self._database, changes)
        for write in writes:
            write.is_done = True


def _expiry_us(ttl_s: float) -> int:
    return now_us() + int(min(ttl_s * SECOND_US, _LONGEST_TTL_US))
