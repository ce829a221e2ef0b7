"""The slots that match a job, best first."""

import heapq
from collections.abc import Iterator
from itertools import count
from math import inf, isnan
from typing import NamedTuple

from kuntur._config.knobs import NegotiatorSettings
from kuntur._job.demand import MAX_JOB_STEPS
from kuntur.classad._ad import Ad
from kuntur.classad._expr import Expr, stored_expression
from kuntur.classad._index import AdIndex, Query
from kuntur.classad._limits import LimitExceeded, Meter
from kuntur.classad._matching import symmetric_match
from kuntur.classad._traces import Source
from kuntur.classad._values import NUMBERS, Value

_STEPS_PER_SLOT = 200
# About half a second, however large the pool. The index keeps what it learnt for the next try.
_MOST_STEPS = 400_000
_FEW_SLOTS = 4

Ranks = tuple[float, ...]


class _Criterion(NamedTuple):
    expr: Expr
    my: Source
    # What a value that is not a number counts as.
    otherwise: float

    def key(self, value: Value) -> float:
        return -(float(value) if type(value) in NUMBERS and not isnan(value) else self.otherwise)


def budget(index: AdIndex[str]) -> int:
    """The steps that one job's expressions may take over these slots."""
    return min(_MOST_STEPS, MAX_JOB_STEPS + _STEPS_PER_SLOT * len(index))


def matching(index: AdIndex[str], job: Ad) -> set[str]:
    """Raises LimitExceeded past the job's budget."""
    return Query(index, job, budget(index)).matching()


class Ranking:
    """By NEGOTIATOR_PRE_JOB_RANK, the job's Rank, NEGOTIATOR_POST_JOB_RANK and then name."""

    def __init__(self, settings: NegotiatorSettings, job: Ad) -> None:
        self._job = job
        self._criteria = [
            _Criterion(stored_expression(text), my, otherwise)
            for text, my, otherwise in (
                (settings.negotiator_pre_job_rank, Source.INDEXED, -inf),
                ("MY.Rank", Source.PROBE, 0.0),
                (settings.negotiator_post_job_rank, Source.INDEXED, -inf),
            )
            if text
        ]

    def of(self, slot: Ad) -> Ranks:
        """The best slot's is the least."""
        pairs = {Source.INDEXED: (slot, self._job), Source.PROBE: (self._job, slot)}
        return tuple(each.key(each.expr.evaluate(*pairs[each.my])) for each in self._criteria)

    def best_first(self, index: AdIndex[str], names: set[str]) -> Iterator[tuple[str, Ad]]:
        """A slot comes again if it has changed in the index meanwhile, and still matches.

        Ties are split by the next criterion only when they reach the top, so that a job which takes
        one slot of thousands does not rank them all. Raises LimitExceeded past the job's budget.
        """
        order = count()
        # Slots that have been ranked one by one, and sets that are known to agree on some ranks.
        ranked: list[tuple[Ranks, str, Ad]] = []
        tied: list[tuple[Ranks, int, set[str]]] = [((), next(order), names)]
        meter, query = Meter(), Query(index, self._job, budget(index))

        def rank(name: str) -> None:
            if (slot := index.get(name)) and symmetric_match(self._job, slot):
                heapq.heappush(ranked, (self.of(slot), name, slot))
            if meter.steps > 2 * budget(index):
                raise LimitExceeded

        while ranked or tied:
            if ranked and not (tied and tied[0][0] < ranked[0][0]):
                _, name, slot = heapq.heappop(ranked)
                if index.get(name) is slot:
                    yield name, slot
                    meter, query = Meter(), Query(index, self._job, budget(index))
                if index.get(name) is not slot:
                    rank(name)
                continue
            ranks, _, group = heapq.heappop(tied)
            if len(group) <= _FEW_SLOTS:
                for name in group:
                    rank(name)
            elif len(ranks) == len(self._criteria):
                group.remove(first := min(group))
                rank(first)
                heapq.heappush(tied, (ranks, next(order), group))
            else:
                criterion, group = self._criteria[len(ranks)], {n for n in group if n in index}
                for value, part in query.by_value(group, criterion.expr, criterion.my):
                    heapq.heappush(tied, ((*ranks, criterion.key(value)), next(order), part))
