r"""Ads as JSON. What JSON has no type for travels in a string: "\/Expr(a + b)\/"."""

import json
import re
from collections.abc import Iterator
from math import isfinite
from typing import Any

from kuntur.classad import _tree as tree
from kuntur.classad._ad import Ad
from kuntur.classad._errors import ClassAdException, error_at
from kuntur.classad._expr import expression
from kuntur.classad._formats import Found, skip_gap
from kuntur.classad._printer import NEW, unparse
from kuntur.classad._strings import from_bytes, to_bytes
from kuntur.classad._values import UNDEFINED, literal, record_text

_OPENING, _CLOSING = "/Expr(", ")/"
_SURROGATE = re.compile("[\ud800-\udfff]")
# Tools that save JSON again drop the slashes' escapes, so an expression is known without them, and
# a string that only looks like one is written with this in place of its first slash.
_PLAIN_SLASH = r"\u002f"
# What carries that through decoding. It is as long, and no string that stands for bytes holds it.
_MARK = "\ud800" * len(_PLAIN_SLASH)


def read_json(text: str) -> Iterator[Found]:
    """Objects one after another, or in an array."""
    marked = text.replace(f'"{_PLAIN_SLASH}Expr(', f'"{_MARK}Expr(')
    decoder = json.JSONDecoder()
    offset = skip_gap(text, 0)
    opened = None
    while offset < len(text):
        if text[offset] in "[]":
            opened, end = offset if text[offset] == "[" else None, offset + 1
        else:
            try:
                attributes, end = decoder.raw_decode(marked, offset)
                ad = _ad(attributes)
            except json.JSONDecodeError as error:
                raise error_at(text, error.pos, f"this is not JSON: {error.msg}") from None
            except (RecursionError, ValueError):
                raise error_at(text, offset, "this ad has too deep or too long a value") from None
            except ClassAdException as error:
                raise error_at(text, offset, error.cause, error.remedy) from None
            yield Found(offset, end, ad)
        offset = skip_gap(text, end)
    if opened is not None:
        raise error_at(text, opened, "this '[' is never closed", "close it")


def _unmarked(text: str) -> str:
    return text if text.isascii() else from_bytes(to_bytes(text.replace(_MARK, "/")))


def _spells_expression(text: str) -> bool:
    return text.startswith(_OPENING) and text.endswith(_CLOSING)


def _ad(attributes: object) -> Ad:
    if not isinstance(attributes, dict) or "" in attributes:
        raise ClassAdException("an ad in JSON must be an object, with names that are not empty")
    ad = Ad()
    for name, value in attributes.items():
        try:
            ad.set_text(_unmarked(name), expression(_expression_text(value)).text)
        except ClassAdException as error:
            raise ClassAdException(
                f"in {name[:40]!r}: {error.cause}", remedy=error.remedy
            ) from None
    return ad


def _expression_text(value: Any) -> str:
    if isinstance(value, str):
        if _spells_expression(value):
            return expression(_unmarked(value)[len(_OPENING) : -len(_CLOSING)]).text
        return literal(_unmarked(value))
    if isinstance(value, list):
        return "{" + ",".join(map(_expression_text, value)) + "}"
    if isinstance(value, dict):
        return record_text({_unmarked(name): _expression_text(value[name]) for name in value})
    return literal(value)


def _string(text: str) -> str:
    if text.isascii():
        return json.dumps(text)
    return _SURROGATE.sub(lambda m: f"\\u{ord(m[0]):04x}", json.dumps(text, ensure_ascii=False))


def json_text(node: tree.Node, margin: str = "\n") -> str:
    inner = margin + "  "
    match node:
        case tree.Literal(str(value)) if _spells_expression(value):
            return f'"{_PLAIN_SLASH}{_string(value)[2:]}'
        case tree.Literal(str(value)):
            return _string(value)
        case tree.Literal(int(value) | float(value)) if isfinite(value):
            return literal(value)
        case tree.Literal(value) if value is UNDEFINED:
            return "null"
        case tree.List(items):
            return "[" + ",".join([inner + json_text(item, inner) for item in items]) + margin + "]"
        case tree.Record(attributes):
            pairs = [
                f"{inner}{_string(name)}: {json_text(value, inner)}" for name, value in attributes
            ]
            return "{" + ",".join(pairs) + margin + "}"
    return rf'"\/Expr({_string(unparse(node, NEW))[1:-1]})\/"'
