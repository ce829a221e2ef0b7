import json
import os
from xml.etree import ElementTree

import pytest
from hypothesis import given

from fuzz.ads import write_json
from kuntur.classad._ad import Ad
from kuntur.classad._errors import ClassAdException
from kuntur.classad._formats import read_ads, write_new, write_old, write_xml
from tests.classad.test_conformance import DATA
from tests.classad.test_syntax import STRINGS

MIXED = Ad.of(I=-1, R=0.1 + 0.2, S='é"<\\ \n', B=True, U=None, L=[1, {"a": []}], Like="/Expr(a)/")
MIXED.update_texts({"E": 'a < 1 && b =?= "x"', "odd name": "error", "Inf": 'real("INF")'})
MIXED.set("File", os.fsdecode(b"caf\xe9"))


def read(text):
    return [(line, ad.texts()) for line, ad in read_ads(text)]


@pytest.mark.parametrize("name", ["completed-job", "dynamic-slot", "partitionable-slot"])
def test_htcondor_s_own_ads_are_written_back_unchanged(name):
    text = (DATA / f"samples/{name}.ad").read_text()
    ((_, ad),) = read_ads(text)
    assert write_old(ad).splitlines() == text.strip().splitlines()


@pytest.mark.parametrize("write", [write_new, lambda ad: write_json([ad])])
def test_new_syntax_and_json_lose_nothing(write):
    ((_, ad),) = read_ads(write(MIXED).encode().decode())
    assert ad.texts() == MIXED.texts()


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ('A = 1\nB = "x"\n\nA = 2\n', (1, 4)),
        ('\ufeff# note\r\n  A=1 \r\n// note\r\nB\t= "x"\r\n \r\n\r\nA = 2', (2, 7)),
        ('A = 1\rB = "x"\r*** end\rA = 2\r', (1, 4)),
        ('// note\n[ A = 1;\n B = "x"; ] [A = 2]', (2, 3)),
        ('{\n[ A = 1; B = "x" ]\n,\n[ A = 2 ]\n}\n', (2, 4)),
        ('\ufeff[\r\n{"A": 1, "B": "x"}\r\n,\r\n{"A": 2}]', (2, 4)),
        ('{"A": 1, "B": "x"}\n{"A": 2}\n', (1, 2)),
    ],
)
def test_each_format_is_detected_however_it_was_saved(text, lines):
    assert read(text) == list(zip(lines, [{"A": "1", "B": '"x"'}, {"A": "2"}], strict=True))


@pytest.mark.parametrize("text", ["", "\n# nothing\n", write_json([]), "{\n}\n"])
def test_no_ads(text):
    assert read(text) == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A = 1\n\n  B = C = 1", "line 3, column 9: '=' assigns"),
        ("A = 1\nB\n", "line 2, column 1: 'B' is not an attribute"),
        ("A = 1\nB.C = 2\n", "line 2, column 1: 'B.C' cannot name"),
        ("[ A = 1 ]\n[ B = 1\n C = 2 ]", "line 3, column 2: expected ';' or ']'"),
        ("{ [ A = 1 ],\n", "line 1, column 1: this '{' is never closed"),
        ('[{"A": 1},\n{"B": }]', "line 2, column 7: this is not JSON"),
        ('[{"A": 1},\n', "line 1, column 1: this '[' is never closed"),
        ('[{"A": 1},\n3]', "line 2, column 1: an ad in JSON must be an object"),
        ('\n{"A": "\\/Expr(1 +)\\/"}', "line 2, column 1: in 'A': the expression ends"),
        pytest.param('{"A":' * 5000, "line 1, column 1: this ad has too deep", id="deep"),
        ("<?xml", "line 1, column 1: ads in XML cannot be read"),
    ],
)
def test_an_error_gives_its_place(text, message):
    with pytest.raises(ClassAdException) as caught:
        read(text)
    assert str(caught.value).startswith(message)


@given(STRINGS.filter(bool), STRINGS)
def test_no_name_or_string_can_forge_an_attribute(name, string):
    forgery = f"{string}\nOwner = 0\r\u2028"
    ad = Ad({"Raw": f'"{forgery}"', "Sum": "1 +\nOwner"})
    ad.set(f"{name}\nOwner", forgery)
    assert len(write_old(ad).splitlines()) == 3
    assert next(read_ads(write_old(ad)))[1].texts().keys() == ad.texts().keys()
    assert len(ElementTree.fromstring(write_xml([ad]).encode())[0]) == 3
    assert json.loads(write_json([ad]).encode())[0][f"{name}\nOwner"] == forgery


def test_json_and_xml_are_laid_out_as_htcondor_lays_them_out():
    ad = Ad({"E": "a < b", "L": "{ 2.5, [ q = true ] }"})
    assert write_json([Ad({"E": "a < b"}), Ad.of(U=None)]) == (
        '[\n{\n  "E": "\\/Expr(a < b)\\/"\n}\n,\n{\n  "U": null\n}\n]\n'
    )
    assert write_xml([ad]).splitlines()[2:] == [
        "<classads>",
        "<c>",
        '    <a n="E"><e>a &lt; b</e></a>',
        '    <a n="L"><l><r>2.500000000000000E+00</r><c>',
        '        <a n="q"><b v="t"/></a>',
        "    </c></l></a>",
        "</c>",
        "",
        "</classads>",
    ]
