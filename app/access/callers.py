"""Who a secret belongs to."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Final

from pydantic import SecretStr

from app.access.refusal import RefusalError
from app.store.database import Database
from app.store.keys import Key, count_key_changes, digest_of, is_made_by_weir, read_keys


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    is_admin: bool = False
    key: Key | None = None

    def may_use(self, name: str) -> bool:
        """`name` is an alias, or `provider/model`."""
        if self.key is None or not self.key.models:
            return True
        # Only * and ? are wild: brackets occur in the names of models.
        return any(fnmatchcase(name, pattern.replace("[", "[[]")) for pattern in self.key.models)


# No created key's name starts with a parenthesis.
_ADMIN: Final = Caller("(admin)", is_admin=True)
_ANONYMOUS: Final = Caller("(anonymous)", is_admin=True)


class Keyring:
    """Every key, in memory, so that no request waits for the database to be recognised."""

    def __init__(self, admin_key: SecretStr | None) -> None:
        secret = admin_key.get_secret_value().strip() if admin_key else None
        self._admin = {} if secret is None else {digest_of(secret): _ADMIN}
        self._callers = self._admin
        self._changes = 0

    @property
    def requires_key(self) -> bool:
        """Revoked keys count too: revoking the last one must not open the door."""
        return bool(self._callers)

    def may_be_new(self, secret: str) -> bool:
        return digest_of(secret) not in self._callers and is_made_by_weir(secret)

    def identify(self, secret: str | None) -> Caller:
        if not self.requires_key:
            return _ANONYMOUS
        if not secret:
            message = "This gateway needs a key. Send it as `Authorization: Bearer KEY`."
            raise RefusalError("invalid_api_key", message)
        caller = self._callers.get(digest_of(secret))
        if caller is None or (caller.key and caller.key.revoked_at_us):
            message = (
                f"This key {'was revoked' if caller else 'is not known'}. Use one from "
                "`weir keys create`, or WEIR_API_KEY. A provider's own key does not work here."
            )
            raise RefusalError("invalid_api_key", message)
        return caller

    def refresh(self, database: Database) -> None:
        """Blocks."""
        changes = count_key_changes(database)
        if changes != self._changes:
            created = {key.secret_sha256: Caller(key.name, key=key) for key in read_keys(database)}
            self._callers, self._changes = created | self._admin, changes
