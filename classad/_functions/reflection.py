"""Functions that work on expressions, and on the ads around them."""

from kuntur.classad import _tree as tree
from kuntur.classad._ad import Ad
from kuntur.classad._expr import Expr, stored_expression
from kuntur.classad._functions.conversions import to_string
from kuntur.classad._functions.patterns import Pattern
from kuntur.classad._functions.registry import BadArgument, builtin
from kuntur.classad._matching import named_references
from kuntur.classad._printer import CONVERTED, pretty
from kuntur.classad._state import NestedAd, State
from kuntur.classad._values import ERROR, UNDEFINED, Special, Value, truth

_STEPS_PER_PARSED_CHARACTER = 4

# HTCondor also writes the evaluation to a daemon's log.
builtin("debug")(lambda value: value)


@builtin("eval")
def _evaluate(state: State, value: Value) -> Value:
    text = to_string(state, value)
    if isinstance(text, Special):
        return ERROR
    state.spend(len(text) * _STEPS_PER_PARSED_CHARACTER)
    return state.run(stored_expression(text), state.my)


def _definition(state: State, expr: Expr) -> Expr | None:
    """The expression of the attribute that `expr` names, if it names one."""
    if not (reference := tree.reference(expr.node)):
        return None
    scope, name = reference
    ad = state.target if scope == "target" else state.my
    if ad is None or not (found := state.locate(ad, name.lower(), or_target=not scope)):
        return None
    state.spend(len(found[1]))
    return stored_expression(found[1])


@builtin("unparse", unevaluated=True)
def _unparse(state: State, attribute: Expr) -> Value:
    if not isinstance(attribute.node, tree.Name | tree.Select):
        return ERROR
    if (text := state.my.text(attribute.text)) is None:
        return ""
    state.spend(len(text) // 4)
    node = stored_expression(text).node
    # Each level of nesting indents all that is inside it.
    state.spend(len(text) * sum(1 for _ in tree.levels(node)) // 4)
    return pretty(node, CONVERTED)


@builtin("unresolved", unevaluated=True)
def _unresolved(state: State, attribute: Expr, pattern: Expr | None = None) -> Value:
    """The names that an attribute needs from another ad, or whether one matches a pattern."""
    if not isinstance(attribute.node, tree.Name | tree.Select):
        return ERROR
    if (definition := _definition(state, attribute)) is None:
        return UNDEFINED
    _, external = named_references(state.my, definition, state.spend)
    names = []
    for spelling in external:
        scope, _, name = spelling.rpartition(".")
        if not scope or state.target is None or name not in state.target:
            names.append(name)
    if pattern is None:
        return ",".join(names)
    if type(text := state.run(pattern, state.my)) is not str:
        raise BadArgument
    return any(map(Pattern(state, text, "i", max(map(len, names), default=0)).is_in, names))


@builtin("evalInEachContext", unevaluated=True)
def _in_each_context(state: State, expr: Expr, contexts: Expr) -> Value:
    state.spend(len(expr.text) + len(contexts.text))  # each is compiled apart from the call
    expr = _definition(state, expr) or expr
    ads = state.run(contexts, state.my)
    if not isinstance(ads, list):
        return UNDEFINED if ads is UNDEFINED else ERROR
    return [_in_context(state, expr, ad) for ad in ads]


def _in_context(state: State, expr: Expr, ad: Value) -> Value:
    if not isinstance(ad, Ad):
        return UNDEFINED if ad is UNDEFINED else ERROR
    if isinstance(ad, NestedAd):
        ad.sees_target = True
    return state.run(expr, ad)


@builtin("countMatches", unevaluated=True)
def _count_matches(state: State, expr: Expr, contexts: Expr) -> Value:
    values = _in_each_context(state, expr, contexts)
    if isinstance(values, Special):
        return 0 if values is UNDEFINED else ERROR
    return sum(truth(value) is True for value in values)


# These two give what HTCondor gives by default: it has no maps, and reads no home folders.
@builtin("userHome")
def _user_home(user: Value, default: Value = "") -> Value:
    if type(default) is str and default:
        return default
    return UNDEFINED if user is UNDEFINED or type(user) is str else ERROR


@builtin("userMap")
def _user_map(
    name: Value, user: Value, preferred: Value = None, default: Value = UNDEFINED
) -> Value:
    return ERROR if name is ERROR or user is ERROR else default
