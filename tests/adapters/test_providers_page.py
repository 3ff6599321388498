"""docs/providers.md names every rule and vendor, and its examples load."""

import re
from pathlib import Path

import pytest
import yaml

from adapters import load_adapter
from adapters.anthropic.rules import ClaudeRules
from adapters.chat.rules import ChatRules
from adapters.compatible.vendors import VENDORS
from adapters.gemini.rules import GeminiRules
from adapters.ollama.rules import OllamaRules
from adapters.openai.rules import OpenAIRules

PAGE = (Path(__file__).parents[2] / "docs" / "providers.md").read_text("utf-8")


@pytest.mark.parametrize("rules", [ChatRules, OpenAIRules, ClaudeRules, GeminiRules, OllamaRules])
def test_every_rule_is_named(rules):
    assert [name for name in rules.__struct_fields__ if f"`{name}`" not in PAGE] == []


def test_every_vendor_is_listed_with_its_key():
    assert all(f"| `{name}` | `{vendor.api_key_env}` |" in PAGE for name, vendor in VENDORS.items())


def test_the_examples_load():
    examples = map(yaml.safe_load, re.findall("```yaml\n(.*?)```", PAGE, re.DOTALL))
    routes = [route for example in examples for route in example["providers"].items()]
    assert [load_adapter(settings.pop("adapter", name), settings) for name, settings in routes]
