"""What an alert needs is in `/metrics`, and who may read it."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from app.call import records
from app.meter import log, metrics
from app.meter.instruments import SECONDS, Histogram
from tests.support import chat
from tests.support.inprocess import SCRIPTED
from tests.support.provider import Reply
from tests.support.streams import says
from tests.support.weir import eventually, free_port, route

OUTSIDE = {"x-forwarded-for": "203.0.113.7"}
TWO_ROUTES = {
    "providers": {"first": SCRIPTED | {"circuit": {"failures": 2}}, "second": SCRIPTED},
    "aliases": {"smart": ["first/m", "second/m"]},
}


def samples(weir, name):
    families = text_string_to_metric_families(weir.http.get("/metrics").text)
    return [sample for family in families for sample in family.samples if sample.name == name]


def models_at_zero(weir):
    return {sample.labels["model"] for sample in samples(weir, "weir_cost_usd_total")}


def test_named_targets_begin_at_zero_up_to_a_bound(serve, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_TARGETS_AT_ZERO", 3)
    config = {"providers": {"p": SCRIPTED | {"models": ["listed"]}}}
    weir = serve(config | {"aliases": {"a": ["p/aliased"]}})
    assert models_at_zero(weir) == {"listed", "aliased"}
    for name in ("attempts", "failures", "retries", "retries_exhausted", "failovers"):
        found = samples(weir, f"weir_{name}_total")
        assert [one.value for one in found if one.labels["code"] == "TIMEOUT"] == [0, 0]
    weir.configure(config | {"aliases": {"a": ["p/added", "p/one-too-many"]}})
    eventually(lambda: "added" in models_at_zero(weir))
    assert models_at_zero(weir) == {"listed", "aliased", "added"}


def test_a_failed_call_counts_once_by_its_code(serve, provider):
    weir = serve({"providers": {"p": route(provider)}})
    provider.script(Reply.error(400), Reply.error(500), chat.answer("Hi"), Reply.error(401))
    assert [weir.chat("p/m").status_code for _ in range(3)] == [400, 200, 502]
    counted = {one.labels["code"]: one.value for one in samples(weir, "weir_failures_total")}
    assert counted == {"INVALID_REQUEST": 1, "AUTH": 1}


def test_refusals_have_their_reasons_and_an_overload_is_a_warning(serve, monkeypatch, caplog):
    lines = []
    monkeypatch.setattr(log.standard_error(), "write", lambda line: lines.append(json.loads(line)))
    caplog.set_level(logging.WARNING, "weir")
    weir = serve({"providers": {"scripted": SCRIPTED}, "max_calls_in_flight": 1}, api_key="admin")
    assert weir.chat("scripted/m", headers={"authorization": "Bearer wrong"}).status_code == 401
    assert weir.chat("nowhere/m").status_code == 404
    assert weir.chat("scripted/m", max_tokens=-1).status_code == 400
    weir.adapter().script([*says("Hi")[:2], 60])
    body = {"model": "scripted/m", "messages": [{"role": "user", "content": "Hi"}], "stream": True}
    with weir.http.stream("POST", "/v1/chat/completions", json=body):
        assert weir.chat("scripted/m").status_code == 503
    counted = samples(weir, "weir_refusals_total")
    reasons = [one.labels["reason"] for one in counted for _ in range(int(one.value))]
    assert reasons == ["key", "not_found", "invalid", "overload"]
    [line] = [line for line in lines if line["message"] == "refused"]
    assert (line["level"], "max_calls_in_flight" in line["cause"]) == ("warning", True)


def test_dropped_lines_of_the_log_are_counted(serve):
    weir = serve()
    log.standard_error().on_drop(3)
    assert weir.metric("weir_log_lines_dropped_total") == 3


def test_each_attempt_has_its_own_wait(serve):
    slow = SCRIPTED | {"first_token_timeout_ms": 200}
    weir = serve(TWO_ROUTES | {"providers": {"first": slow, "second": SCRIPTED}})
    weir.adapter("first").script([60])
    weir.adapter("second").script([0.01, *says("Hi")])
    assert weir.chat("smart").status_code == 200
    waited = "weir_attempt_first_token_seconds_sum"
    first, second = (weir.metric(waited, provider=name) for name in ("first", "second"))
    assert first > 0.19
    assert 0 < second < weir.metric("weir_time_to_first_token_seconds_sum") - 0.19


@pytest.mark.parametrize(
    ("stalled_after_s", "script", "stalls"),
    [(0.05, [60], 2), (20, [60], 0), (0.05, [*says("Hi")[:2], 60], 0)],
    ids=["in-vain", "left-soon", "had-output"],
)
def test_clients_that_wait_in_vain_open_the_circuit(
    serve, monkeypatch, stalled_after_s, script, stalls
):
    monkeypatch.setattr(records, "STALLED_AFTER_S", stalled_after_s)
    weir = serve(TWO_ROUTES)
    weir.adapter("first").script(script, script)
    body = {"model": "smart", "messages": [{"role": "user", "content": "Hi"}]}

    def wait_and_leave():
        with pytest.raises(httpx.ReadTimeout):
            weir.http.post("/v1/chat/completions", json=body, timeout=httpx.Timeout(60, read=0.5))

    weir.chat("second/m")
    with ThreadPoolExecutor() as pool:
        for waiting in [pool.submit(wait_and_leave) for _ in range(2)]:
            waiting.result()
    eventually(lambda: weir.metric("weir_attempts_total", code="ABORTED") == 2)
    assert weir.metric("weir_stalled_attempts_total") == stalls
    assert weir.chat("smart").headers["x-weir-provider"] == ("second" if stalls else "first")


def test_a_histogram_counts_as_prometheus_clients_own_does():
    ours, theirs = (Histogram("h", "", buckets=SECONDS, registry=None) for _ in range(2))
    for seconds in (0, *SECONDS, *(bound * 1.01 for bound in SECONDS)):
        ours.add(seconds)
        theirs.observe(seconds)
    assert ours.collect() == theirs.collect()
    first_bounds = {0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 30, 60, 120, 300, 600}
    assert first_bounds < set(SECONDS)


def test_a_bad_edit_shows_until_it_is_undone(serve):
    weir = serve(TWO_ROUTES)
    assert weir.metric("weir_config_ok") == 1
    weir.configure(TWO_ROUTES | {"drain_mz": 1})
    eventually(lambda: weir.metric("weir_config_ok") == 0)
    weir.configure(TWO_ROUTES)
    eventually(lambda: weir.metric("weir_config_ok") == 1)


def statuses(weir, *keys):
    """Of a scrape with each key: from this machine, and from another."""
    weir.http.headers.pop("authorization", None)
    bearers = [{"authorization": f"Bearer {key}"} if key else {} for key in keys]
    return [
        [weir.http.get("/metrics", headers=place | bearer).status_code for bearer in bearers]
        for place in ({}, OUTSIDE)
    ]


@pytest.mark.parametrize(
    ("settings", "local", "remote"),
    [
        ({"allow_anonymous": True}, [200, 200, 200], [200, 200, 200]),
        ({"api_key": "admin"}, [200, 200, 200], [401, 200, 401]),
        ({"metrics_key": "scrape"}, [401, 401, 200], [401, 401, 200]),
        ({"api_key": "admin", "metrics_key": "scrape"}, [401, 200, 200], [401, 200, 200]),
    ],
)
def test_who_may_read_the_metrics(serve, settings, local, remote):
    assert statuses(serve(**settings), None, "admin", "scrape") == [local, remote]


def test_the_metrics_port_with_several_workers(make_weir, tmp_path):
    port = free_port()
    env = {"WEIR_API_KEY": "admin", "WEIR_METRICS_KEY": "scrape", "WEIR_METRICS_PORT": str(port)}
    weir = make_weir(env=env | {"TMPDIR": str(tmp_path)})
    clients_key = weir.run("keys", "create", "ada").stdout.strip()
    weir.start("--workers", "2")
    assert (
        weir.chat("demo/demo-model", headers={"authorization": "Bearer scrape"}).status_code == 401
    )
    assert statuses(weir, None, clients_key) == [[401, 403], [401, 403]]

    weir.http.base_url = f"http://127.0.0.1:{port}"
    weir.http.headers["connection"] = "close"
    assert statuses(weir, None) == [[200], [200]]
    assert (
        weir.chat("demo/demo-model", headers={"authorization": "Bearer admin"}).status_code == 404
    )
    assert weir.metric("weir_worker_restarts_total") == 0
    uptime = weir.metric("weir_uptime_seconds")
    children = psutil.Process(weir.process.pid).children()
    worker = next(child for child in children if "spawn_main" in " ".join(child.cmdline()))
    [folder] = tmp_path.glob("weir-metrics-*")
    eventually((folder / f"counter_{worker.pid}.db").exists, 60)
    worker.kill()
    eventually(lambda: "Starting another" in weir.log)
    eventually(lambda: weir.metric("weir_worker_restarts_total") == 1)
    eventually(lambda: not list(folder.glob(f"*_{worker.pid}.db")), 60)
    assert weir.metric("weir_refusals_total", reason="key") == 1
    assert weir.metric("weir_uptime_seconds") > uptime
