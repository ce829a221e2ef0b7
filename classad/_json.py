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
from kuntur.classad._values import UNDEFINED, literal, record_text

_STRING = re.compile(r'"(?>(?:[^"\\]++|\\.)*)"?', re.DOTALL)
_OPENING, _CLOSING = r'"\/Expr(', r')\/"'
_SURROGATE = re.compile("[\ud800-\udfff]")
# Only its escaped slashes tell an expression from a string, and decoding loses them. So before
# decoding they become this, which is as long, and which no string that stands for bytes holds.
_MARK = "\ud800\ud800"


def read_json(text: str) -> Iterator[Found]:
    """Objects one after another, or in an array."""
    marked = _STRING.sub(_mark_expression, text)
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


def _mark_expression(match: re.Match[str]) -> str:
    string = match[0]
    is_expression = string.startswith(_OPENING) and string.endswith(_CLOSING)
    return '"' + _MARK + string[3:] if is_expression else string


def _ad(attributes: object) -> Ad:
    if not isinstance(attributes, dict) or "" in attributes:
        raise ClassAdException("an ad in JSON must be an object, with names that are not empty")
    ad = Ad()
    for name, value in attributes.items():
        try:
            ad.set_text(name, expression(_expression_text(value)).text)
        except ClassAdException as error:
            raise ClassAdException(
                f"in {name[:40]!r}: {error.cause}", remedy=error.remedy
            ) from None
    return ad


def _expression_text(value: Any) -> str:
    if isinstance(value, str) and value.startswith(_MARK):
        return expression(value.removeprefix(_MARK + "Expr(").removesuffix(")/")).text
    if isinstance(value, list):
        return "{" + ",".join(map(_expression_text, value)) + "}"
    if isinstance(value, dict):
        return record_text({name: _expression_text(item) for name, item in value.items()})
    return literal(value)


def _string(text: str) -> str:
    if text.isascii():
        return json.dumps(text)
    return _SURROGATE.sub(lambda m: f"\\u{ord(m[0]):04x}", json.dumps(text, ensure_ascii=False))


def json_text(node: tree.Node, margin: str = "\n") -> str:
    inner = margin + "  "
    match node:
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
    return _OPENING + _string(unparse(node, NEW))[1:-1] + _CLOSING
