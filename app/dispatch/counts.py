"""Whether a provider's counts can be true of the request that it was sent.

The bounds are wide, since a true count that is not believed is paid for and never counted.
"""

from collections.abc import Callable
from typing import Final

from adapters import CallOptions, Usage
from adapters.toolkit import believable

# A short request can name a video, a file or a cached prompt that fills the largest window.
_LARGEST_WINDOW: Final = 10 * 2**20
_LONGEST_ANSWER: Final = 2_500_000
# Four bytes for each character, and a token for each byte.
_MOST_TOKENS_PER_CHAR: Final = 4
_MOST_TOKENS_PER_ESTIMATED: Final = 4 * _MOST_TOKENS_PER_CHAR
# Some servers keep reasoning outside the limit. Most of them say how much of the output it was.
_UNNAMED_REASONING: Final = 65_536
_NAMED_REASONING: Final = 1_000_000
# Some servers go through several rounds by themselves, each under the limit.
_ROUNDS: Final = 4


def checked_input(usage: Usage, prompt_estimate: Callable[[], int]) -> Usage:
    return believable(usage, _most_input(usage, prompt_estimate))


def checked(
    usage: Usage, sent: CallOptions, prompt_estimate: Callable[[], int], output_chars: int
) -> Usage:
    """A count that cannot be true becomes 0, so that it is estimated."""
    if sent.provider_tools or usage.steps:
        # The provider's own tools take any number of rounds.
        return believable(usage)
    most = sent.max_tokens * _ROUNDS + _UNNAMED_REASONING if sent.max_tokens else _LONGEST_ANSWER
    most += output_chars * _MOST_TOKENS_PER_CHAR
    most += min(max(usage.reasoning_tokens or 0, 0), _NAMED_REASONING)
    return believable(usage, _most_input(usage, prompt_estimate), most)


def _most_input(usage: Usage, prompt_estimate: Callable[[], int]) -> int:
    """The prompt is estimated only where that could matter."""
    if usage.prompt_tokens <= _LARGEST_WINDOW:
        return _LARGEST_WINDOW
    return _LARGEST_WINDOW + prompt_estimate() * _MOST_TOKENS_PER_ESTIMATED
