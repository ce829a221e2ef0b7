"""Matching one ad with another."""

from collections.abc import Callable, Iterable
from math import isnan

from kuntur.classad import _tree as tree
from kuntur.classad._ad import Ad
from kuntur.classad._expr import Expr, stored_expression
from kuntur.classad._values import NUMBERS, plain_value


def symmetric_match(a: Ad, b: Ad) -> bool:
    """Whether each ad's Requirements accepts the other. An ad without any matches nothing."""
    return a.is_true("Requirements", b) and b.is_true("Requirements", a)


def rank(ad: Ad, other: Ad) -> float:
    """How much `ad` likes `other`. True counts as 1, and what is not a number as 0."""
    value = ad.evaluate("Rank", other)
    return float(value) if type(value) in NUMBERS and not isnan(value) else 0.0


def reach(ad: Ad, names: Iterable[str]) -> tuple[set[str], set[str]]:
    """The lower-case names in `ad`, and in the other ad, that evaluating `names` may read.

    The first set includes `names`. An unscoped name that `ad` lacks counts as the other's. What a
    volatile expression reads besides is not known.
    """
    own: set[str] = set()
    others: set[str] = set()
    pending = [name.lower() for name in names]
    while pending:
        key = pending.pop()
        if key in own:
            continue
        own.add(key)
        text = ad.find(key)
        if text is None or plain_value(text) is not None:
            continue
        reads = stored_expression(text).reads
        for scope, name in reads.references:
            if scope == "my" or (not scope and name in ad):
                pending.append(name)
            else:
                others.add(name)
        pending += (name for name in reads.selected if name in ad)
        others |= reads.selected
    return own, others


def named_references(
    ad: Ad, expr: Expr, spend: Callable[[int], None] | None = None
) -> tuple[list[str], list[str]]:
    """The names that `expr` uses, directly or not, that `ad` has and lacks: sorted, as written.

    `spend` is told the length of each attribute that is followed.
    """
    internal: dict[str, str] = {}
    external: dict[str, str] = {}
    pending: list[tuple[tree.Node, frozenset[str]]] = [(expr.node, frozenset())]
    while pending:
        node, local = pending.pop()
        if not (found := tree.reference(node)):
            if isinstance(node, tree.Record):
                local |= {name.lower() for name, _ in node.attributes}
            pending += ((child, local) for child in reversed(tree.children(node)))
            continue
        scope, name = found
        key = name.lower()
        if scope == "target":
            external.setdefault(f"target.{key}", Expr(node).text)
        elif key in local or key in internal:
            continue
        elif (text := ad.find(key)) is None:
            external.setdefault(key, name)
        else:
            internal[key] = name
            if spend:
                spend(len(text))
            pending.append((stored_expression(text).node, frozenset()))
    return sorted(internal.values(), key=str.lower), sorted(external.values(), key=str.lower)
