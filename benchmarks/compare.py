"""Measure Kuntur beside tuned HTCondor, in one run and on the same work."""

import argparse
import json
import os
import signal
import sys
import sysconfig
from dataclasses import replace
from pathlib import Path
from statistics import median

from benchmarks import pools, report
from benchmarks.event_log import BenchmarkError
from benchmarks.pools import Pool, System
from benchmarks.report import Samples
from benchmarks.workloads import TRUE, WORKLOADS, Workload


def main() -> None:
    arguments = _parse_arguments()
    workloads = {name: WORKLOADS[name] for name in arguments.only or WORKLOADS}
    for name, workload in workloads.items():
        workloads[name] = replace(workload, jobs=max(1, round(workload.jobs * arguments.scale)))
    systems, notes = _systems(alone=arguments.alone)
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


def _systems(*, alone: bool) -> tuple[list[System], list[str]]:
    """What can be measured here, and what a reader of the figures should know."""
    systems, notes = [pools.kuntur()], []
    if not Path(sysconfig.get_path("purelib"), "kuntur").is_dir():
        notes.append("This Kuntur is a checkout; `make bench` measures an installed copy.")
    if not alone:
        try:
            systems.append(pools.htcondor())
        except BenchmarkError as error:
            notes.append(f"Kuntur is measured alone ({error}).")
    return systems, notes


def _measure(
    systems: list[System], workloads: dict[str, Workload], rounds: int
) -> tuple[dict[str, Samples], list[str]]:
    samples: dict[str, Samples] = {name: {each.name: [] for each in systems} for name in workloads}
    versions = {}
    for number in range(1, rounds + 1):
        for system in systems if number % 2 else reversed(systems):
            with pools.running(system) as pool:
                versions[system.name] = _version(system, pool)
                pool.time_jobs(pool.new_folder(), TRUE, pools.SLOTS)  # to warm it up
                for name, workload in workloads.items():
                    pool.wait_until_idle()
                    value = workload.measure(pool, workload.jobs)
                    samples[name][system.name].append(value)
                    progress = f"{name}: {report.figure(value)} {workload.unit}"
                    print(f"Round {number} of {rounds}, {system.name}, {progress}", file=sys.stderr)
    return samples, list(versions.values())


def _version(system: System, pool: Pool) -> str:
    """From "$CondorVersion: 25.7.2 DATE BuildID: Kuntur-0.1.0 $", where HTCondor's is first."""
    line = pool.output("condor_version")
    number = line.partition(f"{system.name}-")[2] or line.partition(":")[2]
    return f"{system.name} {number.split()[0]}"


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the pool is stopped
    try:
        main()
    except BenchmarkError as error:
        sys.exit(f"The benchmark failed: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
