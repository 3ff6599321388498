"""The examples in the library's pages run as they are printed."""

import os
import subprocess
import sys

import pytest
import yaml
from uv import find_uv_bin

from tests.support.docs import examples, page
from tests.support.provider import Reply, sse

LIBRARY, TUTORIAL = page("library.md"), page("writing-an-adapter.md")


@pytest.mark.parametrize(
    ("script", "printed"),
    list(zip(examples(LIBRARY, "python"), examples(LIBRARY, "text"), strict=True)),
    ids=["stream", "answers", "middleware"],
)
def test_a_script_prints_what_the_page_says(script, printed, capsys):
    exec(script, {})
    assert capsys.readouterr().out.strip() == printed.strip()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder into which the tutorial's package has been built and installed."""
    project, target = tmp_path_factory.mktemp("weir-acme"), tmp_path_factory.mktemp("site")
    package = project / "src" / "weir_acme"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text(examples(TUTORIAL, "python")[0], "utf-8")
    (project / "pyproject.toml").write_text(examples(TUTORIAL, "toml")[0])
    install = [find_uv_bin(), "pip", "install", "--offline", "--no-cache", "--no-config"]
    subprocess.run([*install, "--python", sys.executable, "--target", target, project], check=True)
    return target


def test_the_tutorials_adapter_passes_the_tutorials_check(site):
    check = examples(TUTORIAL, "python")[1]
    environment = os.environ | {"PYTHONPATH": str(site)}
    subprocess.run([sys.executable, "-c", check], env=environment, check=True)


def test_weir_serves_the_tutorials_adapter(site, provider, make_weir):
    config = yaml.safe_load(examples(TUTORIAL, "yaml")[0])
    config["providers"]["acme"]["base_url"] = provider.url
    weir = make_weir(config, {"PYTHONPATH": str(site), "ACME_API_KEY": "acme-key"}).start()
    done = {"reason": "limit", "read": 4, "written": 1}
    provider.script(Reply([sse({"text": "Hi"}, "word"), sse(done, "done")]))
    response = weir.chat("acme/one", max_tokens=1, temperature=0.5)
    [choice] = response.json()["choices"]
    assert (choice["message"]["content"], choice["finish_reason"]) == ("Hi", "length")
    assert response.headers["x-weir-dropped"] == "temperature"
    assert provider.requests[0].json["limit"] == 1
    assert provider.requests[0].headers["authorization"] == "Bearer acme-key"
