"""What Claude's models accept."""

from typing import Final, Literal

from msgspec.structs import replace

from adapters.contract.options import Effort
from adapters.translate.repairs import Remedy
from adapters.translate.rules import Rules


class ClaudeRules(Rules, frozen=True):
    """The defaults are the newest models'."""

    max_output_tokens: int = 128_000
    """Also the limit of a request that names none, since the API requires one."""
    tool_name_pattern: str = r"[a-zA-Z0-9_-]{1,128}"
    sampling: tuple[Literal["temperature", "top_p", "top_k"], ...] = ()
    thinking: Literal["adaptive", "budget", "none"] = "adaptive"
    thinks_by_default: bool = True
    thinking_off: Literal["disabled", "between_tools", "never"] = "never"
    efforts: tuple[Effort, ...] = ("low", "medium", "high", "xhigh", "max")
    """The levels of adaptive thinking."""
    replay: Literal["all", "fitting", "none"] = "all"
    """Which earlier thinking goes back. `fitting` has the provider drop what an edit made stale."""
    forced_tool: bool = False
    prefill: bool = False
    """Whether the model continues a final assistant turn."""
    structured_output: bool = True
    """Whether response schemas and strict tools are enforced."""
    tool_search: bool = True
    """Whether tools can be deferred, and loaded by a `tool_reference`."""
    cache_markers: Literal["any", "plain", "none"] = "any"
    """`plain` markers stand on blocks, and have no `ttl` or `scope`."""
    unknown_fields: bool = True
    """Whether a Messages client's unknown fields in tools, messages and blocks are sent."""


NEWEST: Final = ClaudeRules()

_V5: Final = replace(NEWEST, thinking_off="disabled", forced_tool=True)
_V4_7: Final = replace(_V5, thinks_by_default=False)
_V4_6: Final = replace(
    _V4_7, sampling=("temperature", "top_p", "top_k"), efforts=("low", "medium", "high", "max")
)
_V4_5: Final = replace(_V4_6, max_output_tokens=64_000, thinking="budget", prefill=True)
_V4: Final = replace(_V4_5, structured_output=False)
_V3: Final = replace(_V4, thinking="none", max_output_tokens=4096)

# A version ends where no further number follows. A date is not a number in that sense.
_END: Final = r"(?!\d|[-.]\d{1,2}(?!\d))"

TABLE: Final = (
    (rf"(fable|mythos)-5{_END}", replace(NEWEST, forced_tool=True)),
    (rf"sonnet-5[-.]5{_END}", replace(NEWEST, thinking_off="between_tools")),
    (rf"(opus-5|sonnet-5|haiku-5[-.]5){_END}", _V5),
    (rf"opus-4[-.][78]{_END}", _V4_7),
    (rf"(opus|sonnet)-4[-.]6{_END}", _V4_6),
    (rf"(opus|sonnet|haiku)-4[-.]5{_END}", _V4_5),
    (rf"opus-4[-.]1{_END}", replace(_V4_5, max_output_tokens=32_000)),
    (rf"opus-4([-.]0)?{_END}", replace(_V4, max_output_tokens=32_000)),
    (rf"sonnet-4([-.]0)?{_END}|claude-3[-.]7", _V4),
    (r"claude-3[-.]5", replace(_V3, max_output_tokens=8192)),
    (r"claude-3", _V3),
)

REMEDIES: Final = (
    Remedy("fitting-replay", "bound to a different conversation", {"replay": "fitting"}),
    Remedy(
        "no-replay",
        r"in `?(redacted_)?thinking`? block|thinking`? blocks .* modified"
        r"|cannot contain `?thinking",
        {"replay": "none"},
    ),
    Remedy(
        "no-tool-search",
        "defer_loading|tool.reference|tool definitions.* cannot be mixed",
        {"tool_search": False},
    ),
    Remedy("plain-cache-markers", "cache_control", {"cache_markers": "plain"}),
    Remedy("no-cache-markers", "cache_control", {"cache_markers": "none"}),
    Remedy(
        "no-unknown-fields",
        r"extra inputs|(unknown|unexpected|unrecognized) (field|key|role)|role\W+system",
        {"unknown_fields": False},
    ),
    Remedy("no-prefill", "prefill", {"prefill": False}),
    Remedy(
        "no-enforced-schemas",
        "schema is too complex|grammar is too large",
        {"structured_output": False},
    ),
)
