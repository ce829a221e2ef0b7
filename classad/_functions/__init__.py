"""The built-in functions. Importing a module registers the functions in it."""

from kuntur.classad._functions import (  # noqa: F401
    arguments,
    clock,
    conversions,
    lists,
    numbers,
    patterns,
    reflection,
    string_lists,
    strings,
)
from kuntur.classad._functions.registry import compile_call

__all__ = ["compile_call"]
