"""The tests of administration on PostgreSQL, and the manual's query for LiteLLM's keys."""

import psycopg
import pytest

from app.access.importing import import_keys, read_export
from app.access.operations import editing
from app.store.keys import digest_of
from tests.admin.support import database, gateway, settings, weir  # noqa: F401
from tests.admin.test_commands import *  # noqa: F403
from tests.admin.test_history import *  # noqa: F403
from tests.admin.test_keys import *  # noqa: F403
from tests.admin.test_upgrade import *  # noqa: F403
from tests.admin.test_warnings import *  # noqa: F403
from tests.real.postgres_server import running_postgres
from tests.support.docs import examples, page

# The columns that the query reads, with the types that LiteLLM 1.115 gives them.
LITELLM_TABLES = """
CREATE TABLE "LiteLLM_BudgetTable" (
    budget_id text, max_budget float8, budget_duration text, rpm_limit int8, tpm_limit int8);
CREATE TABLE "LiteLLM_TeamTable" (
    team_id text, team_alias text, max_budget float8, budget_duration text, spend float8,
    rpm_limit int8, tpm_limit int8, models text[], blocked bool);
CREATE TABLE "LiteLLM_VerificationToken" (
    token text, key_alias text, user_id text, team_id text, budget_id text, organization_id text,
    expires timestamp(3), blocked bool, max_budget float8, budget_duration text, spend float8,
    rpm_limit int8, tpm_limit int8, models text[], allowed_routes text[],
    max_parallel_requests int4, model_max_budget jsonb, aliases jsonb,
    budget_limits jsonb, tpd_limit int8, metadata jsonb);
INSERT INTO "LiteLLM_BudgetTable" VALUES ('b', 20, '7d', 30, NULL);
INSERT INTO "LiteLLM_TeamTable" VALUES ('7', 'search', 100, NULL, 40, NULL, 9000, '{}', false);
"""
LITELLM_KEY = """
INSERT INTO "LiteLLM_VerificationToken"
    (token, key_alias, team_id, budget_id, expires, models, max_parallel_requests,
     budget_limits, tpd_limit, metadata)
VALUES (%s, %s, %s, 'b', '2999-01-01 10:00:00.5', '{gpt-4o,"openai/*"}', 3,
    '[{"max_budget": 1}]', NULL, '{"guardrails": ["pii"]}')
"""


@pytest.fixture(scope="module")
def new_database_url():
    with running_postgres() as server:
        yield server.new_database


def test_the_query_for_litellms_keys(new_database_url, database, tmp_path):  # noqa: F811
    (query,) = examples(page("from-litellm.md"), "sql")
    file = tmp_path / "keys.csv"
    with psycopg.connect(new_database_url()) as litellm:
        litellm.execute(LITELLM_TABLES)
        for name, team in (("ada", "7"), ("session", "litellm-dashboard")):
            litellm.execute(LITELLM_KEY, (digest_of(f"sk-{name}"), name, team))
        with litellm.cursor().copy(f"COPY ({query.strip()[:-1]}) TO STDOUT CSV HEADER") as copy:
            file.write_bytes(b"".join(copy))
    with editing(database, "test") as editor:
        notes = import_keys(editor, read_export(file))
    (key,), (team,) = editor.keys.values(), editor.teams.values()
    assert (key.secret_sha256, key.team) == (digest_of("sk-ada"), "search")
    assert (key.budget_period, key.rpm, key.models) == ("week", 30, ["gpt-4o", "openai/*"])
    assert (team.budget_nanos, team.tpm) == (60 * 10**9, 9000)
    assert "max_parallel_requests, budget_limits, guardrails." in "".join(notes)
