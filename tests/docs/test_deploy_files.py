"""What `deploy/` repeats of the service, and of itself, is up to date."""

import json
import re
import runpy

import yaml
from fastapi.routing import iter_route_contexts

from app.config.settings import Settings
from app.service import create_app
from tests.support.docs import REPOSITORY, page

DEPLOY = REPOSITORY / "deploy"
DASHBOARD = runpy.run_path(DEPLOY / "grafana/dashboard.py")
[GROUP] = yaml.safe_load((DEPLOY / "prometheus/alerts.yaml").read_text())["groups"]
ALERTS = {rule["alert"]: rule for rule in GROUP["rules"] if "alert" in rule}
NOT_APIS = {"/", "/admin", "/console", "/docs", "/openapi.json", "/healthz", "/readyz", "/metrics"}


def test_the_ingress_serves_every_api_and_nothing_else(tmp_path):
    """If a new route fails this, add its first segment to `ingress.paths`, or to `NOT_APIS`."""
    served = set(yaml.safe_load((DEPLOY / "helm/weir/values.yaml").read_text())["ingress"]["paths"])
    routes = iter_route_contexts(create_app(Settings(data_dir=tmp_path)).routes)
    prefixes = {"/" + route.path.split("/")[1] for route in routes}
    assert {"/v1", "/chat", "/models", "/admin"} <= prefixes
    assert prefixes - served <= NOT_APIS
    assert not served & NOT_APIS


def test_the_dashboard_is_what_its_source_prints():
    assert json.loads((DEPLOY / "grafana/weir.json").read_text()) == DASHBOARD["DASHBOARD"]


def test_the_rules_and_the_manual_count_growth_as_the_dashboard_does():
    def squeezed(query):
        return "".join(re.sub("# .*", "", query).split())

    for rule in (rule for rule in GROUP["rules"] if "record" in rule):
        counter, window = re.fullmatch(r"weir:(\w+):growth(\w+)", rule["record"]).groups()
        expected = DASHBOARD["growth"](f"weir_{counter}_total", window)
        assert squeezed(rule["expr"]) == squeezed(expected)
    assert squeezed(DASHBOARD["growth"]("weir_cost_usd_total", "1d")) in squeezed(
        page("metrics.md")
    )
    assert DASHBOARD["CLIENTS_OWN"] in ALERTS["WeirCallsFailing"]["expr"]
    assert DASHBOARD["CLIENTS_OWN"] in page("metrics.md")


def test_each_alert_links_to_its_section_of_the_runbook():
    sections = re.findall(r"^## (\w+)\n\n\*\*(\w+)", page("runbook.md"), re.MULTILINE)
    assert sections == [(name, rule["labels"]["severity"].title()) for name, rule in ALERTS.items()]
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook_url"] == f"docs/runbook.md#{name.lower()}"


def test_each_alert_has_a_test_that_fires_and_one_that_stays_quiet():
    tests = yaml.safe_load((DEPLOY / "prometheus/alerts.test.yaml").read_text())["tests"]
    cases = [case for test in tests for case in test["alert_rule_test"]]
    tested = {(case["alertname"], "exp_alerts" in case) for case in cases}
    assert tested == {(name, fires) for name in ALERTS for fires in (True, False)}
