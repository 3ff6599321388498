"""Small adapters and calls that the library's tests share."""

import asyncio

from adapters import (
    BlockEnd,
    BlockStart,
    CallOptions,
    Finish,
    FinishKind,
    FinishReason,
    LlmAdapter,
    LlmRuntime,
    Message,
    RouteSettings,
    TextBlock,
    TextDelta,
    load_adapter,
)

STOP = Finish(FinishReason(FinishKind.STOP))


def call(provider="main", model="m", messages=None, **options):
    messages = messages or [Message.of("user", "Hello")]
    return CallOptions(provider=provider, model=model, messages=messages, **options)


def says(text):
    return [BlockStart(0, "text"), TextDelta(0, text), BlockEnd(0, TextBlock(text)), STOP]


class Scripted(LlmAdapter):
    """Yields the chunks among `steps`, raises the exceptions and sleeps for the numbers."""

    def __init__(self, *steps, **settings):
        super().__init__(RouteSettings(**settings))
        self.steps = steps
        self.calls = []
        self.closed = 0

    async def stream(self, options):
        self.calls.append(options)
        try:
            for step in self.steps:
                if isinstance(step, Exception):
                    raise step
                if isinstance(step, int | float):
                    await asyncio.sleep(step)
                else:
                    yield step
        finally:
            self.closed += 1


def runtime_with(adapter):
    runtime = LlmRuntime()
    runtime.register_adapter(["main"], adapter)
    return runtime


def http_runtime(base_url, adapter="openai-compatible", **settings):
    return runtime_with(load_adapter(adapter, {"base_url": base_url, **settings}))


async def collect(chunks):
    return [chunk async for chunk in chunks]


async def happens(event, seconds=5):
    """Waits for a `threading.Event` without holding up the loop."""
    return await asyncio.to_thread(event.wait, seconds)
