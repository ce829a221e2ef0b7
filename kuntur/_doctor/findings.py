"""What a check says. Whatever is not well comes with its fix."""

from typing import Literal, NamedTuple

from kuntur._errors import KunturError


class Finding(NamedTuple):
    level: Literal["ok", "advice", "problem"]
    text: str
    fix: str = ""


def ok(text: str) -> Finding:
    return Finding("ok", text)


def advice(text: str, fix: str) -> Finding:
    return Finding("advice", text, fix)


def problem(text: str, fix: str) -> Finding:
    return Finding("problem", text, fix)


def described(error: KunturError, otherwise: str) -> tuple[str, str]:
    """The text and the fix, which is `otherwise` for an error that has no remedy."""
    return str(KunturError(error.cause, place=error.place)), error.remedy or otherwise
