"""Sends a workload to a target, checks every answer, and measures what it cost."""

import asyncio
import math
from collections import Counter
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from itertools import count
from time import perf_counter
from typing import Final

import aiohttp

from benchmarks.answers import WrongAnswerError, check
from benchmarks.script import Script
from benchmarks.servers import Target
from benchmarks.workloads import PATHS, Workload

_CALL_TIMEOUT: Final = aiohttp.ClientTimeout(total=120)
_WARM_UP_S: Final = 0.25
_call_numbers = count(1)


@dataclass(frozen=True)
class Measurement:
    """Costs and times are those of the right answers; NaN where there is none."""

    answers: int
    failures: dict[str, int]
    cpu_us_per_request: float
    cpu_us_per_delta: float
    requests_per_s: float
    peak_mb: float
    first_token_p50_ms: float
    first_token_p99_ms: float
    added_p50_ms: float
    added_p99_ms: float
    stretch: float
    """A paced stream's duration over its ideal. Above 1, deltas are handled several at a time."""


class Caller:
    """Makes calls to one target, and keeps how they went."""

    def __init__(self, http: aiohttp.ClientSession, target: Target) -> None:
        self._http = http
        self._target = target
        self.first_token_ms: list[float] = []
        self.duration_ms: list[float] = []
        self.failures: Counter[str] = Counter()

    def open(
        self, workload: Workload, script: Script
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        target = self._target
        body = workload.body(target.model, script)
        return self._http.post(target.url + PATHS[workload.api], data=body, headers=target.headers)

    async def call(self, workload: Workload) -> None:
        script = workload.script(next(_call_numbers))
        request = self.open(workload, script)
        opening, body, first_token = script.opening.encode(), bytearray(), None
        began = perf_counter()
        try:
            async with request as response:
                async for data in response.content.iter_any():
                    body += data
                    if first_token is None and opening in body:
                        first_token = perf_counter()
            ended = perf_counter()
            check(workload, script, response.status, bytes(body))
        except (WrongAnswerError, aiohttp.ClientError, TimeoutError) as error:
            self.failures[f"{type(error).__name__}: {error}"] += 1
        else:
            self.first_token_ms.append(((first_token or ended) - began) * 1000)
            self.duration_ms.append((ended - began) * 1000)


def connect() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        headers={"content-type": "application/json"},
        timeout=_CALL_TIMEOUT,
    )


async def measure(
    target: Target, workload: Workload, seconds: float, provider: Target
) -> Measurement:
    """No call starts after `seconds`; those under way are waited for."""
    async with connect() as http:
        warm_up = replace(workload, clients=min(workload.clients, 4), deltas=5, ramp_s=None)
        await _send(warm_up, _WARM_UP_S, Caller(http, target), Caller(http, provider))
        caller, direct = Caller(http, target), Caller(http, provider)
        with target.server.watch() as usage:
            began = perf_counter()
            await _send(workload, seconds, caller, direct)
            elapsed_s = perf_counter() - began
    answers = len(caller.duration_ms)
    cpu_us = usage.cpu_s * 1e6 / (answers or math.nan)
    p50, p99 = (percentile(caller.first_token_ms, rank) for rank in (50, 99))
    return Measurement(
        answers=answers,
        failures=dict(caller.failures + direct.failures),
        cpu_us_per_request=cpu_us,
        cpu_us_per_delta=cpu_us / workload.deltas,
        requests_per_s=answers / elapsed_s,
        peak_mb=usage.peak_mb,
        first_token_p50_ms=p50,
        first_token_p99_ms=p99,
        added_p50_ms=p50 - percentile(direct.first_token_ms, 50),
        added_p99_ms=p99 - percentile(direct.first_token_ms, 99),
        stretch=percentile(caller.duration_ms, 50)
        / (workload.deltas * workload.gap_ms or math.nan),
    )


def percentile(values: list[float], rank: int) -> float:
    return sorted(values)[math.ceil(len(values) * rank / 100) - 1] if values else math.nan


async def _send(workload: Workload, seconds: float, caller: Caller, direct: Caller) -> None:
    deadline = perf_counter() + seconds

    async def client(number: int) -> None:
        if workload.ramp_s is not None:
            await asyncio.sleep(workload.ramp_s * number / workload.clients)
            await caller.call(workload)
            return
        while perf_counter() < deadline:
            await caller.call(workload)
            if workload.beside_direct:
                await direct.call(workload)

    await asyncio.gather(*map(client, range(workload.clients)))
