"""Many ads, queried by evaluating per distinct value and not per ad.

A constraint is split at `&&`, also through the attributes that it names, and each clause narrows a
set of keys. A comparison with one attribute is answered from that attribute's sorted column. Any
other clause is evaluated once for all the ads that agree on what it reads (see `_traces`).
"""

import time
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from kuntur.classad import _tree as tree
from kuntur.classad._ad import Ad
from kuntur.classad._columns import Column, sort_key
from kuntur.classad._errors import ClassAdException
from kuntur.classad._expr import Expr, stored_expression
from kuntur.classad._limits import MAX_QUERY_STEPS, MAX_QUERY_STEPS_PER_AD, LimitExceeded, Meter
from kuntur.classad._matching import symmetric_match
from kuntur.classad._state import IMPLICIT
from kuntur.classad._traces import (
    Answer,
    Context,
    Outcomes,
    Reads,
    Result,
    Source,
    other_side,
    traced,
)
from kuntur.classad._values import NUMBERS, Value, truth

K = TypeVar("K", bound=Hashable)

# With no more ads than this, plain evaluation is quicker.
_FEW_ADS = 4
_MAX_COLUMNS = 64
_MAX_SCORES = 16
_SCORED_AT_ONCE = 1000
_MAX_REMEMBERED_BYTES = 32 << 20
_BYTES_PER_DECISION = 400
_MAX_FOLLOWED_REFERENCES = 16
_STEPS_PER_EVALUATION = 20
_MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


@dataclass(eq=False)
class _Scores(Generic[K]):
    question: tuple[str, Source, float]
    reads: Reads
    numbers: dict[K, float]


class AdIndex(Generic[K]):
    """Ads by key. An ad, and its parent, must not change while it is in the index."""

    def __init__(self) -> None:
        self._ads: dict[K, Ad] = {}
        self._columns: dict[str, Column[K]] = {}
        self._decisions: dict[tuple[str, Context, bool], Outcomes] = {}
        self._remembered_bytes = 0
        # The most recently used comes last.
        self._scores: list[_Scores[K]] = []

    def __len__(self) -> int:
        return len(self._ads)

    def __contains__(self, key: object) -> bool:
        return key in self._ads

    def __iter__(self) -> Iterator[K]:
        return iter(self._ads)

    def get(self, key: K) -> Ad | None:
        return self._ads.get(key)

    def put(self, key: K, ad: Ad) -> None:
        self._ads[key] = ad
        for name, column in self._columns.items():
            column.put(key, ad.find(name))
        for scores in self._scores:
            scores.numbers.pop(key, None)

    def remove(self, key: K) -> None:
        """Forget the ad with this key, if there is one."""
        if self._ads.pop(key, None) is not None:
            for column in self._columns.values():
                column.remove(key)
            for scores in self._scores:
                scores.numbers.pop(key, None)

    def select(self, constraint: Expr) -> set[K]:
        """The keys of the ads that the constraint is true of.

        Raises ClassAdException if that takes more steps than one query may.
        """
        if len(self._ads) <= _FEW_ADS:
            return {key for key, ad in self._ads.items() if constraint.is_true(ad)}
        context = Context(Source.INDEXED, Source.INDEXED)
        try:
            return Query(self, None).narrow(set(self._ads), constraint, context)
        except LimitExceeded:
            raise ClassAdException(
                f"the constraint takes too long to evaluate for {len(self._ads):,} ads",
                remedy="simplify it, or put a more selective clause first",
            ) from None

    def matching(self, job: Ad) -> set[K]:
        """The keys of the ads that match `job` both ways; none, past the steps of one query."""
        try:
            return Query(self, job).matching()
        except LimitExceeded:
            return set()


def _union(parts: Iterable[set[K]]) -> set[K]:
    *smaller, largest = sorted(parts, key=len) or [set()]
    largest.update(*smaller)
    return largest


class Query(Generic[K]):
    """Questions to an index, which raise LimitExceeded once they have taken `steps` together.

    Each method that takes a set of keys may change or return that set.
    """

    def __init__(self, index: AdIndex[K], probe: Ad | None, steps: int | None = None) -> None:
        self._index = index
        self._ads = index._ads
        self._probe = probe
        self._clock = int(time.time())
        # What values have depended on, besides the indexed ads.
        self._reads: Reads = {}
        self._is_repeatable = True
        self._steps = steps or MAX_QUERY_STEPS + MAX_QUERY_STEPS_PER_AD * len(index)

    def matching(self) -> set[K]:
        """The keys of the ads that match the probe both ways."""
        assert self._probe is not None
        if len(self._ads) <= _FEW_ADS:
            return {key for key, ad in self._ads.items() if self._matches(self._probe, ad)}
        requirements = stored_expression(self._probe.find("requirements") or "")
        keys = self.narrow(set(self._ads), requirements, Context(Source.PROBE, Source.PROBE))
        context = Context(Source.INDEXED, Source.INDEXED)
        return _union(
            self.narrow(part, stored_expression(text or ""), context)
            for text, part in self.partition(keys, "requirements").items()
        )

    def scores(self, keys: set[K], expr: Expr, my: Source, otherwise: float) -> dict[K, float]:
        """The expression's number for at least these keys. The caller must not change the result.

        It is kept for the next probe that agrees with this one on all that was read of it.
        """
        known, question = self._index._scores, (expr.text, my, otherwise)
        same = (each for each in known if each.question == question and self._agrees(each.reads))
        if (found := next(same, None)) is None:
            found = _Scores(question, {}, {})
        else:
            known.remove(found)
        known[:] = [*known[1 - _MAX_SCORES :], found]
        missing = list(keys - found.numbers.keys())
        self._spend(len(keys) // 8)
        self._reads, self._is_repeatable = found.reads, True
        try:
            # In parts, so that a query which runs out of steps still helps the next.
            for start in range(0, len(missing), _SCORED_AT_ONCE):
                part = set(missing[start : start + _SCORED_AT_ONCE])
                for value, alike in self._values(part, expr, Context(my, my)):
                    is_number = type(value) in NUMBERS and value == value
                    found.numbers |= dict.fromkeys(alike, float(value) if is_number else otherwise)
        finally:
            self._reads = {}
            if not self._is_repeatable:
                known.pop()
        return found.numbers

    def narrow(self, keys: set[K], expr: Expr, context: Context) -> set[K]:
        """Those of the keys for which the expression is true."""
        if len(keys) == 1:
            (key,) = keys
            return keys if truth(self._evaluate(key, expr, context).value) is True else set()
        for clause in expr.conjuncts():
            if not keys:
                break
            self._spend(_STEPS_PER_EVALUATION + len(keys) // 64)
            if attribute := self._attribute(clause.node, context):
                keys = self._through_reference(keys, clause, context, *attribute)
            elif (compared := self._by_column(keys, clause, context)) is not None:
                keys = compared
            else:
                keys = self._by_evaluation(keys, clause, context)
        return keys

    def partition(self, keys: set[K], name: str) -> dict[str | None, set[K]]:
        """The keys by the text of one attribute."""
        if self._deserves_column(keys):
            parts = self._column(name).partition(keys)
        else:
            parts = {}
            for key in keys:
                parts.setdefault(self._ads[key].find(name), set()).add(key)
        self._spend(len(parts) + len(keys) // 16)
        return parts

    def _agrees(self, reads: Reads) -> bool:
        return all(self._read(*what) == text for what, text in reads.items())

    def _read(self, source: Source, name: str) -> str | None:
        if source is Source.PROBE and self._probe is not None:
            return self._probe.find(name)
        return str(self._clock)

    def _matches(self, probe: Ad, ad: Ad) -> bool:
        meter = Meter()
        matches = symmetric_match(probe, ad)
        self._steps -= meter.steps
        self._spend(_STEPS_PER_EVALUATION)
        return matches

    def _deserves_column(self, keys: set[K]) -> bool:
        return len(keys) * 32 > len(self._ads)

    def _column(self, name: str) -> Column[K]:
        columns = self._index._columns
        column = columns.pop(name, None)
        if column is None:
            self._spend(len(self._ads) * 4)
            column = Column((key, ad.find(name)) for key, ad in self._ads.items())
            if len(columns) >= _MAX_COLUMNS:
                del columns[next(iter(columns))]
        # The most recently used comes last.
        columns[name] = column
        return column

    def _attribute(self, node: tree.Node, context: Context) -> tuple[Source, str] | None:
        """The ad in which this node looks first, and the name, if it is an ordinary reference."""
        if not (found := tree.reference(tree.unwrapped(node))):
            return None
        scope, name = found[0], found[1].lower()
        source = other_side(context.written_in) if scope == "target" else context.written_in
        if source is Source.PROBE and (self._probe is None or name not in self._probe):
            if scope:
                return None
            source = Source.INDEXED
        followed = len(context.path) >= _MAX_FOLLOWED_REFERENCES or (source, name) in context.path
        return None if followed or name in IMPLICIT else (source, name)

    def _through_reference(
        self, keys: set[K], clause: Expr, context: Context, source: Source, name: str
    ) -> set[K]:
        inside = Context(context.origin, source, (*context.path, (source, name)))
        if source is Source.PROBE and self._probe is not None:
            parts = {self._probe.find(name): keys}
        else:
            parts = self.partition(keys, name)
        return _union(
            self._by_evaluation(part, clause, context)
            if text is None
            else self.narrow(part, stored_expression(text), inside)
            for text, part in parts.items()
        )

    def _by_column(self, keys: set[K], clause: Expr, context: Context) -> set[K] | None:
        """The keys that pass, if the clause compares one attribute of the indexed ads."""
        node = clause.node
        if not isinstance(node, tree.Chain) or not self._deserves_column(keys):
            return None
        if alternatives := _alternatives(node):
            attribute, values = alternatives
            if name := self._indexed_name(attribute, context):
                column = self._column(name)
                self._spend(len(values))
                irregular = self._by_evaluation(keys & column.unordered, clause, context)
                return _union([irregular, column.equal_to_any(keys, values)])
        elif len(node.operators) == 1 and node.operators[0] in _MIRRORED:
            (left, right), operator = node.operands, node.operators[0]
            if name := self._indexed_name(left, context):
                return self._compared(keys, clause, context, name, operator, clause.operands[1])
            if name := self._indexed_name(right, context):
                mirrored = _MIRRORED[operator]
                return self._compared(keys, clause, context, name, mirrored, clause.operands[0])
        return None

    def _indexed_name(self, node: tree.Node, context: Context) -> str | None:
        attribute = self._attribute(node, context)
        return attribute[1] if attribute and attribute[0] is Source.INDEXED else None

    def _compared(
        self, keys: set[K], clause: Expr, context: Context, name: str, operator: str, bound: Expr
    ) -> set[K]:
        column = self._column(name)
        irregular = keys & column.unordered
        keys -= irregular
        passed = []
        for value, part in self._values(keys, bound, context):
            if (limit := sort_key(value)) is not None and self._deserves_column(part):
                passed.append(column.compare(part, operator, limit))
            else:
                irregular |= part
        return _union([*passed, self._by_evaluation(irregular, clause, context)])

    def _by_evaluation(self, keys: set[K], clause: Expr, context: Context) -> set[K]:
        values = self._values(keys, clause, context)
        return _union(part for value, part in values if truth(value) is True)

    def _values(self, keys: set[K], expr: Expr, context: Context) -> list[tuple[Value, set[K]]]:
        """The keys, in groups that give the expression one value."""
        if not keys:
            return []
        if isinstance(expr.node, tree.Literal):
            return [(expr.node.value, keys)]
        found = []
        root = self._decision_tree(expr, context)
        pending: list[tuple[Outcomes, str | None, set[K], int]] = [(root, None, keys, 0)]
        while pending:
            outcomes, outcome, keys, depth = pending.pop()
            node = outcomes.get(outcome)
            if node is None:
                result = self._evaluate(next(iter(keys)), expr, context)
                node = outcomes[outcome] = result.decisions(depth)
                texts = [outcome, *list(result.reads.values())[depth:]]
                self._index._remembered_bytes += sum(
                    _BYTES_PER_DECISION + len(text or "") for text in texts
                )
            if isinstance(node, Answer):
                if node.value is None:
                    self._is_repeatable = False
                    found += [(self._evaluate(key, expr, context).value, {key}) for key in keys]
                else:
                    found.append((node.value, keys))
                continue
            if node.source is Source.INDEXED:
                parts = self.partition(keys, node.name)
            else:
                text = self._reads[node.source, node.name] = self._read(node.source, node.name)
                parts = {text: keys}
            pending += [(node.outcomes, text, part, depth + 1) for text, part in parts.items()]
        return found

    def _decision_tree(self, expr: Expr, context: Context) -> Outcomes:
        index = self._index
        if index._remembered_bytes > _MAX_REMEMBERED_BYTES:
            index._decisions.clear()
            index._remembered_bytes = 0
        key = expr.text, context, self._probe is None
        if key not in index._decisions:
            index._remembered_bytes += _BYTES_PER_DECISION + len(expr.text)
        return index._decisions.setdefault(key, {})

    def _evaluate(self, key: K, expr: Expr, context: Context) -> Result:
        self._spend(_STEPS_PER_EVALUATION)
        result = traced(expr, context, self._ads[key], self._probe, self._clock)
        self._steps -= result.steps
        return result

    def _spend(self, steps: int) -> None:
        self._steps -= steps
        Meter.total += steps
        if self._steps < 0:
            raise LimitExceeded


def _alternatives(chain: tree.Chain) -> tuple[tree.Node, list[float | str]] | None:
    """The X and the sort keys of `X == a || X == b || ...`, if all are strings or all numbers."""
    if chain.operators[0] != "||":
        return None
    subjects, values = [], []
    for operand in chain.operands:
        match tree.unwrapped(operand):
            case tree.Chain((subject, tree.Literal(value)), ("==",)):
                if (key := sort_key(value)) is None:
                    return None
                subjects.append(subject)
                values.append(key)
            case _:
                return None
    uniform = len({isinstance(value, str) for value in values}) == 1
    return (
        (subjects[0], values) if uniform and len(set(map(tree.reference, subjects))) == 1 else None
    )
