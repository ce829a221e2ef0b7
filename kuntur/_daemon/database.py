"""A daemon's SQLite file: private, durable, and marked with its format."""

import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import MappingProxyType

from kuntur._errors import KunturError


class Database:
    """Each method blocks. Use one from one thread at a time."""

    def __init__(
        self,
        path: Path,
        version: int,
        schema: str,
        *,
        if_moved: str,
        migrations: Mapping[int, str] = MappingProxyType({}),
    ) -> None:
        """`schema` makes a new file in format `version`; `migrations[n]` takes n - 1 to n.

        `if_moved` says what the daemon starts with when a damaged file is moved aside.
        """
        self.path = path
        self._if_moved = if_moved
        # SQLite gives its own files this one's mode.
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
        with self.explained():
            self._db = sqlite3.connect(path, check_same_thread=False)
            [(found,)] = self._db.execute("PRAGMA user_version")
            if found > version:
                raise KunturError(
                    f"{path} is in format {found}, and this Kuntur reads up to {version}",
                    remedy="upgrade Kuntur",
                )
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = FULL")
            if found == 0:
                self._advance(version, schema)
            else:
                for step in range(found + 1, version + 1):
                    self._advance(step, migrations[step])

    def _advance(self, version: int, script: str) -> None:
        """In one transaction, so that a crash midway leaves the old format."""
        with self._db:
            self._db.executescript(f"BEGIN; {script}\n; PRAGMA user_version = {version};")

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self.explained(), self._db:
            yield self._db

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            remedy = "check the disk that it is on"
            raise KunturError(f"cannot use {self.path}: {error}", remedy=remedy) from error
        except sqlite3.DatabaseError as error:
            remedy = f"restore it, or move it aside to start with {self._if_moved}"
            raise KunturError(f"{self.path} is damaged: {error}", remedy=remedy) from error
