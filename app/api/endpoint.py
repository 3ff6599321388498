"""Where every request to a model API comes in. Each API's folder has its own `Endpoint`."""

import secrets
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Final, TypeVar, get_args

from fastapi import Request, Response
from msgspec.structs import replace
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from adapters import CallOptions, JsonObject, LlmError
from adapters.toolkit import invalid_request, offload
from app.access.callers import StoppedKeyError
from app.api.attribution import attribution_of, user_in
from app.api.auth import caller_of, gateway_of
from app.api.body import read_json
from app.api.caching import cache_policy
from app.api.connection import connection_of
from app.api.errors import ErrorBody, Problem, openai_error_response
from app.api.refusals import Sender, refuse
from app.api.resume.key import KEY_HEADER, IdempotencyKey
from app.call.attribution import Attribution
from app.call.call import ApiName, Call
from app.call.caller import Caller, Priority
from app.call.operations import Operation, Options, Result
from app.call.params import with_alias_params
from app.call.refusal import RefusalError
from app.config.schema import Continuation, Hold
from app.gateway import Gateway

Level = TypeVar("Level", bound=str)

_PRIORITIES: Final[tuple[Priority, ...]] = get_args(Priority)
_HOLDS: Final[tuple[Hold, ...]] = get_args(Hold)
_CONTINUATIONS: Final[tuple[Continuation, ...]] = get_args(Continuation)


@dataclass(frozen=True)
class Endpoint:
    """A POST route of a model API."""

    paths: tuple[str, ...]
    api: ApiName
    respond: "Callable[[ApiRequest], Awaitable[Response]]"
    """An `LlmError` or a `RefusalError` that it raises becomes the answer."""
    summary: str
    request_type: object
    answer_type: object
    example: JsonObject
    error_response: Callable[[Problem], Response] = openai_error_response
    error_type: object = ErrorBody
    streams_only_data: bool = False
    """The API's clients fail on SSE's comments and ids."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await self.handle(Request(scope, receive))
        if connection := connection_of(scope):
            connection.hold_head()
        await response(scope, receive, send)

    async def handle(self, http: Request) -> Response:
        request_id, gateway = f"req_{secrets.token_hex(12)}", gateway_of(http)
        request = None
        try:
            # The first of each name. Starlette would go through all of them at each look-up.
            sent = reversed(http.scope["headers"])
            headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in sent}
            caller = await caller_of(http, headers)
            request = ApiRequest(request_id, http, headers, caller, self, gateway)
            return await self.respond(request)
        except ClientDisconnect:
            return Response(status_code=400)
        except (LlmError, RefusalError) as error:
            if request is None and isinstance(error, StoppedKeyError):
                request = ApiRequest(request_id, http, headers, error.caller, self, gateway)
            sender = request.sender if request else None
            response = self.error_response(refuse(gateway, request_id, self.api, error, sender))
        response.headers["x-request-id"] = request_id
        return response


@dataclass(slots=True)
class ApiRequest:
    """A request whose caller is known. An API parses its body, and makes a `Call` of it."""

    id: str
    http: Request
    headers: Mapping[str, str]
    caller: Caller
    endpoint: Endpoint
    gateway: Gateway
    may_keep: bool = True
    """The body does not say `store: false`."""
    idempotency_key: IdempotencyKey | None = None
    requested: str | None = None
    user: str | None = None

    @property
    def sender(self) -> Sender:
        try:
            attribution = attribution_of(self.http, self.headers, self.caller, self.user)
        except LlmError:
            attribution = Attribution(self.caller.team, self.user)
        return Sender(self.caller.name, attribution, self.requested)

    def refuse(self, error: LlmError | RefusalError) -> Problem:
        return refuse(self.gateway, self.id, self.endpoint.api, error, self.sender)

    @property
    def drops_unsupported(self) -> bool:
        return self.gateway.table.config.unsupported == "drop"

    async def read_json(self) -> JsonObject:
        config = self.gateway.table.config
        body = await read_json(self.http, config.max_body_bytes)
        self.requested = model if isinstance(model := body.get("model"), str) else None
        self.user = user_in(body)
        self.may_keep = body.get("store") is not False
        if KEY_HEADER in self.headers and self.may_keep and config.replay_ttl_ms:
            request = (self.caller.name, self.http.url.path, self.headers, body)
            self.idempotency_key = await offload(IdempotencyKey.of, *request)
        return body

    def call(
        self,
        operation: Operation[Options, Result],
        options: Options,
        *,
        streamed: bool = False,
        choices: int = 1,
    ) -> Call[Options, Result]:
        """Adds what the headers say to what the body did."""
        config = self.gateway.table.config
        self.requested = options.model
        hold = self.level("x-weir-hold", _HOLDS, config.hold)
        if (model := self.headers.get("x-weir-model")) and isinstance(options, CallOptions):
            options = replace(options, model=model)
        if not options.provider and "x-weir-provider" in self.headers:
            options = replace(options, provider=self.headers["x-weir-provider"])
        if "anthropic-beta" in self.headers:
            options = self._with_beta(options)
        if KEY_HEADER in self.headers and not self.idempotency_key:
            options.omissions.note(KEY_HEADER)
        return Call(
            id=self.id,
            api=self.endpoint.api,
            caller=self.caller,
            table=self.gateway.table,
            operation=operation,
            options=with_alias_params(self.gateway.table, options),
            choices=choices,
            hold=hold if streamed else None,
            continuation=self.level("x-weir-continuation", _CONTINUATIONS, config.continuation),
            priority=self.level("x-weir-priority", _PRIORITIES, "normal"),
            cache=cache_policy(self.headers, self.gateway.table, operation, options, self.may_keep),
            may_store=self.may_keep,
            traceparent=self.headers.get("traceparent"),
            attribution=attribution_of(self.http, self.headers, self.caller, self.user),
        )

    def _with_beta(self, options: Options) -> Options:
        """The one header that may reach a provider."""
        beta = ",".join(self.http.headers.getlist("anthropic-beta"))
        if not (beta.isascii() and beta.isprintable()):
            raise invalid_request("The header `anthropic-beta` must be ASCII.", "anthropic-beta")
        if "anthropic_beta" in options.__struct_fields__:
            return replace(options, anthropic_beta=beta or None)
        options.omissions.note("anthropic-beta")
        return options

    def level(self, header: str, levels: tuple[Level, ...], configured: Level) -> Level:
        asked = self.headers.get(header)
        if asked is None:
            return configured
        for level in levels:
            if asked.strip().lower() == level:
                return level
        message = f"The header `{header}` must be one of: {', '.join(levels)}."
        raise invalid_request(message, header)
