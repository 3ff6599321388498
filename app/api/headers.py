"""What a response's headers say of its call."""

from typing import Any

from fastapi import Response

from app.api.endpoint import ApiRequest
from app.api.errors import Problem, rate_limit_headers
from app.api.receipt import dropped_header
from app.call.outcome import Failed, Outcome
from app.dispatch.running import RunningCall


def failure_response(request: ApiRequest, running: RunningCall[Any], failed: Failed) -> Response:
    problem = Problem.of_failure(failed.failure, client_may_retry=failed.client_may_retry)
    response = request.endpoint.error_response(problem)
    response.headers.update(call_headers(running, failed))
    return response


def call_headers(running: RunningCall[Any], outcome: Outcome[Any] | None = None) -> dict[str, str]:
    headers = {
        "x-request-id": running.call.id,
        "x-weir-provider": running.target.route.name,
        "x-weir-attempts": str(running.attempts_begun),
    }
    if dropped := running.dropped:
        headers["x-weir-dropped"] = dropped_header(dropped)
    if running.headroom:
        headers |= rate_limit_headers(running.headroom)
    if running.cache:
        headers["x-weir-cache"] = running.cache
    if outcome and outcome.record.answer.is_estimated:
        headers["x-weir-estimated"] = "true"
    return headers
