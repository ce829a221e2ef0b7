"""The public names. The tests that take `library` also pass with HTCondor's classad2."""

import copy
import io
import os
import pickle
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from kuntur import classad


@pytest.fixture(params=["kuntur", pytest.param("htcondor", marks=pytest.mark.real)])
def library(request):
    if request.param == "kuntur":
        return classad
    from benchmarks.classad_agreement import htcondor_library

    return htcondor_library()


def test_an_ad_is_a_mapping_of_values_and_expressions(library):
    moment = datetime(2030, 1, 2, tzinfo=UTC)
    ad = library.ClassAd({"Num": 1, "List": (1, None), "Ad": {"x": 0.5}, "When": moment})
    ad["Sum"] = library.ExprTree("num + 1")
    assert list(ad) == ["Ad", "Num", "Sum", "List", "When"]
    assert ad["LIST"] == [1, library.Value.Undefined]
    assert (ad["ad"]["x"], ad["When"]) == (0.5, moment)
    assert (ad["Sum"], ad.eval("Sum")) == (library.ExprTree("num+1"), 2)
    assert ad.lookup("Num") == library.ExprTree("1")
    assert pickle.loads(pickle.dumps(ad)) == ad
    other = copy.copy(ad)
    del other["num"]
    assert (len(ad), len(other), other.get("Num")) == (5, 4, None)
    with pytest.raises(KeyError):
        other.eval("Num")
    with pytest.raises(TypeError):
        ad[1] = 2


def test_printing(library):
    ad = library.ClassAd('[ Zed = {1}; b = "é"; E = a =?= 0.5 ]')
    assert repr(ad) == r'[ b = "\303\251"; E = a is 5.000000000000000E-01; Zed = { 1 } ]'
    assert ad.printOld() == 'b = "é"\nE = a =?= 0.5\nZed = { 1 }\n'
    assert library.ClassAd({"a": [1]}).printJson() == '{\n  "a": [\n    1\n  ]\n}'
    assert str(library.ClassAd("[a=1;b=2]")) == "\n    [\n        a = 1; \n        b = 2\n    ]"


def test_matching(library):
    job = library.ClassAd("[ Requirements = TARGET.Cpus > 1 ]")
    slot = library.ClassAd("[ Requirements = false; Cpus = 2 ]")
    assert slot.matches(job)
    assert not job.matches(slot)
    assert not job.symmetricMatch(slot)
    assert library.ExprTree("Cpus / 0").eval(job, slot) is library.Value.Error
    assert repr(library.ExprTree("Cpus * 2").simplify(job, slot)) == "4"


@pytest.mark.parametrize(
    ("text", "flat"),
    [
        ("One + 1", "2"),
        ("X * 1024 * 1024", "1048576 * X"),
        ("MY.One + TARGET.Q", "1 + TARGET.Q"),
        ("One == 1 && (X > (One + 1))", "(X > 2)"),
        ("X && One > 2", "False"),
        ("One ? X : Y", "X"),
        ("X ? One : -One", "X ? 1 : -1"),
        ("strcat(Open, { One, X })", "strcat(Open,{ 1,X })"),
    ],
)
def test_flatten(library, text, flat):
    ad = library.ClassAd("[ One = 1; Open = X + 1 ]")
    assert repr(ad.flatten(library.ExprTree(text))) == flat


def test_references(library):
    ad, expr = library.ClassAd("[ A = B + X; B = 1 ]"), library.ExprTree("A + TARGET.Y")
    assert ad.internalRefs(expr) == ["A", "B"]
    assert ad.externalRefs(expr) == ["TARGET.Y", "X"]


def test_quoting(library):
    assert library.quote('a"\\\n') == r'"a\"\\\n"'
    assert library.unquote(library.quote("é\t")) == "é\t"
    with pytest.raises(ValueError, match="string"):
        library.unquote("1")


def test_parsing(library):
    assert [ad["a"] for ad in library.parseAds("a = 1\n\na = 2\n")] == [1, 2]
    assert dict(library.parseOne("[a = 1; b = 1] [a = 2]")) == {"a": 2, "b": 1}
    assert library.parseNext("a = 1\n\na = 2\n", library.ParserType.Old)["a"] == 1
    assert library.parseNext("") is None
    with pytest.raises(library.ClassAdException):
        library.ExprTree("1 +")


@pytest.mark.parametrize(
    ("form", "whole"),
    [
        ('N = {}\nS = "{}"\n\n', "{}"),
        ('[ N = {}; S = "{}" ]', "{}"),
        ('[ N = {}; S = "{}" ],', "{{{}}}"),
        ('{{"N": {}, "S": "{}"}},', "[{}]"),
    ],
)
@pytest.mark.parametrize("mode", ["r", "rb"])
def test_parse_next_walks_through_a_file(tmp_path, form, whole, mode):
    path = tmp_path / "ads"
    path.write_text(whole.format("".join(form.format(n, "é" * 9000 * n) for n in range(4))))
    with path.open(mode) as file:
        ads = list(iter(lambda: classad.parseNext(file), None))
    assert [(ad["N"], len(ad["S"])) for ad in ads] == [(n, 9000 * n) for n in range(4)]


def test_parse_next_walks_through_a_pipe():
    reader, writer = os.pipe()
    os.write(writer, b"[ N = 1 ] [ N = 2 ]")
    os.close(writer)
    with open(reader) as pipe:
        assert [ad["N"] for ad in iter(lambda: classad.parseNext(pipe), None)] == [1, 2]


def test_what_cannot_be_kept_is_refused():
    with pytest.raises(classad.ClassAdException, match="64 bits"):
        classad.ClassAd({"a": 2**64})
    with pytest.raises(TypeError, match="object"):
        classad.ClassAd({"a": object()})
    with pytest.raises(classad.ClassAdException, match="XML"):
        classad.parseAds(io.StringIO("<c/>"), classad.ParserType.XML)


def test_the_manual_lists_every_public_name_and_function():
    from kuntur.classad._functions.registry import BUILTINS

    words = set(re.findall(r"\w+", (Path(__file__).parents[2] / "docs/classads.md").read_text()))
    assert all(getattr(classad, name) and name in words for name in classad.__all__)
    assert BUILTINS.keys() <= {word.lower() for word in words}
