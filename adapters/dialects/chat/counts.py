"""The usage of one chat completions stream, which may come in several of its chunks."""

from msgspec.structs import replace

from adapters.contract.chunks import Usage
from adapters.contract.writer import BlockWriter
from adapters.dialects.chat.shapes import WireChunk
from adapters.dialects.chat.usage import read_billing, read_usage


class CountReader:
    def __init__(self, out: BlockWriter) -> None:
        self.usage: Usage | None = None
        self.completion_tokens: int | None = None
        """As the server said it, which may be without the reasoning."""
        self._out = out
        self._model: object = None
        self._tier: object = None

    def note_served(self, chunk: WireChunk) -> None:
        """A tier is reported before the counts, so that an answer which is cut is priced at it."""
        self._model = chunk.model or self._model
        if chunk.service_tier and chunk.service_tier != self._tier:
            self._tier = chunk.service_tier
            billing = read_billing(self._model, self._tier, {})
            if billing.tier and not self.usage:
                self._out.usage(Usage(0, 0).billed(billing))

    def read(self, chunk: WireChunk) -> None:
        reported = chunk.usage
        if not reported and chunk.choices:
            reported = chunk.choices[0].usage
        if not reported and chunk.x_groq:
            reported = chunk.x_groq.usage
        if not (reported and (reported.prompt_tokens or reported.completion_tokens)):
            return
        usage = read_usage(reported, self._model, self._tier)
        if self.usage and not usage.prompt_tokens:
            # Proxies of Anthropic give the prompt's counts only at the start.
            prompt = replace(self.usage, output_tokens=0, reasoning_tokens=None)
            usage = (prompt + usage).billed(usage.billing)
        self.usage, self.completion_tokens = usage, reported.completion_tokens
        self._out.usage(usage)
