"""Whole ads, written one at a time so that a long listing takes no more memory than a short one."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from kuntur.classad._ad import Ad
from kuntur.classad._expr import stored_expression
from kuntur.classad._formats import write_new, write_old, write_xml
from kuntur.classad._json import json_text

Attribute = tuple[str, str]

# Most of an ad's attributes are the same as in the ad before it.
_remembered = lru_cache(maxsize=1024)


def write_ads(ads: Iterable[Ad], form: str, names: Sequence[str], empty_json: str) -> Iterator[str]:
    """Only the named attributes, if any are named."""
    wanted = {name.lower() for name in names}
    each = (_attributes(ad, wanted) for ad in ads)
    match form:
        case "long":
            return ("".join(map(_long_line, ad)) + "\n" for ad in each)
        case "jsonl":
            return ("{" + ", ".join([_member(pair, "") for pair in ad]) + "}\n" for ad in each)
        case "json":
            return _enclosed(map(_json_object, each), "[\n", ",\n", "]\n", empty_json)
        case "new":
            return _enclosed((write_new(Ad(ad)) + "\n" for ad in each), "{\n", ",\n", "}\n", "")
    empty = write_xml([])
    split = empty.rindex("</")
    head, tail = empty[:split], empty[split:]
    elements = (write_xml([Ad(ad)]).removeprefix(head).removesuffix(tail) for ad in each)
    return _enclosed(elements, head, "", tail, empty)


def _attributes(ad: Ad, wanted: set[str]) -> list[Attribute]:
    """In alphabetical order, and without those that a projection brought along."""
    texts = ad.texts()
    kept = [name for name in texts if name.lower() in wanted] if wanted else texts
    return [(name, texts[name]) for name in sorted(kept, key=str.lower)]


@_remembered
def _long_line(attribute: Attribute) -> str:
    return write_old(Ad([attribute]))


@_remembered
def _member(attribute: Attribute, margin: str) -> str:
    name, text = attribute
    return f"{margin}{json.dumps(name)}: {json_text(stored_expression(text).node, margin)}"


def _json_object(ad: list[Attribute]) -> str:
    return "{" + ",".join([_member(attribute, "\n  ") for attribute in ad]) + "\n}\n"


def _enclosed(
    items: Iterable[str], opening: str, between: str, closing: str, empty: str
) -> Iterator[str]:
    before, last = opening, empty
    for item in items:
        yield before + item
        before, last = between, closing
    yield last
