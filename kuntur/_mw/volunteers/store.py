"""A project's folder, which outlives any one computation. Each function and method blocks."""

import fcntl
import hashlib
import json
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, fields
from pathlib import Path
from typing import NamedTuple, TypeVar

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey

from kuntur._boinc.project.logins import password_hash
from kuntur._boinc.project.signing import new_signing_key
from kuntur._daemon.database import Database
from kuntur._errors import KunturError, Place
from kuntur._mw.volunteers.records import Changes, Copy, Host
from kuntur._mw.volunteers.settings import Settings
from kuntur._text import excerpt, printable

_FILE = "project.sqlite"
_FORMAT = 1
# Settings and records are JSON, by the names of their classes' fields.
# A revoked account has no hashes.
_SCHEMA = """
CREATE TABLE project (settings TEXT NOT NULL, signing_key BLOB NOT NULL);
CREATE TABLE accounts (
    name TEXT PRIMARY KEY, is_pool INTEGER NOT NULL, key_hash TEXT, login_hash TEXT
);
CREATE TABLE hosts (id INTEGER PRIMARY KEY, name TEXT NOT NULL, record TEXT NOT NULL);
CREATE TABLE copies (name TEXT PRIMARY KEY, record TEXT NOT NULL)
"""

Record = TypeVar("Record", Settings, Host, Copy)


class Account(NamedTuple):
    name: str
    is_pool: bool
    # Of its key, and of what BOINC Manager makes of that key. Either lets a host in.
    hashes: tuple[str, ...]


def hashed(key: str) -> str:
    """A key is 128 random bits, so it needs no salt."""
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def create(folder: Path, settings: Settings) -> None:
    if os.path.exists(folder / _FILE):
        remedy = "change its settings with `kuntur project set`"
        raise KunturError("there is a project here already", place=_place(folder), remedy=remedy)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        remedy = "name a new or empty one"
        raise KunturError("this is not an empty folder", place=_place(folder), remedy=remedy)
    folder.mkdir(0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)
    key = new_signing_key().private_bytes(
        serialization.Encoding.DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    # As part of the schema, so that a project is made whole or not at all.
    first_row = f"(CAST(X'{_dump(settings).encode().hex()}' AS TEXT), X'{key.hex()}')"
    _open(folder, f"{_SCHEMA}; INSERT INTO project VALUES {first_row}").close()


class Store:
    """Commands may use the folder while a master does."""

    def __init__(self, folder: Path) -> None:
        try:
            (folder / _FILE).stat()
        except OSError as error:
            missing = isinstance(error, FileNotFoundError | NotADirectoryError)
            raise KunturError(
                "there is no project here" if missing else f"it cannot be read ({error.strerror})",
                place=_place(folder),
                remedy="make one with `kuntur project create`" if missing else "run as its owner",
            ) from None
        self.folder = folder.absolute()
        self._database = _open(self.folder, _SCHEMA)
        self._version_seen: int | None = None
        with self._database.loading() as db:
            [(settings, key)] = db.execute("SELECT settings, signing_key FROM project")
            self.settings = _load(Settings, settings)
            loaded = serialization.load_der_private_key(key, None)
            if not isinstance(loaded, RSAPrivateKey):
                raise ValueError("the signing key is not RSA")
            self.signing_key = loaded

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """For a master, which keeps the hosts and copies in memory."""
        with open(self.folder / "master.lock", "a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise KunturError(
                    "another master is serving this project",
                    place=_place(self.folder),
                    remedy="wait for it to finish, or stop it",
                ) from None
            yield

    def change(self, settings: Settings) -> None:
        with self._database.transaction() as db:
            db.execute("UPDATE project SET settings = ?", [_dump(settings)])
        self.settings = settings

    def invite(self, name: str, is_pool: bool) -> str:
        """Return the account's key, which is kept nowhere."""
        key = secrets.token_hex(16)
        row = name, is_pool, hashed(key), hashed(password_hash(name, key))
        with self._database.transaction() as db:
            db.execute("DELETE FROM accounts WHERE name = ? AND key_hash IS NULL", [name])
            if not db.execute("INSERT OR IGNORE INTO accounts VALUES (?, ?, ?, ?)", row).rowcount:
                remedy = "choose another name, or revoke it first to give it a new key"
                raise KunturError(f"{excerpt(name)} has an account already", remedy=remedy)
        return key

    def revoke(self, name: str) -> None:
        with self._database.transaction() as db:
            revoking = "UPDATE accounts SET key_hash = NULL, login_hash = NULL WHERE name = ?"
            if not db.execute(revoking, [name]).rowcount:
                remedy = "`kuntur project status` lists the accounts"
                raise KunturError(f"there is no account {excerpt(name)}", remedy=remedy)

    def accounts(self) -> list[Account]:
        with self._database.loading() as db:
            rows = db.execute("SELECT * FROM accounts ORDER BY name")
            return [
                Account(name, bool(pool), tuple(filter(None, both))) for name, pool, *both in rows
            ]

    def changed_accounts(self) -> list[Account] | None:
        """None if no command has written anything since the last call."""
        with self._database.transaction() as db:
            [(version,)] = db.execute("PRAGMA data_version")
        if version == self._version_seen:
            return None
        accounts, self._version_seen = self.accounts(), version
        return accounts

    def hosts(self) -> list[tuple[Host, str]]:
        """Each with the name that it gives itself."""
        with self._database.loading() as db:
            rows = db.execute("SELECT record, name FROM hosts ORDER BY id")
            return [(_load(Host, record), name) for record, name in rows]

    def copies(self) -> list[Copy]:
        with self._database.loading() as db:
            rows = db.execute("SELECT record FROM copies ORDER BY rowid")
            return [_load(Copy, record) for (record,) in rows]

    def commit(self, changes: Changes, host_names: Mapping[int, str]) -> None:
        hosts = [(host.id, host_names.get(host.id, ""), _dump(host)) for host in changes.hosts]
        copies = [(copy.name, _dump(copy)) for copy in changes.copies]
        with self._database.transaction() as db:
            db.executemany("REPLACE INTO hosts VALUES (?, ?, ?)", hosts)
            db.executemany("REPLACE INTO copies VALUES (?, ?)", copies)
            db.executemany("DELETE FROM copies WHERE name = ?", zip(changes.dropped))


def _open(folder: Path, schema: str) -> Database:
    return Database(folder / _FILE, _FORMAT, schema, if_moved="a new project")


def _place(folder: Path) -> Place:
    return Place(printable(str(folder)))


def _dump(record: Settings | Host | Copy) -> str:
    return json.dumps(asdict(record))


def _load(kind: type[Record], stored: str) -> Record:
    """A field that has been added since has its default, and one that has gone is ignored."""
    values = json.loads(stored)
    return kind(**{each.name: values[each.name] for each in fields(kind) if each.name in values})
