from typing import Any

import msgspec
import pytest

from adapters import RouteSettings, load_adapter
from app.config.loading import ConfigFile
from app.config.problems import SetupError
from app.config.settings import Settings, load_settings
from app.config.yaml_reader import parse_yaml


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
        ("ledger_retention_days: true", "ledger_retention_days: must be a number"),
        ("providers: {demo: {retry: {max_retries: true}}}", "max_retries: must be a number"),
        ("drain_ms: 1:30", "drain_ms: Input should be a valid integer"),
        ("drain_ms: !!map x", "does not fit its type"),
        ("aliases: {a: {targets: [demo/m], params: {top_p: .nan}}}", "top_p: Input should be"),
        ("providers: {demo: {max_retries: 1}}", "max_retries: belongs in another section"),
        ("aliases: {a: {targets: [demo/m], balanced: true}}", "did you mean `balance`?"),
        ("providers: {demo: {models: [m, {id: m, price: {input: 1}}]}}", "`m` stands twice"),
        ("providers: {demo: {headers: {X-A: a, x-a: b}}}", "one name twice"),
        ("aliases: {'a ': demo/x, a: demo/y}", "`a` stands twice"),
        ("providers: {demo: {headers: {api-key:sk-secret}}}", "a space after each colon"),
        ("providers: {demo: {base_url: 'http://me:sk-secret/x@host'}}", "no credentials"),
        ("hold: live\n---\ndrain_ms: 5", "Remove this `---`"),
        *[
            (f"aliases:\n  a:\n    {targets}", "in brackets: [demo/x, demo/y]")
            for targets in ("demo/x,demo/y", "demo/x\n    demo/y", "- demo/x\n     - demo/y")
        ],
        *[
            (f"default_provider: {value}", "default_provider: has a ${ that Weir cannot fill in")
            for value in ("${A", "${ A }", "${A-demo}", "${A:?unset}", "${env:A}", "${A:-${B}}")
        ],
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


@pytest.mark.parametrize("text", ["2.10", "0123", "12:30", "0x1F", "1e3", "12e4567", "7", "no"])
def test_text_that_looks_like_a_number_stays_as_written(text):
    route = f"demo: {{headers: {{x-a: {text} }}, models: [{text} ]}}"
    alias = f"{text} : {{targets: [demo/m], params: {{stop: [{text} ]}}}}"
    table = load(f"providers:\n  {route}\naliases:\n  {alias}".encode())
    settings = table.routes["demo"].adapter.settings
    assert (settings.headers, settings.models[0].id) == ({"x-a": text}, text)
    assert table.aliases[text].params.stop == [text]


@pytest.mark.parametrize(("text", "number"), [("030", 30), ("1e6", 10**6), ("1_000", 1000)])
def test_a_number_is_decimal(text, number):
    assert load(f"ledger_retention_days: {text}".encode()).config.ledger_retention_days == number


def test_further_fields_keep_their_types():
    extra = "{a: 1e-3, b: 0.10, c: '1e3', d: true, e: {5: -1}}"
    table = load(f"aliases: {{a: {{targets: [demo/m], params: {{extra: {extra}}}}}}}".encode())
    sent = msgspec.json.encode(table.aliases["a"].params.extra)
    assert sent == b'{"a":0.001,"b":0.1,"c":"1e3","d":true,"e":{"5":-1}}'


def test_a_rule_takes_a_number_however_it_is_written():
    table = load(b"providers: {deepseek: {models: [{id: m, rules: {max_temperature: 1.50}}]}}")
    assert table.routes["deepseek"].adapter.rules.of("m").max_temperature == 1.5


def test_a_rule_may_be_given_as_a_tuple():
    adapter = load_adapter("deepseek", {"models": [{"id": "m", "rules": {"efforts": ("low",)}}]})
    assert adapter.rules.of("m").efforts == ("low",)


def test_a_plugins_setting_of_any_type_gets_plain_numbers():
    class OwnSettings(RouteSettings):
        tuning: Any = None

    settings = OwnSettings.model_validate(parse_yaml(b"tuning: {a: [0.70]}"))
    assert msgspec.json.encode(settings.tuning) == b'{"a":[0.7]}'


def test_a_broken_link_does_not_bring_the_built_in_routes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "weir.yaml").symlink_to("..data/weir.yaml")
    with pytest.raises(SetupError, match="Mend the link"):
        ConfigFile(Settings()).read()


def test_a_tilde_without_its_slash_is_explained():
    with pytest.raises(SetupError, match="~no-such-user is not a known home folder"):
        Settings(data_dir="~no-such-user/weir")
    table = load(b"providers: {deepseek: {api_key_file: ~no-such-user/key}}")
    assert table.routes["deepseek"].key_state == "missing"


@pytest.mark.parametrize("name", ["WEIR_METRICS_KEY", "WEIR_API_KEY", "WEIR_DATA_DIR"])
def test_a_blank_setting_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(name, " \r")
    with pytest.raises(SetupError, match=f"{name}: holds only spaces"):
        load_settings()
