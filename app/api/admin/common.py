"""What the routes share: who may ask, how a request is read, and how an answer is written."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, Final, TypeVar

import msgspec
from fastapi import Request, Response

from adapters import Failure, FailureCode
from adapters.toolkit import invalid_request
from app.access.forms import Form
from app.access.operations import Editor, editing
from app.api.auth import caller_of, gateway_of
from app.api.errors import Problem, openai_error_response
from app.api.json_response import json_response
from app.api.memory import current_share
from app.api.upload import receive_body
from app.call.caller import Caller
from app.call.refusal import RefusalError
from app.store.database import Database
from app.store.errors import ConflictError, FieldError, NotFoundError
from app.store.filters import Parameters, check_names

AForm = TypeVar("AForm", bound=Form)
T = TypeVar("T")

NO_STORE: Final = {"cache-control": "no-store"}
ADMIN_ERRORS: Final[Mapping[type[Exception], tuple[int, str | None]]] = {
    FieldError: (400, None),
    NotFoundError: (404, "not_found"),
    ConflictError: (409, "conflict"),
}
_MOST_BODY_BYTES: Final = 2**18
_FIRST_ADMIN: Final = "There is none yet. Make one with `weir keys create NAME --role admin`."


async def admit_reader(request: Request, known: Collection[str] = ()) -> Parameters:
    """Returns the query's parameters, which must be among `known`."""
    if not (await caller_of(request)).may_read_admin:
        message = "Only a key with the role `viewer` or `admin`, or WEIR_API_KEY, may read /admin."
        raise RefusalError("permission_denied", _with_remedy(request, message))
    return parameters_of(request, known)


async def _admit_admin(request: Request) -> Caller:
    try:
        caller = await caller_of(request)
    except RefusalError as refusal:
        raise RefusalError(refusal.code, _with_remedy(request, str(refusal))) from None
    if caller.role != "admin":
        message = "A change needs a key with the role `admin`, or WEIR_API_KEY."
        raise RefusalError("permission_denied", _with_remedy(request, message))
    parameters_of(request, ())
    return caller


def _with_remedy(request: Request, message: str) -> str:
    return message if gateway_of(request).accounts.has_admin_key else f"{message} {_FIRST_ADMIN}"


def parameters_of(request: Request, known: Collection[str]) -> Parameters:
    parameters: dict[str, str] = {}
    for name, value in request.query_params.multi_items():
        if name in parameters:
            raise FieldError(name, "is given twice. Give it once.")
        parameters[name] = value
    check_names(parameters, known)
    return parameters


async def form_of(request: Request, form: type[AForm]) -> AForm:
    await _admit_admin(request)
    body = await receive_body(request, _MOST_BODY_BYTES, current_share())
    try:
        fields = msgspec.json.decode(body.decode("utf-8-sig") or "{}", type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise invalid_request(f"The body must be a JSON object: {str(error)[:200]}.") from None
    return form.parse(fields)


async def read(request: Request, job: Callable[[Database], T]) -> T:
    return await gateway_of(request).storage.read(job)


async def edit(request: Request, change: Callable[[Editor], T]) -> T:
    # Also after `form_of`, since a key can be revoked while its request uploads.
    admin = await _admit_admin(request)

    def job(database: Database) -> T:
        with editing(database, admin.name) as editor:
            return change(editor)

    return await gateway_of(request).storage.change(job)


def answer(content: object, status: int = 200) -> Response:
    return json_response(content, status, NO_STORE)


async def answer_admin_error(_: Request, error: Exception) -> Response:
    status, code = ADMIN_ERRORS[type(error)]
    field = error.field if isinstance(error, FieldError) else None
    failure = Failure(FailureCode.INVALID_REQUEST, str(error), param=field)
    return openai_error_response(Problem(status, failure, code, {"x-should-retry": "false"}))


def takes(form: type[Form]) -> dict[str, Any]:
    """For /docs. FastAPI would read a body that it knows of before the key is checked."""
    content = {"application/json": {"schema": form.model_json_schema()}}
    return {"requestBody": {"content": content}}


def asks(names: Collection[str]) -> dict[str, Any]:
    """For /docs."""
    schema: Mapping[str, str] = {"type": "string"}
    plain = [name for name in names if ":" not in name]
    return {"parameters": [{"name": name, "in": "query", "schema": schema} for name in plain]}
