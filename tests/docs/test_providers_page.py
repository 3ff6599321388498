"""The manual names every rule and vendor."""

import pytest

from adapters.dialects.chat.rules import ChatRules
from adapters.providers.anthropic.rules import ClaudeRules
from adapters.providers.compatible.vendors import VENDORS
from adapters.providers.gemini.rules import GeminiRules
from adapters.providers.ollama.rules import OllamaRules
from adapters.providers.openai.rules import OpenAIRules
from tests.support.docs import page

PAGE = page("providers.md")
RULES_PAGE = page("rules.md")


@pytest.mark.parametrize("rules", [ChatRules, OpenAIRules, ClaudeRules, GeminiRules, OllamaRules])
def test_every_rule_is_named(rules):
    assert [name for name in rules.__struct_fields__ if f"`{name}`" not in RULES_PAGE] == []


def test_every_vendor_is_listed_with_its_key():
    assert all(f"| `{name}` | `{vendor.api_key_env}` |" in PAGE for name, vendor in VENDORS.items())
