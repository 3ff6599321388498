"""OpenAI's completions, which servers of chat offer beside it. No I/O."""

from msgspec.structs import replace

from adapters.contract.messages import JsonObject
from adapters.contract.options import CallOptions
from adapters.dialects.chat import fields
from adapters.dialects.chat.decode import ChatDecoder, read_logprobs
from adapters.dialects.chat.request import binding_options, sampling, with_foreign_fields
from adapters.dialects.chat.rules import ChatRules
from adapters.dialects.chat.shapes import WireChoice, WireLogprob, WireLogprobs
from adapters.translate import policy
from adapters.translate.completions import prompt_and_suffix


def completion_body(options: CallOptions, rules: ChatRules) -> JsonObject:
    prompt, suffix = prompt_and_suffix(options)
    if rules.completion_sampling is not None:
        rules = replace(rules, sampling=rules.completion_sampling)
    binding = binding_options("off", options, rules)
    if binding.pop("logprobs", None):
        binding["logprobs"] = binding.pop("top_logprobs") or 0
    ours = {
        "model": options.model,
        "prompt": prompt,
        "suffix": suffix,
        "stream": True,
        "stream_options": {"include_usage": True} if rules.stream_usage else None,
        "max_tokens": policy.max_tokens(options, rules.max_output_tokens),
        **binding,
        **sampling("off", options, rules),
        **fields.fitted_hints(options, rules),
    }
    return with_foreign_fields(ours, options, rules)


class CompletionDecoder(ChatDecoder):
    """A choice has `text` in place of a delta. Mistral's has a delta all the same."""

    def _on_choice(self, choice: WireChoice) -> bool:
        if choice.delta is None and isinstance(choice.text, str):
            logprobs = read_logprobs(_as_in_chat(choice.logprobs)) if choice.logprobs else ()
            self.out.text(choice.text, logprobs)
        return super()._on_choice(choice)


def _as_in_chat(wire: WireLogprobs) -> list[WireLogprob]:
    if not (isinstance(wire.tokens, list) and wire.token_logprobs):
        return wire.content or []
    tops = wire.top_logprobs if isinstance(wire.top_logprobs, list) else []
    chosen = []
    for at, (token, logprob) in enumerate(zip(wire.tokens, wire.token_logprobs, strict=False)):
        top = tops[at] if at < len(tops) and isinstance(tops[at], dict) else {}
        others = [WireLogprob(*one) for one in top.items() if isinstance(one[1], int | float)]
        chosen.append(WireLogprob(str(token), logprob, None, others))
    return chosen
