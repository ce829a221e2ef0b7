"""How a Python function becomes a built-in one."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from kuntur.classad._expr import Expr
from kuntur.classad._limits import CHARACTERS_PER_STEP, MAX_STRING, MAX_TOKENS, LimitExceeded
from kuntur.classad._state import Code, State
from kuntur.classad._tree import Node
from kuntur.classad._values import ERROR, UNDEFINED, Special, Value

F = TypeVar("F", bound=Callable[..., Value])

_TAKES_ANY_NUMBER = 0x04  # inspect.CO_VARARGS, without the cost of importing inspect
_STEPS_PER_CALL = 4


class BadArgument(Exception):
    """Makes the call in progress give `error`."""


class _Builtin(NamedTuple):
    function: Callable[..., Value]
    argument_counts: range
    takes_state: bool
    unevaluated: bool


BUILTINS: dict[str, _Builtin] = {}


def builtin(*names: str, unevaluated: bool = False) -> Callable[[F], F]:
    """Register a function of values, or of `Expr`s if `unevaluated`.

    Its signature says how many arguments it takes, and a first parameter named `state` receives
    the evaluation's. A call with another number, or that overflows, gives `error`.
    """

    def register(function: F) -> F:
        code = function.__code__
        takes_state = code.co_varnames[:1] == ("state",)
        most = code.co_argcount - takes_state
        fewest = most - len(function.__defaults__ or ())
        if code.co_flags & _TAKES_ANY_NUMBER:
            most = MAX_TOKENS
        for name in names:
            counts = range(fewest, most + 1)
            BUILTINS[name.lower()] = _Builtin(function, counts, takes_state, unevaluated)
        return function

    return register


def compile_call(name: str, arguments: Sequence[Node], compiler: Callable[[Node], Code]) -> Code:
    known = BUILTINS.get(name.lower())
    if known is None or len(arguments) not in known.argument_counts:
        return lambda state: ERROR
    function, _, takes_state, unevaluated = known
    codes = list(map(_unevaluated if unevaluated else compiler, arguments))

    def run(state: State) -> Value:
        values = [code(state) for code in codes]
        try:
            return _paid_for(state, function(state, *values) if takes_state else function(*values))
        except (BadArgument, OverflowError):
            return ERROR

    return run


def _unevaluated(node: Node) -> Code:
    expr = Expr(node)
    return lambda state: expr


def _paid_for(state: State, result: Value) -> Value:
    """Every value is paid for when it is made, which covers one pass over it by its consumer."""
    steps = _STEPS_PER_CALL
    if type(result) is str:
        check_length(len(result))
        steps += len(result) // CHARACTERS_PER_STEP
    elif type(result) is list:
        steps += len(result)
    state.spend(steps)
    return result


def check_length(characters: int) -> None:
    if characters > MAX_STRING:
        raise LimitExceeded


def special_among(*values: Value) -> Special | None:
    """ERROR if any value is, or else UNDEFINED if any is."""
    specials = [value for value in values if type(value) is Special]
    return None if not specials else ERROR if ERROR in specials else UNDEFINED


def any_undefined(*values: Value) -> bool:
    return any(value is UNDEFINED for value in values)


def all_strings(*values: Value) -> bool:
    return all(type(value) is str for value in values)
