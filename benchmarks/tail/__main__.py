"""How long a volunteer computation takes, and its last tasks, under each of three policies: by
simulating the project's own schedule, or with real BOINC clients."""

import argparse

from benchmarks import command
from benchmarks.report import machine
from benchmarks.tail import simulated
from benchmarks.tail.simulation import TASKS_FOR_EACH_VOLUNTEER, Setting


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tail", description=__doc__)
    parser.add_argument("--real", action="store_true", help="use real clients; this needs root")
    add = parser.add_argument_group("the simulation").add_argument
    add("--volunteers", type=command.count, default=10_000, metavar="N", help="default: 10000")
    add("--workers", type=command.count, metavar="N", help="default: 1 for 50 volunteers")
    add("--deadline", type=command.positive, default=7, metavar="DAYS", help="default: 7")
    add("--quorum", type=command.count, default=1, metavar="N", help="default: 1")
    add("--seeds", type=command.count, default=3, metavar="N", help="default: 3")
    options = parser.parse_args()
    if options.real:
        if options != parser.parse_args(["--real"]):
            parser.error("the other options are for the simulation; leave them out, or --real")
        from benchmarks.tail import real

        print(real.table(real.measure()), f"{machine()}.", sep="\n\n")
        return
    volunteers = options.volunteers
    backfill, workers = max(1, volunteers // 500), options.workers or max(1, volunteers // 50)
    setting = Setting(volunteers, backfill, workers, options.deadline, options.quorum)
    print(simulated.table(simulated.measure(setting, options.seeds), options.quorum), end="\n\n")
    print(f"{volunteers:,} volunteers and {volunteers * TASKS_FOR_EACH_VOLUNTEER:,} tasks.")


if __name__ == "__main__":
    command.run(main)
