"""What a controller shares with its pilots: a private folder that the cluster's nodes also see."""

import fcntl
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from kuntur._errors import KunturError
from kuntur._files import replace_file

# A pilot's last line, if all went well.
FAREWELL = "The pilot has left the pool."
_TAIL_BYTES = 2000
_TAIL_LINES = 5


class Folder(NamedTuple):
    path: Path

    @classmethod
    def of(cls, ca: bytes, user: str, label: str, environ: Mapping[str, str]) -> "Folder":
        """The CA stands for the pool, whose address and folder may change."""
        state = environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
        parent = Path(os.path.realpath(state), "kuntur", "glidein")
        digest = blake2b(ascii((ca.split(), user, parent)).encode(), digest_size=4).hexdigest()
        return cls(parent / "-".join(filter(None, ["kuntur", label, digest])))

    @property
    def name(self) -> str:
        """Also the name of its pilots in Slurm, and the start of theirs in the pool."""
        return self.path.name

    @property
    def invitation(self) -> Path:
        return self.path / "invitation"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path.mkdir(mode=0o700, exist_ok=True)
        with open(os.open(self.path / "lock", os.O_RDWR | os.O_CREAT, 0o600), "r+") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise KunturError(
                    f"these pilots are kept already, by {lock.read(300) or 'another process'}",
                    remedy="stop that, or give --name for a second set of pilots",
                ) from None
            lock.truncate()
            print(f"process {os.getpid()} on {os.uname().nodename}", end="", file=lock, flush=True)
            yield

    def keep(self, ids: Iterable[int], until: float) -> None:
        """Ask these pilots to stay though idle. It lapses, so none waits on a dead controller."""
        replace_file(self.path / "keep", json.dumps({"ids": sorted(ids), "until": until}).encode())

    def kept(self, now: float) -> frozenset[int]:
        with suppress(OSError, ValueError, LookupError, TypeError):
            stored = json.loads((self.path / "keep").read_bytes())
            if now < stored["until"]:
                return frozenset(stored["ids"])
        return frozenset()

    def log(self, pilot: int) -> Path:
        return self.path / f"{pilot}.log"

    def logged(self) -> set[int]:
        return {int(log.stem) for log in self.path.glob("*.log") if log.stem.isdecimal()}

    def put_away_log(self, pilot: int) -> list[str] | None:
        """A pilot's last words, or None if it left in good order. The latest bad log is kept."""
        words = last_lines(log := self.log(pilot))
        if FAREWELL in words:
            log.unlink()
            return None
        with suppress(FileNotFoundError):
            log.replace(self.path / "failed.log")
        return words


def last_lines(path: Path) -> list[str]:
    try:
        with open(path, "rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
            lines = os.fsdecode(file.read(_TAIL_BYTES)).splitlines()
    except OSError:
        return []
    return [line for line in lines if line.strip()][-_TAIL_LINES:]
