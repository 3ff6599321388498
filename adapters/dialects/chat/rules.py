"""How one server of OpenAI's dialects differs from another."""

from typing import Literal, TypeAlias

from adapters.contract.messages import MediaKind
from adapters.contract.options import HINTS
from adapters.translate.policy import KNOBS
from adapters.translate.rules import TemplateRules

Prefill: TypeAlias = Literal[
    "as-sent", "accepted", "never", "bare", "prefix", "partial", "continue_final_message"
]
"""What becomes of a final assistant turn.

`as-sent` passes the turn on with the client's own flag, to a server of which nothing is known.
`accepted` takes the turn but need not continue it, and `never` rejects it. The others continue it:
unasked, with that flag on the turn, or with that field in the request.
"""


class CommonRules(TemplateRules, frozen=True):
    """The defaults suit a server of which nothing is known: pass on what the caller set."""

    developer_role: bool = False
    prefill: Prefill = "as-sent"
    media: tuple[MediaKind, ...] = ("image", "file", "audio", "video")

    sampling: tuple[str, ...] = KNOBS
    hints: tuple[str, ...] = HINTS
    user_id_pattern: str = r".*"
    """A `user`, `safety_identifier` or `prompt_cache_key` that does not match is hashed."""
    max_temperature: float | None = None
    logprobs: bool = True

    thinks_by_default: bool = False
    sampling_while_thinking: bool = True
    """False where reasoning rules out `temperature`, its kin, `logit_bias` and `logprobs`."""

    think_tags: bool = True
    """Whether a `<think>` block that opens the answer is reasoning."""
    sends_finish_reason: bool = True
    """False for a chat server that ends even a whole answer with `[DONE]` alone."""
    lists_finish_reasons: bool = False
    """True where a finish reason that Weir does not know is a failure, and no word for `stop`."""


class ChatRules(CommonRules, frozen=True):
    pdf_only: bool = False
    file_part: Literal["file", "document_url"] = "file"
    cache_control: bool = True
    call_id_pattern: str = r".{1,64}"
    call_id_length: int = 24
    user_after_tool: bool = True
    """False where the template wants an assistant turn between a tool result and the user."""
    speaker_names: bool = True
    prefill_with_tools: bool = True
    """False where tools, earlier calls or JSON output rule a prefix out."""
    prefill_while_thinking: bool = True
    echoes_prefill: bool = False

    completions_path: str | None = None
    """Where the server completes a raw text, below `base_url`. None if it only chats."""
    completion_sampling: tuple[str, ...] | None = None
    """What it takes there, if that is not `sampling`."""

    renamed: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it)
    """The server's own name for a field, such as `max_completion_tokens` for `max_tokens`."""
    stop: bool = True
    logit_bias: bool = True
    top_p_when_greedy: bool = True
    """False where `top_p` must be 1 at temperature 0."""
    stream_usage: bool = True
    """False where `stream_options` is rejected and usage comes unasked."""

    tool_choice: bool = True
    named_tool_choice: bool = True
    """False where a call can be required, but not the tool named."""
    parallel_tool_calls: bool = True
    strict_tools: bool = True
    json_schema: Literal["native", "native-and-prompt", "prompt"] = "native"
    json_with_tools: bool = True

    effort_field: Literal[
        "reasoning_effort", "reasoning", "thinking", "thinking-switch", "enable_thinking"
    ] = "reasoning_effort"
    forced_tool_while_thinking: bool = True
    reasoning_field: Literal["reasoning_content", "reasoning", "thinking"] | None = (
        "reasoning_content"
    )
    """Where earlier turns' reasoning goes back. `thinking` is a part of the content."""
    reasoning_required: bool = False
    """With tools, every assistant turn must have the reasoning field, even if it is empty."""
    reasoning_placeholder: str = ""
    """What that field holds where the turn has no reasoning."""
    signed_calls: bool = False
    """True for Gemini, which wants a thought signature on the first call of each step."""
    reasoning_details: bool = False
    """Takes every signature as `reasoning_details`, also one that names no route."""
