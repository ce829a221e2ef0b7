"""A copy of a pool's lasting state, which is itself a pool's folder."""

import json
import os
import sqlite3
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from kuntur._config.reader import Config, read_config
from kuntur._daemon.database import is_damage, open_checked
from kuntur._errors import KunturError
from kuntur._files import replace_file, sync_folder
from kuntur._pool.directory import PoolDirectory
from kuntur._pool.locks import running_pid
from kuntur._pool.tree_copy import TreeCopier, opened_folder
from kuntur._processes import tag_for

# More than the original is likely to issue between a backup and its restore.
CLUSTER_JUMP = 1_000_000

_QUEUE = Path("spool/queue.sqlite")
_ACCOUNTING = Path("spool/accounting.sqlite")
_GRANTS = Path("keys/grants.sqlite")
_ENTRIES = ("kuntur-pool", "condor_config", "config.d", "keys", "public", "membership.json")
_TRIES_AT_A_CHECKPOINT = 5

_OWN_SPOOL = b"""\
# Written by `kuntur backup`, so that this copy uses its own databases and not the original's.
SPOOL = $(LOCAL_DIR)/spool
SCHEDD.SPOOL = $(LOCAL_DIR)/spool
ACCOUNTANT_DATABASE_FILE = $(LOCAL_DIR)/spool/accounting.sqlite
NEGOTIATOR.ACCOUNTANT_DATABASE_FILE = $(LOCAL_DIR)/spool/accounting.sqlite
"""


class Backup(NamedTuple):
    # None if the pool has no queue.
    jobs: int | None
    warnings: list[KunturError]


class _Sources(NamedTuple):
    """Where the original's things are, with no links in the paths."""

    spool: Path
    # By their places in the copy.
    databases: dict[Path, Path]
    scratch: set[Path]
    is_relocated: bool


def back_up(pool: PoolDirectory, destination: Path, environ: Mapping[str, str]) -> Backup:
    try:
        _check_owner(pool)
        sources = _find_sources(pool, environ)
        _check_destination(pool, sources, destination)
        with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".kuntur-backup-") as draft:
            backup = _fill(Path(draft), pool, sources)
            _check_destination(pool, sources, destination)
            os.rename(draft, destination)
        sync_folder(destination.parent)
    except (OSError, sqlite3.Error) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise KunturError(
            f"cannot write {destination}, so no backup was made: {reason}",
            remedy="name a place in a folder that you can write to, on a disk with room",
        ) from None
    backup.warnings.extend(_omissions(pool, environ))
    return backup


def _check_owner(pool: PoolDirectory) -> None:
    # Reading a pool's settings can run its owner's commands.
    if pool.marker.stat().st_uid != os.geteuid():
        raise KunturError(
            f"the pool in {pool.path} belongs to another user", remedy="back it up as that user"
        )


def _check_destination(pool: PoolDirectory, sources: _Sources, destination: Path) -> None:
    if os.path.lexists(destination):
        raise KunturError(f"{destination} already exists", remedy="name a new folder")
    for folder in (sources.spool, *(pool.path / name for name in _ENTRIES)):
        if destination.resolve().is_relative_to(folder.resolve()):
            raise KunturError(
                f"{destination} is inside {folder}, which is to be copied",
                remedy="name a folder outside the pool",
            )


def _find_sources(pool: PoolDirectory, environ: Mapping[str, str]) -> _Sources:
    queue, config = _locate(pool, environ, "schedd", "SPOOL", _QUEUE.name)
    accounting, _ = _locate(pool, environ, "negotiator", "ACCOUNTANT_DATABASE_FILE")
    named = {_QUEUE: queue, _ACCOUNTING: accounting, _GRANTS: pool.path / _GRANTS}
    databases = {place: path.resolve() for place, path in named.items()}
    spool = queue.parent.resolve()
    # SPOOL may be a folder that holds any of these.
    scratch = {spool / "local", pool.run, pool.bin, pool.master_pid}
    scratch |= {Path(config.setting(knob)) for knob in ("LOG", "EXECUTE", "BOINC_INITIALDIR")}
    scratch = {path.resolve() for path in scratch}
    for path in (*databases.values(), spool / _QUEUE.name, spool / _ACCOUNTING.name):
        scratch |= {Path(f"{path}{end}") for end in ("", "-wal", "-shm", "-journal", ".lock")}
    knobs = ("SPOOL", "ACCOUNTANT_DATABASE_FILE")
    is_relocated = any(path != pool.path / place for place, path in named.items()) or any(
        config.place(knob) for knob in knobs
    )
    return _Sources(spool, databases, scratch, is_relocated)


def _locate(
    pool: PoolDirectory, environ: Mapping[str, str], daemon: str, knob: str, below: str = ""
) -> tuple[Path, Config]:
    """A daemon's database, and the settings that put it there."""
    found = []
    for config in _configs(pool, environ, daemon):
        found.append((Path(config.setting(knob).strip(), below), config))
        if found[-1][0].exists():
            return found[-1]
    return found[0]


def _configs(pool: PoolDirectory, environ: Mapping[str, str], daemon: str) -> Iterator[Config]:
    """The likeliest first. What a daemon last read includes the variables of `kuntur up`."""
    is_running = running_pid(pool, daemon) is not None
    if not is_running:
        yield pool.read_config(environ, daemon.upper())
    with suppress(FileNotFoundError, ValueError):
        variables = json.loads((pool.run / f"{daemon}.settings").read_text())
        yield read_config(None, variables, subsystem=daemon.upper(), local_dir=pool.path)
    if is_running:
        yield pool.read_config(environ, daemon.upper())


def _fill(draft: Path, pool: PoolDirectory, sources: _Sources) -> Backup:
    kept = sources.spool / "kept"
    copier = TreeCopier(sources.scratch | {kept})
    for name in _ENTRIES:
        # The admin's own links, which might lead nowhere from the copy.
        copier.copy((pool.path / name).resolve(), draft / name, follow_links=name == "config.d")
    # A job's files come before it is queued and go after it has left. So with one pass on each
    # side of the queue's snapshot, only a job that did both during the backup could lack them.
    copier.copy(sources.spool, draft / "spool")
    _copy_checkpoints(copier, kept, draft / "spool/kept")
    for place, path in sources.databases.items():
        if path.exists():
            _copy_database(path, draft / place)
    copier.copy(sources.spool, draft / "spool")

    jobs = _detach(draft / _QUEUE, pool) if (draft / _QUEUE).exists() else None
    if sources.is_relocated:
        (draft / "config.d").mkdir(mode=0o700, exist_ok=True)
        replace_file(draft / "config.d/zz-backup.conf", _OWN_SPOOL, 0o644)
    for folder in (*filter(Path.is_dir, draft.iterdir()), draft):
        sync_folder(folder)
    return Backup(jobs, list(copier.warnings.values()))


def _omissions(pool: PoolDirectory, environ: Mapping[str, str]) -> Iterator[KunturError]:
    for path in sorted(pool.run.glob("schedd.*.settings")):
        yield KunturError(f"the queue of {path.stem} is not in the copy, since it has a local name")
    with suppress(KunturError):  # Settings that have gone bad must not stop a backup.
        for file in pool.read_config(environ).files:
            if file != pool.config_file and not file.is_relative_to(pool.path / "config.d"):
                yield KunturError(
                    f"the settings in {file} are not in the copy",
                    remedy="keep that file too, and restore with --config",
                )


def _copy_checkpoints(copier: TreeCopier, kept: Path, target: Path) -> None:
    """Each job's latest set of files, whole. The schedd removes a set once it has the next."""
    if not kept.is_dir():
        return
    copier.copy(kept.resolve(), target, shallow=True)
    for job in kept.iterdir():
        copier.copy(job, target / job.name, shallow=True)
        for _ in range(_TRIES_AT_A_CHECKPOINT):
            if not (latest := _latest_set(job)):
                break
            copier.copy(job / latest, target / job.name / latest)
            if _latest_set(job) == latest:
                break
            # Not rmtree, which stops at a folder that its job made read-only.
            with tempfile.TemporaryDirectory(dir=target) as rubbish, suppress(FileNotFoundError):
                os.rename(target / job.name / latest, Path(rubbish, latest))
        else:
            copier.leave_out(job, "it is replaced faster than it can be copied")


def _latest_set(job: Path) -> str:
    try:
        with opened_folder(job, os.O_NOFOLLOW) as folder:
            return max(filter(str.isdecimal, os.listdir(folder)), key=int, default="")
    except (FileNotFoundError, NotADirectoryError):
        return ""


def _copy_database(path: Path, target: Path) -> None:
    try:
        source = open_checked(path)
    except sqlite3.DatabaseError as error:
        if is_damage(error):
            cause, remedy = f"{path} is damaged", "keep your earlier backups, and restore one"
        else:
            cause, remedy = f"cannot read {path}", "check the disk that it is on"
        raise KunturError(f"{cause}, so no backup was made: {error}", remedy=remedy) from None
    with closing(source):
        target.parent.mkdir(mode=0o700, exist_ok=True)
        target.touch(mode=0o600, exist_ok=False)
        with closing(sqlite3.connect(target)) as copy:
            source.backup(copy)


def _detach(queue: Path, original: PoolDirectory) -> int:
    """Keep the copy from issuing ids that the original goes on to issue. Count its jobs."""
    with closing(sqlite3.connect(queue)) as db:
        with db:
            db.execute(
                "UPDATE queue SET id = lower(hex(randomblob(8))), next_cluster = next_cluster + ?",
                [CLUSTER_JUMP],
            )
            # A submit that was unfinished is no part of the copy.
            db.execute("DELETE FROM jobs WHERE cluster IN (SELECT cluster FROM reservations)")
            db.execute("DELETE FROM reservations")
            # The original's own startd stops with it, so its jobs need not wait out their leases.
            # A schedd requeues at once what it finds under "local", the host of the local universe.
            own_startd = f"%/{tag_for(original.path, 'startd'):010x}"
            db.execute("UPDATE jobs SET host = 'local' WHERE host LIKE ?", [own_startd])
        # Closing would do this too, but would keep quiet about a full disk.
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        [(jobs,)] = db.execute("SELECT count(*) FROM jobs")
    return int(jobs)
