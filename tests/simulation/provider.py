"""An adapter that draws its answer and its fault by lot, and notes what it really sent."""

import asyncio
from dataclasses import dataclass, field

from adapters import (
    BlockWriter,
    Failure,
    FailureCode,
    Finish,
    FinishKind,
    LlmAdapter,
    LlmError,
    ReasoningDelta,
    TextDelta,
    ToolCallDelta,
    Usage,
    UsageChunk,
)
from app.dispatch.call import now

_FAILURES = [
    Failure(FailureCode.RATE_LIMIT, "Slow down.", 429),
    Failure(FailureCode.RATE_LIMIT, "Slow down.", 429, provider_retry_after_ms=700),
    Failure(FailureCode.RATE_LIMIT, "Slow down.", 429, provider_retry_after_ms=90_000),
    Failure(FailureCode.SERVER, "Busy.", 503),
    Failure(FailureCode.TRANSPORT, "Reset."),
    Failure(FailureCode.TIMEOUT, "Silence."),
    Failure(FailureCode.AUTH, "Who?", 401),
    Failure(FailureCode.INVALID_REQUEST, "No such model.", 404),
    Failure(FailureCode.INVALID_REQUEST, "Bad schema.", 400),
]
_FAULTS = ["end", "raise", "raise", "failed finish", "garbage", "crash", "stall"]


@dataclass
class Attempt:
    call: str
    route: str
    began: float
    ended: float | None = None
    sent: list = field(default_factory=list)

    @property
    def is_complete(self):
        return (
            bool(self.sent) and type(self.sent[-1]) is Finish and not self.sent[-1].reason.failure
        )

    @property
    def usage(self):
        return next((c.usage for c in reversed(self.sent) if type(c) is UsageChunk), None)


def chars_of(chunk):
    if isinstance(chunk, ToolCallDelta):
        return len(chunk.arguments_delta) + len(chunk.name or "")
    return len(chunk.text) if isinstance(chunk, TextDelta | ReasoningDelta) else 0


class FaultyAdapter(LlmAdapter):
    def start(self, random, attempts):
        self._random = random
        self._attempts = attempts
        self._fault_rate = random.choice([0, 0.3, 0.6, 0.9])
        self._cuts_late = random.random() < 0.2

    async def stream(self, options):
        attempt = Attempt(options.messages[0].text, options.provider, now())
        self._attempts.append(attempt)
        random = self._random
        chunks = _draw_answer(random, f"<{len(self._attempts)}>")
        fault = random.choice(_FAULTS) if random.random() < self._fault_rate else None
        if fault and self._cuts_late:
            fault, chunks = "end", chunks[:-1]
        elif fault:
            chunks = chunks[: random.choice([0, random.randrange(len(chunks))])]
        try:
            for chunk in chunks:
                if random.random() < 0.4:
                    await asyncio.sleep(random.choice([0, 0.01, 0.3, 2]))
                attempt.sent.append(chunk)
                yield chunk
            if fault == "stall":
                await asyncio.sleep(300)
            if fault in ("raise", "stall"):
                raise LlmError(random.choice(_FAILURES))
            if fault == "crash":
                raise KeyError("a bug in the adapter")
            if fault == "failed finish":
                yield Finish.failed(random.choice(_FAILURES))
            if fault == "garbage":
                yield random.choice(["not a chunk", TextDelta(99, "no such block")])
        finally:
            attempt.ended = now()


def _draw_answer(random, mark):
    """Every piece has the attempt's mark, so a splice of two attempts shows."""
    out, calls = BlockWriter(), []
    reports = random.random() < 0.8
    for step in range(random.choice([0, 2, 4, 8])):
        piece = f"{mark}{step}" * random.choice([1, 1, 1, 20_000])
        kind = random.choice(["reasoning", "reasoning", "text", "call", "arguments", "usage"])
        if kind == "reasoning":
            out.reasoning(piece)
        elif kind == "text":
            out.text(piece)
        elif kind == "call":
            calls.append(out.start_call(f"call{mark}{step}", "weather", piece))
        elif kind == "arguments" and calls:
            out.call_arguments(random.choice(calls), piece)
        elif reports:
            out.usage(Usage(11, step + 1, cache_read_tokens=5))
    if reports:
        out.usage(Usage(11, random.randint(9, 99), cache_read_tokens=5))
    out.finish(random.choice([FinishKind.STOP] * 4 + [FinishKind.MAX_TOKENS]))
    return out.take()
