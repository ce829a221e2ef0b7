"""Throwaway pools of either system, driven only through the `condor_*` commands."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.event_log import BenchmarkError, EventLog

SLOTS = 8

_PEER = Path(__file__).parent / "peer"
_MACHINE = f"NUM_CPUS = {SLOTS}\nMEMORY = {SLOTS * 1024}\n"
_POLL_SECONDS = 0.002
_PATIENCE_SECONDS = 120


@dataclass(frozen=True)
class System:
    name: str
    command: Sequence[str]  # takes `up`, `env` and `down`
    tuning: str = ""
    user: str | None = None  # who runs its jobs, if we do not


def kuntur() -> System:
    return System("Kuntur", [sys.executable, "-P", "-m", "kuntur"])


def htcondor() -> System:
    """Raises BenchmarkError, with the reason, where it cannot run."""
    command = [str(_PEER / "htcondor")]
    _output([*command, "check"])
    user = os.environ.get("HTCONDOR_PEER_USER", "nobody")
    return System("HTCondor", command, (_PEER / "tuned.conf").read_text(), user)


class Pool:
    def __init__(self, system: System, folder: Path, environment: dict[str, str]) -> None:
        self._system = system
        self._folder = folder
        self._environment = environment

    def output(self, *words: str) -> str:
        return _output(words, self._environment)

    def new_folder(self) -> Path:
        """An empty folder to submit from."""
        folder = Path(tempfile.mkdtemp(prefix="jobs-", dir=self._folder))
        if self._system.user:
            shutil.chown(folder, self._system.user)
        return folder

    def wait_until_idle(self) -> None:
        """Until no job is queued and no slot is claimed, so that no run inherits a claim."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self.output("condor_q", "-af", "ProcId") or not self._is_unclaimed():
            if time.monotonic() > deadline:
                raise BenchmarkError(f"{self._system.name}'s pool did not become idle")
            time.sleep(0.2)

    def _is_unclaimed(self) -> bool:
        return self.output("condor_status", "-af", "State", "Cpus") == f"Unclaimed {SLOTS}"

    def time_jobs(self, folder: Path, description: str, count: int) -> float:
        """Seconds from the start of condor_submit to the last job's terminate event."""
        (folder / "jobs.sub").write_text(f"{description}\nlog = jobs.log\nqueue {count}\n")
        log = EventLog(folder / "jobs.log")
        started = last_progress = time.monotonic()
        with subprocess.Popen(
            ["condor_submit", "-terse", "jobs.sub"],
            cwd=folder,
            env=self._environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as submit:
            while len(log.succeeded) < count:
                time.sleep(_POLL_SECONDS)
                if submit.poll():
                    raise BenchmarkError(f"condor_submit failed: {submit.communicate()[0]}")
                if log.read():
                    last_progress = time.monotonic()
                elif time.monotonic() - last_progress > _PATIENCE_SECONDS:
                    submit.kill()
                    raise BenchmarkError(f"stalled after {len(log.succeeded)} of {count} jobs")
            seconds = time.monotonic() - started
            submit.communicate()
        return seconds


@contextmanager
def running(system: System) -> Iterator[Pool]:
    with tempfile.TemporaryDirectory(prefix="kuntur-bench-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        config = folder / "pool.conf"
        config.write_text(f"{system.tuning}\n{_MACHINE}")
        place = ["--dir", str(folder / "pool")]
        try:
            _output([*system.command, "up", *place, "--config", str(config), "--detach"])
            exports = _output([*system.command, "env", *place])
            variables = _output(["sh", "-c", f"{exports}\nexec env -0"]).split("\0")
            yield Pool(system, folder, dict(each.split("=", 1) for each in variables if each))
        finally:
            _output([*system.command, "down", *place])


def _output(words: Sequence[str], environment: dict[str, str] | None = None) -> str:
    done = subprocess.run(
        words,
        env=environment or _own_environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise BenchmarkError(done.stderr.strip() or f"{shlex.join(words)} failed")
    return done.stdout.strip()


def _own_environment() -> dict[str, str]:
    """Ours, without what would select another pool or change a setting."""
    return {
        name: value
        for name, value in os.environ.items()
        if name != "CONDOR_CONFIG" and not name.upper().startswith("_CONDOR_")
    }
