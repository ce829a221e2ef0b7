"""A bursty stream of jobs, and the figures that come from what its processes recorded."""

import random
from bisect import bisect
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

# Pairs of a time and the CPU seconds used until then, in order.
Usage = Sequence[tuple[float, float]]


class Arrival(NamedTuple):
    at: float
    cores: int
    seconds: float  # of work on each core


class Job(NamedTuple):
    submitted: float
    usages: Sequence[Usage]  # one for each core

    @property
    def began(self) -> float:
        return min(usage[0][0] for usage in self.usages)

    @property
    def ended(self) -> float:
        return max(usage[-1][0] for usage in self.usages)


def bursts(cores: int, seconds: float, seed: int) -> list[Arrival]:
    """Every third burst is one whole-machine job. The others are one-core jobs, which all fit."""
    chance, quiet_from = random.Random(seed), 0.0
    arrivals: list[Arrival] = []
    for number in count():
        start = quiet_from + chance.uniform(2, 7)
        if number % 3 == 2:
            burst = [Arrival(start, cores, chance.uniform(3, 8))]
        else:
            burst = [
                Arrival(start + chance.uniform(0, 3), 1, chance.uniform(2, 9))
                for _ in range(chance.randint(1, cores))
            ]
        if (quiet_from := max(job.at + job.seconds for job in burst)) > seconds:
            break
        arrivals += burst
    return sorted(arrivals)


def cores_used(usages: Sequence[Usage], start: float, end: float) -> float:
    return sum(_used_by(usage, end) - _used_by(usage, start) for usage in usages) / (end - start)


def _used_by(usage: Usage, moment: float) -> float:
    after = bisect(usage, moment, key=lambda sample: sample[0])
    if after in (0, len(usage)):
        return usage[-1 if after else 0][1]
    (early, least), (late, most) = usage[after - 1 : after + 1]
    return least + (most - least) * (moment - early) / (late - early)


def start_delays(jobs: Sequence[Job], cores: int) -> list[float]:
    """Of the jobs, in their order of submission, that did not have to wait for another."""
    return [
        job.began - job.submitted
        for number, job in enumerate(jobs)
        if sum(len(each.usages) for each in jobs[: number + 1] if each.ended > job.submitted)
        <= cores
    ]
