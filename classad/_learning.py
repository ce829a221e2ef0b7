"""An expression's values in the rows of an index, evaluated per distinct value and not per ad.

It is evaluated once for all the rows that agree on what it reads (see `_traces`). Where too many of
them differ, it is evaluated once for each, and the values are kept in order: so a comparison with
another bound, or the next job's ranking, evaluates nothing.
"""

import time
from collections.abc import Callable, Hashable, Iterator
from itertools import islice
from math import inf
from typing import Generic, TypeAlias

from pyroaring import BitMap

from kuntur.classad import _tree as tree
from kuntur.classad._ad import Ad
from kuntur.classad._columns import FEW_GROUPS, Sorted, SortKey, Texts, sort_key, union
from kuntur.classad._expr import Expr, stored_expression
from kuntur.classad._index import AdIndex, K, Values
from kuntur.classad._limits import LimitExceeded, Meter, Unfinished, query_steps
from kuntur.classad._state import IMPLICIT
from kuntur.classad._traces import (
    Answer,
    Context,
    Outcomes,
    Source,
    Trace,
    evaluator,
    other_side,
    traced,
)
from kuntur.classad._values import Value, name_text, plain_value

# With no more ads than this, plain evaluation is quicker.
FEW_ADS = 4
STEPS_PER_EVALUATION = 10
NO_ROWS = BitMap()
IN_INDEXED = Context(Source.INDEXED, Source.INDEXED)

_MAX_TEXT_COLUMNS = 128
_MAX_VALUE_COLUMNS = 32
_ROWS_AT_ONCE = 2000
_LEAST_STEPS_AT_ONCE = 1000
_BYTES_PER_DECISION = 400
_MAX_FOLLOWED_REFERENCES = 16
_ROWS_READ_PER_STEP = 2

# Rows in groups that give an expression one value, and the rest, which differ too much.
Grouped: TypeAlias = tuple[list[tuple[Value, BitMap]], BitMap]


class Learner(Generic[K]):
    """The base of a query. Its methods raise LimitExceeded once they have taken `steps` together.

    They raise Unfinished once `pause_after` steps have gone into what the index will keep.
    """

    def __init__(
        self,
        index: AdIndex[K],
        probe: Ad | None,
        steps: int | None = None,
        pause_after: float = inf,
    ) -> None:
        self._index = index
        self._table = index.table
        self._probe = probe
        self._clock = int(time.time())
        # What values have depended on, besides the indexed ads.
        self._trace = Trace()
        self._steps = steps or query_steps(len(index))
        self._until_pause = pause_after

    def _attribute(self, expr: Expr, context: Context) -> tuple[Source, str] | None:
        """The ad in which it looks first, and the name, if it is an ordinary reference."""
        if not expr.attribute:
            return None
        scope, name = expr.attribute
        source = other_side(context.written_in) if scope == "target" else context.written_in
        if source is Source.PROBE and (self._probe is None or self._read(source, name) is None):
            if scope:
                return None
            source = Source.INDEXED
        followed = len(context.path) >= _MAX_FOLLOWED_REFERENCES or (source, name) in context.path
        return None if followed or name in IMPLICIT else (source, name)

    def _grouped(self, rows: BitMap, expr: Expr, context: Context) -> Grouped:
        if type(expr.node) is tree.Literal:
            return [(expr.node.value, rows)], NO_ROWS
        if len(rows) <= FEW_ADS:
            values = self._each(rows, expr, context)
            return [(value, BitMap([row])) for row, value in values], NO_ROWS
        if not (attribute := self._attribute(expr, context)):
            return self._by_decisions(rows, expr, context)
        found, formulas = [], []
        parts, varied = self._partition(rows, *attribute)
        for text, part in parts.items():
            if (value := plain_value(text or "")) is None:
                formulas.append(part)
            else:
                found.append((value, part))
        if not formulas:
            return found, varied
        more, rest = self._by_decisions(union(formulas), expr, context)
        return found + more, varied | rest

    def _by_decisions(self, rows: BitMap, expr: Expr, context: Context) -> Grouped:
        found: list[tuple[Value, BitMap]] = []
        varied = []
        root = self._decision_tree(expr, context)
        pending: list[tuple[Outcomes, str | None, BitMap, int]] = [(root, None, rows, 0)]
        while pending:
            outcomes, outcome, rows, depth = pending.pop()
            node = outcomes.get(outcome)
            if node is None:
                self._spend(STEPS_PER_EVALUATION)
                result = traced(expr, context, self._table.ads[rows[0]], self._probe, self._clock)
                self._steps -= result.steps
                node = outcomes[outcome] = result.decisions(depth)
                texts = [outcome, *list(result.reads.values())[depth:]]
                self._table.decision_bytes += sum(
                    _BYTES_PER_DECISION + len(text or "") for text in texts
                )
            if not isinstance(node, Answer):
                parts, rest = self._partition(rows, node.source, node.name)
                if len(found) + len(pending) + len(parts) > 2 * FEW_GROUPS:
                    parts, rest = {}, rows
                pending += [(node.outcomes, text, part, depth + 1) for text, part in parts.items()]
                if rest:
                    varied.append(rest)
            elif node.value is None:
                varied.append(rows)
            else:
                found.append((node.value, rows))
        return found, union(varied) if varied else NO_ROWS

    def _decision_tree(self, expr: Expr, context: Context) -> Outcomes:
        table = self._table
        if table.decision_bytes > table.most_decision_bytes:
            table.decisions.clear()
            table.decision_bytes = 0
        key = expr.text, context, self._probe is None
        if (root := table.decisions.get(key)) is None:
            table.decision_bytes += _BYTES_PER_DECISION + len(expr.text)
            root = table.decisions[key] = {}
        return root

    def _partition(
        self, rows: BitMap, source: Source, name: str
    ) -> tuple[dict[str | None, BitMap], BitMap]:
        if source is not Source.INDEXED:
            return {self._read(source, name): rows}, NO_ROWS
        parts, rest = self._texts(rows, name).partition(rows, FEW_GROUPS)
        self._spend(len(parts))
        return parts, rest

    def _read(self, source: Source, name: str) -> str | None:
        text = self._trace.reads[source, name] = self._peek(source, name)
        return text

    def _peek(self, source: Source, name: str) -> str | None:
        if source is Source.PROBE and self._probe is not None:
            return self._probe.find(name)
        return str(self._clock)

    def _texts(self, rows: BitMap, name: str) -> Texts:
        known = self._table.texts
        texts = known[name] = known.pop(name) if name in known else Texts()
        if len(known) > _MAX_TEXT_COLUMNS:
            del known[next(iter(known))]
        if not rows <= texts.known:
            ads = self._table.ads
            for batch in self._batches(rows - texts.known):
                texts.learn(batch, [ads[row].find(name) for row in batch])
        return texts

    def _sorted(self, rows: BitMap, expr: Expr, context: Context) -> Sorted:
        source, name = self._attribute(expr, context) or (None, "")
        if source is Source.INDEXED and self._texts(rows, name).are_unlike_literals(rows):
            # So that a job's TARGET.Memory and a slot's MY.Memory have one column.
            expr, context = stored_expression(f"MY.{name_text(name)}"), IN_INDEXED
        return self._column(rows, expr, context, sort_key)

    def _column(
        self,
        rows: BitMap,
        expr: Expr,
        context: Context,
        key: Callable[[Value], SortKey | None],
        kind: Hashable = None,
    ) -> Sorted:
        """With at least these rows, by the key of their values. `kind` tells apart closures."""
        known = self._table.values
        question = expr.text, context, self._probe is None, key if kind is None else kind
        for values in reversed(known):
            reads = values.trace.reads.items()
            if values.question == question and all(self._peek(*at) == text for at, text in reads):
                known.remove(values)
                break
        else:
            values = Values(question)
        known.append(values)
        del known[:-_MAX_VALUE_COLUMNS]
        if not rows <= values.column.known:
            self._trace = values.trace
            try:
                self._fill(values.column, rows - values.column.known, expr, context, key)
            finally:
                self._trace = Trace()
                if not values.trace.repeatable:
                    known.pop()
        return values.column

    def _fill(
        self,
        column: Sorted,
        rows: BitMap,
        expr: Expr,
        context: Context,
        key: Callable[[Value], SortKey | None],
    ) -> None:
        groups, varied = self._grouped(rows, expr, context)
        for value, part in groups:
            for batch in self._batches(part):
                column.learn(batch, dict.fromkeys(batch, key(value)))
        values = self._each(varied, expr, context)
        while varied:
            meter, keys = Meter(), {}
            enough = Meter.total + max(self._until_pause, _LEAST_STEPS_AT_ONCE)
            for row, value in islice(values, _ROWS_AT_ONCE):
                keys[row] = key(value)
                if Meter.total > enough:
                    break
            column.learn(batch := BitMap(keys), keys)
            self._spend(len(keys))
            varied = varied - batch
            self._count_towards_pause(meter.steps, varied)

    def _each(self, rows: BitMap, expr: Expr, context: Context) -> Iterator[tuple[int, Value]]:
        ads, attribute = self._table.ads, self._attribute(expr, context)
        name = attribute[1] if attribute and attribute[0] is Source.INDEXED else None
        evaluate = evaluator(expr, context, self._probe, self._clock, self._trace)
        for row in rows:
            if name is None or (value := plain_value(ads[row].find(name) or "")) is None:
                if self._steps < 0:
                    raise LimitExceeded
                value, steps = evaluate(ads[row])
                self._steps -= steps
            yield row, value
        self._spend(0)

    def _batches(self, rows: BitMap) -> Iterator[BitMap]:
        """For what is read once from each row, and then kept."""
        while rows:
            batch = rows[:_ROWS_AT_ONCE]
            yield batch
            rows = rows - batch
            self._spend(steps := len(batch) // _ROWS_READ_PER_STEP)
            self._count_towards_pause(steps, rows)

    def _count_towards_pause(self, steps: int, left: BitMap) -> None:
        self._until_pause -= steps
        if self._until_pause < 0 and left and self._trace.repeatable:
            raise Unfinished

    def _spend(self, steps: int) -> None:
        self._steps -= steps
        Meter.total += steps
        if self._steps < 0:
            raise LimitExceeded
