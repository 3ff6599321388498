"""Who changed what. A change and its entry are written in one transaction."""

import hashlib
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final

from sqlalchemy import Connection, delete, func, insert, select

from app.store.database import Database
from app.store.filters import Page, Parameters, check_names, filters_in, page_size, whole_number
from app.store.tables import SECOND_US, audit, now_us
from app.store.text import storable, time_text

_FILTERS: Final = ("actor", "action", "subject")
PARAMETERS: Final = (*_FILTERS, "limit", "before")
_LOCK: Final = int.from_bytes(b"audit")
_LAST_ID: Final = select(func.coalesce(func.max(audit.c.id), 0))
_SAME_RELOAD_US: Final = 3 * SECOND_US
MOST_RELOADS: Final = 10_000
"""A program may rewrite the file without end, and each machine notes each reload."""
_IS_RELOAD: Final = audit.c.action.in_(["config.reload", "config.reject"])
IMPORTED_SECRET: Final = "secret_sha256"
"""Among the changes of `key.import`, since a rotation replaces the key's own. It is never shown."""


@dataclass(frozen=True)
class Transaction:
    connection: Connection
    actor: str

    def note(self, action: str, subject: str, changes: Mapping[str, object]) -> None:
        entry = {
            "id": self.connection.execute(_LAST_ID).scalar_one() + 1,
            "at_us": now_us(),
            "actor": storable(self.actor),
            "action": action,
            "subject": storable(subject),
            "changes": changes,
        }
        self.connection.execute(insert(audit), entry)

    def entries(self, action: str) -> list[tuple[str, dict[str, Any]]]:
        """The subject and the changes of each."""
        query = select(audit.c.subject, audit.c.changes).filter_by(action=action)
        return [(row.subject, row.changes) for row in self.connection.execute(query)]


@contextmanager
def changing(database: Database, actor: str) -> Iterator[Transaction]:
    """Changes take turns, so each sees all earlier ones, and the ids are in their order."""
    with database.write() as connection:
        database.take_turn(connection, _LOCK)
        yield Transaction(connection, actor)


def note_reload(database: Database, path: Path, content: bytes, is_applied: bool) -> None:
    """Every worker of a machine reloads, and only the first makes an entry."""
    actor = f"(gateway) {socket.gethostname()}"
    action = "config.reload" if is_applied else "config.reject"
    changes = {"sha256": {"from": None, "to": hashlib.sha256(content).hexdigest()}}
    own = select(audit).where(audit.c.actor == storable(actor)).order_by(audit.c.id.desc())
    with changing(database, actor) as transaction:
        last = transaction.connection.execute(own.limit(1)).first()
        is_same = last and (last.action, last.changes) == (action, changes)
        if not (last and is_same and abs(now_us() - last.at_us) < _SAME_RELOAD_US):
            transaction.note(action, str(path), changes)
            surplus = select(audit.c.id).where(_IS_RELOAD).order_by(audit.c.id.desc())
            is_surplus = audit.c.id.in_(surplus.offset(MOST_RELOADS))
            transaction.connection.execute(delete(audit).where(is_surplus))


def delete_some_changes(database: Database, before_us: int) -> bool:
    """Keeps the imports, by which the next import knows its keys and teams again.

    It also keeps the last entry: workers notice a change by its id, which must never repeat.
    """
    is_import = audit.c.action.in_(["key.import", "team.import"])
    is_earlier = audit.c.id < _LAST_ID.correlate(None).scalar_subquery()
    return database.delete_some(audit.c.at_us, before_us, ~is_import, is_earlier)


def read_audit(database: Database, parameters: Parameters) -> Page:
    check_names(parameters, PARAMETERS)
    limit = page_size(parameters)
    wanted = filters_in(parameters, _FILTERS)
    query = select(audit).filter_by(**wanted).order_by(audit.c.id.desc()).limit(limit + 1)
    if "before" in parameters:
        query = query.where(audit.c.id < whole_number("before", parameters["before"], 10**18))
    with database.read() as connection:
        rows = connection.execute(query).all()
    entries = [
        {
            "id": row.id,
            "at": time_text(row.at_us, "milliseconds"),
            "actor": row.actor,
            "action": row.action,
            "subject": row.subject,
            "changes": {name: one for name, one in row.changes.items() if name != IMPORTED_SECRET},
        }
        for row in rows[:limit]
    ]
    return Page(entries, str(rows[limit - 1].id) if len(rows) > limit else None)
