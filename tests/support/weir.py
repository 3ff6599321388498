"""The installed `weir` command, run as a user runs it, in a folder of its own."""

import json
import os
import secrets
import socket
import ssl
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import yaml
from prometheus_client.parser import text_string_to_metric_families

COMMAND = str(Path(sys.executable).with_name("weir"))
QUICK_RETRIES = {"initial_delay_ms": 1, "max_delay_ms": 2000}
# A gateway speaks plain HTTP, and loading the certificates would take 20 ms for each.
_NO_AUTHORITIES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def free_port():
    """Below those that systems give to outgoing connections, which could take it meanwhile."""
    while True:
        port = 10_000 + secrets.randbelow(20_000)
        with suppress(OSError), socket.socket() as listener:
            listener.bind(("127.0.0.1", port))
            return port


def eventually(condition, seconds=15):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def route(provider, adapter="openai-compatible", **settings):
    return {"adapter": adapter, "base_url": provider.url, "retry": QUICK_RETRIES, **settings}


def events(response):
    """The `data` of each SSE event, decoded unless it is `[DONE]`."""
    lines = response.text.replace("\r\n", "\n").split("\n")
    data = [line.removeprefix("data: ") for line in lines if line.startswith("data: ")]
    return [item if item == "[DONE]" else json.loads(item) for item in data]


class Weir:
    def __init__(self, folder, config=None, env=None, command=COMMAND):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.command = command
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.process = None
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "WEIR_DATA_DIR": str(self.folder / "data"),
            **(env or {}),
        }
        key = self.env.get("WEIR_API_KEY")
        headers = {"authorization": f"Bearer {key}"} if key else {}
        self.http = httpx.Client(
            base_url=self.url, headers=headers, timeout=60, trust_env=False, verify=_NO_AUTHORITIES
        )
        if config is not None:
            self.configure(config)

    def configure(self, config):
        draft = self.folder / "weir.yaml.new"
        draft.write_text(yaml.safe_dump(config, sort_keys=False))
        draft.replace(self.folder / "weir.yaml")

    def run(self, *arguments):
        """Runs a command that ends by itself, such as `check`."""
        return subprocess.run(
            [self.command, *arguments],
            cwd=self.folder,
            env=self.env,
            capture_output=True,
            text=True,
            timeout=60,
        )

    def start(self, *arguments):
        return self.launch([self.command, "serve", "--port", str(self.port), *arguments])

    def launch(self, command):
        with (self.folder / "weir.log").open("ab") as log:
            self.process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=self.env,
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        eventually(self._is_ready, seconds=60)
        return self

    def stop(self):
        if self.process:
            self.process.terminate()
            try:
                self.process.wait(15)
            except subprocess.TimeoutExpired:
                self.process.kill()
                self.process.wait()

    def __enter__(self):
        return self if self.process else self.start()

    def __exit__(self, *exception):
        self.http.close()
        self.stop()

    @property
    def log(self):
        return (self.folder / "weir.log").read_text()

    def chat(self, model, prompt="Hello", headers=None, **fields):
        body = {"model": model, "messages": [{"role": "user", "content": prompt}], **fields}
        return self.http.post("/v1/chat/completions", json=body, headers=headers)

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        return sum(
            sample.value
            for sample in samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def _is_ready(self):
        assert self.process.poll() is None, self.log
        try:
            return self.http.get("/readyz").is_success
        except httpx.TransportError:
            return False
