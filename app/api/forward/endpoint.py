"""One row for each API that is forwarded."""

from collections.abc import AsyncGenerator
from functools import partial
from typing import Final, NamedTuple

from fastapi import APIRouter, Request, Response
from msgspec import Struct

from adapters import Failure, FailureCode, Forwarded, ForwardOptions, JsonObject, Omissions
from adapters.toolkit import invalid_request, is_large_request, offload
from app.api.body import LARGE_BYTES, convert
from app.api.endpoint import ApiRequest, Endpoint
from app.api.errors import Problem, openai_error_response
from app.api.fields import unknown_fields
from app.api.forward.form import Form
from app.api.memory import current_share
from app.api.respond import whole
from app.api.upload import receive_body
from app.api.whole_body import WholeBody
from app.call.call import ApiName
from app.call.operations import FORWARD
from app.call.outcome import Answered


class _Api(NamedTuple):
    path: str
    name: ApiName
    summary: str
    example: JsonObject


_APIS: Final = (
    _Api("/rerank", "rerank", "Rank documents", {"query": "Hello", "documents": ["Hi"]}),
    _Api("/moderations", "moderations", "Moderate content", {"input": "Hello"}),
    _Api("/images/generations", "images", "Generate an image", {"prompt": "A river"}),
    _Api("/images/edits", "images", "Edit an image (a form, or JSON)", {"prompt": "Add a bridge"}),
    _Api("/audio/transcriptions", "audio", "Transcribe sound (a form)", {}),
    _Api("/audio/translations", "audio", "Translate sound (a form)", {}),
    _Api("/audio/speech", "audio", "Speak a text", {"input": "Hello", "voice": "alloy"}),
)
_PIECE_BYTES: Final = 2**20
_UNSERVED: Final = ("batches", "files", "uploads", "realtime")


class ForwardedRequest(Struct):
    """Every other field goes to the provider as it is."""

    model: str
    provider: str = ""


async def _respond(api: _Api, request: ApiRequest) -> Response:
    content_type = request.headers.get("content-type", "")
    if content_type.lower().startswith("multipart/form-data"):
        form = await _read_form(request, content_type)
        fields: JsonObject = dict(form.fields)
        names: JsonObject = {
            name: fields[name][-1] for name in ("model", "provider") if name in fields
        }
        uploads = form.uploads
    else:
        names = fields = await request.read_json()
        uploads = None
    # Sound and streams are not kept for a client that asks again.
    if api.name == "audio" or fields.get("stream"):
        request.idempotency_key = None
    named, omissions = convert(names, ForwardedRequest), Omissions()
    options = ForwardOptions(
        provider=named.provider,
        model=named.model,
        path=api.path,
        fields=unknown_fields(fields, ForwardedRequest.__struct_fields__, omissions),
        uploads=uploads,
        omissions=omissions,
        on_read=current_share().take_for_answer,
    )
    call = request.call(FORWARD, options)
    if call.cache and call.cache.only_if_cached:
        raise invalid_request("This API is never cached. Leave out `only-if-cached`.")
    if call.cache:
        omissions.note("x-weir-cache-ttl")
    return await whole(request, call, _answer)


async def _read_form(request: ApiRequest, content_type: str) -> Form:
    limit = request.gateway.table.config.max_body_bytes
    body = await receive_body(request.http, limit, current_share())
    is_large_request.set(len(body) > LARGE_BYTES)
    return await offload(Form, content_type, body)


async def _answer(answered: Answered[Forwarded]) -> WholeBody:
    body, media_type = answered.result.body, answered.result.media_type
    current_share().has_whole_answer = True
    content = body if len(body) <= _PIECE_BYTES else _pieces(body)
    return WholeBody(content) if "json" in media_type else WholeBody(content, media_type)


async def _pieces(body: bytes) -> AsyncGenerator[bytes]:
    """Written at once, a slow client's answer would wait in a buffer that no budget counts."""
    for start in range(0, len(body), _PIECE_BYTES):
        yield body[start : start + _PIECE_BYTES]


FORWARDED: Final = tuple(
    Endpoint(
        paths=(f"/v1{api.path}", api.path),
        api=api.name,
        respond=partial(_respond, api),
        summary=api.summary,
        request_type=ForwardedRequest,
        answer_type=object,
        example={"model": "ROUTE/MODEL", **api.example},
    )
    for api in _APIS
)


async def _not_served(request: Request) -> Response:
    message = "Weir does not serve batches, files or realtime. Call the provider itself for those."
    failure = Failure(FailureCode.UNSUPPORTED_OPTION, message)
    return openai_error_response(Problem(404, failure, "unsupported_endpoint"))


unserved = APIRouter(include_in_schema=False)
for _name in _UNSERVED:
    for _path in (f"/v1/{_name}", f"/v1/{_name}/{{rest:path}}"):
        unserved.add_api_route(_path, _not_served, methods=["GET", "POST", "DELETE"])
