"""The built-in functions. Importing a module registers the functions in it."""

from kuntur.classad._functions import conversions
from kuntur.classad._functions.registry import compile_call

__all__ = ["compile_call", "conversions"]
