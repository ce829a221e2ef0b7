"""Throwaway pools of either system, driven through the `condor_*` commands."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from benchmarks.errors import BenchmarkError
from benchmarks.event_log import EventLog
from kuntur._job.containers import RUNTIMES, UNTRIED
from kuntur._pool.directory import PoolDirectory
from kuntur._pool.locks import running_pid

SLOTS = 8

_PEER = Path(__file__).parent / "peer"
_MACHINE = f"NUM_CPUS = {SLOTS}\nMEMORY = {SLOTS * 1024}\n"
_PATIENCE_SECONDS = 120
_FINAL_JOBS = 50


@dataclass(frozen=True)
class System:
    name: str
    command: Sequence[str]  # takes `up`, `env` and `down`
    startd: Sequence[str]  # takes a local name
    python: Sequence[str]  # can import its API
    api: str  # the module that has `Schedd` and `Submit`
    find_daemon: Callable[[Path, str], int | None]  # a pid, from a pool's folder and a name
    tuning: str = ""
    user: str | None = None  # who runs its jobs, if we do not
    node_folders: Sequence[str] = ("EXECUTE",)  # knobs for what two startds cannot share
    node_knobs: Mapping[str, str] = field(default_factory=dict)


def kuntur() -> System:
    python = [sys.executable, "-P", "-m"]
    startd = [*python, "kuntur.daemons.startd", "--local-name"]
    return System("Kuntur", [*python, "kuntur"], startd, python[:-1], "kuntur", _kuntur_daemon)


def htcondor() -> System:
    """Raises BenchmarkError, with the reason, where it cannot run."""
    command = [str(_PEER / "htcondor")]
    output([*command, "check"])
    user = os.environ.get("HTCONDOR_PEER_USER", "nobody")
    return System(
        "HTCondor",
        command,
        ["condor_startd", "-f", "-local-name"],
        [*command, "python"],
        "htcondor2",
        _htcondor_daemon,
        (_PEER / "tuned.conf").read_text(),
        user,
        node_folders=["EXECUTE", "LOG", "LOCK", "RUN", "SPOOL"],
        # A node is no child of this master, so it shares neither its port nor its security
        # session. It is also spared a probe for Java at each start.
        node_knobs={"USE_SHARED_PORT": "false", "SEC_USE_FAMILY_SESSION": "false", "JAVA": ""},
    )


def _kuntur_daemon(folder: Path, name: str) -> int | None:
    return running_pid(PoolDirectory(folder), name)


def _htcondor_daemon(folder: Path, name: str) -> int | None:
    master = psutil.Process(int((folder / "master.pid").read_text()))
    family = [master, *master.children()]
    return next((each.pid for each in family if each.name() == f"condor_{name}"), None)


class Pool:
    def __init__(self, system: System, folder: Path, environment: dict[str, str]) -> None:
        self.system = system
        self.home = folder / "pool"  # where its daemons keep their files
        self._folder = folder
        self._environment = environment

    def output(self, *words: str, folder: Path | None = None) -> str:
        return output(words, self._environment, folder)

    def timed(self, *words: str, folder: Path | None = None) -> tuple[float, str]:
        """A command's seconds, start-up included, and its output."""
        started = time.monotonic()
        printed = self.output(*words, folder=folder)
        return time.monotonic() - started, printed

    def start(self, *words: str, folder: Path | None = None) -> subprocess.Popen[str]:
        """A command that is not waited for, with pipes. Its errors come with its output."""
        return subprocess.Popen(
            words,
            cwd=folder or self._folder,
            env=self._environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def daemon(self, name: str) -> psutil.Process:
        """The process of "master", "collector", "negotiator", "schedd" or "startd"."""
        if (pid := self.system.find_daemon(self.home, name)) is None:
            raise BenchmarkError(f"{self.system.name}'s {name} is not running")
        return psutil.Process(pid)

    def version(self) -> str:
        """From "$CondorVersion: 25.7.2 DATE BuildID: Kuntur-0.1.0 $", where HTCondor's is first."""
        name, line = self.system.name, self.output("condor_version")
        number = line.partition(f"{name}-")[2] or line.partition(":")[2]
        return f"{name} {number.split()[0]}"

    def start_node(self, name: str, cores: int) -> subprocess.Popen[bytes]:
        """A further startd, with no master. Its sandboxes have its name in their paths."""
        knobs = {"STARTD_NAME": name, "START": "true", "NUM_CPUS": cores, "MEMORY": cores * 1024}
        knobs |= self.system.node_knobs
        for knob in self.system.node_folders:
            knobs[knob] = self.new_folder(f"{name}-{knob.lower()}")
        return subprocess.Popen(
            [*self.system.startd, name],
            cwd=self._folder,
            env=self._environment | {f"_CONDOR_{knob}": str(text) for knob, text in knobs.items()},
            stdin=subprocess.DEVNULL,
            start_new_session=True,
        )

    def new_folder(self, purpose: str = "jobs") -> Path:
        """An empty folder that the pool can write in."""
        folder = Path(tempfile.mkdtemp(prefix=f"{purpose}-", dir=self._folder))
        if self.system.user:
            shutil.chown(folder, self.system.user)
        return folder

    def wait_until_idle(self) -> None:
        """Until no job is queued and no slot is claimed, so that no run inherits a claim."""
        try:
            wait_until(self._is_idle, f"{self.system.name}'s pool did not become idle")
        except BenchmarkError as error:
            raise BenchmarkError(f"{error}\n{self.output('condor_q', '-nobatch')}") from None

    def wait_for_trials(self) -> None:
        """A startd tries its container runtimes as it starts, which must not be timed."""
        untried = " || ".join(f'{each.fault_attribute} =?= "{UNTRIED}"' for each in RUNTIMES)
        words = "condor_status", "-constraint", untried, "-af", "Name"
        wait_until(lambda: not self.output(*words), "the trials of containers did not end")

    def _is_idle(self) -> bool:
        return (
            not self.output("condor_q", "-af", "ProcId")
            and self.output("condor_status", "-af", "State", "Cpus == TotalCpus")
            == "Unclaimed true"
        )

    def time_jobs(self, folder: Path, description: str, count: int) -> float:
        """Seconds from the start of condor_submit to the last job's terminate event."""
        (folder / "jobs.sub").write_text(f"{description}\nlog = jobs.log\nqueue {count}\n")
        started = time.monotonic()
        with self.start("condor_submit", "-terse", "jobs.sub", folder=folder) as submit:
            return await_jobs(folder / "jobs.log", count, submit, "condor_submit") - started


def await_jobs(path: Path, count: int, submitter: subprocess.Popen[str], name: str) -> float:
    """The monotonic time at which the log had that many terminate events."""
    log = EventLog(path)
    last_progress = time.monotonic()
    while len(log.succeeded) < count:
        # Only the last event is timed, and looking often takes CPU from the pool.
        time.sleep(0.0005 if count - len(log.succeeded) <= _FINAL_JOBS else 0.01)
        if submitter.poll():
            raise BenchmarkError(f"{name} failed: {submitter.communicate()[0]}")
        if log.read():
            last_progress = time.monotonic()
        elif time.monotonic() - last_progress > _PATIENCE_SECONDS:
            submitter.kill()
            raise BenchmarkError(f"stalled after {len(log.succeeded)} of {count} jobs")
    return time.monotonic()


def wait_until(condition: Callable[[], object], failure: str) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise BenchmarkError(failure)
        time.sleep(0.2)


@contextmanager
def running(system: System, config: str = "", options: Sequence[str] = ()) -> Iterator[Pool]:
    """`config` overrides the system's tuning and the machine's size. `options` go to `up`."""
    with tempfile.TemporaryDirectory(prefix="kuntur-bench-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        settings = folder / "pool.conf"
        settings.write_text(f"{system.tuning}\n{_MACHINE}{config}\n")
        place = ["--dir", str(folder / "pool")]
        up = [*system.command, "up", *place, *options]
        try:
            output([*up, "--config", str(settings), "--detach"])
            exports = output([*system.command, "env", *place])
            variables = output(["sh", "-c", f"{exports}\nexec env -0"]).split("\0")
            pool = Pool(system, folder, dict(each.split("=", 1) for each in variables if each))
            pool.wait_for_trials()
            yield pool
        finally:
            output([*system.command, "down", *place])


def output(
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
