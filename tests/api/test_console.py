import re
from urllib.parse import urljoin

import httpx
import pytest

from adapters import FailureCode
from tests.support.inprocess import SCRIPTED, InProcessWeir
from tests.support.streams import fails
from tests.support.weir import eventually

ADMIN_KEY = "admin-key-of-the-test"
REFERENCE = re.compile(r'(?:<link [^>]*href=|src=|\bfrom )"([^"]+)"')
MEDIA_TYPES = {"js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}


@pytest.fixture(scope="module")
def weir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("console")
    (folder / "key").write_text("secret-of-the-provider")
    local = {"base_url": "http://127.0.0.1:1/?token=secret-of-the-url"}
    config = {
        "providers": {
            "flaky": SCRIPTED | {"circuit": {"failures": 1}},
            "keyed": SCRIPTED | {"api_key_file": str(folder / "key"), "headers": {"a": "secret"}},
            "keyless": SCRIPTED | {"api_key_env": "UNSET_API_KEY"},
            "local": {"adapter": "anthropic", **local},
        },
        "aliases": {"smart": ["flaky/m", "keyed/m"]},
    }
    with InProcessWeir(folder, config, api_key=ADMIN_KEY) as started:
        yield started


@pytest.fixture
def stranger(weir):
    with httpx.Client(base_url=weir.url, trust_env=False) as client:
        yield client


def test_the_page_and_all_that_it_loads_come_from_weir_without_a_key(stranger):
    paths = ["/"]
    for path in paths:
        response = stranger.get(path)
        assert response.status_code == 200, path
        expected_type = MEDIA_TYPES.get(path.rpartition(".")[2], "text/html")
        assert response.headers["content-type"].startswith(expected_type)
        assert response.headers["x-content-type-options"] == "nosniff"
        for reference in REFERENCE.findall(response.text):
            assert not re.match(r"/|\w+:", reference), "it would break behind a path prefix"
            if (loaded := urljoin(path, reference)) not in paths:
                paths.append(loaded)
    assert {"/console/main.js", "/console/dom.js", "/console/base.css"} <= set(paths)


def test_the_policy_allows_nothing_inline_and_nothing_from_outside(stranger):
    header = stranger.get("/").headers["content-security-policy"]
    policy = dict(directive.split(" ", 1) for directive in header.split("; "))
    assert policy.pop("require-trusted-types-for") == "'script'"
    assert policy["default-src"] == policy["frame-ancestors"] == policy["base-uri"] == "'none'"
    assert set(policy.values()) == {"'self'", "'none'"}


def test_a_browser_asks_whether_its_copy_is_still_good(stranger):
    first = stranger.get("/console/main.js")
    assert first.headers["cache-control"] == "no-cache"
    again = stranger.get("/console/main.js", headers={"if-none-match": first.headers["etag"]})
    assert again.status_code == 304


@pytest.mark.parametrize("name", ["none.js", "page.py", "..%2Fpage.py", "%2E%2E", "%00", "a" * 999])
def test_no_other_file_is_served(stranger, name):
    assert stranger.get(f"/console/{name}").status_code == 404


def test_routes_show_their_keys_and_circuits_but_no_secret(weir):
    weir.adapter("flaky").script([fails(FailureCode.SERVER)])
    assert weir.chat("smart").headers["x-weir-provider"] == "keyed"
    response = weir.http.get("/admin/routes")
    routes = response.json()["routes"]
    assert [(one["name"], one["key"], one["open_circuits"]) for one in routes] == [
        ("flaky", "unneeded", ["m"]),
        ("keyed", "set", []),
        ("keyless", "missing", []),
        ("local", "unneeded", []),
    ]
    assert (routes[2]["key_source"], routes[3]["adapter"]) == ("UNSET_API_KEY", "anthropic")
    assert response.json()["aliases"] == [
        {"name": "smart", "targets": ["flaky/m", "keyed/m"], "balance": False}
    ]
    assert "secret" not in response.text
    assert response.headers["cache-control"] == "no-store"


def test_routes_are_for_the_admin_key_alone(weir, stranger):
    ordinary = {"x-api-key": weir.run("keys", "create", "team").stdout.strip()}
    assert stranger.get("/admin/routes").status_code == 401
    eventually(lambda: stranger.get("/admin/routes", headers=ordinary).status_code == 403)


def test_without_keys_routes_are_for_this_machine_and_no_foreign_page(scripted_weir):
    assert scripted_weir.http.get("/admin/routes").status_code == 200
    foreign = {"origin": "https://example.com"}
    assert scripted_weir.http.get("/admin/routes", headers=foreign).status_code == 403
