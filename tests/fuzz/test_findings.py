"""Inputs that once crashed a parser, stalled it or changed on the way through it."""

import json

import pytest

from fuzz import ads
from fuzz.ads import write_json
from kuntur._config.reader import read_config
from kuntur._errors import KunturError
from kuntur._macros.functions import split_arguments
from kuntur.classad._ad import Ad
from kuntur.classad._expr import expression
from kuntur.classad._formats import read_ads
from kuntur.classad._values import ERROR, literal
from tests.submit.conftest import Folder


@pytest.mark.parametrize(("text", "value"), [("--0", 0), ("---0", 0), ("1 - -0", 1)])
def test_minus_zero_reads_back(text, value):
    ads.check(text.encode())
    assert expression(text).evaluate() == value


def test_json_that_another_tool_saved_keeps_its_expressions():
    texts = {"E": 'a < 1 && b == "/"', "L": "{ x,[ y = z ] }", "S": '"/usr/"'}
    ((_, ad),) = read_ads(json.dumps(json.loads(write_json([Ad(texts)]))))
    assert ad.texts() == texts


@pytest.mark.parametrize("text", ["/Expr(a)/", '"/Expr(a)/', r"\u002fExpr(a)/"])
def test_a_string_or_name_that_looks_like_an_expression_survives_json(text):
    written = write_json([Ad({text: literal(text)})])
    ((_, ad),) = read_ads(written)
    assert (ad.string(text), json.loads(written)) == (text, [{text: text}])


@pytest.mark.parametrize(
    ("body", "value"),
    [
        (r"\x41\u0041\N\8", "x41u0041N8"),
        (r"\477\4x\101\18", "'7\4xA\x018"),
        (r"\\n\\\"\\4", '\\n\\"\\4'),
        (r"é\303\251\é", "ééé"),
        pytest.param(r"\n\"" * 1000, '\n"' * 1000, id="many"),
    ],
)
def test_escapes(body, value):
    assert expression(f'"{body}"').evaluate() == value


def test_a_string_of_very_many_unprintable_characters_reads_back():
    text = "é\n" + "".join(map(chr, range(0xF0000, 0xF1000)))
    assert expression(literal(text)).evaluate() == text


def test_escaping_is_paid_for_before_it_is_done():
    ad = Ad({"X": '{"' + "é" * 520_000 + '"}'})
    assert expression("string(X)").evaluate(ad) is ERROR


# Each long run below took minutes while its pattern or loop was quadratic.
RUN = 200_000


def test_a_run_of_carriage_returns():
    assert [line for line, _ in read_ads("\r" * RUN + "a = 1")] == [RUN + 1]


def test_a_quote_that_is_never_closed_groups_nothing():
    first = '"' + r"\"" * RUN
    assert split_arguments(f"{first}, b") == [first, "b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("include command into" + " " * RUN + "x", "is not an assignment"),
        ("X = $(X)$(X)$(Y)\n" * 21, ":17: the value takes more than 100,000"),
        ("LOCAL_CONFIG_DIR = .\nLOCAL_CONFIG_DIR_EXCLUDE_REGEXP = (?a)(?u)", "not a regular exp"),
    ],
    ids=["spaces", "doubling", "flags"],
)
def test_config_refusals(tmp_path, text, message):
    (tmp_path / "pool.conf").write_text(text)
    with pytest.raises(KunturError, match=message):
        read_config(tmp_path / "pool.conf", {})


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("in [" + " " * RUN + "x", "this is not a slice"),
        ("a " * RUN + "in b", "a variable is named twice"),
        ("matching " + "*/" * 2000, "is too long"),
        ("matching " + "[" * RUN, "is too long"),
    ],
    ids=["slice", "variables", "deep", "brackets"],
)
def test_queue_refusals(tmp_path, rest, message):
    assert message in Folder(tmp_path).refusal(f"shell = true\nqueue {rest}")
