"""Every change to a key or a team. HTTP and the command share these, and all of them block."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

from sqlalchemy import delete

from app.access.forms import KeyChange, NewKey, NewTeam, Rotation, TeamChange
from app.access.views import (
    View,
    check_exists,
    key_view,
    members_of,
    settings_of,
    team_view,
)
from app.store.audit import IMPORTED_SECRET, Transaction, changing
from app.store.database import Database
from app.store.errors import ConflictError, FieldError, suggestion
from app.store.keys import (
    Account,
    Key,
    Spent,
    Team,
    digest_of,
    new_secret,
    read_keys,
    read_spending,
    read_teams,
    save,
)
from app.store.ledger import day_of
from app.store.tables import SECOND_US, now_us, teams
from app.store.text import time_text

AnAccount = TypeVar("AnAccount", bound=Account)


@contextmanager
def editing(database: Database, actor: str) -> Iterator["Editor"]:
    """All that is done with the editor is stored and audited, or none of it."""
    with changing(database, actor) as transaction:
        editor = Editor(database, transaction)
        yield editor
    # With a server, this may run on another machine than the gateway.
    if editor.keys and database.is_file:
        database.mark_keys_required()


class Editor:
    def __init__(self, database: Database, transaction: Transaction) -> None:
        self.database = database
        self._transaction = transaction
        self.keys = read_keys(transaction.connection)
        self.teams = read_teams(transaction.connection)

    def create_key(self, form: NewKey) -> View:
        secret = new_secret()
        key = Key(secret_sha256=digest_of(secret), **form.given)
        self.add_key(key, "create")
        return self._key_view(key) | {"secret": secret}

    def add_key(self, key: Key, action: str) -> None:
        if key.name in self.keys:
            raise ConflictError(
                f"A key named {key.name!r} already exists. Choose another name: a revoked key "
                "keeps its name too, for the ledger."
            )
        self._save(action, None, key)

    def known_digests(self) -> set[str]:
        """Of the secrets that keys have, had last, or were imported with."""
        imports = self._transaction.entries("key.import")
        digests = {changes.get(IMPORTED_SECRET, "") for _, changes in imports}
        for key in self.keys.values():
            digests |= {key.secret_sha256, key.old_secret_sha256 or ""}
        return digests

    def imported_teams(self) -> dict[str, str]:
        """The name that each of LiteLLM's teams was given, by its id there."""
        imports = self._transaction.entries("team.import")
        return {changes["litellm_id"]["to"]: name for name, changes in imports}

    def note_imported_team(self, name: str, litellm_id: str) -> None:
        self._transaction.note("team.import", name, _differences({}, {"litellm_id": litellm_id}))

    def update_key(self, name: str, form: KeyChange) -> View:
        key = self._unrevoked(name)
        return self._key_view(self._save("update", key, _changed(key, form)))

    def rotate_key(self, name: str, form: Rotation) -> View:
        secret, key = new_secret(), self._unrevoked(name)
        overlap_ends_us = now_us() + form.overlap_seconds * SECOND_US
        rotated = replace(
            key,
            secret_sha256=digest_of(secret),
            # Without an overlap it is forgotten, so that it stops whatever a replica's clock says.
            old_secret_sha256=key.secret_sha256 if form.overlap_seconds else None,
            old_secret_expires_at_us=overlap_ends_us,
        )
        return self._key_view(self._save("rotate", key, rotated)) | {"secret": secret}

    def revoke_key(self, name: str) -> View:
        check_exists("key", name, self.keys)
        key = self.keys[name]
        revoked = replace(key, revoked_at_us=key.revoked_at_us or now_us())
        return self._key_view(self._save("revoke", key, revoked))

    def create_team(self, form: NewTeam) -> View:
        if form.name in self.teams:
            raise ConflictError(f"A team named {form.name!r} already exists. Choose another name.")
        return self._team_view(self._save("create", None, Team(**form.given)))

    def update_team(self, name: str, form: TeamChange) -> View:
        check_exists("team", name, self.teams)
        team = self.teams[name]
        return self._team_view(self._save("update", team, _changed(team, form)))

    def delete_team(self, name: str) -> View:
        check_exists("team", name, self.teams)
        team = self.teams[name]
        if members := members_of(team, self.keys.values()):
            raise ConflictError(
                f"The team {name!r} has {len(members)} key(s), such as {members[0]!r}. "
                "Move them to another team or revoke them first."
            )
        view = self._team_view(team)
        self._transaction.connection.execute(delete(teams).where(teams.c.name == name))
        self._transaction.note("team.delete", name, _differences(_audited(team), {}))
        return view

    def _unrevoked(self, name: str) -> Key:
        check_exists("key", name, self.keys)
        if self.keys[name].revoked_at_us:
            raise ConflictError(f"The key {name!r} was revoked, which is final. Create a new one.")
        return self.keys[name]

    def _save(self, action: str, before: AnAccount | None, after: AnAccount) -> AnAccount:
        if after == before:
            return after
        if after.budget_nanos is None and after.budget_period != "total":
            raise FieldError("budget_usd", "is needed for a budget's period. Add the amount.")
        if isinstance(after, Key):
            if after.team and after.team not in self.teams:
                remedy = suggestion(after.team, self.teams, "Create it first.")
                raise FieldError("team", f"there is no team named {after.team!r}. {remedy}")
            self.keys[after.name] = after
        elif isinstance(after, Team):
            self.teams[after.name] = after
        save(self.database, self._transaction.connection, after)
        changes = _differences(_audited(before) if before else {}, _audited(after))
        if isinstance(after, Key) and action == "import":
            changes[IMPORTED_SECRET] = after.secret_sha256
        self._transaction.note(f"{after.kind}.{action}", after.name, changes)
        return after

    def _key_view(self, key: Key) -> View:
        return key_view(key, self._spending(key))

    def _team_view(self, team: Team) -> View:
        return team_view(team, self.keys.values(), self._spending(team))

    def _spending(self, account: Account) -> dict[str, Spent]:
        return read_spending(self._transaction.connection, day_of(now_us()), account.name)


def _changed(account: AnAccount, form: TeamChange) -> AnAccount:
    given = form.given
    if "budget_nanos" in given and form.budget_nanos is None:
        given.setdefault("budget_period", "total")
    return replace(account, **given)


def _audited(account: Account) -> View:
    fields = settings_of(account)
    if isinstance(account, Key):
        fields["revoked_at"] = time_text(account.revoked_at_us)
        fields["old_secret_expires_at"] = time_text(account.old_secret_expires_at_us)
    return fields


def _differences(before: View, after: View) -> View:
    pairs = {name: (before.get(name), after.get(name)) for name in before | after}
    return {name: {"from": old, "to": new} for name, (old, new) in pairs.items() if old != new}
