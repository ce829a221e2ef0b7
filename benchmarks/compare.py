"""Measure Kuntur beside tuned HTCondor, in one run and on the same work."""

import argparse
import json
import os
import sys
from dataclasses import replace
from pathlib import Path
from statistics import median

from benchmarks import command, pools, report
from benchmarks.pools import System
from benchmarks.report import Samples
from benchmarks.workloads import TRUE, WORKLOADS, Workload


def main() -> None:
    arguments = _parse_arguments()
    workloads = {name: WORKLOADS[name] for name in arguments.only or WORKLOADS}
    for name, workload in workloads.items():
        workloads[name] = replace(workload, jobs=max(1, round(workload.jobs * arguments.scale)))
    systems, notes = command.systems(alone=arguments.alone)
    load = os.getloadavg()[0]
    samples, versions = _measure(systems, workloads, arguments.rounds)

    print(report.table([(workloads[name], samples[name]) for name in workloads]))
    print(f"\nMedian (least-most) of {arguments.rounds} rounds. {', '.join(versions)}.")
    print(f"{report.machine()}. Load average at the start: {load:.1f}.", *notes, sep="\n")
    if arguments.json:
        results = {
            name: {
                "unit": workload.unit,
                "jobs": workload.jobs,
                "median": {system: median(values) for system, values in samples[name].items()},
                "rounds": samples[name],
            }
            for name, workload in workloads.items()
        }
        context = {"machine": report.machine(), "load": load, "versions": versions, "notes": notes}
        arguments.json.write_text(json.dumps(context | {"workloads": results}, indent=2) + "\n")


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, help="the workloads to run")
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    parser.add_argument("--scale", type=float, default=1, help="multiplies each number of jobs")
    parser.add_argument("--alone", action="store_true", help="leave HTCondor out")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every figure here")
    arguments = parser.parse_args()
    if arguments.rounds < 1 or not arguments.scale > 0:
        parser.error("--rounds and --scale must be above 0")
    return arguments


def _measure(
    systems: list[System], workloads: dict[str, Workload], rounds: int
) -> tuple[dict[str, Samples], list[str]]:
    samples: dict[str, Samples] = {name: {each.name: [] for each in systems} for name in workloads}
    versions = {}
    for number in range(1, rounds + 1):
        for system in systems if number % 2 else reversed(systems):
            with pools.running(system) as pool:
                versions[system.name] = pool.version()
                pool.time_jobs(pool.new_folder(), TRUE, pools.SLOTS)  # to warm it up
                for name, workload in workloads.items():
                    pool.wait_until_idle()
                    value = workload.measure(pool, workload.jobs)
                    samples[name][system.name].append(value)
                    progress = f"{name}: {report.figure(value)} {workload.unit}"
                    print(f"Round {number} of {rounds}, {system.name}, {progress}", file=sys.stderr)
    return samples, list(versions.values())


if __name__ == "__main__":
    command.run(main)
