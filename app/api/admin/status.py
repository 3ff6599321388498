"""`/admin/routes`: what is configured, and what of it is ready."""

from contextlib import suppress
from functools import partial

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from app.api.admin.common import admit_reader
from app.api.auth import gateway_of
from app.call.refusal import RefusalError
from app.config.routes import KeyState
from app.dispatch.circuit import SAYS_NOTHING_OF_HEALTH
from app.store.route_health import RouteHealth, read_health

router = APIRouter()


class RouteStatus(BaseModel):
    name: str
    adapter: str
    key: KeyState
    key_source: str | None = Field(description="The variable or file that the key is read from.")
    open_circuits: list[str] = Field(description="Models, as the worker that answers sees them.")
    health: RouteHealth | None = Field(description="None while the database is away.")


class AliasStatus(BaseModel):
    name: str
    targets: list[str]
    balance: bool


class Status(BaseModel):
    routes: list[RouteStatus]
    aliases: list[AliasStatus]


@router.get("/admin/routes", summary="Routes, their keys and health, and aliases", tags=["admin"])
async def status(request: Request, response: Response) -> Status:
    """It holds no key, header or URL."""
    await admit_reader(request)
    gateway = gateway_of(request)
    health: dict[str, RouteHealth] = {}
    read = partial(read_health, routes=gateway.table.routes, blameless=SAYS_NOTHING_OF_HEALTH)
    with suppress(RefusalError):
        health = await gateway.storage.read(read)
    routes = [
        RouteStatus(
            name=name,
            adapter=route.adapter_name,
            key=route.key_state,
            key_source=route.adapter.settings.key_source,
            open_circuits=gateway.targets.open_models(name),
            health=health.get(name),
        )
        for name, route in gateway.table.routes.items()
    ]
    aliases = [
        AliasStatus(
            name=name, targets=[one.name for one in alias.targets], balance=bool(alias.weights)
        )
        for name, alias in gateway.table.aliases.items()
    ]
    response.headers["cache-control"] = "no-store"
    return Status(routes=routes, aliases=aliases)
