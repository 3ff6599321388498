"""Keys, limits, the ledger and replay state, as one worker sees them."""

import hmac
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from app.access.refusal import RefusalError
from app.config.schema import Config
from app.config.settings import Settings
from app.dispatch.call import Call
from app.dispatch.replay_store import ReplayStore


@dataclass(frozen=True)
class Caller:
    name: str
    is_admin: bool

    def may_use(self, name: str) -> bool:
        return True


class _Memory:
    def __init__(self) -> None:
        self._entries: dict[str, bytes] = {}

    async def load(self, keys: Sequence[str]) -> Mapping[str, bytes]:
        return {key: self._entries[key] for key in keys if key in self._entries}

    async def save(self, entries: Mapping[str, bytes], ttl_s: float) -> None:
        self._entries.update(entries)


def prepare_database(settings: Settings) -> bool:
    return False


class Accounts:
    def __init__(self, settings: Settings, config: Callable[[], Config]) -> None:
        self._admin_key = settings.api_key
        self.replay: ReplayStore = _Memory()
        self.database_ok = True

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        pass

    @property
    def requires_key(self) -> bool:
        return self._admin_key is not None

    def identify(self, secret: str | None) -> Caller:
        if self._admin_key is None:
            return Caller("(anonymous)", True)
        expected = self._admin_key.get_secret_value().encode()
        if secret and hmac.compare_digest(secret.encode(), expected):
            return Caller("(admin)", True)
        raise RefusalError("invalid_api_key", "The API key is missing or not valid.")

    async def admit(self, caller: Caller, call: Call) -> None:
        pass
