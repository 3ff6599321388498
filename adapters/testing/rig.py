"""An adapter, in a runtime, in front of a provider on a loopback socket."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Final, Literal

from aiohttp import web

from adapters.contract.adapter import LlmAdapter
from adapters.contract.assembler import Answer, BlockAssembler
from adapters.contract.chunks import StreamChunk
from adapters.contract.messages import Message
from adapters.contract.options import CallOptions
from adapters.runtime.runtime import LlmRuntime

PROMPT: Final = "Does this adapter conform"
_PATIENCE_S: Final = 20


@dataclass
class Reply:
    pieces: Sequence[bytes] = ()
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    ending: Literal["clean", "cut", "hang", "no-response"] = "clean"


@dataclass
class Request:
    target: str
    headers: Mapping[str, str]
    body: bytes


@dataclass
class Outcome:
    chunks: list[StreamChunk]
    answer: Answer
    requests: list[Request]


class Rig:
    def __init__(self, sample: bytes, content_type: str, model: str) -> None:
        self.sample = sample
        self.content_type = content_type
        self.options = CallOptions(
            provider="conformance", model=model, messages=[Message.of("user", PROMPT)]
        )
        self.hanging = asyncio.Event()
        self.abandoned = asyncio.Event()
        self._runtime = LlmRuntime()
        self._reply = Reply()
        self._requests: list[Request] = []

    @asynccontextmanager
    async def running(self, make_adapter: Callable[[str], LlmAdapter]) -> AsyncIterator[None]:
        server = web.Server(self._serve, handler_cancellation=True, access_log=None)
        runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            adapter = make_adapter(f"http://127.0.0.1:{runner.addresses[0][1]}")
            self._runtime.register_adapter([self.options.provider], adapter)
            async with self._runtime:
                yield
        finally:
            await runner.cleanup()

    def stream(
        self, reply: Reply, options: CallOptions | None = None
    ) -> AsyncGenerator[StreamChunk]:
        self._reply, self._requests = reply, []
        self.hanging, self.abandoned = asyncio.Event(), asyncio.Event()
        return self._runtime.stream(options or self.options)

    async def call(self, reply: Reply | None = None, options: CallOptions | None = None) -> Outcome:
        """One whole call. By default the provider answers with the sample."""
        async with asyncio.timeout(_PATIENCE_S):
            chunks = [chunk async for chunk in self.stream(reply or Reply([self.sample]), options)]
        assembler = BlockAssembler()
        for chunk in chunks:
            assembler.add(chunk)
        return Outcome(chunks, assembler.answer(), self._requests)

    async def _serve(self, request: web.BaseRequest) -> web.StreamResponse:
        body = await request.read()
        if PROMPT.encode() not in body:
            # Not the call itself: an adapter may first ask about the model.
            return web.json_response({"error": {"message": "Not found."}}, status=404)
        reply, abandoned = self._reply, self.abandoned
        self._requests.append(Request(request.raw_path, request.headers, body))
        headers = {"content-type": self.content_type, **reply.headers}
        response = web.StreamResponse(status=reply.status, headers=headers)
        try:
            if reply.ending != "no-response":
                await response.prepare(request)
                await _write_apart(reply.pieces, response)
            if reply.ending == "hang":
                self.hanging.set()
                await asyncio.Future()
        except (asyncio.CancelledError, ConnectionError):
            abandoned.set()
        if reply.ending != "clean" and request.transport:
            request.transport.close()
        return response


async def _write_apart(pieces: Sequence[bytes], response: web.StreamResponse) -> None:
    for piece in pieces:
        await response.write(piece)
        # The adapter shares this loop, and needs two turns of it to read a piece by itself.
        await asyncio.sleep(0)
        await asyncio.sleep(0)
