"""The `weir` command as a process: starting, checking, reloading and stopping."""

import shlex
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil
import pytest
import yaml

from adapters import __version__
from tests.support import chat
from tests.support.provider import Reply
from tests.support.weir import events, eventually, route

HELLO = chat.answer("Hel", "lo")


def test_one_line_in_a_windows_dotenv_is_all_the_set_up(make_weir, provider):
    weir = make_weir(env={"DEEPSEEK_BASE_URL": provider.url})
    (weir.folder / ".env").write_bytes(b'\xef\xbb\xbfDEEPSEEK_API_KEY = "from-the-file" \r\n')
    provider.script(HELLO)
    assert weir.start().chat("deepseek-v4-pro").status_code == 200
    assert provider.requests[0].headers["authorization"] == "Bearer from-the-file"
    assert f"Weir is at {weir.url}" in weir.log and "ready: deepseek, " in weir.log
    assert "from-the-file" not in weir.log
    _, _, url, _, body = shlex.split(weir.log.partition("Try: ")[2].splitlines()[0])
    assert events(weir.http.post(url, content=body))[-1] == "[DONE]"


def test_a_mistake_in_dotenv_is_named_and_the_rest_is_read(make_weir):
    weir = make_weir(env={"WEIR_SERVICE_HOST": "set-by-kubernetes"})
    lines = ["# Keys", "", "OPENAI_API_KEY: sk-secret", "WEIR_APIKEY=x", "GROQ_API_KEY=gsk"]
    lines += ["WEIR_API_KEY:secret", 'GEMINI_API_KEY="open', 'WEIR_PORT="5000"']
    (weir.folder / ".env").write_text("\r\n".join(lines))
    run = weir.run("check")
    assert "GROQ_API_KEY is set" in run.stdout
    remedy = "Write NAME=VALUE, and close any quotes."
    assert run.stderr.splitlines() == [
        *[f".env: line {at} cannot be read, and is ignored. {remedy}" for at in (3, 6, 7, 8)],
        "WEIR_APIKEY is no setting, and is ignored. Did you mean WEIR_API_KEY?",
    ]


def test_a_file_with_the_other_ending_is_named(make_weir):
    weir = make_weir()
    (weir.folder / "weir.yaml").unlink(missing_ok=True)
    (weir.folder / "weir.yml").write_text("providers: {demo: {}}")
    assert "weir.yml is not read. Rename it to weir.yaml." in weir.run("check").stderr


def test_check_reads_the_databases_url(make_weir):
    run = make_weir(env={"WEIR_DATABASE_URL": "mysql://weir@127.0.0.1/weir"}).run("check")
    assert run.returncode == 1 and "postgresql://USER" in run.stderr


def test_a_reader_that_leaves_causes_no_traceback(make_weir):
    weir = make_weir()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([weir.command, "check"], cwd=weir.folder, env=weir.env, **pipes) as run:
        run.stdout.close()
        assert (run.stderr.read(), run.wait()) == (b"", 141)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_is_named_whatever_the_locale(make_weir):
    weir = make_weir(env={"PYTHONIOENCODING": "ascii"})
    (weir.folder / "weir.yaml").write_text("aliases: {日本: demo/m}", encoding="utf-8")
    with Path("/dev/full").open("w") as full:
        pipes = {"stdout": full, "stderr": subprocess.PIPE, "text": True}
        run = subprocess.run([weir.command, "check"], cwd=weir.folder, env=weir.env, **pipes)
    assert run.returncode == 1
    assert run.stderr == "Cannot write: [Errno 28] No space left on device. Free some space.\n"


def test_the_version(make_weir):
    assert make_weir().run("--version").stdout == f"weir {__version__}\n"


def test_what_stops_the_start_is_said_without_a_traceback(make_weir):
    weir = make_weir()
    with socket.create_server(("127.0.0.1", weir.port)):
        for arguments, words in [
            (("serve", "--port", str(weir.port)), f"Port {weir.port} is already in use"),
            (("serve", "--port", str(weir.port), "--host", "0.0.0.0"), "Set WEIR_API_KEY"),
            (("serve", "--port", "70000"), "WEIR_PORT: "),
            (("check", "--config", "gone.yaml"), "gone.yaml: cannot be read"),
        ]:
            run = weir.run(*arguments)
            assert run.returncode == 1 and words in run.stderr and "Traceback" not in run.stderr


def test_check_shows_keys_and_asks_providers(make_weir, provider):
    routes = {name: route(provider, api_key_env=name.upper()) for name in ("good", "keyless")}
    routes["filed"] = route(provider, api_key_file="gone.key")
    weir = make_weir({"providers": routes}, {"GOOD": "a-secret-key"})
    provider.script(Reply.json({"data": [{"id": "m"}]}), Reply.error(401, "Bad a-secret-key"))
    good, bad = weir.run("check", "--live"), weir.run("check", "--live")
    assert (good.returncode, bad.returncode) == (0, 1)
    assert all(words in good.stdout for words in ("GOOD is set", "KEYLESS is not", "ok, 1 model"))
    assert "gone.key is missing, unreadable or empty" in good.stdout
    assert "AUTH" in bad.stdout and "a-secret-key" not in bad.stdout


def test_edits_apply_while_a_stream_runs(make_weir, provider):
    weir = make_weir({"providers": {"first": route(provider)}}).start()
    file, release = weir.folder / "weir.yaml", threading.Event()
    provider.script(Reply([release, *HELLO.parts]))
    provider.respond = lambda request: HELLO

    def serves(name):
        return eventually(lambda: weir.chat(f"{name}/m").status_code == 200)

    def point_at(name):
        """As Kubernetes does: the file is a link through a link that is swapped."""
        (weir.folder / name).mkdir()
        config = yaml.safe_dump({"providers": {name: route(provider)}})
        (weir.folder / name / "weir.yaml").write_text(config)
        (weir.folder / "draft").symlink_to(name)
        (weir.folder / "draft").replace(weir.folder / "current")

    with ThreadPoolExecutor() as pool:
        running = pool.submit(weir.chat, "first/m", stream=True)
        eventually(lambda: provider.requests)
        weir.configure({"providers": {"renamed": route(provider)}})
        assert serves("renamed") and weir.chat("first/m").status_code == 404
        release.set()
        assert events(running.result())[-1] == "[DONE]"
    point_at("linked")
    file.unlink()
    file.symlink_to("current/weir.yaml")
    assert serves("linked")
    point_at("swapped")
    assert serves("swapped")
    file.write_text("keepalive_mz: 5\n")
    eventually(lambda: "did you mean `keepalive_ms`" in weir.log)
    assert weir.chat("swapped/m").status_code == 200


@pytest.mark.parametrize("launcher", ["weir", "uvicorn"])
def test_sigterm_lets_streams_finish_and_ends_the_rest_with_an_error(make_weir, provider, launcher):
    weir = make_weir({"providers": {"one": route(provider)}, "drain_ms": 2500})
    if launcher == "uvicorn":
        command = [sys.executable, "-m", "uvicorn", "app.main:app", "--port", str(weir.port)]
        weir.launch(command)
    else:
        weir.start()
    release = threading.Event()
    replies = {
        "quick": Reply([chat.text("Hi"), release, *HELLO.parts]),
        "endless": chat.cut("Hi", ending="hang"),
    }
    provider.respond = lambda request: replies[request.json["model"]]
    with ThreadPoolExecutor() as pool:
        quick, endless = (pool.submit(weir.chat, f"one/{name}", stream=True) for name in replies)
        whole = pool.submit(weir.chat, "one/endless")
        eventually(lambda: len(provider.requests) == 3)
        weir.process.send_signal(signal.SIGTERM)
        eventually(lambda: not _takes_calls(weir))
        release.set()
    assert events(quick.result())[-1] == "[DONE]"
    assert "drain_ms" in events(endless.result())[-1]["error"]["message"]
    assert whole.result().status_code == 503 and "x-should-retry" not in whole.result().headers
    weir.process.wait(15)
    assert "Traceback" not in weir.log


def _takes_calls(weir):
    try:
        return weir.http.get("/readyz").is_success
    except httpx.TransportError:
        return False


def test_workers_share_one_scrape_and_a_dead_ones_streams_are_forgotten(make_weir, provider):
    weir = make_weir({"providers": {"one": route(provider)}})
    (weir.folder / "app").mkdir()
    (weir.folder / "app" / "__init__.py").write_text("raise SystemExit('not this app')")
    weir.start("--workers", "2")
    provider.respond = lambda request: HELLO
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: weir.chat("one/m", headers={"connection": "close"}), range(40)))
        assert weir.metric("weir_requests_total") == 40
        provider.script(chat.cut("Hi", ending="hang"))
        pool.submit(weir.chat, "one/m", stream=True)
        eventually(lambda: weir.metric("weir_streams_in_flight") == 1)
        for worker in psutil.Process(weir.process.pid).children():
            if "spawn_main" in " ".join(worker.cmdline()):
                worker.kill()
    eventually(lambda: _takes_calls(weir))
    eventually(lambda: weir.metric("weir_streams_in_flight") == 0)
    assert weir.metric("weir_requests_total") == 40
