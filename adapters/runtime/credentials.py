"""Finds well-known forms of credential in a text, and masks them."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate, chain, pairwise
from typing import Final

from msgspec.structs import replace

from adapters.contract.messages import TextBlock
from adapters.contract.options import Omissions

# Each begins with fixed text, and never goes back over what it has read. None takes a quote, so
# the JSON of a tool call stays valid.
_FORMS: Final = {
    "private_key": r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY( BLOCK)?-----"
    # Its lines may be numbered, quoted or commented out, and escaped more than once.
    r"([\w+/=\s:,.→|>#*]|\\++[nrtu/]|-(?!----))*+"
    r"(-?-----END [A-Z ]{0,30}PRIVATE KEY( BLOCK)?-----)?",
    "aws_key": r"(AKIA|ASIA)[A-Z0-9]{16}\b",
    "api_key": r"sk-(?=[\w-]{0,40}[A-Z0-9])[\w-]{20,}+|(gsk_|xai-|hf_|pplx-|r8_)[A-Za-z0-9]{30,}+",
    "github_token": r"gh[pousr]_[A-Za-z0-9]{36,}+|github_pat_\w{50,}+",
    "gitlab_token": r"glpat-[\w-]{20,}+",
    "google_key": r"AIza[\w-]{35}|ya29\.[\w-]{30,}+",
    "slack_token": r"xox[abeoprs]-[A-Za-z0-9-]{10,}+",
    "stripe_key": r"[sr]k_(live|test)_[A-Za-z0-9]{16,}+",
    "package_token": r"npm_[A-Za-z0-9]{36}|pypi-[\w-]{50,}+",
    "jwt": r"eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{8,}+",
}
# Not within a word, though it may follow a character that JSON or a URL has escaped.
_START: Final = r"(?:(?<![\w-])|(?<=\\[nrt])|(?<=\\u\w{4})|(?<=%[0-9A-F]{2}))"
# The end of a terminal's colour code, and the minus of a diff.
_LEAD: Final = r"(?P<lead>(?:(?<=[\[;])\d{0,3}[mK])?-?)"
_ANY_FORM: Final = "|".join(f"(?P<{name}>{form})" for name, form in _FORMS.items())
_CREDENTIAL: Final = re.compile(f"{_START}{_LEAD}(?:{_ANY_FORM})", re.ASCII)
_NAMED: Final = re.compile(
    r"(?P<name>:\\?/\\?/[^\s:/@\"\\]{0,100}+:(?=[^\s/@\"\\]{1,200}+@)"
    r"|(?i:secret_?access_?key)[\\\"' ]{0,20}[=:][\\\"' ]{0,20}(?=[\w/+]{40}))"
    r"[^\s@\"'\\]++"
)
_WORD: Final = re.compile("[A-Z]?[a-z]*")


def masked_text(omissions: Omissions, text: str) -> str:
    def mask_credential(found: re.Match[str]) -> str:
        omissions.note(f"redact.{found.lastgroup}")
        return f"{found['lead']}[redacted:{found.lastgroup}]"

    def mask_value(found: re.Match[str]) -> str:
        omissions.note("redact.password")
        return f"{found['name']}[redacted]"

    return _NAMED.sub(mask_value, _CREDENTIAL.sub(mask_credential, text))


def with_whole_credentials(blocks: list[TextBlock]) -> Iterator[TextBlock]:
    """Moves a credential that spans several blocks into the one where it begins."""
    joined = "".join(block.text for block in blocks)
    ends = list(accumulate(len(block.text) for block in blocks))
    for found in chain(_CREDENTIAL.finditer(joined), _NAMED.finditer(joined)):
        start, end = found.span()
        first = bisect_right(ends, start)
        # A plain word behind a whole credential is the start of the next text.
        if _WORD.fullmatch(joined, ends[first], end) and found.re.match(joined, start, ends[first]):
            continue
        # A password is known by the @ behind it.
        end += joined.startswith("@", end)
        for at in range(first, bisect_left(ends, end)):
            ends[at] = end
    for block, (start, end) in zip(blocks, pairwise([0, *ends]), strict=True):
        yield replace(block, text=joined[start:end])
