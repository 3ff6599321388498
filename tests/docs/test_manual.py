"""The manual's lists are complete, its links lead somewhere, and its examples work."""

import re
import shlex

import pytest
import yaml

from adapters.contract.settings import Limits, ModelSettings, RetryPolicy, RouteSettings
from app.config.loading import ConfigFile
from app.config.schema import CircuitPolicy, Config, RouteEntry
from app.config.settings import Settings
from tests.support import chat
from tests.support.docs import REPOSITORY, examples, page, section

README = REPOSITORY / "README.md"
PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")])
each_page = pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)


def rows(text):
    """The cells of each row that begins with a name, by that name."""
    found = [line.strip("|").split("|") for line in text.splitlines() if line.startswith("| `")]
    return {name: cells for cells in found for name in re.findall("`(.+?)`", cells[0])}


def defaults(model, prefix=""):
    return {prefix + name: field.default for name, field in model.model_fields.items()}


def anchors(path):
    headings = re.findall("^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_setting_is_listed():
    names = {f"WEIR_{name.upper()}" for name in Settings.model_fields}
    assert set(rows(section(page("configuration.md"), "Settings"))) == names
    assert set(re.findall(r"(WEIR_\w+)=", (REPOSITORY / ".env.example").read_text())) == names


ROUTE_KEYS = {
    **defaults(RouteEntry),
    **defaults(RouteSettings),
    **defaults(RetryPolicy, "retry."),
    **defaults(CircuitPolicy, "circuit."),
    **defaults(Limits, "limits."),
}


@pytest.mark.parametrize(
    ("heading", "keys"),
    [
        ("Top level", defaults(Config)),
        ("A route", ROUTE_KEYS),
        ("A model", defaults(ModelSettings)),
    ],
)
def test_every_key_is_listed_with_its_default(heading, keys):
    listed = rows(section(page("configuration.md"), heading))
    assert set(listed) == set(keys) - {name.partition(".")[0] for name in keys if "." in name}
    for name, default in keys.items():
        if isinstance(default, str | int | float):
            assert (
                listed[name][1].strip()
                == f"`{str(default).lower() if isinstance(default, bool) else default}`"
            )


def test_every_metric_is_listed(scripted_weir):
    scraped = scripted_weir.http.get("/metrics").text
    listed = rows(section(page("metrics.md"), "Metrics"))
    assert {name for name in listed if name.startswith("weir_")} == set(
        re.findall(r"^# TYPE (weir_\w+)", scraped, re.MULTILINE)
    )


@each_page
def test_links_and_named_files_exist(path):
    text = path.read_text("utf-8")
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = path.parent / file if file else path
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
    named = re.findall(r"`((?:adapters|app|benchmarks|deploy|tests)/[\w./-]+)`", text)
    assert [name for name in named if not (REPOSITORY / name).exists()] == []


@pytest.mark.parametrize(
    "name",
    [
        "accounts",
        "cache",
        "configuration",
        "forwarded",
        "from-litellm",
        "pacing",
        "providers",
        "rules",
    ],
)
def test_the_examples_of_weir_yaml_load(name):
    texts = examples(page(f"{name}.md"), "yaml")
    assert texts
    for text in texts:
        setup = ConfigFile(Settings(config="weir.yaml")).load(text.encode())
        assert list(setup.routes) == list(yaml.safe_load(text)["providers"])


def test_the_quick_start(make_weir, provider, capsys):
    weir = make_weir(env={"DEEPSEEK_BASE_URL": provider.url})
    variables = (REPOSITORY / ".env.example").read_text()
    (weir.folder / ".env").write_text(variables.replace("DEEPSEEK_API_KEY=", "DEEPSEEK_API_KEY=sk"))
    weir.start()
    text = README.read_text("utf-8").replace("http://127.0.0.1:4000", weir.url)

    *_, url, _, _, body = shlex.split(examples(text, "sh")[1])
    assert weir.http.post(url, content=body).text.endswith("data: [DONE]\n\n")

    provider.script(chat.answer(chat.reasoning("Hm."), "They ", "erode."))
    exec(examples(text, "python")[0], {})
    assert capsys.readouterr().out == "They erode."
    assert weir.metric("weir_cost_usd_total", provider="deepseek") > 0

    line = yaml.safe_load(weir.log.splitlines()[-1])
    assert set(line) == set(rows(section(page("metrics.md"), "The log")))
