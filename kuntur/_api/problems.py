"""How the API refuses and warns."""

import warnings
from collections.abc import Iterable

from kuntur._errors import KunturError

HTCondorException = KunturError

ONE_POOL = "leave it out, and choose a pool on this machine with `kuntur env`"


def unsupported(what: str, remedy: str = "leave it out") -> KunturError:
    return KunturError(f"{what} is not supported", remedy=remedy)


def wrong_type(name: str, expected: str, value: object) -> TypeError:
    return TypeError(f"{name} must be {expected}, not {type(value).__name__}")


def warn(problems: Iterable[KunturError]) -> None:
    """Call this from a public method, so that the line which called that is blamed."""
    for problem in problems:
        warnings.warn(str(problem), stacklevel=3)
