"""The rules that a server of chat completions reveals when it rejects a request."""

from typing import Final

from adapters.translate.repairs import NO_MEDIA, TEMPLATE_REMEDIES, Remedy

REMEDIES: Final = (
    Remedy(
        "user-after-tool",
        "role .user. after role .tool",
        {"user_after_tool": False},
        lasting=True,
    ),
    Remedy(
        "mistral-call-ids",
        "tool call id.* length of 9|tool call ids should be .* length 9",
        {"call_id_pattern": r"[a-zA-Z0-9]{9}", "call_id_length": 9},
        lasting=True,
    ),
    Remedy(
        "short-call-ids",
        r"(call_id|tool_calls\S*\.id|tool_use\.id).*(too long|at most|match)",
        {"call_id_pattern": r"[a-zA-Z0-9_-]{1,40}"},
    ),
    Remedy(
        "no-speaker-names",
        r"messages\S*\.name\b|property .name. is unsupported|.(user|assistant|system).,\s?.name.",
        {"speaker_names": False},
    ),
    Remedy(
        "max-completion-tokens",
        "use .max_completion_tokens",
        {"renamed": {"max_tokens": "max_completion_tokens"}},
        lasting=True,
    ),
    Remedy("no-stream-options", r"\bstream_options\b", {"stream_usage": False}, lasting=True),
    Remedy(
        "reasoning-required",
        "reasoning_content.*(passed back|is missing)|missing .?reasoning_content",
        {"reasoning_required": True},
        lasting=True,
    ),
    # Kimi takes an empty one for none, whoever serves it.
    Remedy(
        "reasoning-placeholder",
        "reasoning_content is missing",
        {"reasoning_required": True, "reasoning_placeholder": " "},
        lasting=True,
    ),
    Remedy(
        "no-reasoning-field",
        "reasoning(_content)?. is (unsupported|not permitted)|reasoning input is not enabled",
        {"reasoning_field": None},
        lasting=True,
    ),
    Remedy(
        "no-reasoning-content",
        "not permitted.{0,40}reasoning_content|reasoning_content.{0,40}not permitted",
        {"reasoning_field": None},
    ),
    Remedy("signed-calls", "missing a thought.?signature", {"signed_calls": True}),
    Remedy("no-cache-markers", "cache_control", {"cache_control": False}),
    Remedy(
        "always-reasoning",
        "reasoning is mandatory",
        {"efforts": ("minimal", "low", "medium", "high", "xhigh", "max")},
        lasting=True,
    ),
    Remedy(
        "no-reasoning",
        r"does not support thinking|(?<!with )reasoning_effort\W* is not (supported|enabled)",
        {"efforts": ()},
        lasting=True,
    ),
    # This may be about one level, or about reasoning beside tools.
    Remedy(
        "no-effort",
        "reasoning_effort.* not (supported|enabled|permitted)"
        "|(unrecognized|unknown|unsupported|not permitted).{0,40}reasoning_effort",
        {"efforts": ()},
    ),
    Remedy("greedy-top-p", "top_p must be 1", {"top_p_when_greedy": False}, lasting=True),
    Remedy(
        "only-chat",
        "404|not.?found|no.{0,8}(route|path|endpoint)|cannot post|chat.{0,12}(model|completions)",
        {"completions_path": None},
    ),
    *TEMPLATE_REMEDIES,
    NO_MEDIA,
)
