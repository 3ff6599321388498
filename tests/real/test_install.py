"""Weir, installed outside the checkout in the ways that the README offers."""

import shutil
import sys

import openai
import pytest
from uv import find_uv_bin

from tests.real.tools import run
from tests.support.docs import REPOSITORY
from tests.support.weir import Weir

HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the files that git knows, as they are now."""
    folder = tmp_path_factory.mktemp("clone")
    for name in run("git", "-C", REPOSITORY, "ls-files").splitlines():
        if (REPOSITORY / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, folder / name)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--message", "A copy")
    return folder


def wheel(clone, folder):
    run(find_uv_bin(), "build", "--wheel", "--out-dir", folder, clone)
    return next(folder.glob("*.whl"))


def git_url(clone, folder):
    return f"git+{clone.as_uri()}"


@pytest.mark.parametrize(("source", "workers"), [(wheel, "2"), (git_url, "1")])
def test_it_serves_in_a_folder_that_has_an_app_of_its_own(clone, tmp_path, source, workers):
    env = tmp_path / "env"
    run(find_uv_bin(), "venv", "--python", sys.executable, env)
    run(find_uv_bin(), "pip", "install", "--python", env, source(clone, tmp_path))
    weir = Weir(tmp_path / "project", command=str(env / "bin" / "weir"))
    for package in ("app", "adapters"):
        (weir.folder / package).mkdir()
        (weir.folder / package / "__init__.py").write_text("raise SystemExit('not Weir')")

    with weir.start("--workers", workers):
        client = openai.OpenAI(base_url=f"{weir.url}/v1", api_key="unused")
        usage = {"include_usage": True}
        *chunks, last = client.chat.completions.create(
            model="demo/demo-model", messages=HELLO, stream=True, stream_options=usage
        )
        assert "route=demo" in "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
        assert weir.metric("weir_tokens_total", kind="output") == last.usage.completion_tokens > 0
        assert weir.http.get("/").is_success
        assert weir.http.get("/openapi.json").is_success
    assert "demo" in weir.run("usage", "--by", "provider").stdout

    weir.configure({"providers": {"bedrock": None}})
    assert "[cloud]" in weir.run("check").stderr
