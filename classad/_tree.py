"""The syntax tree. Runs of operators are flat, so that their length adds no depth."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from kuntur.classad._values import Value


class Literal(NamedTuple):
    value: Value


class Name(NamedTuple):
    """An attribute, or a scope such as TARGET. `.name` is absolute: it skips nested ads."""

    name: str
    absolute: bool = False


class Select(NamedTuple):
    base: "Node"
    name: str


class Subscript(NamedTuple):
    base: "Node"
    key: "Node"


class Parentheses(NamedTuple):
    inner: "Node"


class Unary(NamedTuple):
    operator: str
    operand: "Node"


class Chain(NamedTuple):
    """Operands joined by binary operators of one precedence, applied from the left."""

    operands: tuple["Node", ...]
    operators: tuple[str, ...]


class Conditional(NamedTuple):
    """`a ? b : c ? d : otherwise`."""

    arms: tuple[tuple["Node", "Node"], ...]
    otherwise: "Node"


class Call(NamedTuple):
    name: str
    arguments: tuple["Node", ...]


class List(NamedTuple):
    items: tuple["Node", ...]


class Record(NamedTuple):
    attributes: tuple[tuple[str, "Node"], ...]


Node: TypeAlias = (
    Literal
    | Name
    | Select
    | Subscript
    | Parentheses
    | Unary
    | Chain
    | Conditional
    | Call
    | List
    | Record
)

# The names that mean an ad and not an attribute, with the side of a match that each reads.
SCOPES = {"my": "my", "self": "my", "target": "target", "other": "target"}


def children(node: Node) -> Sequence[Node]:
    match node:
        case Literal() | Name():
            return ()
        case Chain(nodes, _) | Call(_, nodes) | List(nodes):
            return nodes
        case Select(child, _) | Parentheses(child) | Unary(_, child):
            return (child,)
        case Subscript(base, key):
            return (base, key)
        case Conditional(arms, otherwise):
            return [*(part for arm in arms for part in arm), otherwise]
        case Record(attributes):
            return [value for _, value in attributes]


def levels(tree: Node) -> Iterator[list[Node]]:
    """The nodes at each depth, from the root down."""
    level = [tree]
    while level:
        yield level
        level = [child for node in level for child in children(node)]


def unwrapped(node: Node) -> Node:
    while isinstance(node, Parentheses):
        node = node.inner
    return node


def reference(node: Node) -> tuple[str, str] | None:
    """The scope ("my", "target" or "") and the name, if the node is `X`, `MY.X` or `TARGET.X`."""
    match node:
        case Name(name, absolute) if name.lower() not in SCOPES:
            return "my" if absolute else "", name
        case Select(Name(scope, False), name) if scope.lower() in SCOPES:
            return None if name.lower() in SCOPES else (SCOPES[scope.lower()], name)
    return None
