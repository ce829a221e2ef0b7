"""From a syntax tree to text, spaced as HTCondor's unparser spaces it."""

from collections.abc import Callable, Mapping, Sequence
from math import isfinite
from typing import NamedTuple

from kuntur.classad import _tree as tree
from kuntur.classad._strings import quote, quote_ascii, quote_old
from kuntur.classad._tree import Node
from kuntur.classad._values import literal, name_text, real_text


class Style(NamedTuple):
    string: Callable[[str], str]
    real: Callable[[float], str]
    operators: Mapping[str, str]
    sorts_attributes: bool


def _rounded_real(value: float) -> str:
    return f"{value:.15E}" if value and isfinite(value) else real_text(value)


def _exact_real(value: float) -> str:
    text = _rounded_real(value)
    return f"{value:.16E}" if isfinite(value) and float(text) != value else text


# What ads are stored and sent as: new syntax, in its shortest spelling.
CANONICAL = Style(quote, real_text, {}, sorts_attributes=False)
# What `condor_q -long` shows.
OLD = Style(quote_old, real_text, {}, sorts_attributes=True)
# What HTCondor writes as new syntax, with one more digit for a real that needs it.
NEW = Style(quote_ascii, _exact_real, {"=?=": "is", "=!=": "isnt"}, sorts_attributes=True)
# What string() gives, which must match HTCondor to the digit.
CONVERTED = NEW._replace(real=_rounded_real)


def htcondor_order(name: str) -> tuple[int, str]:
    """The order in which HTCondor keeps an ad's attributes."""
    return len(name), name.lower()


def _attributes(record: tree.Record, style: Style) -> list[tuple[str, Node]]:
    attributes = list(record.attributes)
    if style.sorts_attributes:
        attributes.sort(key=lambda attribute: htcondor_order(attribute[0]))
    return attributes


def unparse(node: Node, style: Style = CANONICAL) -> str:
    # Joined once: joining at each level would copy a long string as often as it is deep.
    parts: list[str] = []
    _write(node, style, parts.append)
    return "".join(parts)


def _write(node: Node, style: Style, emit: Callable[[str], None]) -> None:
    for piece in _pieces(node, style):
        if isinstance(piece, str):
            emit(piece)
        else:
            _write(piece, style, emit)


def _pieces(node: Node, style: Style) -> Sequence[str | Node]:
    match node:
        case tree.Name(name, absolute):
            return ["." * absolute + name_text(name)]
        case tree.Literal(value):
            if isinstance(value, str):
                return [style.string(value)]
            return [style.real(value) if isinstance(value, float) else literal(value)]
        case tree.Select(base, name):
            return base, "." + name_text(name)
        case tree.Subscript(base, key):
            return base, "[", key, "]"
        case tree.Parentheses(inner):
            return "(", inner, ")"
        case tree.Unary(operator, operand):
            return " " + operator, operand
        case tree.Chain(operands, operators):
            pieces: list[str | Node] = [operands[0]]
            for operator, operand in zip(operators, operands[1:], strict=True):
                pieces += f" {style.operators.get(operator, operator)} ", operand
            return pieces
        case tree.Conditional(arms, otherwise):
            pieces = []
            for test, then in arms:
                pieces += test, " ? ", then, " : "
            return [*pieces, otherwise]
        case tree.Call(name, arguments):
            return name_text(name) + "(", *_with_commas(arguments), ")"
        case tree.List(items):
            return "{ ", *_with_commas(items), " }"
        case tree.Record():
            pieces = []
            for name, attribute in _attributes(node, style):
                pieces += "; ", name_text(name) + " = ", attribute
            return "[ ", *pieces[1:], " ]"


def _with_commas(nodes: Sequence[Node]) -> list[str | Node]:
    pieces: list[str | Node] = [","] * (2 * len(nodes) - 1)
    pieces[::2] = nodes
    return pieces


def pretty(node: Node, style: Style = NEW, indent: int = 0) -> str:
    """An ad or a list with one item to a line."""
    if isinstance(node, tree.Record):
        step, brackets, separator = 4, "[]", "; "
        items = [(f"{name_text(name)} = ", value) for name, value in _attributes(node, style)]
    elif isinstance(node, tree.List):
        step, brackets, separator = 3, "{}", ","
        items = [("", item) for item in node.items]
    else:
        return unparse(node, style)
    outer, inner = "\n" + " " * (indent + step), "\n" + " " * (indent + 2 * step)
    lines = [inner + label + pretty(value, style, indent + 2 * step) for label, value in items]
    return outer + brackets[0] + separator.join(lines) + outer + brackets[1]
