import pytest

from kuntur._boinc.markup import MAX_BYTES, Malformed, element, flag, number, parse, serialize, text


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (b"<r><a> x </a></r>", "x"),
        (b"<r></r>", ""),
        (b"\xef\xbb\xbf<r>\r\n<a>x\r\ny</a>\r\n</r>\r\n", "x\ny"),
        (b'\n<?xml version="1.0" encoding="ISO-8859-1" ?>\n<r><a>\xc3\xb1</a></r>', "\xf1"),
        (b"<r><a>/?b=1&c=2&amp;d=&#51;&nbsp;</a></r>", "/?b=1&c=2&d=3&nbsp;"),
        (b"<r><a><![CDATA[<b> & &amp;]]></a></r>", "<b> & &amp;"),
        (b"<r><a>\x1b[0m\xff</a></r>", "\ufffd[0m\ufffd"),
        (b"<r><a>1<!-- & -->2</a></r>", "12"),
    ],
)
def test_text_is_read_as_boinc_and_people_write_it(source, expected):
    assert text(parse(source, "r"), "a") == expected


def test_a_long_document_arrives_whole():
    long = "\xf1" * 2_000_000
    assert text(parse(f"<r><a>{long}</a></r>".encode(), "r"), "a") == long


_REFUSED = {
    "empty": (lambda: "", "is not XML"),
    "cut short": (lambda: "<r><a>", "is not XML"),
    "two roots": (lambda: "<r/><r/>", "is not XML"),
    "another root": (lambda: "<html/>", "has no <r> at its top"),
    "doctype": (lambda: '<!DOCTYPE r [<!ENTITY e "x">]><r>&e;</r>', "has a DOCTYPE"),
    "large": (lambda: f"<r>{' ' * MAX_BYTES}</r>", "is over 16 MB"),
    "deep": (lambda: "<r>" * 33 + "</r>" * 33, "over 32 levels"),
    "wide": (lambda: f"<r>{'<a/>' * 500_000}</r>", "500,000 elements"),
    "ampersands": (lambda: f"<r>{'&' * 500_001}</r>", "500,000 entities"),
}


@pytest.mark.parametrize(("source", "cause"), _REFUSED.values(), ids=_REFUSED)
def test_what_is_broken_or_past_a_limit_is_refused(source, cause):
    with pytest.raises(Malformed, match=cause):
        parse(source(), "r")


def test_the_deepest_allowed_is_read():
    assert len(list(parse("<r>" * 32 + "</r>" * 32, "r").iter())) == 32


def test_a_default_stands_only_for_a_number_that_is_absent():
    tree = parse("<r><a> 1.5e3 </a><b>0</b><c/></r>", "r")
    assert [number(tree, name, 7) for name in "abcd"] == [1500, 0, 7, 7]
    with pytest.raises(Malformed, match="no number in <d>"):
        number(tree, "d")


@pytest.mark.parametrize("written", ["soon", "nan", "inf", "1e999"])
def test_a_number_must_be_finite(written):
    with pytest.raises(Malformed, match="no number in <a>"):
        number(parse(f"<r><a>{written}</a></r>", "r"), "a", 0)


def test_a_flag_is_set_unless_it_is_absent_or_zero():
    tree = parse("<r><a/><b>1</b><c> 0 </c></r>", "r")
    assert [flag(tree, name) for name in "abcd"] == [True, True, False, False]


def test_each_element_is_written_on_its_own_line():
    tree = element("r", element("last"), a=0, b=True, c=False, d=None, e=[element("f")])
    lines = [line.strip() for line in serialize(tree).decode().splitlines()]
    assert lines == ["<r>", "<a>0</a>", "<b/>", "<e>", "<f/>", "</e>", "<last/>", "</r>"]


def test_text_stays_text():
    tree = parse(serialize(element("r", a="</a><b /> &amp; ]]>\x03")), "r")
    assert [(child.tag, child.text) for child in tree] == [("a", "</a><b /> &amp; ]]>\ufffd")]
