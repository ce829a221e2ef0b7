"""The stages that a fleet goes through, and what each costs the daemons."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import NamedTuple

from benchmarks.errors import BenchmarkError
from benchmarks.event_log import EventLog
from benchmarks.fleet.racks import Fleet
from benchmarks.pools import Pool
from benchmarks.processes import cpu_seconds, pss
from benchmarks.scale.probe import Latencies, probing
from kuntur._client.collector import CollectorClient
from kuntur._client.schedd import ScheddClient
from kuntur._pool.directory import PoolDirectory
from kuntur._pool.door import knock
from kuntur.v1.schedd_pb2 import JobRef, Selection

DAEMONS = ("collector", "negotiator", "schedd")
FLEET = "fleet"

_PATIENCE_SECONDS = 600
_POLL_SECONDS = 0.25
_JOBS = """
executable = /bin/true
request_memory = 1024
should_transfer_files = yes
transfer_executable = false
log = jobs.log
queue {}
"""


class Stage(NamedTuple):
    seconds: float
    # By daemon, and the first for the fleet too. Memory is PSS at the end, in bytes.
    cpu_seconds: dict[str, float]
    memory: dict[str, int]
    latencies: dict[str, Latencies]
    # What the fleet counted during it.
    counts: Counter[str]
    longest_unrenewed: float


class Trial:
    def __init__(self, pool: Pool, fleet: Fleet, startds: int, jobs: int) -> None:
        self._pool = pool
        self._fleet = fleet
        self._startds = startds
        self._jobs = jobs
        self._folder = pool.new_folder()
        self._log = EventLog(self._folder / "jobs.log")
        self._processes = {name: [pool.daemon(name)] for name in DAEMONS} | {FLEET: fleet.processes}
        self._home = home = PoolDirectory(pool.home)
        self._collector, self._schedd = CollectorClient(home), ScheddClient(home)
        self._counts = Counter[str]()
        self._longest_unrenewed = 0.0

    def stages(self, hold_seconds: float) -> Iterator[tuple[str, Stage]]:
        steps: dict[str, Callable[[], None]] = {
            "empty": lambda: time.sleep(hold_seconds / 6),
            "connect": self._connect,
            "idle": lambda: time.sleep(hold_seconds / 2),
            "start": self._start,
            "running": lambda: time.sleep(hold_seconds),
            "reconnect": self._reconnect,
            "after": lambda: self._hold_again(hold_seconds / 3),
            "end": self._end,
        }
        for name, step in steps.items():
            yield name, self._measure(step)

    def _connect(self) -> None:
        self._fleet.tell("connect")
        self._wait_for("streams", 2 * self._startds)
        self._wait_until_listed(self._startds)

    def _start(self) -> None:
        (self._folder / "jobs.sub").write_text(_JOBS.format(self._jobs))
        self._pool.output("condor_submit", "jobs.sub", folder=self._folder)
        self._wait_for("starts", self._jobs)
        self._wait_until(lambda: self._read_log().starts >= self._jobs, "the execute events")
        self._wait_until_listed(self._startds + self._jobs)

    def _reconnect(self) -> None:
        greetings = self._fleet.tell("drop").counts["greetings"]
        self._wait_for("greetings", greetings + 2 * self._startds)
        self._wait_for("streams", 2 * self._startds)
        self._wait_until_listed(self._startds + self._jobs)

    def _hold_again(self, seconds: float) -> None:
        time.sleep(seconds)
        first_runs = Selection(constraint="JobStatus == 2 && NumJobStarts == 1")
        if (running := len(list(self._schedd.query(first_runs, ["ProcId"])))) != self._jobs:
            raise BenchmarkError(f"only {running:,} of {self._jobs:,} jobs are in their first run")

    def _end(self) -> None:
        self._fleet.tell("end jobs")
        self._wait_for("ends", self._jobs)
        self._wait_until(lambda: len(self._read_log().succeeded) == self._jobs, "the last events")
        self._wait_until_listed(self._startds)
        if self._log.starts != self._jobs:
            raise BenchmarkError(f"{self._jobs:,} jobs have {self._log.starts:,} execute events")

    def _measure(self, step: Callable[[], None]) -> Stage:
        one_job, home = Selection(ids=[JobRef(cluster=1, proc=0)]), self._home
        small_requests = {
            "collector": lambda: list(self._collector.query("Scheduler", "", ["Name"])),
            "negotiator": lambda: knock(home, "negotiator", _PATIENCE_SECONDS),
            "schedd": lambda: list(self._schedd.query(one_job, ["JobStatus"])),
        }
        counts, self._longest_unrenewed = self._counts, 0.0
        with ExitStack() as stack:
            latencies = {
                name: stack.enter_context(probing(request, _POLL_SECONDS / 2))
                for name, request in small_requests.items()
            }
            cpu, began = self._cpu_seconds(), time.monotonic()
            step()
            seconds = time.monotonic() - began
            cpu = {name: total - cpu[name] for name, total in self._cpu_seconds().items()}
        self._take_tally()
        memory = {name: pss(self._processes[name]) for name in DAEMONS}
        return Stage(
            seconds, cpu, memory, latencies, self._counts - counts, self._longest_unrenewed
        )

    def _cpu_seconds(self) -> dict[str, float]:
        return {name: cpu_seconds(processes) for name, processes in self._processes.items()}

    def _take_tally(self) -> Counter[str]:
        tally = self._fleet.tell("tally")
        self._counts = tally.counts
        self._longest_unrenewed = max(self._longest_unrenewed, tally.longest_unrenewed)
        if tally.counts["stops"] or tally.counts["starts"] > self._jobs:
            raise BenchmarkError("the schedd stopped a job, or started one twice")
        return tally.counts

    def _read_log(self) -> EventLog:
        self._log.read()
        return self._log

    def _wait_for(self, what: str, count: int) -> None:
        self._wait_until(lambda: self._take_tally()[what] >= count, f"{count:,} {what}")

    def _wait_until_listed(self, slots: int) -> None:
        def count() -> int:
            return len(list(self._collector.query("Machine", "", ["SlotID"])))

        self._wait_until(lambda: count() == slots, f"{slots:,} slots to be listed")

    def _wait_until(self, has_happened: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not has_happened():
            if time.monotonic() > deadline:
                raise BenchmarkError(f"gave up waiting for {what}, at {dict(self._counts)}")
            time.sleep(_POLL_SECONDS)
