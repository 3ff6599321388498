import pytest
from pydantic import ValidationError

from adapters import LlmError, assemble, load_adapter
from adapters.runtime.plugins import DEFAULT_ROUTES
from tests.library.support import call, runtime_with

PLUGIN = """
from adapters import LlmAdapter, RouteSettings

class Settings(RouteSettings):
    colour: str = "red"

class Plain(LlmAdapter):
    settings_type = Settings

    def stream(self, options): ...

class Abstract(LlmAdapter): ...
"""


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    (tmp_path / "plain_plugin.py").write_text(PLUGIN)
    (tmp_path / "crashing_plugin.py").write_text("raise RuntimeError('no licence')")
    info = tmp_path / "plain_plugin-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: plain-plugin\nVersion: 1\n")
    points = [
        "plain = plain_plugin:Plain",
        "crashing = crashing_plugin:X",
        "demo = plain_plugin:Plain",
    ]
    (info / "entry_points.txt").write_text("\n".join(["[weir.adapters]", *points]))
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize("name", ["plain", "plain_plugin:Plain"])
def test_a_plugin_loads_with_its_own_settings(name):
    assert load_adapter(name, {"colour": "blue"}).settings.colour == "blue"
    with pytest.raises(ValidationError, match="color"):
        load_adapter(name, {"color": "blue"})


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("crashing", "RuntimeError: no licence"),
        ("absent", "one of deepseek, .* plain,"),
        ("absent_module:Adapter", "No module named 'absent_module'"),
        ("plain_plugin:Absent", "no attribute 'Absent'"),
        ("plain_plugin:Settings", "not a subclass"),
        ("plain_plugin:Abstract", "abstract"),
    ],
)
def test_a_broken_plugin_is_named_with_the_cause(name, cause):
    with pytest.raises(LlmError, match=f"'{name}'.*{cause}") as raised:
        load_adapter(name)
    assert raised.value.failure.code == "INVALID_ADAPTER"


@pytest.mark.parametrize("name", DEFAULT_ROUTES)
def test_a_default_route_needs_no_setting_and_no_plugin_can_take_its_name(name):
    assert type(load_adapter(name)).__module__.startswith("adapters.")


async def test_the_demo_says_how_it_was_routed_and_heeds_the_limit():
    runtime = runtime_with(load_adapter("demo"))
    whole = await assemble(runtime.stream(call()))
    assert whole.reasoning and whole.text.startswith("route=main; model=m; adapter=demo")
    cut = await assemble(runtime.stream(call(max_tokens=2)))
    assert (cut.reason.kind, cut.usage.output_tokens) == ("max-tokens", 2)
