"""ClassAd expressions and ad files: they parse or are refused, and read back as they print."""

from contextlib import suppress

from fuzz.samples import DATA, cases
from kuntur._cli.listing.whole import write_ads
from kuntur.classad._ad import Ad
from kuntur.classad._errors import ClassAdException
from kuntur.classad._expr import Expr, expression, old_expression
from kuntur.classad._formats import as_record, read_ads, write_new, write_old, write_xml
from kuntur.classad._printer import NEW, unparse
from kuntur.classad._values import literal

_SIDES, *_CASES = cases("classad")
((_, _MY),), ((_, _TARGET),) = read_ads(_SIDES["my"]), read_ads(_SIDES["target"])


def write_json(ads):
    """As the listings write it."""
    return "".join(write_ads(ads, "json", (), empty_json="[\n]\n"))


def seeds() -> list[bytes]:
    texts = [case["expr"] for case in _CASES]
    texts += [path.read_text() for path in sorted(DATA.glob("samples/*.ad"))]
    small = [Ad({"A": text, "B": "{ A, [ c = 1.5 ] }"}) for text in texts[: len(_CASES) : 10]]
    for ad in (_MY, _TARGET, *small):
        texts += write_old(ad), write_new(ad), write_json([ad])
    return [text.encode("utf-8", "surrogateescape") for text in texts]


def check(data: bytes) -> None:
    text = data.decode("utf-8", "surrogateescape")
    expressions, ads = [], []
    for parse in (expression, old_expression):
        with suppress(ClassAdException):
            expressions.append(parse(text))
    with suppress(ClassAdException):
        ads = [ad for _, ad in read_ads(text)]
    for each in dict.fromkeys(expressions):
        _check_expression(each)
    for ad in ads:
        _check_ad(ad)


def _check_expression(parsed: Expr) -> None:
    assert expression(parsed.text) == parsed
    exported = unparse(parsed.node, NEW)
    assert unparse(expression(exported).node, NEW) == exported
    literal(parsed.evaluate(_MY, _TARGET))


def _check_ad(ad: Ad) -> None:
    for name in ad.texts():
        ad.evaluate(name, _TARGET)
    write_old(ad)
    write_xml([ad])
    # The old format cannot hold every string, and XML is never read.
    for text in (write_new(ad), write_json([ad])) if ad.texts() else ():
        ((_, again),) = read_ads(text)
        assert unparse(as_record(again), NEW) == unparse(as_record(ad), NEW)
