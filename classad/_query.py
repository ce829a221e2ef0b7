"""Questions to an index: which ads pass a constraint, match an ad, or rank highest.

A constraint is split at `&&`, also through the attributes that it names, and each clause narrows a
set of rows, by the values that `_learning` finds.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from pyroaring import BitMap

from kuntur.classad import _tree as tree
from kuntur.classad._columns import FEW_GROUPS, Sorted, SortKey, sort_key, union
from kuntur.classad._expr import Expr, stored_expression
from kuntur.classad._index import K, Keys
from kuntur.classad._learning import FEW_ADS, IN_INDEXED, NO_ROWS, STEPS_PER_EVALUATION, Learner
from kuntur.classad._limits import Meter
from kuntur.classad._matching import symmetric_match
from kuntur.classad._operators import BINARY
from kuntur.classad._traces import Context, Source
from kuntur.classad._values import ERROR, NUMBERS, UNDEFINED, Value, plain_value, truth

__all__ = ["FEW_ADS", "Query"]

_ROWS_WORTH_A_GROUP = 16
_MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_IN_PROBE = Context(Source.PROBE, Source.PROBE)


class Query(Learner[K]):
    """No method changes a bitmap that it is given."""

    def where(self, constraint: Expr) -> Keys[K]:
        return Keys(self._index, self._narrow(self._index.rows.copy(), constraint, IN_INDEXED))

    def matching(self) -> Keys[K]:
        """The ads that match the probe both ways."""
        assert self._probe is not None
        rows = self._index.rows.copy()
        if len(rows) <= FEW_ADS:
            return Keys(self._index, self._one_by_one(rows))
        requirements = stored_expression(self._probe.find("requirements") or "")
        if rows := self._narrow(rows, requirements, _IN_PROBE):
            rows = self._through(rows, "requirements", IN_INDEXED, self._one_by_one)
        return Keys(self._index, rows)

    def with_formula(self, name: str) -> Keys[K]:
        """The ads that have this attribute, and not as a literal."""
        rows = self._index.rows
        return Keys(self._index, self._texts(rows, name).with_formulas(rows))

    def ranked(
        self, keys: Keys[K], expr: Expr, my: Source, otherwise: float
    ) -> Iterator[tuple[float, Keys[K]]]:
        """The keys in groups that tie on the expression's number, from the highest down."""

        def key(value: Value) -> float:
            return -(float(value) if type(value) in NUMBERS and value == value else otherwise)

        column = self._column(keys.rows, expr, Context(my, my), key, otherwise)
        for least, rows in _ascending(column, keys.rows):
            yield -least, Keys(self._index, rows)

    def in_order(self, keys: Keys[Any]) -> Iterator[K]:
        """Keys that are strings."""
        column, key_of = self._table.by_key, self._table.keys
        for rows in self._batches(keys.rows - column.known):
            column.learn(rows, {row: str(key_of[row]) for row in rows})
        return (key_of[rows[0]] for _, rows in _ascending(column, keys.rows))

    def _one_by_one(self, rows: BitMap) -> BitMap:
        assert self._probe is not None
        passed = BitMap()
        for row in rows:
            meter = Meter()
            if symmetric_match(self._table.ads[row], self._probe):
                passed.add(row)
            self._steps -= meter.steps
            self._spend(STEPS_PER_EVALUATION)
        return passed

    def _narrow(self, rows: BitMap, expr: Expr, context: Context) -> BitMap:
        """Those of the rows for which the expression is true."""
        if len(rows) <= FEW_ADS:
            return self._by_evaluation(rows, expr, context)
        for clause in expr.conjuncts():
            if not rows:
                break
            self._spend(STEPS_PER_EVALUATION)
            node = clause.node
            if attribute := self._attribute(clause, context):
                rows = self._by_reference(rows, clause, context, *attribute)
            elif type(node) is not tree.Chain or len(rows) <= FEW_ADS:
                rows = self._by_evaluation(rows, clause, context)
            elif len(node.operators) == 1 and node.operators[0] in _MIRRORED:
                rows = self._by_comparison(rows, clause, context, node.operators[0])
            elif alternatives := _alternatives(node):
                rows = self._by_alternatives(rows, clause, context, alternatives)
            else:
                rows = self._by_evaluation(rows, clause, context)
        return rows

    def _by_reference(
        self, rows: BitMap, clause: Expr, context: Context, source: Source, name: str
    ) -> BitMap:
        inside = Context(context.origin, source, (*context.path, (source, name)))
        if source is Source.PROBE:
            return self._narrow(rows, stored_expression(self._read(source, name) or ""), inside)
        otherwise = partial(self._by_evaluation, clause=clause, context=context)
        return self._through(rows, name, inside, otherwise)

    def _through(
        self, rows: BitMap, name: str, inside: Context, otherwise: Callable[[BitMap], BitMap]
    ) -> BitMap:
        """The rows whose attribute is true. `otherwise` is for those in no group, or without it."""
        most = max(FEW_GROUPS, len(rows) // _ROWS_WORTH_A_GROUP)
        parts, rest = self._texts(rows, name).partition(rows, most)
        passed = [otherwise(rest | parts.pop(None, NO_ROWS))] if rest or None in parts else []
        for text, part in parts.items():
            if (value := plain_value(text or "")) is None:
                passed.append(self._narrow(part, stored_expression(text or ""), inside))
            elif truth(value) is True:
                passed.append(part)
        return _joined(passed, rows)

    def _by_comparison(self, rows: BitMap, clause: Expr, context: Context, symbol: str) -> BitMap:
        subject, bound = clause.operands
        subjects, varied = self._grouped(rows, subject, context)
        bounds, irregular = self._grouped(rows, bound, context)
        if len(irregular) > len(varied):
            subject, symbol = bound, _MIRRORED[symbol]
            subjects, varied, bounds, irregular = bounds, irregular, subjects, varied
        if varied:
            column = self._sorted(varied, subject, context)
            irregular = irregular | (varied & column.irregular)
        self._spend(len(subjects) * len(bounds) // 4)
        passed, holds = [], BINARY[symbol]
        for limit, part in bounds:
            for value, alike in subjects:
                # ERROR may stand for a time, which can be compared.
                if value is ERROR and limit is ERROR:
                    irregular = irregular | (alike & part)
                elif holds(value, limit) is True:
                    passed.append(alike if part is rows else alike & part)
            if varied and (key := sort_key(limit)) is not None:
                self._spend(STEPS_PER_EVALUATION + len(varied) // 1000)
                passed.append(column.compare(varied & part, symbol, key))
            elif varied and limit is not UNDEFINED:
                irregular = irregular | (varied & part)
        if irregular:
            passed.append(self._by_evaluation(irregular, clause, context))
        return _joined(passed, rows)

    def _by_alternatives(
        self, rows: BitMap, clause: Expr, context: Context, wanted: tuple[Expr, set[SortKey]]
    ) -> BitMap:
        subject, keys = wanted
        self._spend(len(keys))
        groups, varied = self._grouped(rows, subject, context)
        passed = [part for value, part in groups if sort_key(value) in keys]
        irregular = [part for value, part in groups if sort_key(value) is None]
        if varied:
            column = self._sorted(varied, subject, context)
            passed += (column.compare(varied, "==", key) for key in keys)
            irregular.append(varied & column.irregular)
        return union([*passed, self._by_evaluation(union(irregular), clause, context)])

    def _by_evaluation(self, rows: BitMap, clause: Expr, context: Context) -> BitMap:
        groups, varied = self._grouped(rows, clause, context)
        passed = [part for value, part in groups if truth(value) is True]
        if varied:
            passed.append(self._column(varied, clause, context, _is_true).compare(varied, "==", 1))
        return _joined(passed, rows)


def _joined(parts: list[BitMap], whole: BitMap) -> BitMap:
    """The parts have no row in common."""
    if len(parts) == 1:
        return parts[0]
    return whole if sum(map(len, parts)) == len(whole) else union(parts)


def _is_true(value: Value) -> int:
    return int(truth(value) is True)


def _ascending(column: Sorted, rows: BitMap) -> Iterator[tuple[Value, BitMap]]:
    """The column may be brought up to date meanwhile."""
    order = column.numbers if column.numbers.rows else column.strings
    while rows:
        key, alike = order.least(rows)
        yield key, alike
        rows = rows - alike


def _alternatives(chain: tree.Chain) -> tuple[Expr, set[SortKey]] | None:
    """The X and the sort keys of `X == a || X == b || ...`, if all are strings or all numbers."""
    if chain.operators[0] != "||":
        return None
    subjects, keys = set(), set()
    for operand in chain.operands:
        match tree.unwrapped(operand):
            case tree.Chain((subject, tree.Literal(value)), ("==",)):
                if (key := sort_key(value)) is None:
                    return None
                subjects.add(tree.reference(subject))
                keys.add(key)
            case _:
                return None
    is_uniform = len({isinstance(key, str) for key in keys}) == 1
    return (Expr(subject), keys) if is_uniform and len(subjects) == 1 and all(subjects) else None
