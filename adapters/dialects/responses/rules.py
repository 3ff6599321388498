"""How one server's Responses API differs from another's."""

from typing import Final

from adapters.contract.messages import MediaKind
from adapters.dialects.chat.rules import CommonRules
from adapters.translate.repairs import NO_MEDIA, TEMPLATE_REMEDIES, Remedy


class ResponsesRules(CommonRules, frozen=True):
    media: tuple[MediaKind, ...] = ("image", "file", "audio")
    logprobs: bool = False
    """Off unless it is known to work: Ollama takes the option and sends none."""
    schema_in_prompt: bool = True
    """Also asks for JSON in words, since llama.cpp ignores `text.format`."""
    min_output_tokens: int = 1
    reports_token_limit: bool = False
    """False where an answer that the limit cut is called complete, as by Ollama and llama.cpp."""
    cache_breakpoints: bool = False
    """Takes a `cache_control` marker as `prompt_cache_breakpoint`."""

    summaries: bool = True
    encrypted_reasoning: bool = True
    plain_reasoning: bool = True
    """Takes earlier reasoning back as text, if there is no encrypted form of it."""
    replay: bool = True
    """False sends back no reasoning, and none of the item ids that are bound to it."""
    tool_search: bool = True
    """Whether tools can be deferred, for the server's own search to find."""
    agent_messages: bool = False
    """Whether it reads an encrypted `agent_message`. Some servers take one and ignore it."""


REMEDIES: Final = (
    Remedy(
        "no-summaries",
        "must be verified to generate reasoning summaries",
        {"summaries": False},
        lasting=True,
    ),
    Remedy(
        "no-replay",
        "encrypted.content.* (could not be|did not match)|could not decrypt"
        "|without its required|item with id .* not found",
        {"replay": False, "agent_messages": False},
    ),
    Remedy(
        "no-agent-messages",
        "agent_message|encrypted function|compaction.trigger",
        {"agent_messages": False},
    ),
    Remedy("no-tool-search", "tool.search|defer_loading|deferred", {"tool_search": False}),
    # The name of an Azure deployment need not say that its model does not reason.
    Remedy(
        "no-reasoning",
        r"encrypted content is not supported|unsupported parameter: 'reasoning(\.effort)?'"
        "|does not support thinking",
        {"efforts": (), "encrypted_reasoning": False, "thinks_by_default": False},
        lasting=True,
    ),
    Remedy(
        "no-reasoning-options",
        r"unsupported parameter: 'reasoning\.",
        {"efforts": (), "encrypted_reasoning": False, "thinks_by_default": False},
    ),
    Remedy(
        "no-sampling",
        "unsupported parameter: '(temperature|top_p)'",
        {"sampling": ("seed", "verbosity")},
        lasting=True,
    ),
    *TEMPLATE_REMEDIES,
    NO_MEDIA,
)
