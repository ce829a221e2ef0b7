"""Ads as XML, as `condor_q -xml` prints them."""

from collections.abc import Iterable
from html import escape

from kuntur.classad import _tree as tree
from kuntur.classad._printer import NEW, unparse
from kuntur.classad._strings import quote
from kuntur.classad._times import AbsTime
from kuntur.classad._values import ERROR, UNDEFINED

_HEADER = '<?xml version="1.0"?>\n<!DOCTYPE classads SYSTEM "classads.dtd">\n<classads>\n'


def xml_document(ads: Iterable[tree.Record]) -> str:
    return _HEADER + "".join(_element(ad, "") + "\n\n" for ad in ads) + "</classads>\n"


def _tagged(tag: str, text: str) -> str:
    return f"<{tag}>{escape(text, quote=False)}</{tag}>"


def _escaped(text: str) -> str:
    """With the language's backslash escapes, as XML cannot hold every character."""
    return quote(text)[1:-1].replace('\\"', '"')


def _element(node: tree.Node, margin: str) -> str:
    match node:
        case tree.Literal(str(value)):
            return _tagged("s", _escaped(value))
        case tree.Literal(bool(value)):
            return '<b v="t"/>' if value else '<b v="f"/>'
        case tree.Literal(int(value)):
            return _tagged("i", str(value))
        case tree.Literal(float(value)):
            return _tagged("r", NEW.real(value).removeprefix('real("').removesuffix('")'))
        case tree.Literal(AbsTime() as value):
            return _tagged("at", str(value))
        case tree.Literal(value) if value is UNDEFINED or value is ERROR:
            return "<un/>" if value is UNDEFINED else "<er/>"
        case tree.List(items):
            return "<l>" + "".join([_element(item, margin) for item in items]) + "</l>"
        case tree.Record(attributes):
            inner = margin + "    "
            lines = [
                f'{inner}<a n="{escape(_escaped(name))}">{_element(value, inner)}</a>\n'
                for name, value in attributes
            ]
            return "<c>\n" + "".join(lines) + margin + "</c>"
    return _tagged("e", unparse(node, NEW))
