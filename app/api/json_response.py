from collections.abc import Mapping

import msgspec
from fastapi import Response


def json_response(
    content: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """FastAPI's own cannot write a `Struct`."""
    return Response(msgspec.json.encode(content), status, headers, "application/json")
