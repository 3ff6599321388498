"""buildah builds the Dockerfile on a base made of Debian's packages, and the image serves."""

import json
import os
import shutil
import ssl
import subprocess
import threading
from contextlib import suppress

import psutil
import pytest

from tests.real.debian import debian_root
from tests.real.tools import conda_bin, run
from tests.support import chat
from tests.support.docs import REPOSITORY
from tests.support.weir import Weir, eventually, route

ADMIN_KEY = "admin-key-of-the-test"
PLANTED_SECRET = "planted-secret-of-the-test"
# Without the limits, buildah asks for more than some machines allow.
IN_CHROOT = ["--isolation=chroot", "--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024"]
BASE = """
FROM scratch
COPY . /
COPY --from=trust certificates.pem /etc/ssl/
ENV SSL_CERT_FILE=/etc/ssl/certificates.pem PIP_CERT=/etc/ssl/certificates.pem
ENV PATH=/usr/sbin:/usr/bin:/sbin:/bin
"""


class Buildah:
    """It keeps its images and its settings in `folder`."""

    def __init__(self, folder):
        self.folder = folder
        prefix = conda_bin("buildah", "buildah=1.43", "netavark").parent
        settings = folder / "containers.conf"
        settings.write_text(f'[engine]\nhelper_binaries_dir = ["{prefix}/lib/podman"]\n')
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), "CONTAINERS_CONF": settings}
        storage = [f"--root={folder}/images", f"--runroot={folder}/run", "--storage-driver=vfs"]
        self.command = [prefix / "bin/buildah", *storage]
        self.policy = f"--signature-policy={prefix}/etc/containers/policy.json"

    def __call__(self, *arguments):
        return run(*self.command, *arguments, env=self.env).strip()

    def build(self, tag, *arguments):
        # The default format, OCI, has no place for a health check.
        options = ["--format=docker", "--pull=never", self.policy, *IN_CHROOT]
        self("build", *options, f"--tag=localhost/{tag}", *arguments)


class Container:
    def __init__(self, buildah):
        self._buildah = buildah
        self.env = buildah.env
        self._name = buildah("from", "--pull=never", buildah.policy, *IN_CHROOT, "localhost/weir")
        self.config = json.loads(buildah("inspect", "localhost/weir"))["Docker"]["config"]

    def command(self, words, *options):
        run_it = [*self._buildah.command, "run", "--isolation=chroot"]
        return [*run_it, *options, self._name, "--", *words]

    def run(self, words, *options):
        command = self.command(words, *options)
        return subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=60)

    def is_healthy(self, weir):
        _, *check = self.config["Healthcheck"]["Test"]
        return self.run(check, f"--env=WEIR_PORT={weir.port}").returncode == 0


def build_base(buildah):
    """Python, and the certificates that this machine trusts, so that pip reaches its index."""
    trust = buildah.folder / "trust"
    trust.mkdir()
    shutil.copy(ssl.get_default_verify_paths().cafile, trust / "certificates.pem")
    (trust / "Dockerfile").write_text(BASE)
    root = debian_root("python", "python3-venv", "dash", "coreutils", "base-files")
    buildah.build("base", f"--file={trust}/Dockerfile", f"--build-context=trust={trust}", root)


def copy_with_secrets(folder):
    """The repository as a developer has it, with keys lying about."""
    unneeded = shutil.ignore_patterns(".git", ".venv", ".*cache", ".hypothesis", "node_modules")
    shutil.copytree(REPOSITORY, folder, ignore=unneeded)
    for name in (".env", "weir.yaml", "app/.env"):
        (folder / name).write_text(PLANTED_SECRET)
    return folder


@pytest.fixture(scope="module")
def container(tmp_path_factory):
    if os.geteuid() != 0:
        pytest.fail("This test builds in a chroot. Run it as root.", pytrace=False)
    buildah = Buildah(tmp_path_factory.mktemp("buildah"))
    build_base(buildah)
    source = copy_with_secrets(buildah.folder / "source")
    buildah.build("weir", "--build-arg=BASE=localhost/base", source)
    yield Container(buildah)
    buildah("rm", "--all")
    buildah("rmi", "--all")


@pytest.fixture
def weir(container, provider, tmp_path):
    """The image's own command, with a folder for weir.yaml mounted as the deployments do."""
    config = {"providers": {"east": route(provider), "demo": {}}}
    served = Weir(tmp_path / "config", config, {"WEIR_API_KEY": ADMIN_KEY})
    served.env = container.env
    options = [
        f"--volume={served.folder}:/etc/weir:ro",
        f"--env=WEIR_API_KEY={ADMIN_KEY}",
        f"--env=WEIR_PORT={served.port}",
        # A chroot has no network of its own.
        "--env=WEIR_HOST=127.0.0.1",
    ]
    start = [*container.config["Entrypoint"], *container.config["Cmd"]]
    with served.launch(container.command(start, *options)):
        family = psutil.Process(served.process.pid).children(recursive=True)
        yield served
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def first_process(weir):
    """The process that a container engine would signal: the first that is not buildah's."""
    family = psutil.Process(weir.process.pid).children(recursive=True)
    return next(process for process in family if "buildah" not in process.cmdline()[0])


def test_it_serves_a_call_and_the_console_and_is_not_root(container, weir):
    answer = weir.chat("demo/demo-model").json()
    assert "route=demo" in answer["choices"][0]["message"]["content"]
    assert weir.http.get("/console/main.js").is_success
    assert set(first_process(weir).uids()) == {10001}
    assert container.is_healthy(weir)


def test_sigterm_lets_a_stream_finish_and_the_volume_keeps_its_tokens(container, weir, provider):
    go_on = threading.Event()
    provider.script(chat.answer("First ", go_on, "last", completion=77))
    body = {"model": "east/m", "stream": True, "messages": [{"role": "user", "content": "Hi"}]}
    with weir.http.stream("POST", "/v1/chat/completions", json=body) as response:
        pieces = response.iter_text()
        assert any("First" in piece for piece in pieces)
        first_process(weir).terminate()
        eventually(lambda: not container.is_healthy(weir))
        go_on.set()
        rest = "".join(pieces)
    assert "last" in rest
    assert "[DONE]" in rest
    weir.process.wait(30)

    assert list(container.config["Volumes"]) == ["/data"]
    usage = container.run(["weir", "usage", "--by=provider", "--format=json"])
    assert {row["provider"]: row["output_tokens"] for row in json.loads(usage.stdout)}["east"] == 77


def test_without_a_key_it_does_not_open_itself_to_the_network(container):
    refused = container.run(["weir", "serve"])
    assert refused.returncode != 0
    assert "Listening on 0.0.0.0 needs a key. Set WEIR_API_KEY" in refused.stderr


def test_it_holds_the_extras_but_no_secret_and_no_build_tool(container):
    imports = container.run(["python3", "-c", "import psycopg, opentelemetry.sdk"])
    assert imports.returncode == 0, imports.stderr
    assert container.run(["ls", "-A", "/opt", "/etc/weir"]).stdout.split() == [
        "/etc/weir:",
        "/opt:",
        "weir",
    ]
    installed = container.run(["ls", "-RA", "/opt/weir"]).stdout.split()
    assert "serve.py" in installed
    assert {".env", "weir.yaml", "uv"}.isdisjoint(installed)
