import subprocess
import sys

import pytest

from adapters import LlmError, load_adapter


@pytest.mark.parametrize(
    ("adapter", "absent"),
    [("bedrock", "boto3"), ("vertex", "google.genai"), ("vertex", "pydantic_ai")],
)
def test_without_the_extra_the_error_says_what_to_install(adapter, absent, monkeypatch):
    monkeypatch.setitem(sys.modules, absent, None)
    with pytest.raises(LlmError, match=r"pip install .*\[cloud\]"):
        load_adapter(adapter)


def test_loading_a_route_imports_none_of_the_libraries():
    script = (
        "import sys, adapters\n"
        "adapters.load_adapter('bedrock'), adapters.load_adapter('vertex')\n"
        "print(*sys.modules)"
    )
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "adapters.cloud.adapter" in imported
    assert not {"pydantic_ai", "botocore", "google.genai", "google.auth"} & set(imported)


def test_rules_are_refused_since_they_would_do_nothing():
    with pytest.raises(LlmError, match="Remove the `rules` of model 'm'"):
        load_adapter("bedrock", {"models": [{"id": "m", "rules": {"prefill": True}}]})
