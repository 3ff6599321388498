"""Calls the `anthropic` adapter, and holds every body that it sends against the SDK's types."""

from anthropic.types.beta.message_create_params import (
    MessageCreateParamsStreaming as BetaParams,
)
from anthropic.types.message_create_params import MessageCreateParamsStreaming as Params

from tests.support import messages
from tests.support.openai_route import Route, fits

BUDGET = "claude-sonnet-4-5"
ADAPTIVE = "claude-sonnet-4-6"
NEWEST = "claude-opus-5-6"
HELLO = messages.answer(messages.text("Hello"))
# The SDK describes only the newer API version, which has none of these.
_SAMPLING = ("temperature", "top_p", "top_k")


class ClaudeRoute(Route):
    def __init__(self, provider, **settings):
        super().__init__(provider, "anthropic", ADAPTIVE, HELLO, **settings)

    async def ask(self, *replies, **options):
        exchange = await super().ask(*replies, **options)
        for request in exchange.requests:
            body = request.json
            if request.headers["anthropic-version"] == "2023-06-01":
                body = {name: value for name, value in body.items() if name not in _SAMPLING}
            assert fits(body, BetaParams if "anthropic-beta" in request.headers else Params), body
        return exchange
