"""Reading and writing BOINC's XML, which is not always well formed and is never trusted."""

import re
from collections.abc import Iterable
from math import isfinite
from typing import TypeAlias
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser, indent, tostring

from kuntur._errors import KunturError

MAX_BYTES = 16 << 20
_MAX_DEPTH = 32
_MAX_ELEMENTS = 500_000
_MAX_SIGNS = 500_000
_FEED_CHARACTERS = 1 << 19
_ILLEGAL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# BOINC leaves the & of a URL as it is. The first branch steps over literal text.
_BARE_AMPERSAND = re.compile(
    r"(<!\[CDATA\[.*?(?:\]\]>|\Z))|&(?!(?:amp|lt|gt|quot|apos|#[0-9]{1,7}|#x[0-9a-fA-F]{1,6});)",
    re.DOTALL,
)

# True is an empty element, which is how BOINC writes a flag. False and None leave it out.
Content: TypeAlias = str | float | bool | Iterable[Element] | None


class Malformed(KunturError):
    """The cause completes "it ...", as in "it is not XML"."""


class _BoundedBuilder(TreeBuilder):
    depth = count = 0

    def start(self, tag: str, attributes: dict[str, str], /) -> Element:
        self.depth, self.count = self.depth + 1, self.count + 1
        if self.depth > _MAX_DEPTH or self.count > _MAX_ELEMENTS:
            raise Malformed(f"has over {_MAX_DEPTH} levels or {_MAX_ELEMENTS:,} elements")
        return super().start(tag, attributes)

    def end(self, tag: str, /) -> Element:
        self.depth -= 1
        return super().end(tag)

    def doctype(self, *_declaration: object) -> None:
        raise Malformed("has a DOCTYPE")


def parse(source: bytes | str, root: str, *, with_comments: bool = False) -> Element:
    if len(source) > MAX_BYTES:
        raise Malformed(f"is over {MAX_BYTES >> 20} MB")
    source = source if isinstance(source, str) else source.decode(errors="replace")
    if source.count("&") + source.count("=") > _MAX_SIGNS:  # each costs far more than its byte
        raise Malformed(f"has over {_MAX_SIGNS:,} entities or attributes")
    source = _BARE_AMPERSAND.sub(lambda found: found[1] or "&amp;", _legal(source).strip())
    parser = XMLParser(target=_BoundedBuilder(insert_comments=with_comments))
    try:
        # Expat reads all that it was fed, even after the builder has raised.
        for start in range(0, len(source), _FEED_CHARACTERS):
            parser.feed(source[start : start + _FEED_CHARACTERS])
        tree: Element = parser.close()
    except ParseError as error:
        raise Malformed(f"is not XML ({error})") from None
    if tree.tag != root:
        raise Malformed(f"has no <{root}> at its top")
    return tree


def text(parent: Element, path: str) -> str:
    return parent.findtext(path, "").strip()


def number(parent: Element, path: str, default: float | None = None) -> float:
    if not (written := text(parent, path)) and default is not None:
        return default
    try:
        if isfinite(value := float(written)):
            return value
    except ValueError:
        pass
    raise Malformed(f"has no number in <{path}>")


def flag(parent: Element, path: str) -> bool:
    return parent.find(path) is not None and text(parent, path) != "0"


def element(tag: str, /, *children: Element, **fields: Content) -> Element:
    """`element("app", name="ising")` is <app><name>ising</name></app>."""
    made = Element(tag)
    for name, content in fields.items():
        if content is None or content is False:
            continue
        made.append(field := Element(name))
        if isinstance(content, str | int | float):
            field.text = None if content is True else _legal(str(content))
        else:
            field.extend(content)
    made.extend(children)
    return made


def serialize(tree: Element) -> bytes:
    """Some of BOINC's parsers read a line at a time, and others want no space in <flag/>."""
    indent(tree)
    return (tostring(tree, "unicode").replace(" />", "/>") + "\n").encode()


def _legal(source: str) -> str:
    return _ILLEGAL.sub("\ufffd", source)
