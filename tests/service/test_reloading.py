"""weir.yaml while Weir runs: half-written files, SIGHUP, and workers that die."""

import asyncio
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, repeat
from unittest.mock import AsyncMock

import httpx
import psutil
import pytest

from app.config import reloading
from app.config.settings import Settings
from tests.accounts.support import until
from tests.support import chat
from tests.support.provider import Reply
from tests.support.weir import events, eventually, route

WHOLE = """# Our gateway.
drain_ms: 5000
providers:
  demo:
  deepseek:
    base_url: http://127.0.0.1:1/v1
aliases:
  quick: demo/m
  smart: deepseek/m
"""


def up_to(text):
    return WHOLE[: WHOLE.index(text) + len(text)]


@pytest.mark.parametrize(
    ("content", "is_applied"),
    [
        ("", False),
        ("\n", False),
        (up_to("gateway.\n"), False),
        (up_to("5000\n"), False),
        (up_to("providers:\n"), False),
        (up_to("deepseek:\n"), False),
        (up_to("127.0.0.1"), False),
        (up_to("aliases:\n"), False),
        ("hold: answer\n", False),
        (up_to("demo/m\n"), True),
        (up_to("demo/m"), True),
        (up_to("deepseek:\n") + "# With its defaults.\n", True),
    ],
)
async def test_what_looks_half_written_is_not_applied(
    tmp_path, monkeypatch, caplog, content, is_applied
):
    monkeypatch.setattr(reloading, "_POLL_S", 0.005)
    file, applied = tmp_path / "weir.yaml", []
    file.write_text(WHOLE)
    reloader = reloading.Reloader(Settings(config=file))
    watching = asyncio.create_task(reloader.watch(applied.append, AsyncMock()))
    (tmp_path / "draft").write_text(content)
    (tmp_path / "draft").replace(file)
    await until(lambda: applied or not reloader.is_ok)
    assert (bool(applied), "last good" in caplog.text) == (is_applied, not is_applied)
    file.write_text(WHOLE)
    await until(lambda: reloader.is_ok and "smart" in reloader.table.aliases)
    watching.cancel()


async def test_a_writer_that_pauses_between_two_entries_is_waited_for(tmp_path, monkeypatch):
    monkeypatch.setattr(reloading, "_POLL_S", 0)
    (tmp_path / "weir.yaml").write_text(WHOLE)
    reloader, applied = reloading.Reloader(Settings(config=tmp_path / "weir.yaml")), []
    half, edited = (text.replace("5000", "6000").encode() for text in (up_to("demo/m\n"), WHOLE))
    reads = chain([half] * 20, repeat(edited))
    monkeypatch.setattr(reloading.ConfigFile, "read", lambda _: next(reads))
    watching = asyncio.create_task(reloader.watch(applied.append, AsyncMock()))
    await until(lambda: applied)
    watching.cancel()
    assert list(applied[0].aliases) == ["quick", "smart"]


async def test_a_start_that_cannot_be_applied_is_reported_without_that_wait(tmp_path, monkeypatch):
    monkeypatch.setattr(reloading, "_POLL_S", 0)
    monkeypatch.setattr(reloading, "_POLLS_WITHOUT_END", 10**9)
    (tmp_path / "weir.yaml").write_text(WHOLE)
    reloader, applied = reloading.Reloader(Settings(config=tmp_path / "weir.yaml")), []
    (tmp_path / "weir.yaml").write_text(up_to("providers:\n"))
    watching = asyncio.create_task(reloader.watch(applied.append, AsyncMock()))
    await until(lambda: not reloader.is_ok)
    watching.cancel()
    assert not applied


def workers_of(weir):
    children = psutil.Process(weir.process.pid).children()
    living = [child for child in children if child.status() != psutil.STATUS_ZOMBIE]
    return [child for child in living if "spawn_main" in " ".join(child.cmdline())]


def status_of(weir, model):
    try:
        return weir.chat(model, headers={"connection": "close"}).status_code
    except httpx.TransportError:
        return None


def test_sighup_reloads_and_cuts_no_stream(make_weir, provider):
    weir, release = make_weir({"providers": {"one": route(provider)}}).start(), threading.Event()
    provider.script(Reply([chat.text("Hi"), release, *chat.answer("!").parts]))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(weir.chat, "one/m", stream=True)
        eventually(lambda: provider.requests)
        weir.process.send_signal(signal.SIGHUP)
        eventually(lambda: "Applied" in weir.log)
        release.set()
    assert events(running.result())[-1] == "[DONE]"


def test_workers_outlive_sighup_and_come_back_with_the_last_good_edit(make_weir):
    weir = make_weir({"providers": {"first": {"adapter": "demo"}}}).start("--workers", "2")
    weir.configure({"providers": {"second": {"adapter": "demo"}}})
    eventually(lambda: weir.log.count("Applied") == 2, 60)
    workers = workers_of(weir)
    weir.process.send_signal(signal.SIGHUP)
    eventually(lambda: weir.log.count("Applied") == 4)
    assert workers_of(weir) == workers
    weir.configure({"providers": {"third": {"adapter": "demo"}}, "hold": "nonsense"})
    for worker in workers:
        worker.kill()
    psutil.wait_procs(workers, 15)
    assert status_of(weir, "second/m") == 200
    eventually(lambda: "last good" in weir.log and weir.log.count("Starting another") == 2)
