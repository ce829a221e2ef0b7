"""Stopping a pool, and being sure that nothing of it is left."""

import os
import signal
import time
from contextlib import suppress

from kuntur._cgroups.tree import remove_recorded
from kuntur._errors import KunturError
from kuntur._pool.directory import PoolDirectory
from kuntur._pool.door import NoAnswer, knock
from kuntur._pool.locks import running_pid
from kuntur._processes import is_alive, kill_trees, sweep, tag_for

# The time that a daemon with no jobs to wait for is given.
_PROMPT_SECONDS = 15.0


def stop_pool(pool: PoolDirectory) -> bool:
    """Return, once every process is gone, whether any daemon was running."""
    if pool.is_open_to_all() and os.geteuid() != 0:
        raise KunturError(f"only root can stop the pool in {pool.path}", remedy="ask its admin")
    try:
        patience = knock(pool, "master", timeout=2)["shutdown_seconds"] + _PROMPT_SECONDS
    except NoAnswer:
        patience = _PROMPT_SECONDS
    # The master stops its daemons in order. Any that it leaves were not, or are no longer, its own.
    daemons = [lock.stem for lock in sorted(pool.run.glob("*.lock"))]
    stopped = [_stop(pool, "master", patience)]
    stopped += [_stop(pool, daemon, _PROMPT_SECONDS) for daemon in reversed(daemons)]
    for daemon in daemons:
        tag = tag_for(pool.path, daemon)
        if stuck := remove_recorded(pool.run / f"{daemon}.cgroups", tag):
            raise _unkillable([pid for each in stuck[0].with_descendants() for pid in each.pids()])
        if survivors := sweep(tag):
            raise _unkillable(survivors)
    with suppress(OSError):
        pool.master_pid.unlink()
    return any(stopped)


def _stop(pool: PoolDirectory, daemon: str, patience: float) -> bool:
    pid = running_pid(pool, daemon)
    if pid is None:
        return False
    if pid <= 0:
        raise KunturError(
            f"the {daemon} of {pool.path} runs in another container or on another machine",
            remedy="stop it from there",
        )
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGTERM)
        os.kill(pid, signal.SIGCONT)
    if not _wait_for_exit(pid, patience):
        kill_trees([pid])
        if not _wait_for_exit(pid, _PROMPT_SECONDS):
            raise _unkillable([pid])
    return True


def _wait_for_exit(pid: int, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while is_alive(pid) and time.monotonic() < deadline:
        time.sleep(0.01)
    return not is_alive(pid)


def _unkillable(pids: list[int]) -> KunturError:
    return KunturError(
        f"these processes of the pool did not die when killed: {' '.join(map(str, pids))}",
        remedy="look for a hung file system, or a process that changed its user",
    )
