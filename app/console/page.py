"""Serves the console's files. They hold no data, so they need no key."""

from pathlib import Path
from typing import Final

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

_FOLDER: Final = Path(__file__).parent
_STATIC: Final = StaticFiles(directory=_FOLDER / "static")
_POLICY: Final = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # The browser then refuses `innerHTML` and its kin, so no later edit can make text markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS: Final = {
    "content-security-policy": "; ".join(_POLICY),
    "x-content-type-options": "nosniff",
    # After an upgrade, old modules must not meet new ones.
    "cache-control": "no-cache",
}

router = APIRouter(include_in_schema=False)


@router.api_route("/", methods=["GET", "HEAD"])
async def page() -> Response:
    return FileResponse(_FOLDER / "index.html", headers=_HEADERS)


@router.get("/console/{name}")
async def static_file(request: Request, name: str) -> Response:
    response = await _STATIC.get_response(name, request.scope)
    response.headers.update(_HEADERS)
    return response
