"""The stored format. A change here needs a migration, and a new `REVISION`.

Times are microseconds since the epoch, days are UTC's, and money is billionths of a US dollar.
"""

import time
from decimal import Decimal
from typing import Any, Final

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    Connection,
    Date,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    String,
    Table,
    Text,
    event,
    text,
)

from app.call.records import NANOS_PER_USD

REVISION: Final = "0002"
SECOND_US: Final = 10**6
DAY_US: Final = 86_400 * SECOND_US
TOKENS: Final = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
COUNTS: Final = (
    "requests",
    "failed_requests",
    "attempts",
    *TOKENS,
    "reasoning_tokens",
    "estimated_tokens",
    "unpriced_tokens",
    "cost_nanos",
    "saved_nanos",
)


def now_us() -> int:
    return time.time_ns() // 1000


def usd_text(nanos: int) -> str:
    """Exact, and without an exponent."""
    return f"{Decimal(nanos) / NANOS_PER_USD:f}"


def _counts() -> list[Column[Any]]:
    return [Column(name, BigInteger, nullable=False) for name in COUNTS]


def _attribution() -> list[Column[Any]]:
    return [Column(name, Text) for name in ("team", "end_user", "labels", "client_id")]


metadata = MetaData()

# One row. It tells which journals belong to this database, whatever URL leads to it.
identity = Table("identity", metadata, Column("id", Text, primary_key=True))

api_keys = Table(
    "api_keys",
    metadata,
    Column("name", Text, primary_key=True),
    Column("secret_sha256", Text, nullable=False),
    Column("created_at_us", BigInteger, nullable=False),
    Column("revoked_at_us", BigInteger),
    Column("budget_nanos", BigInteger),
    Column("budget_period", Text, nullable=False),
    Column("rpm", BigInteger),
    Column("tpm", BigInteger),
    Column("models", JSON, nullable=False),
    Column("role", Text, nullable=False, server_default="client"),
    Column("team", Text),
    Column("labels", JSON, nullable=False, server_default="{}"),
    Column("priority", Text, nullable=False, server_default="normal"),
    Column("expires_at_us", BigInteger),
    Column("last_used_at_us", BigInteger),
    Column("old_secret_sha256", Text),
    Column("old_secret_expires_at_us", BigInteger),
)

teams = Table(
    "teams",
    metadata,
    Column("name", Text, primary_key=True),
    Column("created_at_us", BigInteger, nullable=False),
    Column("budget_nanos", BigInteger),
    Column("budget_period", Text, nullable=False),
    Column("rpm", BigInteger),
    Column("tpm", BigInteger),
    Column("models", JSON, nullable=False),
)

audit = Table(
    "audit",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("at_us", BigInteger, nullable=False),
    Column("actor", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("changes", JSON, nullable=False),
)

budget_warnings = Table(
    "budget_warnings",
    metadata,
    Column("period_start", Date, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("budget_period", Text, primary_key=True),
    Column("budget_nanos", BigInteger, primary_key=True),
    Column("percent", Integer, primary_key=True),
    Column("spent_nanos", BigInteger, nullable=False),
    Column("noted_at_us", BigInteger, nullable=False),
    # None once it is sent.
    Column("send_at_us", BigInteger, index=True),
)

ledger = Table(
    "ledger",
    metadata,
    Column("started_at_us", BigInteger, primary_key=True),
    Column("call_id", Text, primary_key=True),
    Column("part", Integer, primary_key=True),
    Column("key_name", Text, nullable=False),
    Column("api", Text, nullable=False),
    Column("requested", Text, nullable=False),
    Column("provider", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("failure", Text),
    Column("duration_ms", BigInteger, nullable=False),
    *_counts(),
    *_attribution(),
    Column("detail", Text),
    # YYYY-MM-DD, if `tagged_usage` had no room for the row. Reports then read it here.
    Column("overflow_day", Text),
    sqlite_with_rowid=False,
)


@event.listens_for(Index("ix_ledger_client_id", ledger.c.client_id), "before_create")
@event.listens_for(Index("ix_ledger_overflow_day", ledger.c.overflow_day), "before_create")
def _index_only_values(index: Index, connection: Connection, **_: object) -> None:
    """As `postgresql_where`, this would load that dialect into every worker: 2 MB."""
    [name] = index.columns.keys()
    index.dialect_options[connection.dialect.name]["where"] = text(f"{name} IS NOT NULL")


refusals = Table(
    "refusals",
    metadata,
    Column("started_at_us", BigInteger, primary_key=True),
    Column("call_id", Text, primary_key=True),
    Column("key_name", Text, nullable=False),
    Column("api", Text, nullable=False),
    Column("requested", Text),
    Column("failure", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("status", Integer, nullable=False),
    *_attribution(),
    sqlite_with_rowid=False,
)

# The ledger's sums. Budgets read only these, and retention leaves them alone.
daily_usage = Table(
    "daily_usage",
    metadata,
    Column("key_name", Text, primary_key=True),
    Column("day", Date, primary_key=True),
    Column("provider", Text, primary_key=True),
    Column("model", Text, primary_key=True),
    *_counts(),
    sqlite_with_rowid=False,
)

# The sums of the calls that have a team.
team_usage = Table(
    "team_usage",
    metadata,
    Column("team", Text, primary_key=True),
    Column("day", Date, primary_key=True),
    Column("key_name", Text, primary_key=True),
    Column("provider", Text, primary_key=True),
    Column("model", Text, primary_key=True),
    *_counts(),
    sqlite_with_rowid=False,
)

# The sums of the calls that have a team, a user or labels. A key has only so many rows a day.
tagged_usage = Table(
    "tagged_usage",
    metadata,
    # Empty for none.
    Column("end_user", Text, primary_key=True),
    Column("day", Date, primary_key=True),
    # Of the next five, which together can be too long for PostgreSQL's index.
    Column("digest", LargeBinary, primary_key=True),
    Column("key_name", Text, nullable=False),
    Column("team", Text),
    Column("provider", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("labels", Text),
    *_counts(),
    Index("ix_tagged_usage_day", "day", "key_name"),
    sqlite_with_rowid=False,
)

# Each worker's leases. `key_name` is the id of a key or of a team.
claims = Table(
    "claims",
    metadata,
    Column("key_name", Text, primary_key=True),
    Column("worker", Text, primary_key=True),
    Column("renewed_at_us", BigInteger, nullable=False),
    Column("held_nanos", BigInteger, nullable=False),
    Column("traffic", LargeBinary, nullable=False),
)

route_leases = Table(
    "route_leases",
    metadata,
    Column("route", Text, primary_key=True),
    Column("worker", Text, primary_key=True),
    Column("renewed_at_us", BigInteger, nullable=False),
    Column("lease", LargeBinary, nullable=False),
)

# All that is kept of calls, sealed. `app.store.entries` reads and writes it.
replay = Table(
    "replay",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("expires_at_us", BigInteger, nullable=False, index=True),
    Column("state", LargeBinary, nullable=False),
    Column("written_at_us", BigInteger, nullable=False, server_default="0"),
    Column("size", BigInteger, nullable=False, server_default="0"),
    Index("ix_replay_age", "written_at_us", "size"),
)

# As Alembic makes it.
alembic_version = Table(
    "alembic_version",
    metadata,
    Column("version_num", String(32)),
    PrimaryKeyConstraint("version_num", name="alembic_version_pkc"),
)
