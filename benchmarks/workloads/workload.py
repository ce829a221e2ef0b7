"""What a workload is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from benchmarks.errors import BenchmarkError
from benchmarks.pools import Pool

KIB = 2**10
MIB = 2**20

Figures = dict[str, float]  # by their rows' keys


class Unavailable(Exception):
    """Something optional is not installed, which is no failure."""


@dataclass(frozen=True)
class Row:
    title: str  # {size} stands for the workload's
    unit: str
    more_is_better: bool = False
    # The target, if any: for Kuntur's figure over HTCondor's, or else for the figure itself.
    ratio: float | None = None
    limit: float | None = None


@dataclass(frozen=True)
class Workload:
    """Measured on a new pool of each system."""

    measure: Callable[[Pool, int], Figures]
    size: int
    rows: Mapping[str, Row]
    config: Callable[[int], str] = lambda size: ""
    options: Sequence[str] = ()  # of `up`
    is_only_ours: bool = False


@dataclass(frozen=True)
class Reference:
    """Measured with no pool."""

    measure: Callable[[int], Figures]
    size: int
    rows: Mapping[str, Row]


def time_listing(
    pool: Pool, words: Sequence[str], is_right: Callable[[list[str]], bool], runs: int = 3
) -> float:
    """A command's median seconds. The lines of each answer are checked."""
    seconds = []
    for _ in range(runs):
        took, output = pool.timed(*words)
        if not is_right(output.splitlines()):
            raise BenchmarkError(f"{words[0]} gave a wrong answer, which begins: {output[:300]}")
        seconds.append(took)
    return median(seconds)
