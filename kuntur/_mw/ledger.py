"""Which command tasks have finished, and putting their outputs in place. Each method blocks."""

import os
import secrets
import shutil
import stat
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from kuntur._daemon.database import Database
from kuntur._errors import KunturError
from kuntur._files import sync_folder
from kuntur._mw.command import STDERR, STDOUT, Command
from kuntur._text import printable

_ONE_MASTER = "master", "wait for it to end, or give each its own folder for progress"
_FORMAT = 2
_SCHEMA = """
    CREATE TABLE finished (task TEXT PRIMARY KEY) WITHOUT ROWID;
    -- Which task wrote each file last, and its size and time then, if they were noted.
    CREATE TABLE outputs (path BLOB PRIMARY KEY, task TEXT NOT NULL, stamp TEXT) WITHOUT ROWID;
"""
_MIGRATIONS = {2: "ALTER TABLE outputs ADD COLUMN stamp TEXT"}


class Ledger:
    def __init__(self, folder: Path) -> None:
        # It is deleted, and the folder may hold the user's own files too.
        self.drafts = folder / ".kuntur-drafts"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            path = folder / "finished.sqlite"
            self._database = Database(
                path,
                _FORMAT,
                _SCHEMA,
                migrations=_MIGRATIONS,
                if_moved="no task finished",
                sole_user=_ONE_MASTER,
            )
            shutil.rmtree(self.drafts, ignore_errors=True)
            self.drafts.mkdir()
        except OSError as error:
            cause = f"cannot keep the tasks' progress in {folder} ({error.strerror})"
            raise KunturError(printable(cause), remedy="choose another folder") from None
        self._lock = threading.Lock()

    def close(self) -> None:
        with self._lock:
            shutil.rmtree(self.drafts, ignore_errors=True)
            self._database.close()

    def has_finished(self, command: Command) -> bool:
        """And its outputs are still as it left them."""
        with self._lock, self._database.transaction() as db:
            if not db.execute("SELECT 1 FROM finished WHERE task = ?", [command.key]).fetchall():
                return False
            query = "SELECT 1 FROM outputs WHERE (path, task, coalesce(stamp, ?3)) = (?1, ?2, ?3)"
            return all(
                db.execute(query, [os.fsencode(path), command.key, _stamp(path)]).fetchall()
                for path in command.outputs.values()
            )

    def finish(self, command: Command, drafts: Mapping[str, Path]) -> None:
        """After a crash at any point, the task is finished with all its outputs, or is not."""
        for folder in {path.parent for path in self._place(command, drafts)}:
            with suppress(OSError):  # It may be one that can be written and not read.
                sync_folder(folder)
        with self._lock, self._database.transaction() as db:
            db.execute("INSERT OR IGNORE INTO finished VALUES (?)", [command.key])
            db.executemany(
                "INSERT OR REPLACE INTO outputs VALUES (?, ?, ?)",
                [
                    (os.fsencode(path), command.key, _stamp(path))
                    for path in command.outputs.values()
                ],
            )

    def fail(self, command: Command, drafts: Mapping[str, Path]) -> None:
        """Only its streams come back, to show what went wrong."""
        streams = {name: drafts[name] for name in (STDOUT, STDERR) if name in drafts}
        self._place(command, streams)

    def _place(self, command: Command, drafts: Mapping[str, Path]) -> list[Path]:
        parts: dict[Path, list[Path]] = {}
        for name, draft in drafts.items():
            parts.setdefault(command.outputs[name], []).append(draft)
        # First, or a crash would leave them on record as another task's.
        with self._lock, self._database.transaction() as db:
            db.executemany("DELETE FROM outputs WHERE path = ?", [[bytes(each)] for each in parts])
        for destination, sources in parts.items():
            try:
                _join(sources, destination)
            except OSError as error:
                cause = printable(f"cannot write {destination} ({error.strerror})")
                remedy = "check its folder's permissions and room"
                raise KunturError(cause, remedy=remedy) from None
        return list(parts)


def _stamp(path: Path) -> str | None:
    try:
        about = path.stat()
    except OSError:
        return None
    return f"{about.st_size} {about.st_mtime_ns}"


def _join(sources: Sequence[Path], destination: Path) -> None:
    """It appears whole or not at all. Both streams may have the one destination."""
    if destination.exists() and not destination.is_file():
        raise OSError(0, "it is there, and is not a plain file")
    destination.parent.mkdir(parents=True, exist_ok=True)
    draft = destination.with_name(f".kuntur-{secrets.token_hex(8)}")
    try:
        mode = 0o777 if sources[0].stat().st_mode & stat.S_IXUSR else 0o666
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            for source in sources:
                with source.open("rb") as part:
                    shutil.copyfileobj(part, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(destination)
    except OSError:
        draft.unlink(missing_ok=True)
        raise
