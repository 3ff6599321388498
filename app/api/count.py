"""Counts a prompt's tokens. No model is called, so nothing is metered or limited."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Final

from fastapi import Response
from msgspec.structs import replace

from adapters import CallOptions, FailureCode, LlmError, LlmRuntime
from app.api.endpoint import ApiRequest
from app.api.errors import Problem
from app.api.json_response import json_response
from app.api.receipt import dropped_header
from app.call.call import Generation
from app.call.operations import GENERATE
from app.call.refusal import RefusalError
from app.dispatch.middleware.stage import through_middleware

_PATIENCE_S: Final = 30


async def count(
    request: ApiRequest, options: CallOptions, answer_of: Callable[[int], object]
) -> Response:
    call = await request.call(GENERATE, options).estimated()
    if not call.caller.may_reach(call.destination):
        name = call.destination.name
        message = f"This key may not use {name[:200]!r}. /v1/models lists what it may."
        raise RefusalError("permission_denied", message)
    work = partial(_count, request.gateway.runtime, answer_of)
    try:
        # Nothing else ends a count whose client has left.
        async with asyncio.timeout(2 * _PATIENCE_S):
            return await through_middleware(call, work)
    except TimeoutError:
        message = "The gateway's middleware took too long over this count. Try again."
        raise LlmError.of(FailureCode.TIMEOUT, message) from None


async def _count(
    runtime: LlmRuntime, answer_of: Callable[[int], object], call: Generation
) -> Response:
    route, model = call.targets[0].route.name, call.targets[0].model
    options = replace(call.options, provider=route, model=model)
    tokens = await _providers_count(runtime, options)
    headers = {"x-request-id": call.id, "x-weir-provider": route}
    if tokens is None:
        tokens, headers["x-weir-estimated"] = call.prompt_estimate, "true"
    if dropped := options.omissions.names:
        headers["x-weir-dropped"] = dropped_header(dropped)
    return json_response(answer_of(tokens), headers=headers)


async def _providers_count(runtime: LlmRuntime, options: CallOptions) -> int | None:
    """None also while the provider fails. Only a fault of the request itself is raised."""
    try:
        async with asyncio.timeout(_PATIENCE_S):
            return await runtime.count_tokens(options)
    except TimeoutError:
        return None
    except LlmError as error:
        if Problem.of(error).status in (400, 413):
            raise
        return None
