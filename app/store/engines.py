"""From `WEIR_DATABASE_URL` to an engine. No message here quotes the URL, for its password."""

import sqlite3
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Final

from sqlalchemy import URL, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

from adapters.toolkit import how_to_install
from app.config.problems import SetupError
from app.config.settings import Settings, with_home

_FORMS: Final = "Write it as sqlite:///PATH or postgresql://USER:PASSWORD@HOST:PORT/DATABASE."
_POSTGRES_SCHEMES: Final = ("postgres", "postgresql", "postgresql+psycopg")
_POSTGRES_DEFAULTS: Final = {
    "application_name": "weir",
    "client_encoding": "utf8",
    "connect_timeout": "5",
    # Without these, a server that vanishes is waited for during a quarter of an hour or more.
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "15000",
}
_POSTGRES_SESSION: Final = (
    "SET statement_timeout = '30s'",
    # A replica that freezes must not keep a key's row locked.
    "SET idle_in_transaction_session_timeout = '10s'",
    # Reports cut the month out of a day's text.
    "SET datestyle = ISO",
)
_SQLITE_SESSION: Final = (
    "PRAGMA busy_timeout = 10000",
    "PRAGMA synchronous = NORMAL",
    "PRAGMA secure_delete = ON",
    "PRAGMA journal_size_limit = 16777216",
)


def engine_for(settings: Settings) -> Engine:
    if settings.database_url is None:
        return _sqlite(settings.data_dir / "weir.db")
    text = settings.database_url.get_secret_value().strip()
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise SetupError(f"WEIR_DATABASE_URL: is not a URL. {_FORMS}") from None
    if url.drivername == "sqlite" and not url.host and url.database not in (None, "", ":memory:"):
        return _sqlite(with_home(Path(str(url.database))))
    if url.drivername not in _POSTGRES_SCHEMES:
        raise SetupError(f"WEIR_DATABASE_URL: names no SQLite file or PostgreSQL server. {_FORMS}")
    if text.count("@") > 1:
        # The rest of the password would be taken for the host, and be shown as that.
        raise SetupError("WEIR_DATABASE_URL: write an @ in the user or the password as %40.")
    return _postgres(url)


def describe(url: URL) -> str:
    if url.drivername == "sqlite":
        return str(url.database)
    return f"{url.host or 'localhost'}:{url.port or 5432}/{url.database or ''}"


def connect_to_file(path: Path) -> sqlite3.Connection:
    """Never makes the file, which would hide that it is gone."""
    # The driver's own BEGIN comes too late to take the write lock; see `Database.write`.
    uri = f"{path.as_uri()}?mode=rw"
    return sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)


def _sqlite(path: Path) -> Engine:
    path = path.absolute()
    url = URL.create("sqlite", database=str(path))
    engine = create_engine(url, creator=partial(connect_to_file, path), hide_parameters=True)
    return _with_session(engine, _SQLITE_SESSION)


def _postgres(url: URL) -> Engine:
    if find_spec("psycopg") is None:
        raise SetupError(f"PostgreSQL needs its driver. {how_to_install('postgres')}.")
    url = url.set(drivername="postgresql+psycopg", query={**_POSTGRES_DEFAULTS, **url.query})
    engine = create_engine(url, isolation_level="READ COMMITTED", hide_parameters=True)
    return _with_session(engine, _POSTGRES_SESSION)


def _with_session(engine: Engine, statements: tuple[str, ...]) -> Engine:
    @event.listens_for(engine, "connect")
    def set_up(connection: Any, _: object) -> None:
        for statement in statements:
            connection.execute(statement)
        connection.commit()

    return engine
