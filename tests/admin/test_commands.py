"""The commands, and what they share with HTTP."""

import csv
import io
import json
import os
from contextlib import redirect_stdout

import pytest

from app.access.importing import COLUMNS
from app.config.problems import OperatorError
from app.store.keys import digest_of
from app.store.ledger import record
from tests.accounts.support import accounts_for, entry, outcome
from tests.accounts.test_commands import weir as command  # noqa: F401


@pytest.fixture
def run(command):  # noqa: F811
    return command


def listed(run, *words):
    return json.loads(run(*words, "--format", "json"))


def test_keys_and_teams_are_changed_and_audited(run):
    run("teams", "create", "t", "--budget-usd", "5", "--budget-period", "week")
    old = run("keys", "create", "ada", "--team", "t", "--label", "a=b=c", "--rpm", "5")
    run("keys", "update", "ada", "--clear", "rpm", "--priority", "low")
    assert run("keys", "rotate", "ada", "--overlap-seconds", "60") != old
    run("teams", "update", "t", "--clear", "budget-usd")
    (key,), (team,) = listed(run, "keys", "list"), listed(run, "teams", "list")
    assert (key["rpm"], key["priority"], key["labels"]) == (None, "low", {"a": "b=c"})
    assert (team["budget_usd"], team["keys"]) == (None, ["ada"])
    assert "rpm: 5 -> null" in run("audit", "--action", "key.update")
    assert all(change["actor"].startswith("(command)") for change in listed(run, "audit"))
    with pytest.raises(OperatorError, match="--team: there is no team named 'tt'"):
        run("keys", "update", "ada", "--team", "tt")


@pytest.mark.parametrize(
    "flags",
    [[], ["--rpm", "1", "--clear", "rpm"], *[["--label", one] for one in ("a", "", "a=1, b=2")]],
)
def test_an_unclear_update_is_refused(run, flags):
    with pytest.raises(SystemExit):
        run("keys", "update", "ada", *flags)


def test_usage_and_calls_take_the_same_filters(run, database):
    detail = '[[["p/m",0,9,null,0,"SERVER",503,"req_theirs"]]]'
    fields = {"team": "t", "labels": '{"c":"1"}', "client_id": "job", "detail": detail}
    record(database, [entry(), entry(failure="SERVER", **fields)])
    table = run("usage", "--by", "team,label:c").splitlines()
    assert [line.split()[:3] for line in table[1:3]] == [["t", "1", "1"], ["-", "-", "1"]]
    assert len(listed(run, "usage", "--label", "c=1")) == len(listed(run, "calls", "--failed")) == 1
    assert "req_theirs" in run("calls", "job")
    assert len(listed(run, "calls", "--failure", "server")) == 1


@pytest.mark.parametrize(
    "words", ["usage --by team --by model", "calls --key a --key b", "audit --actor a --actor b"]
)
def test_a_second_value_does_not_replace_the_first(run, words):
    with pytest.raises(OperatorError, match=f"{words.split()[1]}: is given twice"):
        run(*words.split())


@pytest.mark.parametrize("words", [("create", "grace"), ("rotate", "ada")])
def test_a_secret_that_cannot_be_printed_is_not_lost_in_silence(run, capsys, words):
    run("keys", "create", "ada")
    reader, writer = os.pipe()
    os.close(reader)
    pipe = io.TextIOWrapper(io.FileIO(writer, "w"))
    with pipe, redirect_stdout(pipe), pytest.raises(BrokenPipeError):
        run("keys", *words)
    assert f"Get another with: weir keys rotate {words[1]}" in capsys.readouterr().err


@pytest.fixture
def export(tmp_path):
    def write(*rows):
        path = tmp_path / "keys.csv"
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.DictWriter(file, COLUMNS)
            writer.writeheader()
            writer.writerows({"token": digest_of(f"sk-{n}"), **row} for n, row in enumerate(rows))
        return str(path)

    return write


async def test_imported_clients_keep_their_secrets_and_limits(run, export, settings):
    team = {"team_id": "7", "team_alias": "t", "team_max_budget": 9, "team_budget_duration": "30d"}
    file = export(
        {"key_alias": "ada", "max_budget": "1.5", "spend": "0.5", **team},
        {"key_alias": "twin", "models": '["demo/*"]', "user_id": "u", **team},
        {"key_alias": "twin", "blocked": "t"},
        {"expires": "2020-01-01 10:00:00.123", "models": '["all-proxy-models"]'},
    )
    for _ in range(2):
        run("keys", "import", file)
    keys = {key["name"]: key for key in listed(run, "keys", "list")}
    marks = [digest_of(f"sk-{n}")[:8] for n in range(4)]
    assert list(keys) == ["ada", f"twin-{marks[1]}", f"twin-{marks[2]}", f"litellm-{marks[3]}"]
    assert listed(run, "teams", "list")[0]["budget_period"] == "month"
    async with accounts_for(settings) as accounts:
        assert [await outcome(accounts, secret=f"sk-{n}") for n in (0, 0, 1, 2, 3)] == [
            *("ok", "insufficient_quota", "permission_denied"),
            *("invalid_api_key", "invalid_api_key"),
        ]


@pytest.mark.parametrize("later_alias", ["ada", "renamed"])
async def test_a_later_import_does_not_bring_back_a_rotated_secret(
    run, export, settings, later_alias
):
    run("keys", "import", export({"key_alias": "ada"}))
    run("keys", "rotate", "ada")
    run("keys", "import", export({"key_alias": later_alias}, {"key_alias": "bob"}))
    assert [key["name"] for key in listed(run, "keys", "list")] == ["ada", "bob"]
    assert digest_of("sk-0") not in json.dumps(listed(run, "audit"))
    async with accounts_for(settings) as accounts:
        assert await outcome(accounts, secret="sk-0") == "invalid_api_key"


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        ({"token": "sk-in-the-clear"}, "`token`"),
        ({"max_budget": 1, "budget_duration": "1h"}, "Write 1d, 7d or 1mo"),
        ({"max_budget": "nan"}, "`max_budget`"),
        ({"max_budget": "1e999999999"}, "`max_budget`"),
        ({"models": "{gpt-4o}"}, "`models`"),
        ({"rpm_limit": -1}, "`rpm`"),
        ({"blocked": "yes"}, "`blocked`"),
    ],
)
def test_an_import_is_all_or_nothing(run, export, settings, row, fault):
    with pytest.raises(OperatorError, match=f"Line 3: .*{fault}") as raised:
        run("keys", "import", export({"key_alias": "good", "team_id": "7"}, row))
    assert "sk-in" not in str(raised.value)
    assert listed(run, "keys", "list") == listed(run, "teams", "list") == listed(run, "audit") == []
    assert not (settings.data_dir / "keys-required").exists()


@pytest.mark.parametrize(
    ("encoding", "separator"), [("utf-16", ","), ("utf-8", ";"), ("utf-8-sig", " , ")]
)
def test_an_export_is_read_as_people_save_it(run, tmp_path, encoding, separator):
    cells = dict.fromkeys(COLUMNS, "") | {"token": digest_of("sk-0"), "key_alias": "zoë"}
    lines = [cells.keys(), cells.values(), [" "], [""] * len(cells)]
    text = "".join(f"{separator.join(line)}\r\n" for line in lines)
    (tmp_path / "keys.csv").write_bytes(text.encode(encoding))
    run("keys", "import", str(tmp_path / "keys.csv"))
    assert [key["name"] for key in listed(run, "keys", "list")] == ["zoë"]


@pytest.mark.parametrize("later_alias", ["t", "renamed"])
def test_a_later_import_does_not_split_a_team_and_its_budget(run, export, later_alias):
    ada = {"key_alias": "ada", "team_id": "7", "team_alias": "t", "team_max_budget": 9}
    run("keys", "import", export(ada))
    ada["team_alias"] = later_alias
    namesake = {"key_alias": "eve", "team_id": "8", "team_alias": "t"}
    run("keys", "import", export(ada, ada | {"key_alias": "bob"}, namesake))
    teams = {team["name"]: team["keys"] for team in listed(run, "teams", "list")}
    assert teams == {"t": ["ada", "bob"], "t-8": ["eve"]}
