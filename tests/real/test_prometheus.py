"""A real Prometheus scrapes Weir, answers the dashboard's queries, and alerts by Alertmanager."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
import yaml

from tests.real.debian import debian_package
from tests.real.tools import run
from tests.support import chat
from tests.support.docs import REPOSITORY, examples, page
from tests.support.fixtures import module_provider  # noqa: F401
from tests.support.provider import Provider, Reply
from tests.support.weir import Weir, eventually, free_port, route

DEPLOY = REPOSITORY / "deploy"
DASHBOARD = json.loads((DEPLOY / "grafana/weir.json").read_text())
[RULES] = yaml.safe_load((DEPLOY / "prometheus/alerts.yaml").read_text())["groups"]
ALERTS = {rule["alert"]: rule["expr"] for rule in RULES["rules"] if "alert" in rule}
QUERIES = {
    f"{panel['title']} {target['refId']}": target["expr"]
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", ())
}
GRAFANA_VARIABLES = {
    "$provider": ".*",
    "$model": ".*",
    "$__rate_interval_ms": "300000",
    "$__rate_interval": "5m",
    "$__range": "1h",
}
PRICED = {"id": "big", "price": {"input": 21, "output": 42, "cache_read": 2}}


@pytest.fixture(scope="module")
def programs():
    return debian_package("prometheus") / "usr/bin"


@pytest.fixture(scope="module")
def weir(provider, tmp_path_factory):
    fragile = {"retry": {"max_retries": 1, "initial_delay_ms": 1}, "circuit": {"failures": 1}}
    routes = {
        "east": route(provider, **fragile),
        "west": route(provider, models=[PRICED]),
        "full": route(provider, limits={"concurrency": 1}),
        "demo": {},
    }
    config = {"providers": routes, "aliases": {"smart": ["east/small", "west/big"]}}
    env = {"WEIR_API_KEY": "admin", "WEIR_METRICS_PORT": str(free_port())}
    with Weir(tmp_path_factory.mktemp("weir"), config, env).start("--workers", "2") as running:
        yield running


@contextmanager
def running(folder, *command):
    with subprocess.Popen(command, cwd=folder, env={}) as server:
        try:
            yield
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def webhook():
    with Provider() as receiver:
        receiver.respond = lambda _: Reply()
        yield receiver


@pytest.fixture(scope="module")
def alertmanager(webhook, tmp_path_factory):
    """It has the deployment's own configuration, but each receiver has an address."""
    folder, address = tmp_path_factory.mktemp("alertmanager"), f"127.0.0.1:{free_port()}"
    config = yaml.safe_load((DEPLOY / "alertmanager/alertmanager.yml").read_text())
    config["route"]["group_wait"] = "1s"
    for receiver in config["receivers"]:
        receiver["webhook_configs"] = [{"url": webhook.url}]
    (folder / "alertmanager.yml").write_text(yaml.safe_dump(config))
    # Debian's build reads its templates from /usr/share. This copy finds them in the package.
    package, program = debian_package("prometheus-alertmanager"), folder / "alertmanager"
    built = (package / "usr/bin/prometheus-alertmanager").read_bytes()
    program.write_bytes(built.replace(b"/usr/share/prometheus/", b"usr//share/prometheus/"))
    program.chmod(0o700)
    (folder / "usr").symlink_to(package / "usr")
    flags = ["--config.file=alertmanager.yml", "--storage.path=data", "--cluster.listen-address="]
    with running(folder, program, *flags, f"--web.listen-address={address}"):
        yield address


@pytest.fixture(scope="module")
def prometheus(programs, weir, provider, alertmanager, tmp_path_factory):
    """It has the deployment's own configuration, and first scrapes Weir after a burst."""
    provider.script(chat.answer("Hi", prompt=3_000_000, completion=1))
    assert weir.chat("west/big").status_code == 200
    provider.respond = lambda _: Reply.error(429)
    assert {weir.chat("east/unlisted").status_code for _ in range(20)} == {429}

    folder, address = tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{free_port()}"
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
    target = f"127.0.0.1:{weir.env['WEIR_METRICS_PORT']}"
    config["scrape_configs"][0]["static_configs"] = [{"targets": [target]}]
    config["alerting"]["alertmanagers"][0]["static_configs"] = [{"targets": [alertmanager]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]

    def ask(expression):
        for variable, value in GRAFANA_VARIABLES.items():
            expression = expression.replace(variable, value)
        try:
            answer = httpx.post(f"http://{address}/api/v1/query", data={"query": expression})
        except httpx.TransportError:
            return []
        assert answer.status_code in (200, 503), answer.text
        found = answer.json()["data"]["result"] if answer.is_success else []
        return [float(series["value"][1]) for series in found if series["value"][1] != "NaN"]

    quick = "--rules.alert.resend-delay=1s"
    with running(folder, programs / "prometheus", *flags, quick, f"--web.listen-address={address}"):
        eventually(lambda: ask("count_over_time(weir_uptime_seconds[5m]) > 1"), 60)
        yield ask


def test_a_burst_before_the_first_scrape_is_counted_in_full(prometheus, weir, webhook):
    """It comes first, before any other traffic."""
    assert prometheus("sum(increase(weir_cost_usd_total[1h]))") == [0]
    cost, tokens = weir.metric("weir_cost_usd_total"), weir.metric("weir_tokens_total")
    assert (round(cost), tokens >= 3_000_000) == (63, True)
    assert prometheus(QUERIES["Cost A"]) == [pytest.approx(cost)]
    assert sum(prometheus(QUERIES["Tokens a second A"])) * 300 == pytest.approx(tokens)
    assert sum(prometheus(QUERIES["Recovery A"])) * 300 == pytest.approx(20)

    def delivered():
        alerts = [alert for request in webhook.requests for alert in request.json["alerts"]]
        return {alert["labels"]["alertname"]: alert["annotations"] for alert in alerts}

    eventually(lambda: {"WeirSpendHigh", "WeirRetriesExhausted"} <= set(delivered()), 60)
    assert "$63" in delivered()["WeirSpendHigh"]["summary"]


@pytest.fixture(scope="module")
def query(prometheus, weir, provider):
    """After a failover, spent retries, a wait, a cache hit, and tokens without count or price."""

    def respond(request):
        if request.json["model"] == "big":
            return chat.answer("Hi", prompt=100, cached=80)
        if request.json["model"] == "slow":
            return chat.answer(0.5, "Hi")
        if request.json["model"] == "silent":
            return Reply([chat.text("Hi"), chat.delta("stop"), chat.DONE])
        return Reply.error(500)

    provider.respond = respond
    models = ("smart", "east/down", "west/silent", "demo/demo-model", "nowhere/m")
    # A rate needs two scrapes that differ.
    for _ in range(2):
        assert [weir.chat(model).status_code for model in models] == [200, 502, 200, 200, 404]
        with ThreadPoolExecutor() as pool:
            assert all(one.is_success for one in pool.map(weir.chat, ["full/slow"] * 3))
        calls = weir.metric("weir_requests_total")
        eventually(lambda calls=calls: prometheus(f"sum(weir_requests_total) == {calls}"), 60)
    return prometheus


@pytest.mark.parametrize("title", QUERIES)
def test_a_query_of_the_dashboard_returns_data(query, title):
    assert query(QUERIES[title])


def test_the_queries_of_the_manual_return_data(query):
    queries = "\n".join(examples(page("metrics.md"), "promql")).strip().split("\n\n")
    assert len(queries) > 4
    assert [text for text in queries if not query(text)] == []


@pytest.mark.parametrize("alert", [name for name in ALERTS if name != "WeirDown"])
def test_an_alert_has_data_to_compare_with_its_threshold(query, alert):
    assert eventually(lambda: query(re.sub(r"(==|>=|>) [\d.]+", ">= 0", ALERTS[alert])))


def test_promtool_accepts_the_metrics(programs, weir, query):
    scraped = weir.http.get("/metrics").text
    command = [programs / "promtool", "check", "metrics"]
    checked = subprocess.run(command, input=scraped, capture_output=True, text=True)
    assert (checked.returncode, checked.stderr) == (0, "")


def test_promtool_accepts_the_configuration_and_the_rules_pass_their_tests(programs):
    run(programs / "promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml")
    tests = DEPLOY / "prometheus/alerts.test.yaml"
    assert "SUCCESS" in run(programs / "promtool", "test", "rules", tests)


def test_the_alert_for_a_gateway_that_is_down(query, weir):
    """It stops the gateway, so it comes last."""
    assert not query(ALERTS["WeirDown"])
    weir.stop()
    assert eventually(lambda: query(ALERTS["WeirDown"]))
