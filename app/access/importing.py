"""Takes over the keys and teams in an export of LiteLLM's tables.

docs/from-litellm.md has the query.
"""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Final, TypeAlias

import msgspec

from app.access.forms import NewKey, NewTeam
from app.access.operations import Editor
from app.config.problems import OperatorError, SetupError
from app.store.errors import FieldError
from app.store.keys import Key, Period
from app.store.tables import now_us

Row: TypeAlias = Mapping[str, str]

_LIMITS: Final = ("max_budget", "budget_duration", "spend", "rpm_limit", "tpm_limit", "models")
COLUMNS: Final = (
    *("token", "key_alias", "user_id", "expires", "blocked", *_LIMITS, "left_behind"),
    *("team_id", "team_alias", *(f"team_{name}" for name in _LIMITS)),
)
_PERIODS: Final[Mapping[str, Period]] = {
    **dict.fromkeys(("1d", "24h", "daily"), "day"),
    **dict.fromkeys(("7d", "1w", "weekly"), "week"),
    **dict.fromkeys(("30d", "1mo", "monthly"), "month"),
}
_ALL_MODELS: Final = {"all-proxy-models", "all-team-models"}
_MOST_FAULTS_SHOWN: Final = 20


def read_export(path: Path) -> list[tuple[int, Row]]:
    """Each row with the number of its line."""
    try:
        content = path.read_bytes()
        # Windows PowerShell's `>` writes UTF-16.
        text = content.decode("utf-16" if content.startswith(codecs.BOM_UTF16_LE) else "utf-8-sig")
        # Spreadsheets in many countries save with semicolons.
        delimiter = ";" if ";" in text.partition("\n")[0] else ","
        lines = io.StringIO(text, newline="")
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        names = [name.strip() for name in next(reader, [])]
        if missing := [name for name in COLUMNS if name not in names]:
            remedy = "Export it with the query in docs/from-litellm.md."
            raise SetupError(f"{path} lacks the column `{missing[0]}`. {remedy}")
        rows: list[tuple[int, Row]] = []
        for written in reader:
            if any(cells := [cell.strip() for cell in written]):
                if len(cells) != len(names):
                    raise csv.Error(f"line {reader.line_num} has too few or too many cells")
                rows.append((reader.line_num, dict(zip(names, cells, strict=True))))
        return rows
    except (OSError, UnicodeError, csv.Error) as error:
        raise SetupError(f"Cannot read {path} as CSV in UTF-8: {error}.") from None


def import_keys(editor: Editor, rows: Sequence[tuple[int, Row]]) -> list[str]:
    """Returns what to tell the operator. If any row is wrong, it raises, and nothing is kept."""
    importer, faults = _Importer(editor, [row for _, row in rows]), []
    for line, row in rows:
        try:
            importer.take(row)
        except OperatorError as error:
            faults.append(f"Line {line}: {error}")
    if faults:
        summary = f"Nothing was imported. Correct {len(faults)} line(s), and run this again."
        raise SetupError("\n".join([*faults[:_MOST_FAULTS_SHOWN], summary]))
    return [*importer.notes, importer.summary()]


class _Importer:
    def __init__(self, editor: Editor, rows: Sequence[Row]) -> None:
        self._editor = editor
        self._known = editor.known_digests()
        self._key_aliases = Counter(row["key_alias"] for row in rows)
        self._teams = editor.imported_teams()
        aliases = {row["team_id"]: row["team_alias"] for row in rows} | self._teams
        self._team_aliases = Counter(aliases.values())
        self._counts: Counter[str] = Counter()
        self._teams_seen: set[str] = set()
        self.notes: list[str] = []

    def summary(self) -> str:
        counts = self._counts
        there = f" {counts['known']} key(s) were there already." if counts["known"] else ""
        return f"Imported {counts['key']} key(s) and {counts['team']} team(s).{there}"

    def take(self, row: Row) -> None:
        digest = row["token"].lower()
        if not re.fullmatch("[0-9a-f]{64}", digest):
            raise FieldError("token", "is not a SHA-256 hash, as LiteLLM stores it.")
        if digest in self._known:
            self._counts["known"] += 1
            return
        if row["blocked"].lower() not in ("t", "true", "f", "false", ""):
            raise FieldError("blocked", "must be true or false.")
        name = _unique(row["key_alias"], self._key_aliases, digest[:8])
        fields = {
            "name": name,
            "team": self._team(row) if row["team_id"] else None,
            "labels": {"user_id": row["user_id"]} if row["user_id"] else None,
            "expires_at": row["expires"] or None,
            **self._limits(row, "", f"Key {name!r}"),
        }
        given = NewKey.parse(fields).given
        if row["blocked"].lower().startswith("t"):
            # Not revoked, since a block can be lifted.
            given["expires_at_us"] = now_us()
            self.notes.append(f"Key {name!r} was blocked, so it has expired here.")
        if row["left_behind"]:
            self.notes.append(f"Key {name!r}: Weir does not enforce its {row['left_behind']}.")
        self._editor.add_key(Key(secret_sha256=digest, **given), "import")
        self._known.add(digest)
        self._counts["key"] += 1

    def _team(self, row: Row) -> str:
        """By LiteLLM's id, since a team that got a second name would have its budget twice."""
        team_id = row["team_id"]
        name = self._teams.get(team_id) or _unique(row["team_alias"], self._team_aliases, team_id)
        if name not in self._editor.teams:
            limits = self._limits(row, "team_", f"Team {name!r}")
            self._editor.create_team(NewTeam.parse({"name": name, **limits}))
            self._counts["team"] += 1
        elif name not in self._teams_seen:
            self.notes.append(f"Team {name!r} was there already, and keeps its limits.")
        self._teams_seen.add(name)
        if team_id not in self._teams:
            self._editor.note_imported_team(name, team_id)
            self._teams[team_id] = name
        return name

    def _limits(self, row: Row, prefix: str, whose: str) -> dict[str, object]:
        budget, duration, spend, rpm, tpm, models = (row[prefix + name] for name in _LIMITS)
        limits: dict[str, object] = {"rpm": rpm or None, "tpm": tpm or None}
        limits["models"] = _models(models, f"{prefix}models")
        if budget and duration:
            if duration not in _PERIODS:
                reason = f"Weir has no period of {duration[:20]!r}. Write 1d, 7d or 1mo."
                raise FieldError(f"{prefix}budget_duration", reason)
            limits |= {"budget_usd": budget, "budget_period": _PERIODS[duration]}
        elif budget:
            try:
                left = max(Decimal(budget) - Decimal(spend or 0), Decimal(0))
            except ArithmeticError:
                raise FieldError(f"{prefix}max_budget", "or its spend is not a number.") from None
            limits["budget_usd"] = left
            if left != Decimal(budget):
                self.notes.append(f"{whose}: its budget is the {left} USD left of {budget}.")
        return limits


def _unique(alias: str, aliases: Counter[str], mark: str) -> str:
    """LiteLLM's aliases may be missing, or the same for two."""
    return alias if alias and aliases[alias] == 1 else f"{alias or 'litellm'}-{mark[:36]}"


def _models(text: str, column: str) -> list[str]:
    try:
        models = msgspec.json.decode(text or "[]", type=list[str])
    except msgspec.DecodeError:
        raise FieldError(column, 'must be a JSON list, such as ["gpt-4o"].') from None
    return [] if _ALL_MODELS & set(models) else models
