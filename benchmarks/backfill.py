"""How much of a machine bursty jobs and BOINC use between them, and what it costs the jobs.

It needs root, the `boinc` client and a quiet machine. Jobs and tasks record their own times, so
no figure rests on the word of the pool or the client, and neither's CPU time counts as use.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import psutil

from benchmarks import backfill_job, command, report
from benchmarks.backfill_workload import Arrival, Job, Usage, bursts, cores_used, start_delays
from benchmarks.errors import BenchmarkError
from benchmarks.event_log import EventLog
from benchmarks.pools import Pool, kuntur, running, wait_until
from tests.boinc.project import Project, running_project

CORES = len(os.sched_getaffinity(0))
MODES = {
    "none": None,
    "all-or-nothing": (
        "START_BACKFILL = NumDynamicSlots == 0\nEVICT_BACKFILL = NumDynamicSlots > 0"
    ),
    "sharing": "START_BACKFILL = true",
}

_OWNER = "nobody"
_SAMPLE_SECONDS = 0.25


@dataclass(frozen=True)
class Outcome:
    start: float
    end: float
    jobs: Sequence[Job]
    backfill: Usage
    kept_seconds: float
    idle_seconds: float

    def cores(self, start: float, end: float) -> tuple[float, float]:
        """The mean number that jobs used, and that BOINC's tasks did."""
        of_jobs = [usage for job in self.jobs for usage in job.usages]
        return cores_used(of_jobs, start, end), cores_used([self.backfill], start, end)


class Jobs:
    def __init__(self, pool: Pool, step_seconds: float) -> None:
        self._pool = pool
        self._step_seconds = step_seconds
        self._folder = pool.new_folder()
        self._submitted: list[float] = []

    def submit(self, arrival: Arrival) -> None:
        records = self._folder / str(len(self._submitted))
        steps = round(arrival.seconds / self._step_seconds)
        (self._folder / "job.sub").write_text(
            f"executable = {sys.executable}\ntransfer_executable = false\n"
            f"arguments = -IS {backfill_job.__file__} {records} {arrival.cores} {steps}\n"
            f"request_cpus = {arrival.cores}\nlog = jobs.log\nqueue\n"
        )
        self._submitted.append(time.time())
        self._pool.output("condor_submit", "job.sub", folder=self._folder)

    def await_all(self) -> list[Job]:
        """Raises if any job has been evicted or has failed."""
        log = EventLog(self._folder / "jobs.log")

        def have_ended() -> bool:
            log.read()
            return len(log.succeeded) == len(self._submitted)

        wait_until(have_ended, "the jobs did not end")
        return [
            Job(at, [json.loads(path.read_text()) for path in self._folder.glob(f"{job}-*.json")])
            for job, at in enumerate(self._submitted)
        ]


class Tasks:
    """More of them than there are cores, and none ends within the run."""

    def __init__(self, project: Project, seconds: float, checkpoint_every: float) -> None:
        self._project = project
        self._names = [f"task{number}" for number in range(2 * CORES)]
        for name in self._names:
            project.add(name, seconds + 3600, burns=True, checkpoint_every=checkpoint_every)

    def await_steady_state(self) -> None:
        """Until each core has a task that has checkpointed."""

        def is_steady() -> bool:
            computing = self._project.computing()
            return sum(self._project.runs(name)[-1].checkpoint > 0 for name in computing) == CORES

        wait_until(is_steady, "backfill did not fill the machine")

    def sample(self) -> tuple[float, float]:
        runs = (run for name in self._names for run in self._project.runs(name))
        return time.time(), sum(run.cpu_seconds for run in runs)

    def kept_seconds(self) -> float:
        """A task that has no process will start again from its checkpoint."""
        latest = (run for name in self._names for run in self._project.runs(name)[-1:])
        return sum(run.progress if psutil.pid_exists(run.pid) else run.checkpoint for run in latest)


@contextmanager
def _pool_and_project(policy: str | None) -> Iterator[tuple[Pool, Project]]:
    with (
        tempfile.TemporaryDirectory(prefix="kuntur-backfill-") as name,
        running_project(Path(name) / "records") as project,
    ):
        Path(name).chmod(0o755)
        (client := Path(name) / "client").mkdir(0o700)
        shutil.chown(client, _OWNER)
        knobs = (
            f"ENABLE_BACKFILL = true\n{policy}\nBOINC_InitialDir = {client}\n"
            f"BOINC_Owner = {_OWNER}\n"
            f"BOINC_Arguments = --attach_project {project.url} {project.key}\n"
        )
        # The environment overrides the size that `running` gives every pool.
        words = ["env", f"_CONDOR_NUM_CPUS={CORES}", *kuntur().command]
        with running(replace(kuntur(), command=words, tuning=knobs if policy else "")) as pool:
            if pool.output("condor_status", "-af", "Cpus") != str(CORES):
                raise BenchmarkError(f"the pool is not one slot of {CORES} cores")
            yield pool, project


def measure(arrivals: Sequence[Arrival], seconds: float, jobs: Jobs, tasks: Tasks) -> Outcome:
    kept, idle, backfill = tasks.kept_seconds(), psutil.cpu_times().idle, [tasks.sample()]
    start = backfill[0][0]

    def sample_until(offset: float) -> None:
        while (left := start + offset - time.time()) > 0:
            time.sleep(min(left, _SAMPLE_SECONDS))
            backfill.append(tasks.sample())

    for arrival in arrivals:
        sample_until(arrival.at)
        jobs.submit(arrival)
    sample_until(seconds)
    kept, idle, end = tasks.kept_seconds() - kept, psutil.cpu_times().idle - idle, time.time()
    return Outcome(start, end, jobs.await_all(), backfill, kept, idle)


def table(outcomes: dict[str, Outcome]) -> str:
    """Shares are of all core-seconds. A start is timed from when condor_submit is launched."""
    columns = [_figures(outcome, outcomes["none"]) for outcome in outcomes.values()]
    rows = [[figure, *(column[figure] for column in columns)] for figure in columns[0]]
    return report.markdown([["", *outcomes], *rows])


def _figures(outcome: Outcome, alone: Outcome) -> dict[str, str]:
    by_jobs, by_tasks = (cores / CORES for cores in outcome.cores(outcome.start, outcome.end))
    capacity = CORES * (outcome.end - outcome.start)
    delays = start_delays(outcome.jobs, CORES)
    slowdowns = [
        (job.ended - job.began) / (same.ended - same.began) - 1
        for job, same in zip(outcome.jobs, alone.jobs, strict=True)
    ]
    # The time that the same work takes can drift on a shared host. This does not.
    waits = [
        (usage[-1][0] - usage[0][0]) / usage[-1][1] - 1
        for job in outcome.jobs
        for usage in job.usages
    ]
    return {
        "Used by jobs": f"{by_jobs:.1%}",
        "Used by BOINC's tasks": f"{by_tasks:.1%}",
        "Used by both": f"{by_jobs + by_tasks:.1%}",
        "Idle": f"{outcome.idle_seconds / capacity:.1%}",
        "BOINC's work that was kept": f"{outcome.kept_seconds / capacity:.1%}",
        "Job's start, median": f"{median(delays):.2f} s",
        "Job's start, worst": f"{max(delays):.2f} s",
        "Job's wait for its core, median": f"{median(waits):.1%}",
        "Job's wait for its core, worst": f"{max(waits):.1%}",
        "Job's run time, median": f"{median(slowdowns):+.1%}",
        "Job's run time, worst": f"{max(slowdowns):+.1%}",
    }


def plot(outcomes: dict[str, Outcome], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 6), layout="constrained")
    panels = figure.subplots(len(outcomes), sharex=True)
    for panel, (mode, outcome) in zip(panels, outcomes.items(), strict=True):
        seconds = range(int(outcome.end - outcome.start))
        cores = [outcome.cores(outcome.start + at, outcome.start + at + 1) for at in seconds]
        layers = zip(*cores, cores[-1], strict=True)
        panel.stackplot(range(len(cores) + 1), *layers, labels=["jobs", "BOINC"], step="post")
        used = sum(outcome.cores(outcome.start, outcome.end)) / CORES
        panel.set(title=f"{mode}: {used:.0%} used", ylabel="cores", ylim=(0, CORES))
    panels[-1].set(xlabel="seconds", xlim=(0, len(cores)))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper")
    figure.savefig(path, dpi=80)


def compare(seconds: float, seed: int, checkpoint_every: float) -> dict[str, Outcome]:
    command.require_boinc()
    if not (arrivals := bursts(CORES, seconds, seed)):
        raise BenchmarkError(f"no burst of jobs fits in {seconds:g} s; give more --seconds")
    step_seconds = median(timeit.repeat(backfill_job.step, number=1, repeat=25))
    print(
        f"{len(arrivals)} jobs in {seconds:g} s on {CORES} cores. Tasks checkpoint every "
        f"{checkpoint_every:g} s. (load {os.getloadavg()[0]:.1f})\n",
        flush=True,
    )
    outcomes = {}
    for mode, policy in MODES.items():
        with _pool_and_project(policy) as (pool, project):
            tasks = Tasks(project, seconds, checkpoint_every)
            if policy:
                tasks.await_steady_state()
            outcomes[mode] = measure(arrivals, seconds, Jobs(pool, step_seconds), tasks)
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=command.positive, default=120, help="for each mode")
    parser.add_argument("--checkpoint", type=command.positive, default=5, help="how often tasks do")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", type=command.plot_file, metavar="FILE", help="needs matplotlib")
    options = parser.parse_args()
    outcomes = compare(options.seconds, options.seed, options.checkpoint)
    print(table(outcomes))
    if options.plot:
        plot(outcomes, options.plot)


if __name__ == "__main__":
    command.run(main)
