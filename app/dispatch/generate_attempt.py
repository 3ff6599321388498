"""One request for an answer, and what it is billed."""

from typing import Final

from msgspec.structs import replace

from adapters import (
    BlockAssembler,
    BlockEnd,
    BlockStart,
    CallOptions,
    Failure,
    LlmError,
    MediaBlock,
    ProviderBlock,
    ReasoningDelta,
    Repair,
    StreamChunk,
    TextDelta,
    ToolCallDelta,
    UsageChunk,
)
from adapters.toolkit import answer_too_long, offload
from app.call.call import Generation, now
from app.call.estimates import prompt_tokens, shortfall, tokens_in
from app.call.media import name_of_loss
from app.call.operations import Choice
from app.config.routes import Target
from app.dispatch.attempt import Attempt, Bill, was_hung_up
from app.dispatch.counts import checked
from app.dispatch.hedge import HeldSplicer
from app.dispatch.schedule import Dispatcher
from app.dispatch.splice import Splicer

# So that endless empty blocks reach `max_answer_chars` too.
_CHARS_PER_BLOCK: Final = 256


class GenerateAttempt(Attempt[CallOptions, Choice]):
    """The sink of the adapter's chunks. It measures them, and hands them to the splicer."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        call: Generation,
        splicer: Splicer,
        target: Target,
        repairs: tuple[Repair, ...],
    ) -> None:
        super().__init__(call, target, splicer.choice)
        self._char_limit = limit = call.table.config.max_answer_chars
        self._is_continuation = splicer.is_committed
        self.options = replace(self.options, repairs=repairs, max_answer_chars=limit)
        self.options = splicer.options_for(self.options, target)
        if dispatcher.is_traced:
            self.options = replace(self.options, on_served=self.served.append)
        self._runtime = dispatcher.runtime
        self._call = call
        self._splicer = splicer
        self._assembler = BlockAssembler()
        self._chars = 0
        self._chars_at_usage = 0

    async def run(self) -> Choice:
        if self.on_output:
            self._splicer = HeldSplicer(self._splicer)
        self._splicer.begin(self.target, self._assembler)
        try:
            prepared = self._runtime.prepare(self.options, self.target.route.adapter)
            self._sent = prepared.options
            finish = await prepared.run(self)
            self._assembler.add(finish)
            if failure := finish.reason.failure:
                if self.first_output is None:
                    self.repair = await offload(prepared.repair_for, failure)
                raise LlmError(failure)
            self.finish = finish.reason.kind
            self._splicer.finish(self.finish)
        except LlmError as error:
            self.is_continued = self._splicer.keeps_output(error.failure, self._output_tokens())
            raise
        return Choice(self._assembler.answer(), self.target)

    def send(self, chunk: StreamChunk) -> None:
        if type(chunk) is TextDelta or type(chunk) is ReasoningDelta:
            if chunk.text or (type(chunk) is TextDelta and chunk.logprobs):
                # Counted here, which saves a call for each delta after the first.
                self._chars += len(chunk.text)
                if self.first_output is None or self._chars > self._char_limit:
                    self._count_output(0)
                self._splicer.add(chunk)
        elif type(chunk) is ToolCallDelta:
            self._count_output(len(chunk.arguments_delta) + len(chunk.name or ""))
            self._splicer.add(chunk)
        elif type(chunk) is BlockStart:
            self._char_limit -= _CHARS_PER_BLOCK
            if self._chars > self._char_limit:
                raise self._too_long()
            self._splicer.start(chunk)
        elif type(chunk) is BlockEnd:
            self._end_block(chunk)
        elif type(chunk) is UsageChunk:
            usage = checked(chunk.usage, self._sent, self._prompt_estimate, self._chars)
            self._assembler.add(UsageChunk(usage, chunk.unknown))
            if usage.output_tokens:
                self._chars_at_usage = self._chars

    def win(self) -> None:
        assert isinstance(self._splicer, HeldSplicer)
        self._splicer = self._splicer.hand_over()

    @property
    def full(self) -> bool:
        return self._splicer.sink.full

    async def drain(self) -> None:
        await self._splicer.sink.drain()

    @property
    def is_committed(self) -> bool:
        return self._splicer.is_final

    @property
    def is_empty(self) -> bool:
        """An answer that was cut after its last word has no rest, and a text may lack nothing."""
        return super().is_empty and not (self._is_continuation or self.options.completion)

    def bill(self, failure: Failure | None) -> Bill:
        reported = self._assembler.usage
        if failure and self.finish is None:
            lacks_prompt = was_hung_up(failure) and not (reported and reported.total_tokens)
            is_short = lacks_prompt or self._chars > self._chars_at_usage
        else:
            is_short = reported is None or (not reported.output_tokens and self._was_sampled())
        if is_short:
            return Bill(reported, shortfall(reported, self._prompt_estimate(), self._chars))
        if reported and reported.output_tokens and not reported.prompt_tokens:
            # No output comes of no input, so that count was missing or could not be true.
            return Bill(reported, shortfall(reported, self._prompt_estimate(), 0))
        return Bill(reported, None)

    def _prompt_estimate(self) -> int:
        return prompt_tokens(self.options) if self._is_continuation else self._call.prompt_estimate

    def _output_tokens(self) -> int:
        reported = self._assembler.usage
        return max(reported.output_tokens if reported else 0, tokens_in(self._chars))

    def _end_block(self, end: BlockEnd) -> None:
        block = end.block
        whole = block if type(block) is ProviderBlock or type(block) is MediaBlock else None
        has_content = bool(whole or getattr(block, "text", ""))
        if has_content:
            self._count_output(0)
        if whole and (name := name_of_loss(self._call.api, whole)):
            self.options.omissions.note(name)
        self._splicer.end(end, has_content)

    def _was_sampled(self) -> bool:
        """Tool calls alone can come from code that the provider runs, and then cost nothing."""
        answer = self._assembler.answer()
        has_prompt = bool(answer.usage and answer.usage.prompt_tokens)
        return self._chars > 0 and (has_prompt or answer.blocks != answer.tool_calls)

    def _count_output(self, chars: int) -> None:
        self._chars += chars
        if self._chars > self._char_limit:
            raise self._too_long()
        if self.first_output is None:
            self.first_output = now()
            if self.on_output:
                self.on_output(self)

    def _too_long(self) -> LlmError:
        return answer_too_long(self._call.table.config.max_answer_chars)
