"""One evaluation: where names are looked up, and what is left of the limits."""

import time
from collections.abc import Callable
from typing import TypeAlias

from kuntur.classad._ad import Ad
from kuntur.classad._expr import UNPARSABLE, Expr, stored_expression
from kuntur.classad._limits import (
    CHARACTERS_PER_STEP,
    MAX_EVALUATION_DEPTH,
    MAX_STEPS,
    LimitExceeded,
    Meter,
)
from kuntur.classad._tree import SCOPES, List
from kuntur.classad._values import ERROR, UNDEFINED, Value, plain_value

Code: TypeAlias = Callable[["State"], Value]

# Names that have a meaning of their own unless an ad defines them.
IMPLICIT = frozenset({*SCOPES, "parent", "root", "toplevel", "left", "right", "currenttime"})

_NO_AD = Ad()


class WrittenList(list[Value]):
    """The value of `{ ... }`. It converts to a string as it was written, unevaluated."""

    __slots__ = ("node",)
    node: List


class NestedAd(Ad):
    """The value of `[ ... ]`. A name that it lacks is looked up in the ad around it."""

    __slots__ = ("outer", "sees_target", "template")

    def __init__(self, template: Ad, outer: Ad) -> None:
        super().__init__(template.own_texts())
        self.template = template
        self.outer = outer
        # Only as a context of evalInEachContext() do its unscoped names go on to the target.
        self.sees_target = False

    # Every evaluation of the same brackets gives the same ad, so that cycles through it are seen.
    def __eq__(self, other: object) -> bool:
        if not isinstance(other, NestedAd):
            return False
        return self.template is other.template and self.outer == other.outer

    def __hash__(self) -> int:
        return id(self.template)


def outermost(ad: Ad) -> Ad:
    while ad.outer is not None:
        ad = ad.outer
    return ad


class State:
    """`left` and `right` are the ads given. `my` and `target` change as references are followed."""

    __slots__ = ("active", "depth", "left", "my", "right", "steps", "target")

    def __init__(self, my: Ad | None, target: Ad | None) -> None:
        self.left = self.my = _NO_AD if my is None else my
        self.right = self.target = target
        self.steps = MAX_STEPS
        self.depth = MAX_EVALUATION_DEPTH
        self.active: set[tuple[Ad, str]] = set()

    def now(self) -> int:
        return int(time.time())

    def unrepeatable(self) -> None:
        """Called by what gives a different value each time, for the sake of caches."""

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise LimitExceeded

    def result(self, expr: Expr, ad: Ad) -> Value:
        """The value of the whole evaluation."""
        try:
            return self.run(expr, ad)
        except (LimitExceeded, RecursionError):
            return ERROR
        finally:
            Meter.total += MAX_STEPS - self.steps

    def run(self, expr: Expr, ad: Ad) -> Value:
        """The value of an expression that is written in `ad`."""
        code, steps, depth = expr.compiled
        self.steps -= steps
        self.depth -= depth
        if self.steps < 0 or self.depth < 0:
            raise LimitExceeded
        my, target = self.my, self.target
        if ad is my:
            value = code(self)
        else:
            self.my, self.target = ad, self.opposite(ad)
            value = code(self)
            self.my, self.target = my, target
        self.depth += depth
        return value

    def opposite(self, ad: Ad) -> Ad | None:
        """What TARGET means inside `ad`."""
        return self.left if outermost(ad) is self.right else self.right

    def attribute(self, ad: Ad, key: str, text: str) -> Value:
        """The value of `ad`'s attribute. One that is met again inside itself is undefined."""
        if len(text) > CHARACTERS_PER_STEP:
            self.spend(len(text) // CHARACTERS_PER_STEP)
        value = plain_value(text)
        if value is not None:
            return value
        entry = ad, key
        if entry in self.active:
            return UNDEFINED
        expr = stored_expression(text)
        if expr is UNPARSABLE:
            self.spend(len(text))
        self.active.add(entry)
        value = self.run(expr, ad)
        self.active.remove(entry)
        return value

    def locate(self, ad: Ad, key: str, *, or_target: bool = False) -> tuple[Ad, str] | None:
        """The ad that defines a name, searching outwards from `ad`, and the text that it gives."""
        scope: Ad | None = ad
        while scope is not None:
            if (text := scope.find(key)) is not None:
                return scope, text
            scope = scope.outer
        if not or_target or (isinstance(ad, NestedAd) and not ad.sees_target):
            return None
        target = self.opposite(ad)
        return None if target is None else self.locate(target, key)

    def lookup(self, ad: Ad, key: str, *, or_target: bool = False) -> Value:
        """The value of a name as seen from `ad`."""
        if key in IMPLICIT and not self.locate(ad, key):
            value = self._implicit(ad, key)
            return UNDEFINED if value is None else value
        found = self.locate(ad, key, or_target=or_target)
        return self.attribute(found[0], key, found[1]) if found else UNDEFINED

    def _implicit(self, ad: Ad, key: str) -> Value | None:
        match SCOPES.get(key, key):
            case "my":
                return ad
            case "target":
                return self.opposite(ad)
            case "parent":
                return ad.outer
            case "currenttime":
                return self.now()
            case "left":
                return None if self.right is None else self.left
            case "right":
                return self.right
        return outermost(ad)


def evaluate(expr: Expr, my: Ad | None, target: Ad | None) -> Value:
    state = State(my, target)
    return state.result(expr, state.my)
