"""Who sent a request."""

from collections.abc import Mapping

from fastapi import Request

from app.access import loopback
from app.call.caller import Caller
from app.gateway import Gateway


def gateway_of(request: Request) -> Gateway:
    gateway: Gateway = request.app.state["gateway"]
    return gateway


def secret_of(headers: Mapping[str, str]) -> str | None:
    scheme, _, bearer = headers.get("authorization", "").partition(" ")
    secret = bearer.strip() if scheme.lower() == "bearer" else None
    return secret or headers.get("x-api-key") or headers.get("x-goog-api-key")


async def caller_of(request: Request, headers: Mapping[str, str] | None = None) -> Caller:
    """Raises `RefusalError` for a stranger."""
    gateway, headers = gateway_of(request), headers or request.headers
    secret = secret_of(headers)
    if caller := gateway.accounts.recognise(secret):
        return caller
    await gateway.accounts.catch_up_with(secret)
    if not gateway.accounts.requires_key:
        peer = request.client.host if request.client else None
        return loopback.admit_stranger(gateway.settings, peer, headers)
    return gateway.accounts.identify(secret)
