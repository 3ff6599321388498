"""Applies a changed weir.yaml while Weir runs, and keeps the last good one if the edit is bad."""

import asyncio
import errno
import logging
import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final, TypeAlias

from app.config.loading import ConfigFile
from app.config.problems import SetupError
from app.config.routes import RouteTable
from app.config.settings import Settings

logger = logging.getLogger("weir")

Audit: TypeAlias = Callable[[Path, bytes, bool], Awaitable[None]]
"""Hears of the file, its content, and whether that was applied."""

_POLL_S: Final = 0.4
# Ten seconds, for a file whose writer may only have paused between two entries.
_POLLS_WITHOUT_END: Final = 25
_LAST_GOOD: Final = "_WEIR_LAST_GOOD_CONFIG"


@contextmanager
def sharing_last_good(content: bytes | None) -> Iterator[None]:
    """For a supervisor. Its workers start from a copy, so a bad edit cannot keep one down."""
    with TemporaryDirectory(prefix="weir-config-") as folder:
        os.environ[_LAST_GOOD] = str(Path(folder, "weir.yaml"))
        _save_last_good(content)
        yield


class Reloader:
    def __init__(self, settings: Settings) -> None:
        self._file = ConfigFile(settings)
        try:
            self._good = Path(os.environ[_LAST_GOOD]).read_bytes() or None
        except (KeyError, OSError):
            self._good = self._file.read() or None
        self.table = self._file.load(self._good)
        self.is_ok = True
        """Whether the file, as it was last seen, is the configuration in use."""
        self._is_asked = False

    def ask(self) -> None:
        """Has the file loaded again, even if it is unchanged. A signal handler may call this."""
        self._is_asked = True

    async def watch(self, apply: Callable[[RouteTable], None], audit: Audit) -> None:
        """Compares the content, so it does not matter how the file was replaced."""
        previous = tried = self._good
        equal_polls = 0
        while True:
            await asyncio.sleep(_POLL_S)
            try:
                content = await asyncio.to_thread(self._file.read) or None
            except SetupError as error:
                if getattr(error.__cause__, "errno", None) in (errno.EMFILE, errno.ENFILE):
                    # No fault of the file's: the process is out of descriptors.
                    continue
                content = None
            # A file that is being written differs from one read to the next.
            equal_polls = equal_polls + 1 if content == previous else 0
            previous = content
            if not equal_polls or (content == tried and not self._is_asked):
                continue
            if not self._is_asked and await self._may_grow(content, equal_polls):
                continue
            tried, self._is_asked = content, False
            await self._reload(content, apply)
            await audit(self._file.path, content or b"", self.is_ok)

    async def _may_grow(self, content: bytes | None, equal_polls: int) -> bool:
        """Whether to wait for more of it. One that cannot be applied is reported at once."""
        if equal_polls >= _POLLS_WITHOUT_END or not _lacks_end(content, self._good):
            return False
        if equal_polls == 1:
            try:
                await asyncio.to_thread(self._load_whole, content)
            except Exception:
                return False
        return True

    async def _reload(self, content: bytes | None, apply: Callable[[RouteTable], None]) -> None:
        try:
            table = await asyncio.to_thread(self._load_whole, content)
            apply(table)
        except Exception as error:
            # A plugin can raise anything, and must not end the watch.
            self.is_ok = False
            logger.error("%s\nThe last good configuration stays in use.", error)
        else:
            self.table, self._good, self.is_ok = table, content, True
            await asyncio.to_thread(_save_last_good, content)
            logger.info("Applied the changes in %s.", self._file.path)

    def _load_whole(self, content: bytes | None) -> RouteTable:
        """The start of a file is often valid too, so what looks like one is refused."""
        path, good = self._file.path, self._good
        if content is None and good is not None:
            raise SetupError(f"{path} is missing, unreadable or empty.")
        table = self._file.load(content)
        if self.table.config.providers and not table.config.providers:
            remedy = "To go back to the built-in routes, restart Weir."
            raise SetupError(f"{path} no longer has `providers`, as if half written. {remedy}")
        if content and good and _is_cut_short(content, good):
            remedy = "If that is meant, end the file with a comment."
            raise SetupError(
                f"{path} ends in the middle of what it had, as if half written. {remedy}"
            )
        return table


def _lacks_end(content: bytes | None, good: bytes | None) -> bool:
    """Whether it has fewer lines than the last good file, and not that one's last line."""
    lines, good_lines = (content or b"").splitlines(), (good or b"").rstrip().splitlines()
    return 0 < len(lines) < len(good_lines) and good_lines[-1] not in lines


def _is_cut_short(content: bytes, whole: bytes) -> bool:
    """Whether it is the start of `whole`, up to the middle of a line or a key without its body."""
    rest = whole.removeprefix(content)
    if not whole.startswith(content) or not rest.strip():
        return False
    kept = content.rstrip()
    ends_a_line = b"\n" in content[len(kept) :] or rest.startswith((b"\r", b"\n"))
    return kept.endswith(b":") or not kept or not ends_a_line


def _save_last_good(content: bytes | None) -> None:
    if path := os.environ.get(_LAST_GOOD):
        with suppress(OSError):
            draft = Path(f"{path}.{os.getpid()}")
            draft.write_bytes(content or b"")
            draft.replace(path)
