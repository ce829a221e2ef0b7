"""How soon a real pool of 8 cores serves a newcomer, a large job, and the neighbour of a flood."""

import argparse
import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from benchmarks import command
from benchmarks.errors import BenchmarkError
from benchmarks.event_log import EventLog
from benchmarks.pools import SLOTS, Pool, kuntur, running

# Each job writes its own times, so that no figure rests on the pool's word.
_SCRIPT = '#!/bin/sh\nbegan=$(date +%s.%N)\nsleep $2\necho $1 $began $(date +%s.%N) >> "$3"\n'
_BOMB = "".join(f"+B{n} = TARGET.Cpus > 0 ? B{n + 1} + B{n + 1} : 0\n" for n in range(20))
_FLOODS = {
    "10,000 shapes": "requirements = Memory > 100000 + $(Process)\nqueue 10000",
    "100 costly shapes": f"{_BOMB}+B20 = 1\nrequirements = B0 > $(Process)\nqueue 100",
}


class Run(NamedTuple):
    user: str
    began: float
    ended: float


class Jobs:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._folder = pool.new_folder()
        self._record = self._folder / "runs"
        self._record.touch()
        (self._folder / "job").write_text(_SCRIPT)
        (self._folder / "job").chmod(0o755)

    def submit(self, user: str, seconds: str, rest: str) -> float:
        """Return the time at which condor_submit ended."""
        (self._folder / f"{user}.sub").write_text(
            f"executable = job\narguments = {user} {seconds} {self._record}\nlog = jobs.log\n"
            f"accounting_group_user = {user}\n{rest}\n"
        )
        self._pool.output("condor_submit", f"{user}.sub", folder=self._folder)
        return time.time()

    def runs(self) -> list[Run]:
        """Raises if any job has been evicted or has failed."""
        EventLog(self._folder / "jobs.log").read()
        lines = map(str.split, self._record.read_text().splitlines())
        return [Run(user, float(began), float(ended)) for user, began, ended in lines]

    def await_runs(self, user: str, count: int) -> list[Run]:
        for _ in range(6000):
            if len(runs := [run for run in self.runs() if run.user == user]) >= count:
                return runs
            time.sleep(0.02)
        raise BenchmarkError(f"the jobs of {user} did not run")


def cores(runs: list[Run], start: float, end: float) -> float:
    """The mean number of these one-core jobs that ran."""
    return sum(max(0, min(end, run.ended) - max(start, run.began)) for run in runs) / (end - start)


def newcomer(jobs: Jobs) -> str:
    jobs.submit("ada", "1", "queue 1000")
    jobs.await_runs("ada", 3 * SLOTS)
    came = jobs.submit("bob", "1", "queue 1000")
    theirs = jobs.await_runs("bob", 6 * SLOTS)
    half = sorted(run.began for run in theirs)[SLOTS // 2 - 1] - came
    return (
        f"A newcomer's fourth job starts after {half:.1f} s. From 5 to 10 s they hold "
        f"{cores(theirs, came + 5, came + 10):.1f} cores. "
        f"The pool is {cores(jobs.runs(), came, came + 10) / SLOTS:.0%} busy for those 10 s."
    )


def large_job(jobs: Jobs) -> str:
    jobs.submit("ada", "$RANDOM_CHOICE(1, 2, 3, 4)", "queue 1000")
    jobs.await_runs("ada", SLOTS)
    came = jobs.submit("bob", "1", f"request_cpus = {SLOTS}\nqueue")
    [large] = jobs.await_runs("bob", 1)
    waited = large.began - came
    idle = (SLOTS - cores([run for run in jobs.runs() if run != large], came, large.began)) * waited
    return f"A whole-machine job starts after {waited:.1f} s, for {idle:.0f} idle core-seconds."


def flood(jobs: Jobs, name: str) -> str:
    submits: list[float] = []
    delays: list[float] = []
    with ThreadPoolExecutor() as thread:
        flooding, end = thread.submit(jobs.submit, "eve", "0", _FLOODS[name]), float("inf")
        while time.time() < end:
            if flooding.done():
                end = flooding.result() + 15
            typed = time.time()
            submits.append((came := jobs.submit("bob", "0", "queue")) - typed)
            delays.append(jobs.await_runs("bob", len(delays) + 1)[-1].began - came)
    return (
        f"Beside {name}, the slowest of {len(delays)} jobs starts {max(delays):.2f} s after its "
        f"submit. Those take {min(submits):.2f} to {max(submits):.2f} s."
    )


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    floods = [partial(flood, name=name) for name in _FLOODS]
    for measure in (newcomer, large_job, *floods):
        with running(kuntur()) as pool:
            print(measure(Jobs(pool)), f"(load {os.getloadavg()[0]:.1f})", flush=True)


if __name__ == "__main__":
    command.run(main)
