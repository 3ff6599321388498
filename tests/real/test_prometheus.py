"""A real Prometheus scrapes Weir, and answers the queries of the dashboard and the alerts."""

import json
import re
import subprocess

import httpx
import pytest
import yaml

from tests.real.debian import debian_package
from tests.real.tools import run
from tests.support import chat
from tests.support.docs import REPOSITORY
from tests.support.provider import Provider, Reply
from tests.support.weir import Weir, eventually, free_port, route

DEPLOY = REPOSITORY / "deploy"
DASHBOARD = json.loads((DEPLOY / "grafana/weir.json").read_text())
[RULES] = yaml.safe_load((DEPLOY / "prometheus/alerts.yaml").read_text())["groups"]
ALERTS = {rule["alert"]: rule["expr"] for rule in RULES["rules"]}
QUERIES = {
    f"{panel['title']} {target['refId']}": target["expr"]
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", ())
}
GRAFANA_VARIABLES = {"$provider": ".*", "$model": ".*", "$__rate_interval": "1m", "$__range": "1h"}
PRICED = {"id": "big", "price": {"input": 1, "output": 2, "cache_read": 0.1}}


@pytest.fixture(scope="module")
def programs():
    return debian_package("prometheus") / "usr/bin"


@pytest.fixture(scope="module")
def provider():
    with Provider() as scripted:
        yield scripted


@pytest.fixture(scope="module")
def weir(provider, tmp_path_factory):
    fragile = {"retry": {"max_retries": 1, "initial_delay_ms": 1}, "circuit": {"failures": 1}}
    routes = {
        "east": route(provider, **fragile),
        "west": route(provider, models=[PRICED]),
        "demo": {},
    }
    config = {"providers": routes, "aliases": {"smart": ["east/small", "west/big"]}}
    with Weir(tmp_path_factory.mktemp("weir"), config).start("--workers", "2") as running:
        yield running


def mixed_traffic(weir, provider):
    """A failover, exhausted retries, a cache hit, reasoning, and tokens without count or price."""

    def respond(request):
        if request.json["model"] == "big":
            return chat.answer("Hi", prompt=100, cached=80)
        if request.json["model"] == "silent":
            return Reply([chat.text("Hi"), chat.delta("stop"), chat.DONE])
        return Reply.error(500)

    provider.respond = respond
    models = ("smart", "east/down", "west/silent", "demo/demo-model", "nowhere/m")
    assert [weir.chat(model).status_code for model in models] == [200, 502, 200, 200, 404]


@pytest.fixture(scope="module")
def query(programs, weir, provider, tmp_path_factory):
    """Prometheus has the deployment's own configuration, but scrapes this Weir, and often."""
    folder, address = tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{free_port()}"
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    config["global"]["scrape_interval"] = "1s"
    config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
    config["scrape_configs"][0]["static_configs"] = [{"targets": [f"127.0.0.1:{weir.port}"]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    flags = ["--config.file=prometheus.yml", f"--web.listen-address={address}"]
    command = [programs / "prometheus", *flags, "--storage.tsdb.path=data"]

    def ask(expression):
        try:
            answer = httpx.get(f"http://{address}/api/v1/query", params={"query": expression})
        except httpx.TransportError:
            return []
        assert answer.status_code in (200, 503), answer.text
        found = answer.json()["data"]["result"] if answer.is_success else []
        return [series for series in found if series["value"][1] != "NaN"]

    with subprocess.Popen(command, cwd=folder, env={}) as server:
        try:
            # A rate needs two scrapes that differ.
            for total in (5, 10):
                mixed_traffic(weir, provider)
                eventually(lambda total=total: ask(f"sum(weir_requests_total) == {total}"), 60)
            yield ask
        finally:
            server.terminate()


@pytest.mark.parametrize("title", QUERIES)
def test_a_query_of_the_dashboard_returns_data(query, title):
    expression = QUERIES[title]
    for variable, value in GRAFANA_VARIABLES.items():
        expression = expression.replace(variable, value)
    assert query(expression)


@pytest.mark.parametrize("alert", [name for name in ALERTS if name != "WeirDown"])
def test_an_alert_has_data_to_compare_with_its_threshold(query, alert):
    assert query(re.sub(r"(==|>=|>) [\d.]+", ">= 0", ALERTS[alert]))


def test_promtool_accepts_the_metrics(programs, weir, query):
    page = weir.http.get("/metrics").text
    command = [programs / "promtool", "check", "metrics"]
    checked = subprocess.run(command, input=page, capture_output=True, text=True)
    assert (checked.returncode, checked.stderr) == (0, "")


def test_promtool_accepts_the_configuration_and_the_rules_pass_their_tests(programs):
    run(programs / "promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml")
    tests = DEPLOY / "prometheus/alerts.test.yaml"
    assert "SUCCESS" in run(programs / "promtool", "test", "rules", tests)
    assert set(re.findall(r"alertname: (\w+)", tests.read_text())) == set(ALERTS)


def test_the_alert_for_a_gateway_that_is_down(query, weir):
    """It stops the gateway, so it comes last."""
    assert not query(ALERTS["WeirDown"])
    weir.stop()
    assert eventually(lambda: query(ALERTS["WeirDown"]))
