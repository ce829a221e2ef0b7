"""Names the usual causes of a syntax error."""

from typing import TYPE_CHECKING

from kuntur.classad._errors import ClassAdException, error_at

if TYPE_CHECKING:
    from kuntur.classad._parser import Parser

_TYPOGRAPHIC_QUOTES = "\u2018\u2019\u201a\u201c\u201d\u201e\u00ab\u00bb"
_OTHER_LANGUAGES = {
    "and": "&&",
    "or": "||",
    "===": "=?=",
    "!==": "=!=",
    "<>": "!=",
    "=>": ">=",
    "=<": "<=",
    "\u2260": "!=",
    "\u2264": "<=",
    "\u2265": ">=",
    "\u2013": "-",
    "\u2212": "-",
}
_UNITS = {prefix + suffix for prefix in "kmgt" for suffix in ("", "b", "ib")}


def explain(parser: "Parser", wanted: str, open_bracket: int | None) -> ClassAdException:
    """The error for the token in the parser's hand, which is not the `wanted` one."""
    text, token, previous = parser.text, parser.token, parser.previous

    def error(cause: str, remedy: str = "", at: int = parser.start) -> ClassAdException:
        return error_at(text, at, cause, remedy)

    if parser.kind == "end":
        if open_bracket is not None:
            return error(f"this {text[open_bracket]!r} is never closed", "close it", open_bracket)
        if not previous:
            return error("the expression is empty")
        return error(f"the expression ends where {wanted} should follow {previous[:40]!r}")
    if token in _TYPOGRAPHIC_QUOTES:
        return error(f"{token} is a typographic quote", 'retype it as a plain "')
    if token in ('"', "'"):
        return error("this string is never closed", f"end it with {token}")
    if token == "/*":
        return error("this comment is never closed", "end it with */")
    spellings = (previous + token, text[parser.start : parser.start + 2], token.lower())
    for spelling in spellings:
        if spelling in _OTHER_LANGUAGES:
            return error(f"{spelling!r} is not an operator", f"write {_OTHER_LANGUAGES[spelling]}")
    if previous.lower() == "not":
        return error("'not' is not an operator", "write !( ... )")
    if token == "=" and wanted != "';' or ']'":
        return error("'=' assigns, but an expression needs a comparison", "write == to compare")
    if previous[:1].isdigit() and token.lower() in _UNITS:
        return error(
            f"a number in an expression cannot have a unit ({previous[:40]}{token})",
            "write the number alone: Memory is in MiB, and Disk in KiB",
        )
    if token in (")", "]", "}") and open_bracket is None:
        return error(f"this {token!r} closes nothing", "remove it")
    return error(f"expected {wanted}, but found {token[:40]!r}")
