"""Partial evaluation: what one ad settles is replaced by its value, and the rest is left."""

from functools import reduce

from kuntur.classad import _tree as tree
from kuntur.classad._ad import Ad
from kuntur.classad._expr import Expr
from kuntur.classad._matching import named_references
from kuntur.classad._operators import BINARY
from kuntur.classad._tree import Node
from kuntur.classad._values import truth


def flatten(node: Node, ad: Ad) -> Node:
    """A Literal, if `ad` defines all that the expression needs and the value is a scalar."""
    expr = Expr(node)
    if not named_references(ad, expr)[1]:
        value = expr.evaluate(ad)
        if not isinstance(value, list | Ad):
            return tree.Literal(value)
    match node:
        case tree.Parentheses(inner):
            inner = flatten(inner, ad)
            return inner if isinstance(inner, tree.Literal) else tree.Parentheses(inner)
        case tree.Unary(operator, operand):
            return _folded(tree.Unary(operator, flatten(operand, ad)))
        case tree.Subscript(base, key):
            return tree.Subscript(flatten(base, ad), flatten(key, ad))
        case tree.Chain(operands, operators):
            return _chain([flatten(operand, ad) for operand in operands], operators)
        case tree.Conditional():
            return _conditional(node, ad)
        case tree.Call(name, arguments) if not _takes_expressions(name):
            return tree.Call(name, tuple([flatten(argument, ad) for argument in arguments]))
        case tree.List(items):
            return tree.List(tuple([flatten(item, ad) for item in items]))
    return node


def _takes_expressions(name: str) -> bool:
    from kuntur.classad._functions.registry import BUILTINS

    return name.lower() in BUILTINS and BUILTINS[name.lower()].unevaluated


def _folded(node: Node) -> Node:
    settled = all(isinstance(child, tree.Literal) for child in tree.children(node))
    return tree.Literal(Expr(node).evaluate()) if settled else node


def _is(node: Node, condition: bool) -> bool:
    return isinstance(node, tree.Literal) and truth(node.value) is condition


def _chain(operands: list[Node], operators: tuple[str, ...]) -> Node:
    """As in HTCondor, this assumes that what is still unknown will not be an error."""
    operator = operators[0]
    if operator in ("&&", "||"):
        decisive = operator == "||"
        if any(_is(operand, decisive) for operand in operands):
            return tree.Literal(decisive)
        operands = [operand for operand in operands if not _is(operand, not decisive)]
        if not operands:
            return tree.Literal(not decisive)
    elif set(operators) in ({"+"}, {"*"}):
        integers, rest = [], []
        for operand in operands:
            if isinstance(operand, tree.Literal) and type(operand.value) is int:
                integers.append(operand.value)
            else:
                rest.append(operand)
        if integers:
            operands = [tree.Literal(reduce(BINARY[operator], integers)), *rest]
    if len(operands) == 1:
        return operands[0]
    return _folded(tree.Chain(tuple(operands), operators[: len(operands) - 1]))


def _conditional(node: tree.Conditional, ad: Ad) -> Node:
    arms, otherwise = [], node.otherwise
    for test, then in node.arms:
        test = flatten(test, ad)
        if _is(test, True):
            otherwise = then
            break
        if not _is(test, False):
            arms.append((test, flatten(then, ad)))
    otherwise = flatten(otherwise, ad)
    return tree.Conditional(tuple(arms), otherwise) if arms else otherwise
