"""Evaluation that records what it read, so that its result can stand for other ads.

Evaluation is deterministic: ads that agree on the first attribute read lead to the same second
one, and so on. So the results for one expression form a decision tree, which stays true whatever
happens to the ads, and needs no analysis of what the expression might read.
"""

from enum import Enum
from typing import NamedTuple, TypeAlias

from kuntur.classad._ad import Ad
from kuntur.classad._expr import Expr
from kuntur.classad._limits import MAX_STEPS
from kuntur.classad._state import State
from kuntur.classad._values import ERROR, NUMBERS, Value

_LONGEST_KEPT_STRING = 1024


class Source(Enum):
    INDEXED = "the indexed ad"
    PROBE = "the ad that is being matched against the index"
    CLOCK = "the time, in whole seconds"


class Context(NamedTuple):
    """Where an expression stands in an evaluation."""

    origin: Source
    written_in: Source
    # The attributes that led here, each of which is undefined if it is met again.
    path: tuple[tuple[Source, str], ...] = ()


class Question(NamedTuple):
    source: Source
    name: str
    outcomes: "Outcomes"


class Answer(NamedTuple):
    """A number or a string; any other value is ERROR. None if it holds only for one evaluation."""

    value: Value | None


Outcomes: TypeAlias = dict[str | None, Question | Answer]
Reads: TypeAlias = dict[tuple[Source, str], str | None]


class _TracedAd(Ad):
    __slots__ = ("_ad", "_source", "_trace")

    def __init__(self, ad: Ad, source: Source, trace: "_Trace") -> None:
        self._ad = ad
        self._source = source
        self._trace = trace

    def find(self, key: str) -> str | None:
        text = self._trace.reads[self._source, key] = self._ad.find(key)
        return text

    def texts(self) -> dict[str, str]:
        self._trace.repeatable = False
        return self._ad.texts()


class _Trace:
    def __init__(self) -> None:
        self.reads: Reads = {}
        self.repeatable = True


class _TracedState(State):
    __slots__ = ("clock", "trace")
    clock: int
    trace: _Trace

    def now(self) -> int:
        self.trace.reads[Source.CLOCK, ""] = str(self.clock)
        return self.clock

    def unrepeatable(self) -> None:
        self.trace.repeatable = False


class Result(NamedTuple):
    value: Value
    steps: int
    reads: Reads
    repeatable: bool

    def decisions(self, known: int) -> Question | Answer:
        """The branch of the tree that follows the first `known` reads."""
        node: Question | Answer = Answer(self.value if self.repeatable else None)
        for (source, name), text in reversed(list(self.reads.items())[known:]):
            node = Question(source, name, {text: node})
        return node


def traced(expr: Expr, context: Context, indexed: Ad, probe: Ad | None, clock: int) -> Result:
    trace = _Trace()
    ads = {Source.INDEXED: _TracedAd(indexed, Source.INDEXED, trace)}
    if probe is not None:
        ads[Source.PROBE] = _TracedAd(probe, Source.PROBE, trace)
    state = _TracedState(ads[context.origin], ads.get(other_side(context.origin)))
    state.clock, state.trace = clock, trace
    state.active.update((ads[source], name) for source, name in context.path)
    value = state.result(expr, ads[context.written_in])
    if type(value) is str:
        trace.repeatable &= len(value) <= _LONGEST_KEPT_STRING
    elif type(value) not in NUMBERS:
        value = ERROR
    return Result(value, MAX_STEPS - state.steps, trace.reads, trace.repeatable)


def other_side(source: Source) -> Source:
    return Source.PROBE if source is Source.INDEXED else Source.INDEXED
