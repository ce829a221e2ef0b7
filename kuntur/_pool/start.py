"""Starting a pool's master, and waiting until the pool can run a job."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from kuntur._client.collector import CollectorClient
from kuntur._errors import KunturError
from kuntur._pool.directory import PoolDirectory
from kuntur._pool.door import NoAnswer, knock
from kuntur._pool.setup import prepare_pool
from kuntur._pool.stop import stop_pool
from kuntur._pool.systemd import scope_prefix

_START_SECONDS = 300


def start_pool(
    pool: PoolDirectory, environ: Mapping[str, str], *, tied: bool
) -> subprocess.Popen[bytes]:
    """Start a prepared pool. A tied one stops when this process ends, however it ends."""
    if sys.platform != "linux":
        raise KunturError("Kuntur's daemons run only on Linux")
    command = [sys.executable, "-P", "-m", "kuntur.daemons.master", *(["--tied"] if tied else [])]
    with open(pool.run / "master.err", "w+b") as complaints:
        master = subprocess.Popen(
            [*scope_prefix(pool, environ), *command],
            cwd=pool.path,
            env={**environ, "CONDOR_CONFIG": str(pool.config_file)},
            stdin=subprocess.PIPE if tied else subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=complaints,
            start_new_session=True,
        )
        try:
            began = time.monotonic()
            while not _is_ready(pool, master.pid):
                if master.poll() is not None:
                    complaints.seek(0)
                    last_words = complaints.read().decode(errors="replace").strip()
                    raise KunturError(last_words or "the master stopped as it started")
                if (waited := time.monotonic() - began) > _START_SECONDS:
                    raise KunturError(
                        f"the pool is not ready after {_START_SECONDS} s",
                        remedy="see the logs in its folder",
                    )
                # On a slow machine, asking so often would take a core from the daemons.
                time.sleep(max(0.02, waited / 50))
        except BaseException:
            master.terminate()
            master.wait()
            raise
    return master


def _is_ready(pool: PoolDirectory, master_pid: int) -> bool:
    try:
        master = knock(pool, "master", timeout=5)
        if master["pid"] != master_pid:
            return False
        daemons = master["daemons"]
        for name, state in daemons.items():
            if state["last_exit"]:
                raise KunturError(f"the {name} could not start: {state['last_exit']}")
        for name in daemons:
            knock(pool, name, timeout=5)
    except NoAnswer:
        return False
    if "collector" not in daemons:
        return True
    collector = CollectorClient(pool)
    ad_types = {"negotiator": "Negotiator", "schedd": "Scheduler", "startd": "Machine"}
    return all(
        list(collector.query(ad_type, projection=["Name"], limit=1))
        for name, ad_type in ad_types.items()
        if name in daemons
    )


@contextmanager
def private_pool(environ: Mapping[str, str]) -> Iterator[tuple[PoolDirectory, list[KunturError]]]:
    """A pool in a temporary folder, with the warnings about its settings. Nothing of it remains."""
    with tempfile.TemporaryDirectory(prefix="kuntur-") as folder:
        pool = PoolDirectory(Path(folder))
        warnings = prepare_pool(pool, None, environ)
        with start_pool(pool, environ, tied=True):
            try:
                yield pool, warnings
            finally:
                stop_pool(pool)
