"""Hold simulated startds against a real collector, negotiator and schedd, fill them with jobs,
and then drop and reconnect them all at once."""

import argparse
import os
import statistics
import sys
from math import ceil

from benchmarks import command, pools
from benchmarks.fleet.racks import DIALS_AT_ONCE, check_descriptors, fleet_of
from benchmarks.fleet.stages import DAEMONS, FLEET, Stage, Trial
from benchmarks.report import figure, machine, markdown
from benchmarks.scale.probe import Latencies
from kuntur._pool.directory import PoolDirectory

_CONFIG = "DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD"
_TITLES = {
    "empty": "No startds",
    "connect": "All connect",
    "idle": "Held, with no jobs",
    "start": "Jobs are submitted and start",
    "running": "Held, with all running",
    "reconnect": "All drop and reconnect",
    "after": "Held again",
    "end": "All jobs end at once",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fleet", description=__doc__)
    parser.add_argument(
        "--startds", type=command.count, default=2000, metavar="N", help="default: 2000"
    )
    parser.add_argument(
        "--jobs", type=command.count, metavar="N", help="default: 10 for each startd"
    )
    parser.add_argument(
        "--seconds", type=command.positive, default=45, help="to hold the jobs for (default: 45)"
    )
    options = parser.parse_args()
    startds, jobs = options.startds, options.jobs or 10 * options.startds
    check_descriptors(startds)
    load, stages = os.getloadavg()[0], {}
    with (
        pools.running(pools.kuntur(), _CONFIG) as pool,
        fleet_of(PoolDirectory(pool.home), startds, cores=ceil(jobs / startds)) as fleet,
    ):
        for name, stage in Trial(pool, fleet, startds, jobs).stages(options.seconds):
            print(f"{_TITLES[name]}: {stage.seconds:.1f} s", file=sys.stderr)
            stages[name] = stage
    print(_stage_table(stages), _cost_table(stages, startds, jobs), sep="\n\n", end="\n\n")
    print(f"{startds:,} startds and {jobs:,} jobs. Every job started once and ended once.")
    breaks = sum(stage.counts["breaks"] for stage in stages.values())
    failed = sum(stage.counts["failed dials"] for stage in stages.values())
    refusals = sum(stage.counts["refusals"] for stage in stages.values())
    print(f"{breaks:,} streams broke unasked, {failed:,} dials and {refusals:,} matches failed.")
    print(f"A process of startds has up to {DIALS_AT_ONCE} dials under way to each daemon.")
    print(f"A cell gives {' / '.join(DAEMONS)}, and for CPU then the {FLEET} itself.")
    print(f"{machine()}. Load average at the start: {load:.1f}.")


def _stage_table(stages: dict[str, Stage]) -> str:
    requests = "Small request, median and worst (ms)"
    rows = [["Stage", "Seconds", "CPU (% of a core)", "PSS (MiB)", requests, "Oldest lease (s)"]]
    for name, stage in stages.items():
        shares = (100 * seconds / stage.seconds for seconds in stage.cpu_seconds.values())
        rows.append(
            [
                _TITLES[name],
                f"{stage.seconds:.1f}",
                " / ".join(f"{share:.0f}" for share in shares),
                " / ".join(f"{size / 2**20:.0f}" for size in stage.memory.values()),
                " / ".join(map(_spread, stage.latencies.values())),
                f"{stage.longest_unrenewed:.1f}",
            ]
        )
    return markdown(rows)


def _spread(latencies: Latencies) -> str:
    return f"{statistics.median(latencies) * 1000:.0f}, {max(latencies) * 1000:.0f}"


def _cost_table(stages: dict[str, Stage], startds: int, jobs: int) -> str:
    """Each cost is what one stage has over an earlier one."""

    def memory(stage: str, over: str, count: int) -> list[str]:
        sizes = (stages[stage].memory[name] - stages[over].memory[name] for name in DAEMONS)
        return [f"{figure(size / count / 1024)} KiB" for size in sizes]

    def microseconds(stage: str, over: str, count: int, daemon: str) -> float:
        """Of CPU, for each second of the stage."""
        shares = [stages[each].cpu_seconds[daemon] / stages[each].seconds for each in (stage, over)]
        return (shares[0] - shares[1]) / count * 1e6

    def steady(stage: str, over: str, count: int) -> list[str]:
        return [f"{figure(microseconds(stage, over, count, name))} µs/s" for name in DAEMONS]

    def once(stage: str, count: int) -> list[str]:
        seconds = stages[stage].seconds
        return [f"{microseconds(stage, 'empty', count, name) * seconds:.0f} µs" for name in DAEMONS]

    return markdown(
        [
            ["Cost", *map(str.title, DAEMONS)],
            ["A startd with one slot: memory", *memory("idle", "empty", startds)],
            ["A startd with one slot: CPU", *steady("idle", "empty", startds)],
            ["A running job with its slot: memory", *memory("running", "idle", jobs)],
            ["A running job with its slot: CPU", *steady("running", "idle", jobs)],
            ["Submitting, matching and starting a job", *once("start", jobs)],
            ["Ending a job and its claim", *once("end", jobs)],
            ["Reconnecting a busy startd", *once("reconnect", startds)],
        ]
    )


if __name__ == "__main__":
    command.run(main)
