"""Throwaway pools of either system, driven only through the `condor_*` commands."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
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
    startd: Sequence[str]  # takes a local name
    tuning: str = ""
    user: str | None = None  # who runs its jobs, if we do not
    node_folders: Sequence[str] = ("EXECUTE",)  # knobs for what two startds cannot share
    node_knobs: Mapping[str, str] = field(default_factory=dict)


def kuntur() -> System:
    python = [sys.executable, "-P", "-m"]
    startd = [*python, "kuntur.daemons.startd", "--local-name"]
    return System("Kuntur", [*python, "kuntur"], startd)


def htcondor() -> System:
    """Raises BenchmarkError, with the reason, where it cannot run."""
    command = [str(_PEER / "htcondor")]
    _output([*command, "check"])
    user = os.environ.get("HTCONDOR_PEER_USER", "nobody")
    return System(
        "HTCondor",
        command,
        ["condor_startd", "-f", "-local-name"],
        (_PEER / "tuned.conf").read_text(),
        user,
        node_folders=["EXECUTE", "LOG", "LOCK", "RUN", "SPOOL"],
        # A node is no child of this master, so it shares neither its port nor its security
        # session. It is also spared a probe for Java at each start.
        node_knobs={"USE_SHARED_PORT": "false", "SEC_USE_FAMILY_SESSION": "false", "JAVA": ""},
    )


class Pool:
    def __init__(self, system: System, folder: Path, environment: dict[str, str]) -> None:
        self._system = system
        self._folder = folder
        self._environment = environment

    def output(self, *words: str, folder: Path | None = None) -> str:
        return _output(words, self._environment, folder)

    def version(self) -> str:
        """From "$CondorVersion: 25.7.2 DATE BuildID: Kuntur-0.1.0 $", where HTCondor's is first."""
        name, line = self._system.name, self.output("condor_version")
        number = line.partition(f"{name}-")[2] or line.partition(":")[2]
        return f"{name} {number.split()[0]}"

    def start_node(self, name: str, cores: int) -> subprocess.Popen[bytes]:
        """A further startd, with no master. Its sandboxes have its name in their paths."""
        knobs = {"STARTD_NAME": name, "START": "true", "NUM_CPUS": cores, "MEMORY": cores * 1024}
        knobs |= self._system.node_knobs
        for knob in self._system.node_folders:
            knobs[knob] = self.new_folder(f"{name}-{knob.lower()}")
        return subprocess.Popen(
            [*self._system.startd, name],
            cwd=self._folder,
            env=self._environment | {f"_CONDOR_{knob}": str(text) for knob, text in knobs.items()},
            stdin=subprocess.DEVNULL,
            start_new_session=True,
        )

    def new_folder(self, purpose: str = "jobs") -> Path:
        """An empty folder that the pool can write in."""
        folder = Path(tempfile.mkdtemp(prefix=f"{purpose}-", dir=self._folder))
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


def _output(
    words: Sequence[str], environment: dict[str, str] | None = None, folder: Path | None = None
) -> str:
    try:
        done = subprocess.run(
            words,
            cwd=folder,
            env=environment or _own_environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_PATIENCE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise BenchmarkError(f"{shlex.join(words)} did not end") from None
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
