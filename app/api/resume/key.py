"""The header `Idempotency-Key`, and the request that it stands for."""

import hashlib
from collections.abc import Mapping
from typing import Final, NamedTuple

import msgspec

from adapters import JsonObject
from adapters.toolkit import invalid_request
from app.call.refusal import RefusalError
from app.kept.entries import Head
from app.store.expiring import secret_for

KEY_HEADER: Final = "idempotency-key"
_MAX_CHARS: Final = 255
# These decide what is asked, as the body does.
_DECIDING_HEADERS: Final = ("x-weir-model", "x-weir-provider", "anthropic-beta", "x-weir-events")


class IdempotencyKey(NamedTuple):
    secret: str
    fingerprint: str

    @classmethod
    def of(
        cls, key_name: str, path: str, headers: Mapping[str, str], body: JsonObject
    ) -> "IdempotencyKey":
        key = headers[KEY_HEADER].strip()
        if not 0 < len(key) <= _MAX_CHARS:
            message = f"The header `Idempotency-Key` must have 1 to {_MAX_CHARS} characters."
            raise invalid_request(f"{message} Use a new UUID for each call.", KEY_HEADER)
        request = [path.removeprefix("/v1"), *map(headers.get, _DECIDING_HEADERS), body]
        fingerprint = hashlib.sha256(msgspec.json.encode(request, order="sorted")).hexdigest()
        return cls(secret_for("idempotency", key_name, key), fingerprint)

    def check(self, holder: Head) -> None:
        if holder.fingerprint != self.fingerprint:
            message = (
                "This `Idempotency-Key` was used for another request. Send that request again "
                "unchanged, or use a new key."
            )
            raise RefusalError("idempotency_key_reused", message)
