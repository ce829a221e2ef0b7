import argparse
import sys
import time
from collections import Counter
from contextlib import nullcontext

from tests.simulation.bugs import BUGS
from tests.simulation.stage import staged
from tests.simulation.world import World

_LINES_SHOWN = 60
_SEEDS_PER_LINE = 500


def main():
    parser = argparse.ArgumentParser(
        prog="python -m tests.simulation", description="Run a simulated pool through faults."
    )
    parser.add_argument("--seed", type=int, default=0, help="the seed to replay, or to begin with")
    parser.add_argument("--seeds", type=int, help="run so many, and show only those that fail")
    parser.add_argument("--plant", choices=BUGS, help="a bug to put in the daemons first")
    options = parser.parse_args()
    began, tally, failed = time.perf_counter(), Counter(), []
    with staged() as stage, BUGS[options.plant].planted() if options.plant else nullcontext():
        if options.seeds is None:
            world = World(stage, options.seed).run()
            print(world.report())
            return bool(world.violation)
        for seed in range(options.seed, options.seed + options.seeds):
            world = World(stage, seed).run()
            tally += world.tally
            if world.violation:
                first = world.report(_LINES_SHOWN)
                print(f"seed {seed}: {world.violation}" if failed else first, flush=True)
                failed.append(seed)
            if (done := seed - options.seed + 1) % _SEEDS_PER_LINE == 0:
                print(f"{done} seeds run, {len(failed)} failed", flush=True)
    for kind, number in sorted(tally.items()):
        print(f"{number:9} {kind}")
    print(f"{len(failed)} of {options.seeds} seeds failed, in {time.perf_counter() - began:.0f} s")
    return bool(failed)


sys.exit(main())
