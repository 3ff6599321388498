"""pydantic-ai's stream events, as chunks. No I/O."""

from typing import Final, get_args

import msgspec
from msgspec.structs import replace
from pydantic_ai import messages as ai
from pydantic_ai.models import StreamedResponse

from adapters.contract.billing import Billing, Unit, unless_standard, used
from adapters.contract.chunks import FinishKind, Usage
from adapters.contract.failures import CUT_SHORT, LlmError, gave_up
from adapters.contract.messages import MediaBlock, ReplayState
from adapters.contract.writer import BlockWriter, OpenCall
from adapters.providers.cloud.messages import REDACTED_ID, SIGNATURE_KEY

_UNITS: Final[tuple[Unit, ...]] = get_args(Unit)
_FINISH_KINDS: Final[dict[str | None, FinishKind]] = {
    "stop": FinishKind.STOP,
    "tool_call": FinishKind.TOOL_CALLS,
    "length": FinishKind.MAX_TOKENS,
    "content_filter": FinishKind.CONTENT_FILTER,
}


class EventReader:
    def __init__(self, state_format: str) -> None:
        self.out = BlockWriter()
        self._format = state_format
        self._calls: dict[int, OpenCall] = {}
        self._counted: tuple[Usage, Billing] | None = None

    def read(self, event: ai.ModelResponseStreamEvent) -> None:
        match event:
            case ai.PartDeltaEvent(delta=ai.TextPartDelta() as delta):
                self.out.text(delta.content_delta)
            case ai.PartDeltaEvent(delta=ai.ThinkingPartDelta() as thought):
                self.out.reasoning(thought.content_delta or "")
            case ai.PartDeltaEvent(delta=ai.ToolCallPartDelta() as call):
                self.out.call_arguments(self._calls[event.index], _json(call.args_delta))
            case ai.PartStartEvent():
                self._start(event.index, event.part)
            case ai.PartEndEvent():
                self._end(event.index, event.part)

    def count(self, response: StreamedResponse) -> None:
        reported = response.usage
        if not reported.total_tokens:
            return
        counts = Usage.from_totals(
            reported.input_tokens,
            reported.output_tokens,
            cache_read=reported.cache_read_tokens or None,
            cache_write=reported.cache_write_tokens or None,
            reasoning=reported.output_reasoning_tokens or None,
        )
        # The library has these attributes only where they are reported, under the list's names.
        extra = vars(reported)
        counts = replace(counts, long_cache_write_tokens=extra.get("cache_write_1h_tokens") or None)
        billing = Billing(
            model=response.model_name,
            tier=unless_standard((response.provider_details or {}).get("traffic_type")),
            units=used({unit: extra.get(unit) for unit in _UNITS}),
        )
        if (counts, billing) != self._counted:
            self._counted = counts, billing
            self.out.usage(counts.billed(billing))

    def finish(self, response: StreamedResponse) -> None:
        """The library ends a cut stream as quietly as a whole one, only without a reason."""
        details = response.provider_details or {}
        if kind := _FINISH_KINDS.get(response.finish_reason):
            self.out.finish(kind)
        elif reason := details.get("finish_reason"):
            raise gave_up(reason)
        else:
            raise LlmError(CUT_SHORT)

    def _start(self, index: int, part: ai.ModelResponsePart) -> None:
        match part:
            case ai.TextPart():
                self.out.text(part.content)
            case ai.ThinkingPart():
                self.out.reasoning(part.content)
            case ai.ToolCallPart():
                call = self.out.start_call(part.tool_call_id, part.tool_name, _json(part.args))
                self._calls[index] = call
            case ai.FilePart():
                self.out.media(MediaBlock.of_data(part.content.media_type, part.content.base64))

    def _end(self, index: int, part: ai.ModelResponsePart) -> None:
        state = self._state(part)
        if isinstance(part, ai.ToolCallPart):
            self._calls[index].replay_state = state
        elif state is None:
            self.out.end_prose()
        elif isinstance(part, ai.ThinkingPart):
            self.out.sign_reasoning(state)
        else:
            self.out.sign_text(state)

    def _state(self, part: ai.ModelResponsePart) -> ReplayState | None:
        signature = (part.provider_details or {}).get(SIGNATURE_KEY)
        if isinstance(part, ai.ThinkingPart) and part.signature:
            if part.id == REDACTED_ID:
                return ReplayState(self._format, encrypted=part.signature)
            signature = part.signature
        return ReplayState(self._format, signature) if signature else None


def _json(arguments: object) -> str:
    if isinstance(arguments, str):
        return arguments
    return msgspec.json.encode(arguments).decode() if arguments else ""
