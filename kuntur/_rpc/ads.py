"""Ads to and from the wire."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from kuntur._errors import KunturError
from kuntur.classad._ad import Ad
from kuntur.classad._errors import ClassAdException
from kuntur.classad._expr import Expr, expression
from kuntur.classad._matching import reach
from kuntur.v1 import common_pb2

MAX_AD_BYTES = 1 << 20
# A page ends after the ad that takes it past this.
PAGE_BYTES = 256 << 10


def to_wire(texts: Mapping[str, str]) -> common_pb2.Ad:
    return common_pb2.Ad(names=texts.keys(), values=texts.values())


def from_wire(wire: common_pb2.Ad) -> dict[str, str]:
    if len(wire.names) != len(wire.values):
        raise KunturError("an ad has more names than values, or fewer")
    return dict(zip(wire.names[:], wire.values[:], strict=True))


def size_of(texts: Mapping[str, str]) -> int:
    return sum(map(len, texts)) + sum(map(len, texts.values()))


def paged(ads: Iterable[Mapping[str, str]]) -> Iterator[list[common_pb2.Ad]]:
    page: list[common_pb2.Ad] = []
    size = 0
    for texts in ads:
        page.append(to_wire(texts))
        size += size_of(texts) + 16
        if size > PAGE_BYTES:
            yield page
            page, size = [], 0
    if page:
        yield page


def project(ad: Ad, names: Sequence[str]) -> dict[str, str]:
    """The named attributes with all that they refer to, so that the reader can evaluate them."""
    if not names:
        return ad.texts()
    wanted = {name.lower(): name for name in names}
    for name in reach(ad, names)[0]:
        wanted.setdefault(name, name)
    return {name: text for name in wanted.values() if (text := ad.text(name)) is not None}


def parse_constraint(text: str) -> Expr:
    try:
        return expression(text or "true")
    except ClassAdException as error:
        raise KunturError(f"in the constraint, {error.cause}", remedy=error.remedy) from None
