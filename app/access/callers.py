"""Who a secret belongs to."""

import logging
import math
from typing import Final, NamedTuple

from pydantic import SecretStr

from app.call.caller import Caller
from app.call.refusal import RefusalError
from app.call.routing import Destination
from app.store.database import Database
from app.store.keys import (
    Account,
    Key,
    Team,
    Version,
    digest_of,
    read_keys,
    read_teams,
    read_version,
)
from app.store.tables import now_us
from app.store.text import time_text

logger = logging.getLogger("weir")

# No created key's name starts with a parenthesis.
_ADMIN: Final = Caller("(admin)", role="admin")
ANONYMOUS: Final = Caller("(anonymous)")


class StoppedKeyError(RefusalError):
    """The key is known, but it no longer works."""

    def __init__(self, caller: Caller, message: str) -> None:
        super().__init__("invalid_api_key", message)
        self.caller = caller


class Holder(NamedTuple):
    caller: Caller
    key: Key
    team: Team | None
    limited: tuple[Account, ...]
    """Those of the two that have a budget or a rate."""


class _Secret(NamedTuple):
    caller: Caller
    expires_at_us: float = math.inf
    """For the secret from before a rotation."""


class Keyring:
    """Every key, in memory, so that no request waits for the database to be recognised."""

    def __init__(self, admin_key: SecretStr | None) -> None:
        secret = admin_key.get_secret_value().strip() if admin_key else None
        self._admin = {} if secret is None else {digest_of(secret): _Secret(_ADMIN)}
        self._secrets = self._admin
        self.holders: dict[str, Holder] = {}
        """By the key's name. The admin key and a caller without a key have none."""
        self.accounts: dict[str, Account] = {}
        """By their ids."""
        self._version = Version()
        self._has_had_keys = False

    @property
    def requires_key(self) -> bool:
        """Neither revoking the last key nor losing the database opens the door."""
        return self._has_had_keys or bool(self._admin)

    @property
    def has_admin_key(self) -> bool:
        admins = [holder.key for holder in self.holders.values() if holder.key.role == "admin"]
        return bool(self._admin) or any(key.state(now_us()) == "active" for key in admins)

    def recognise(self, secret: str) -> Caller | None:
        known = self._secrets.get(digest_of(secret))
        if known is None:
            return None
        self._active_holder(known.caller.name)
        if known.expires_at_us <= now_us():
            message = "This secret has expired, since its key was rotated. Use the new one."
            raise StoppedKeyError(known.caller, message)
        return known.caller

    def admit(self, caller: Caller, destination: Destination) -> tuple[Account, ...]:
        """The accounts that limit the call. A key can be revoked while its request uploads."""
        holder = self._active_holder(caller.name)
        if holder is None:
            return ()
        if not holder.caller.may_reach(destination):
            raise RefusalError("permission_denied", _not_allowed(holder, destination.name))
        if holder.caller.team != caller.team:
            # It would count against one team's limits, and be booked with the other.
            message = "This key changed its team while the request was sent. Try again."
            raise RefusalError("unavailable", message, 1)
        return holder.limited

    def refresh(self, database: Database) -> None:
        """Blocks."""
        version = read_version(database)
        if version != self._version:
            with database.read() as connection:
                self._take(read_keys(connection), read_teams(connection))
            self._version = version
        if version.keys:
            self._has_had_keys = True
            database.mark_keys_required()
        elif not self._has_had_keys and database.keys_marker.exists():
            self._has_had_keys = True
            logger.error(
                "This gateway had client keys, but the database %s has none. Restore it, check "
                "WEIR_DATABASE_URL, or create new keys. "
                "To run without keys, stop Weir and delete %s.",
                *(database.name, database.keys_marker),
            )

    def _take(self, keys: dict[str, Key], teams: dict[str, Team]) -> None:
        holders = {name: _holder(key, teams.get(key.team or "")) for name, key in keys.items()}
        secrets = {}
        for caller, key, *_ in holders.values():
            secrets[key.secret_sha256] = _Secret(caller)
            if key.old_secret_sha256:
                secrets[key.old_secret_sha256] = _Secret(caller, key.old_secret_expires_at_us or 0)
        self.accounts = {account.id: account for account in (*keys.values(), *teams.values())}
        self.holders, self._secrets = holders, secrets | self._admin

    def _active_holder(self, name: str) -> Holder | None:
        holder = self.holders.get(name)
        if holder is None or (state := holder.key.state(now_us())) == "active":
            return holder
        if state == "revoked":
            raise StoppedKeyError(holder.caller, _unusable("was revoked"))
        message = f"This key expired at {time_text(holder.key.expires_at_us)}."
        raise StoppedKeyError(holder.caller, f"{message} Ask the gateway's operator to extend it.")


def stranger_refusal(secret: str | None) -> RefusalError:
    if secret:
        return RefusalError("invalid_api_key", _unusable("is not known"))
    message = "This gateway needs a key. Send it as `Authorization: Bearer KEY`."
    return RefusalError("invalid_api_key", message)


def _holder(key: Key, team: Team | None) -> Holder:
    limited = tuple(one for one in (key, team) if one and one.is_limited)
    caller = Caller(
        key.name,
        role=key.role,
        models=tuple(key.models),
        priority=key.priority,
        team=key.team,
        team_models=tuple(team.models) if team else (),
        labels=tuple(key.labels.items()),
        has_budget=any(one.budget_nanos is not None for one in limited),
    )
    return Holder(caller, key, team, limited)


def _not_allowed(holder: Holder, name: str) -> str:
    if holder.key.role == "viewer":
        return "This key has the role `viewer`, which calls no model. Use a client's key."
    message = f"This key may not use {name[:200]!r}."
    if holder.key.models:
        message += f" It may use: {', '.join(holder.key.models)}."
    if holder.team and holder.team.models:
        message += f" Its team may use: {', '.join(holder.team.models)}."
    return message


def _unusable(reason: str) -> str:
    return (
        f"This key {reason}. Use one from `weir keys create`, or WEIR_API_KEY. "
        "A provider's own key does not work here."
    )
