import pytest

from app.config.loading import ConfigFile
from app.config.problems import SetupError
from app.config.settings import Settings


def load(content):
    return ConfigFile(Settings(config="my.yaml")).load(content)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_works_as_editors_save_it(encoding):
    lines = [
        "providers:",
        "  deepseek:  ",
        "    reasoning_effort: off",
        "  demo:",
        "hold: 'answer'",
    ]
    setup = load("\r\n".join(lines).encode(encoding))
    assert setup.routes["deepseek"].adapter.settings.reasoning_effort == "off"
    assert (list(setup.routes), setup.config.hold) == (["deepseek", "demo"], "answer")


def test_a_file_without_providers_keeps_the_built_in_routes():
    assert {"deepseek", "openai", "anthropic", "gemini", "ollama", "demo"} < set(load(b"#").routes)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("keepalive: 5", "keepalive: unknown key; did you mean `keepalive_ms`?"),
        ("drain_ms: soon", "drain_ms: Input should be a valid integer"),
        ("providers: {demo: {retry: {max_retrys: 1}}}", "providers.demo.retry.max_retrys: unknown"),
        ("providers: {demo: {circuit: {failures: 0}}}", "providers.demo.circuit.failures: Input"),
        ("providers: {mine: {}}", "providers.mine: There is no adapter 'mine'"),
        ("providers: {mine: {adapter: no.such:Class}}", "'no.such:Class' cannot be loaded"),
        ("providers: {a/b: {adapter: demo}}", "a route's name takes"),
        ("providers: {demo: {api_key_env: sk-secret}}", "not the key itself"),
        (f"providers: {{demo: {{api_key_env: gsk_{'aB3' * 12}}}}}", "not the key itself"),
        ("providers: {demo: {api_key: sk-secret}}", "did you mean `api_key_env`?"),
        ("aliases: {smart: [nowhere/m]}", "aliases.smart: `nowhere/m` must be ROUTE/MODEL"),
        ("aliases:\n  smart: demo/x, demo/y", "in brackets: [demo/x, demo/y]"),
        ("aliases: {smart: []}", "aliases.smart.targets: "),
        ("default_provider: nowhere", "default_provider: must be one of the routes"),
        ("hold: live\nhold: answer", "line 2: not valid YAML: `hold` stands twice"),
        ("providers:\n\tdemo: sk-secret", "line 2: not valid YAML"),
        ("providers:\n\tdemo:", "Indent with spaces"),
        ("providers: {demo: {base_url: ${URL}}}", "Put a value with ${VARIABLE} in quotes"),
        ("aliases:\n  *: [demo/m]", "begins with * in quotes"),
        ("aliases:\n  *-mini: [demo/m]", "begins with * in quotes"),
        ("hold: live\n  drain_ms: 5", "Check the indentation"),
        ("middleware: redact", "middleware: must be a list"),
        ("providers: [demo]", "providers: must be a section"),
        ("providers:\n  demo:\n    max_tokens:5", "a space after each colon"),
        ("- a list", "the top level: "),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_reason(content, words):
    with pytest.raises(SetupError) as raised:
        load(content.encode())
    message = str(raised.value)
    assert message.startswith("my.yaml: ") and words in message and "sk-secret" not in message


@pytest.mark.parametrize("value", ["'${MINE}'", "[OTHER, '${MINE}']"])
def test_a_key_is_not_taken_for_the_name_of_its_variable(monkeypatch, value):
    content = f"providers: {{demo: {{api_key_env: {value}}}}}".encode()
    monkeypatch.setenv("MINE", "token123")
    with pytest.raises(SetupError, match="Write MINE, without") as raised:
        load(content)
    assert "token123" not in str(raised.value)
    monkeypatch.setenv("MINE", "STAGING_KEY")
    assert "STAGING_KEY" in load(content).routes["demo"].adapter.settings.key_sources
