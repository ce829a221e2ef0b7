"""Who has been let into a shared pool, and its earlier signing keys. Each method blocks."""

from pathlib import Path

from kuntur._daemon.database import Database
from kuntur.v1.membership_pb2 import Grant

FORMAT = 1
# A revocation outlasts its grant by this long, for the sake of a schedd whose clock is slow.
SKEW_SECONDS = 2 * 86400

_FIELDS = [
    *("id", "kind", "is_invitation", "name", "only_user"),
    *("invited_by", "issued", "expires", "revoked"),
]
_SCHEMA = """
CREATE TABLE grants (
    id TEXT PRIMARY KEY, kind INTEGER NOT NULL, is_invitation INTEGER NOT NULL, name TEXT NOT NULL,
    only_user TEXT NOT NULL, invited_by TEXT NOT NULL, issued INTEGER NOT NULL,
    expires INTEGER NOT NULL, revoked INTEGER NOT NULL
);
CREATE TABLE old_keys (public_key BLOB PRIMARY KEY, retires INTEGER NOT NULL);
"""


class GrantStore:
    def __init__(self, path: Path) -> None:
        self._database = Database(path, FORMAT, _SCHEMA, if_moved="nothing revoked")

    def load(self) -> tuple[dict[str, Grant], dict[bytes, int]]:
        """The grants by id, and when each old key retires."""
        with self._database.transaction() as db:
            rows = [
                dict(zip(_FIELDS, row, strict=True)) for row in db.execute("SELECT * FROM grants")
            ]
            old_keys = dict(db.execute("SELECT * FROM old_keys"))
        grants = (Grant(is_invitation=bool(row.pop("is_invitation")), **row) for row in rows)
        return {grant.id: grant for grant in grants}, old_keys

    def save(self, grants: list[Grant], old_keys: dict[bytes, int], now: float) -> None:
        """And forget what has expired."""
        rows = [[getattr(grant, name) for name in _FIELDS] for grant in grants]
        with self._database.transaction() as db:
            db.executemany("INSERT OR REPLACE INTO grants VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
            db.executemany("INSERT OR REPLACE INTO old_keys VALUES (?, ?)", old_keys.items())
            db.execute(
                "DELETE FROM grants WHERE expires + (revoked > 0) * ? <= ?", [SKEW_SECONDS, now]
            )
            db.execute("DELETE FROM old_keys WHERE retires <= ?", [now])
