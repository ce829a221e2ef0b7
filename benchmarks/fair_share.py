"""A simulated week of 50 submitters in nested groups, beside the shares that the formula gives."""

import argparse
import random
from collections import Counter
from collections.abc import Mapping
from math import sqrt
from pathlib import Path

from benchmarks import command
from benchmarks.simulation import Simulation
from kuntur.v1.collector_pb2 import Instruction

HOUR, DAY = 3600, 24 * 3600
CORES = 1024

KNOBS = {
    "GROUP_NAMES": "physics physics.hep physics.astro biology biology.genomes biology.cells arts",
    "GROUP_ACCEPT_SURPLUS": True,
    "GROUP_QUOTA_DYNAMIC_physics": 0.5,
    "GROUP_QUOTA_DYNAMIC_physics.hep": 0.6,
    "GROUP_QUOTA_DYNAMIC_physics.astro": 0.4,
    "GROUP_QUOTA_DYNAMIC_biology": 0.3,
    "GROUP_QUOTA_DYNAMIC_biology.genomes": 0.5,
    "GROUP_QUOTA_DYNAMIC_biology.cells": 0.5,
    "GROUP_ACCEPT_SURPLUS_biology.cells": False,
    "GROUP_QUOTA_DYNAMIC_arts": 0.2,
}
# By group: its submitters, and the cores that they should end with. Arts runs out of work, so
# physics and biology divide the pool 5 to 3, and cells takes none of biology's surplus.
GROUPS = {
    "physics.hep": (16, CORES * 5 / 8 * 0.6),
    "physics.astro": (10, CORES * 5 / 8 * 0.4),
    "biology.genomes": (12, CORES * (3 / 8 - 0.15)),
    "biology.cells": (8, CORES * 0.15),
    "arts": (4, 0.0),
}
FACTORS = (1000, 1000, 2000, 4000)
_JOBS_IN_ARTS = 200


def factors() -> dict[str, int]:
    return {
        f"{group}.user{number}": FACTORS[number % len(FACTORS)]
        for group, (submitters, _) in GROUPS.items()
        for number in range(submitters)
    }


def formula() -> dict[str, float]:
    """Cores go as 1 / (priority * factor), and a priority tends to the cores that are held."""
    weights = {name: 1 / sqrt(factor) for name, factor in factors().items()}
    totals: dict[str, float] = dict.fromkeys(GROUPS, 0.0)
    for name, weight in weights.items():
        totals[_group(name)] += weight
    return {
        name: GROUPS[_group(name)][1] * weight / totals[_group(name)]
        for name, weight in weights.items()
        if _group(name) != "arts"
    }


def run_week(seed: int = 0) -> list[Counter[str]]:
    """The cores that each submitter holds after each hour. Half join in the first two days."""
    chance, pool = random.Random(seed), Simulation(**KNOBS)
    for number in range(CORES // 32):
        pool.add_machine(f"node{number}", Cpus=32)
    arrivals = sorted((max(0, chance.uniform(-2, 2) * DAY), name) for name in factors())
    history = []
    while pool.now < 7 * DAY:
        while arrivals and arrivals[0][0] <= pool.now:
            _, name = arrivals.pop(0)
            factor = Instruction.Account(submitter=f"{name}@pool", set_factor=factors()[name])
            pool.matchmaker.obey(factor, pool.now)
            schedd = chance.choice(["first", "second"])
            jobs = _JOBS_IN_ARTS if _group(name) == "arts" else 10**6
            pool.submit(name, jobs, lambda: chance.uniform(4, 28) * HOUR, schedd)
        pool.advance(HOUR, step=HOUR)
        history.append(pool.held())
    return history


def errors(history: list[Counter[str]]) -> dict[str, float]:
    """How far each submitter's mean over the last day is from their share, as a fraction."""
    day = history[-len(history) // 7 :]
    return {
        name: sum(held[name] for held in day) / len(day) / share - 1
        for name, share in formula().items()
    }


def plot(history: list[Counter[str]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4), layout="constrained")
    by_group, by_submitter = figure.subplots(1, 2)
    days = [7 * (number + 1) / len(history) for number in range(len(history))]
    shares, off = formula(), errors(history)
    for group, (_, cores) in GROUPS.items():
        held = [_sum(group, each) for each in history]
        [line] = by_group.plot(days, held, label=group)
        by_group.axhline(cores, color=line.get_color(), linestyle=":")
        names = [name for name in shares if _group(name) == group]
        got = [shares[name] * (1 + off[name]) for name in names]
        by_submitter.scatter([shares[name] for name in names], got, color=line.get_color(), s=14)
    ends = min(shares.values()) - 1, max(shares.values()) + 1
    band = [0.95 * end for end in ends], [1.05 * end for end in ends]
    by_submitter.fill_between(ends, *band, color="0.9", zorder=0, label="within 5%")
    by_group.set(title="Groups (dotted: the formula)", xlabel="day", ylabel="cores")
    by_submitter.set(title="Submitters on day 7", xlabel="the formula's cores", ylabel="mean cores")
    by_group.legend(loc="lower right")
    by_submitter.legend()
    figure.savefig(path, dpi=80)


def _group(name: str) -> str:
    return name.rpartition(".")[0]


def _sum(group: str, held: Mapping[str, int]) -> int:
    return sum(cores for name, cores in held.items() if _group(name) == group)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", type=command.plot_file, metavar="FILE", help="needs matplotlib")
    options = parser.parse_args()
    history = run_week(options.seed)
    off = [abs(error) for error in errors(history).values()]
    print(f"Off the formula by {sum(off) / len(off):.1%} on average, and {max(off):.1%} at most.")
    if options.plot:
        plot(history, options.plot)


if __name__ == "__main__":
    main()
