"""Tiny tasks through kuntur.Executor and through Dask distributed, on like jobs of one pool."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from importlib.metadata import version
from statistics import median

import kuntur
from benchmarks import command, pools, report
from benchmarks.errors import BenchmarkError
from benchmarks.results import digits, spread

_WORKER = {"request_cpus": 1, "request_memory": "1GB"}
_SINGLES = 200
_COMMANDS = 1000

# Each takes a function and its arguments, and gives the results.
Run = Callable[[Callable[[int], int], range], list[int]]


def one_by_one(executor: Executor) -> Run:
    def run(function: Callable[[int], int], numbers: range) -> list[int]:
        return [each.result() for each in [executor.submit(function, each) for each in numbers]]

    return run


@contextmanager
def ours(workers: int) -> Iterator[kuntur.Executor]:
    with kuntur.Executor(workers, job=_WORKER) as executor:
        while len(set(executor.map(lambda _: time.sleep(0.1) or os.getpid(), range(20)))) < workers:
            pass
        yield executor


@contextmanager
def dask(workers: int, pool: pools.Pool) -> Iterator[dict[str, Run]]:
    """Its scheduler has a process to itself, and there is no TLS, dashboard or nanny."""
    from distributed import Client

    meeting = pool.new_folder("dask") / "scheduler.json"
    common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    common += ["--scheduler-file", str(meeting)]
    words = [sys.executable, "-m", "dask", "scheduler", "--port", "0", *common]
    job = kuntur.Submit(
        _WORKER,
        executable=sys.executable,
        transfer_executable=False,
        arguments=" ".join(["-m dask worker --nthreads 1 --no-nanny", *common]),
        initialdir=meeting.parent,
        job_max_vacate_time=2,
    )
    with subprocess.Popen(words, stderr=subprocess.DEVNULL) as scheduler:
        jobs = kuntur.Schedd().submit(job, workers)
        try:
            with Client(scheduler_file=str(meeting)) as client:
                client.wait_for_workers(workers, timeout=120)
                yield {
                    "submit": one_by_one(client.get_executor(pure=False)),
                    "map": lambda fn, numbers: client.gather(client.map(fn, numbers, pure=False)),
                }
        finally:
            jobs.remove()
            scheduler.terminate()


def seconds_for(run: Run, count: int) -> float:
    began = time.monotonic()
    # A lambda, so that both pickle its code, as they do a notebook's functions.
    if run(lambda number: number + 1, range(count)) != list(range(1, count + 1)):
        raise BenchmarkError("a result is wrong")
    return time.monotonic() - began


def measure(runs: dict[str, Run], tasks: int) -> Iterator[tuple[str, float]]:
    for name, run in runs.items():
        seconds_for(run, tasks // 10)
        yield f"Tasks a second, by `{name}`", tasks / seconds_for(run, tasks)
    singles = [seconds_for(runs["submit"], 1) for _ in range(_SINGLES)]
    yield "One task, there and back (ms)", 1000 * median(singles)


def commands_a_second(executor: kuntur.Executor, pool: pools.Pool) -> float:
    folder, began = pool.new_folder(), time.monotonic()
    numbers = range(_COMMANDS)
    for task in [executor.submit_command("echo", n, stdout=folder / str(n)) for n in numbers]:
        task.result()
    return _COMMANDS / (time.monotonic() - began)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tasks", description=__doc__)
    for name, default in (("tasks", 5000), ("workers", 2), ("rounds", 3)):
        parser.add_argument(
            f"--{name}", type=command.count, default=default, help="default: %(default)s"
        )
    arguments = parser.parse_args()
    [system], notes = command.systems(alone=True)
    figures: dict[str, tuple[list[float], list[float]]] = {}

    def record(side: int, title: str, value: float) -> None:
        figures.setdefault(title, ([], []))[side].append(value)

    with pools.running(system) as pool:
        os.environ["CONDOR_CONFIG"] = str(pool.home / "condor_config")
        for _ in range(arguments.rounds):
            with ours(arguments.workers) as executor:
                runs = {
                    "submit": one_by_one(executor),
                    "map": lambda *call: list(executor.map(*call)),
                }
                for figure in measure(runs, arguments.tasks):
                    record(0, *figure)
                record(0, "Commands a second", commands_a_second(executor, pool))
            with dask(arguments.workers, pool) as runs:
                for figure in measure(runs, arguments.tasks):
                    record(1, *figure)
            pool.wait_until_idle()
        rows = [
            [
                title,
                *(spread(side) if side else "" for side in sides),
                digits(median(sides[0]) / median(sides[1])) if sides[1] else "",
            ]
            for title, sides in figures.items()
        ]
        print(
            report.markdown([["Work", "Kuntur", f"Dask {version('distributed')}", "Ratio"], *rows])
        )
        print(f"\n{pool.version()}, {report.machine()}.", *notes, sep="\n")


if __name__ == "__main__":
    command.run(main)
