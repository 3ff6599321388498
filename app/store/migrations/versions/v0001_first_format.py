"""Keys, the ledger with its daily sums, limits and replay state."""

import uuid
from typing import Any

from alembic import op
from sqlalchemy import JSON, BigInteger, Column, Date, Integer, LargeBinary, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    identity = op.create_table("identity", Column("id", Text, primary_key=True))
    op.bulk_insert(identity, [{"id": uuid.uuid4().hex}])
    op.create_table(
        "api_keys",
        Column("name", Text, primary_key=True),
        Column("secret_sha256", Text, nullable=False),
        Column("created_at_us", BigInteger, nullable=False),
        Column("revoked_at_us", BigInteger),
        Column("budget_nanos", BigInteger),
        Column("budget_period", Text, nullable=False),
        Column("rpm", BigInteger),
        Column("tpm", BigInteger),
        Column("models", JSON, nullable=False),
    )
    op.create_table(
        "ledger",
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
        sqlite_with_rowid=False,
    )
    op.create_table(
        "daily_usage",
        Column("key_name", Text, primary_key=True),
        Column("day", Date, primary_key=True),
        Column("provider", Text, primary_key=True),
        Column("model", Text, primary_key=True),
        *_counts(),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "claims",
        Column("key_name", Text, primary_key=True),
        Column("worker", Text, primary_key=True),
        Column("renewed_at_us", BigInteger, nullable=False),
        Column("held_nanos", BigInteger, nullable=False),
        Column("traffic", LargeBinary, nullable=False),
    )
    op.create_table(
        "replay",
        Column("digest", Text, primary_key=True),
        Column("expires_at_us", BigInteger, nullable=False, index=True),
        Column("state", LargeBinary, nullable=False),
    )


def _counts() -> list[Column[Any]]:
    names = (
        "requests",
        "failed_requests",
        "attempts",
        "input_tokens",
        "cache_read_tokens",
        "cache_write_tokens",
        "output_tokens",
        "reasoning_tokens",
        "estimated_tokens",
        "unpriced_tokens",
        "cost_nanos",
        "saved_nanos",
    )
    return [Column(name, BigInteger, nullable=False) for name in names]
