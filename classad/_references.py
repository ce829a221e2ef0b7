"""What an expression reads, as far as its text shows."""

from typing import NamedTuple

from kuntur.classad import _tree as tree
from kuntur.classad._tree import Node

_VOLATILE_FUNCTIONS = {"time", "currenttime", "daytime", "timezoneoffset", "random", "eval"}
_CLOCK_BY_DEFAULT = {"abstime", "formattime"}
# Each of these can stand for a whole ad, any of whose attributes may then be read.
_WHOLE_ADS = {*tree.SCOPES, "parent", "root", "toplevel", "left", "right"}


class Reads(NamedTuple):
    references: frozenset[tuple[str, str]]
    # The `b` of `a.b`. A nested ad that lacks it takes it from the ad around it.
    selected: frozenset[str]
    volatile: bool


def reads(root: Node) -> Reads:
    references, selected, volatile = set(), set(), False
    pending = [root]
    while pending:
        node = pending.pop()
        if found := tree.reference(node):
            scope, key = found[0], found[1].lower()
            references.add((scope, key))
            volatile |= key == "currenttime" or key in _WHOLE_ADS
            continue
        match node:
            case tree.Name():
                volatile = True
            case tree.Select(_, name):
                selected.add(name.lower())
                volatile |= name.lower() == "currenttime" or name.lower() in _WHOLE_ADS
            case tree.Call(name, arguments):
                volatile |= name.lower() in _VOLATILE_FUNCTIONS
                volatile |= name.lower() in _CLOCK_BY_DEFAULT and not arguments
        pending += tree.children(node)
    return Reads(frozenset(references), frozenset(selected), volatile)
