"""Measure the work that Kuntur and tuned HTCondor lose when the same nodes come and go."""

import argparse
import json
import os
import random
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from statistics import mean
from threading import Event
from typing import NamedTuple

from benchmarks import command, pools, report
from benchmarks.errors import BenchmarkError
from benchmarks.event_log import EventLog
from benchmarks.nodes import Nodes
from benchmarks.pools import Pool, System

_NODES, _CORES = 4, 4
_LOSS_SECONDS = 5
_JOBS_PER_LOSS = 8
_JOB_SECONDS = (5, 15)
_LISTING_SECONDS = 0.5
_PATIENCE_SECONDS = 120
_CLOUD = Path(__file__).parents[1] / "config" / "cloud.conf"
_NODE_NAME = re.compile(r"\bnode\d+\b")

# Each run records its own start, so that the figures rest on neither system's bookkeeping.
_SCRIPT = """#!/bin/sh
echo "$2 $(date +%s.%N) $PWD" >>"$1"
sleep "$3"
echo "$2" >"output.$2"
"""
_DESCRIPTION = """
executable = job.sh
arguments = {starts} $(Process) $(seconds)
should_transfer_files = YES
transfer_output_files = output.$(Process)
request_cpus = 1
request_memory = 128MB
request_disk = 10MB
log = jobs.log
queue seconds in ({seconds})
"""


class Loss(NamedTuple):
    second: float
    node: str
    silent: bool
    replacement: str


class Start(NamedTuple):
    job: int
    time: float
    node: str


@dataclass(frozen=True)
class Plan:
    first_nodes: list[str]
    losses: list[Loss]
    job_seconds: list[int]


@dataclass(frozen=True)
class Record:
    """What happened, in Unix time."""

    submitted: float
    finishes: list[float]
    starts: list[Start]
    lost_at: dict[str, float]
    last_listed: dict[str, float]


def main() -> None:
    arguments = _parse_arguments()
    plan = make_plan(arguments.seed, arguments.losses)
    systems, notes = command.systems(alone=arguments.alone)
    loads, versions, results = [os.getloadavg()[0]], [], {}
    for system in systems:
        print(f"Measuring {system.name}", file=sys.stderr)
        with pools.running(_for_churn(system)) as pool, closing(Nodes(pool, _CORES)) as nodes:
            versions.append(pool.version())
            results[system.name] = figures(plan, _play(plan, pool, nodes))
        loads.append(os.getloadavg()[0])

    rows = [["Figure", *results]]
    for title in results["Kuntur"]:
        rows.append([title, *(_cell(result[title]) for result in results.values())])
    print(report.markdown(rows))
    work = f"{len(plan.job_seconds)} jobs of {sum(plan.job_seconds)} slot-seconds in all"
    print(f"\n{work}, {len(plan.losses)} nodes lost, seed {arguments.seed}. {', '.join(versions)}.")
    load = ", ".join(f"{each:.1f}" for each in loads)
    print(f"{report.machine()}.", f"Load average at the start and after each system: {load}.")
    print(*notes, sep="\n")
    if arguments.json:
        context = {"machine": report.machine(), "load": loads, "versions": versions, "notes": notes}
        arguments.json.write_text(json.dumps(context | {"figures": results}, indent=2) + "\n")


def make_plan(seed: int, losses: int) -> Plan:
    chance = random.Random(seed)
    names = [f"node{number}" for number in range(_NODES + losses)]
    living, schedule = names[:_NODES], []
    for number, replacement in enumerate(names[_NODES:], 1):
        node = living.pop(chance.randrange(_NODES))
        living.append(replacement)
        second = number * _LOSS_SECONDS + chance.uniform(-2, 2)  # out of step with any timer
        schedule.append(Loss(second, node, number % 2 == 0, replacement))
    job_seconds = [chance.randint(*_JOB_SECONDS) for _ in range(losses * _JOBS_PER_LOSS)]
    return Plan(names[:_NODES], schedule, job_seconds)


def figures(plan: Plan, record: Record) -> dict[str, float | None]:
    """By title. A mean of nothing is None, and so is the time of an unfinished batch."""
    thrown_away = 0.0
    stranded: list[tuple[str, float]] = []
    for start, following in pairwise(sorted(record.starts)):
        if start.job != following.job:
            continue
        lost = record.lost_at.get(start.node)
        if lost is None or lost > following.time:
            raise BenchmarkError(f"job {start.job} ran again, though {start.node} was not lost")
        thrown_away += min(lost - start.time, plan.job_seconds[start.job])
        stranded.append((start.node, following.time - lost))
    listed = [
        (node, max(0.0, record.last_listed[node] - lost))
        for node, lost in record.lost_at.items()
        if node in record.last_listed
    ]

    def average(seconds: list[tuple[str, float]], *, silent: bool) -> float | None:
        nodes = {loss.node for loss in plan.losses if loss.silent == silent}
        values = [value for node, value in seconds if node in nodes]
        return mean(values) if values else None

    calm = record.submitted + plan.losses[-1].second
    is_done = len(record.finishes) == len(plan.job_seconds)
    batch = max(record.finishes) - record.submitted if is_done else None
    return {
        "Jobs finished": len(record.finishes),
        "Jobs finished by the last loss": sum(each <= calm for each in record.finishes),
        "Time to finish the batch (s)": batch,
        "Runs cut short": len(stranded),
        "Work thrown away (slot-seconds)": thrown_away,
        "A killed node's job starts again after (s)": average(stranded, silent=False),
        "A silent node's job starts again after (s)": average(stranded, silent=True),
        "A killed node stays listed for (s)": average(listed, silent=False),
        "A silent node stays listed for (s)": average(listed, silent=True),
    }


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.churn", description=__doc__)
    parser.add_argument(
        "--losses", type=command.count, default=12, help="default: %(default)s nodes"
    )
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    parser.add_argument("--alone", action="store_true", help="leave HTCondor out")
    parser.add_argument(
        "--json", type=command.output_file, metavar="FILE", help="also write every figure here"
    )
    return parser.parse_args()


def _for_churn(system: System) -> System:
    """The pool's own startd is never lost, so it takes no job."""
    tuning = _CLOUD.read_text() if system.name == "Kuntur" else system.tuning
    return replace(system, tuning=f"{tuning}\nSTART = false\n")


def _play(plan: Plan, pool: Pool, nodes: Nodes) -> Record:
    folder = pool.new_folder()
    (folder / "job.sh").write_text(_SCRIPT)
    (folder / "job.sh").chmod(0o755)
    seconds = ", ".join(map(str, plan.job_seconds))
    description = _DESCRIPTION.format(starts=folder / "starts", seconds=seconds)
    (folder / "jobs.sub").write_text(description)
    log = EventLog(folder / "jobs.log", allow_reruns=True)
    finishes: list[float] = []
    last_listed: dict[str, float] = {}
    over = Event()

    def watch_listing() -> None:
        while not over.wait(_LISTING_SECONDS):
            names = _NODE_NAME.findall(pool.output("condor_status", "-af", "Name"))
            last_listed.update(dict.fromkeys(names, time.time()))

    def comes_true(condition: Callable[[], bool]) -> bool:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not condition():
            time.sleep(0.02)
            nodes.end_long_silences()
            log.read()
            finishes.extend([time.time()] * (len(log.succeeded) - len(finishes)))
            if watcher.done():
                watcher.result()
            if exited := nodes.exited():
                raise BenchmarkError(f"the startd of {exited[0]} exited by itself")
            if time.monotonic() > deadline:
                return False
        return True

    def wait_for_time(moment: float) -> None:
        comes_true(lambda: time.time() >= moment)

    def is_only_the_living_listed() -> bool:
        latest = max(last_listed.values())
        return all(last_listed.get(node) != latest for node in nodes.lost_at)

    with ThreadPoolExecutor() as threads:
        watcher = threads.submit(watch_listing)
        try:
            for name in plan.first_nodes:
                nodes.join(name)
            if not comes_true(lambda: len(last_listed) == _NODES):
                raise BenchmarkError("the first nodes did not join")
            submitted = time.time()
            pool.output("condor_submit", "-terse", "jobs.sub", folder=folder)
            for loss in plan.losses:
                wait_for_time(submitted + loss.second)
                nodes.lose(loss.node, silently=loss.silent)
                nodes.join(loss.replacement)
            comes_true(lambda: len(finishes) == len(plan.job_seconds))  # if not, the figures say so
            if not comes_true(is_only_the_living_listed):
                raise BenchmarkError("a lost node stayed listed")
        finally:
            over.set()

    for job in (int(each.split(".")[1]) for each in log.succeeded):
        output = folder / f"output.{job}"
        if not output.exists() or output.read_text() != f"{job}\n":
            raise BenchmarkError(f"{output.name} did not come back right")
    return Record(submitted, finishes, _read_starts(folder / "starts"), nodes.lost_at, last_listed)


def _read_starts(path: Path) -> list[Start]:
    lines = (line.split(maxsplit=2) for line in path.read_text().splitlines())
    return [Start(int(job), float(at), _NODE_NAME.findall(place)[-1]) for job, at, place in lines]


def _cell(value: float | None) -> str:
    if value is None:
        return "-"
    return str(value) if isinstance(value, int) else report.figure(value)


if __name__ == "__main__":
    command.run(main)
