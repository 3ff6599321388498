"""An open database of the current format. Every method blocks."""

import os
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Final, Self

from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Connection,
    Executable,
    Table,
    bindparam,
    delete,
    func,
    insert,
    inspect,
    select,
    text,
)
from sqlalchemy.exc import DBAPIError

from app.config.problems import OperatorError, SetupError
from app.config.settings import Settings
from app.store import tables
from app.store.engines import connect_to_file, describe, engine_for
from app.store.errors import StorageError
from app.store.folders import locked_folder

_MIGRATION_LOCK: Final = int.from_bytes(b"weir")
_TAKE_LOCK: Final = select(func.pg_advisory_xact_lock(bindparam("lock", type_=BigInteger)))
_ROWS_PER_DELETE: Final = 2000
_REMEDIES: Final = {
    "sqlite": "Check the disk's free space and the file's permissions, and that no other program "
    "keeps it locked. If the file is damaged, restore a backup.",
    "postgresql": "Check WEIR_DATABASE_URL, and that the server is running and has free space.",
}


class Database:
    """Whatever goes wrong with it while it is open is a `StorageError` that names the remedy."""

    def __init__(self, settings: Settings) -> None:
        self._engine = engine_for(settings)
        self._kind = self._engine.dialect.name
        self.is_file = self._kind == "sqlite"
        self.name = describe(self._engine.url)
        try:
            if self.is_file:
                self._prepare_file(Path(self.name))
            else:
                self._migrate()
            self._identity = self._stored_identity()
            self._inodes = self._stored_inodes()
        except OperatorError:
            self.close()
            raise
        self._has_keys = False
        self.journal_folder = settings.data_dir / "journal" / self._identity[0]
        self.keys_marker = settings.data_dir / "keys-required"
        """A file that outlasts the database, so that losing that does not switch keys off."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            raise self._unusable(error.orig) from None

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """One transaction. On SQLite it is the only one that writes."""
        with self.read() as connection, connection.begin():
            if self.is_file:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def take_turn(self, connection: Connection, lock: int) -> None:
        """Keeps other writers with this `lock` waiting until the transaction ends."""
        if not self.is_file:
            connection.execute(_TAKE_LOCK, {"lock": lock})

    def flush(self) -> None:
        """Makes what was committed outlast a power cut. SQLite does not wait for that by itself."""
        if self.is_file:
            with suppress(OSError), Path(f"{self.name}-wal").open("rb") as log:
                os.fsync(log.fileno())

    def verify(self) -> None:
        """Raises unless this is still the database that was opened.

        SQLite goes on writing to a file that was deleted or overwritten, and reports no error.
        """
        if self._stored_inodes() != self._inodes or self._stored_identity() != self._identity:
            if self._has_keys:
                self.mark_keys_required()
            raise StorageError(
                f"The database {self.name} was deleted or replaced while Weir ran. Stop Weir, "
                f"restore the database, keep {self.journal_folder}, and start Weir again."
            )

    def mark_keys_required(self) -> None:
        self._has_keys = True
        if not self.keys_marker.exists():
            with suppress(OSError):
                self.keys_marker.touch(mode=0o600)

    def upsert(self, table: Table, *, adding: bool = False) -> Executable:
        """An insert that replaces the values of a row with the same key, or adds to its counts."""
        return _upsert(self._kind, table, adding)

    def insert_if_absent(self, table: Table) -> Executable:
        """It returns the key of the row, if it made one."""
        proposed = import_module(f"sqlalchemy.dialects.{self._kind}").insert(table)
        statement: Executable = proposed.on_conflict_do_nothing().returning(*table.primary_key)
        return statement

    def delete_some(self, time: Column[int], before_us: int, *only: ColumnElement[bool]) -> bool:
        """Deletes few enough rows that no writer waits long. Returns whether more may be left."""
        oldest = select(time).where(time < before_us, *only).order_by(time).limit(_ROWS_PER_DELETE)
        locked = oldest.with_for_update(skip_locked=True)
        statement = delete(time.table).where(time.in_(locked), *only)
        with self.write() as connection:
            return connection.execute(statement).rowcount >= _ROWS_PER_DELETE

    def _unusable(self, error: BaseException | None) -> StorageError:
        cause = str(error).partition("\n")[0].rstrip(".")
        remedy = _REMEDIES[self._kind]
        return StorageError(f"Cannot use the database {self.name}: {cause}. {remedy}")

    def _stored_identity(self) -> list[str]:
        if not self.is_file:
            with self.read() as connection:
                return list(connection.scalars(select(tables.identity.c.id)))
        # A new connection, since one from the pool would answer from its cache.
        try:
            with closing(connect_to_file(Path(self.name))) as fresh:
                return [row[0] for row in fresh.execute("SELECT id FROM identity")]
        except sqlite3.Error as error:
            raise self._unusable(error) from None

    def _stored_inodes(self) -> list[int]:
        # Only `stat`: closing a file of SQLite's would give up this process's locks on it.
        if self.is_file:
            with suppress(OSError):
                return [Path(self.name + suffix).stat().st_ino for suffix in ("", "-wal", "-shm")]
        return []

    def _prepare_file(self, path: Path) -> None:
        # SQLite does not wait for its turn to change the journal mode.
        with locked_folder(path.parent):
            if not path.exists():
                # SQLite gives its other files the same permissions.
                path.touch(mode=0o600)
            with self.read() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            self._migrate()

    def _migrate(self) -> None:
        with self.read() as connection:
            if _stored_revision(connection) == tables.REVISION:
                return
        with self.write() as connection:
            if self._kind == "postgresql":
                connection.execute(text("SET LOCAL statement_timeout = 0"))
            self.take_turn(connection, _MIGRATION_LOCK)
            stored = _stored_revision(connection)
            if stored is None:
                self._create(connection)
            elif stored != tables.REVISION:
                self._upgrade(connection, stored)

    def _create(self, connection: Connection) -> None:
        if taken := set(inspect(connection).get_table_names()) & set(tables.metadata.tables):
            raise SetupError(
                f"The database {self.name} has another program's table {min(taken)!r}. "
                "Point WEIR_DATABASE_URL at a database of Weir's own."
            )
        tables.metadata.create_all(connection, checkfirst=False)
        connection.execute(insert(tables.identity), {"id": uuid.uuid4().hex})
        connection.execute(insert(tables.alembic_version), {"version_num": tables.REVISION})

    def _upgrade(self, connection: Connection, stored: str) -> None:
        # Alembic takes 10 MB, and is seldom needed.
        from alembic import command
        from alembic.config import Config
        from alembic.script import ScriptDirectory

        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "app.store:migrations")
        known = [script.revision for script in ScriptDirectory.from_config(config).walk_revisions()]
        if stored not in known:
            raise SetupError(
                f"The database {self.name} has format {stored!r}, from a newer version of "
                f"Weir or from another program; this version reads up to {tables.REVISION!r}. "
                "Upgrade Weir, or point WEIR_DATABASE_URL at another database."
            )
        command.upgrade(config, "head")


def _stored_revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(tables.alembic_version.name):
        return None
    revision: str | None = connection.scalar(select(tables.alembic_version))
    return revision


@cache
def _upsert(kind: str, table: Table, adding: bool) -> Executable:
    proposed = import_module(f"sqlalchemy.dialects.{kind}").insert(table)
    values = {
        column.name: column + new if adding else new
        for column, new in zip(table.columns, proposed.excluded, strict=True)
        if not column.primary_key and (column.name in tables.COUNTS or not adding)
    }
    statement: Executable = proposed.on_conflict_do_update(
        index_elements=table.primary_key.columns, set_=values
    )
    return statement
