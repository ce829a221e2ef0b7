"""Parsing, printing and literals."""

import contextlib
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kuntur.classad._errors import ClassAdException
from kuntur.classad._expr import Expr, expression, old_expression
from kuntur.classad._parser import parse
from kuntur.classad._printer import NEW, unparse
from kuntur.classad._values import is_name, literal, plain_value

STRINGS = st.text() | st.binary().map(os.fsdecode)
SCALARS = st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats() | STRINGS
TOKENS = """( ) [ ] { } , ; . ? : ?: = == =?= is ! - + ~ * && || < >> a 'b\\'c' MY true 1 .5 1e999
"s" "\\ f( real( "INF" relTime( absTime( "1:00" "2020-01-01" /* */ // \\ é"""


@given(SCALARS | st.lists(SCALARS, max_size=3))
def test_a_literal_is_one_clean_line_that_reads_back_exactly(value):
    text = literal(value)
    assert text.isprintable()
    assert repr(expression(text).evaluate()) == repr(value)
    assert repr(expression(unparse(parse(text), NEW)).evaluate()) == repr(value)


@given(st.dictionaries(STRINGS.filter(bool), st.integers(0, 9), max_size=1))
def test_any_name_survives_in_a_nested_ad(values):
    ad = expression(literal(values)).evaluate()
    assert {name: ad.evaluate(name) for name in ad.texts()} == values


@given(st.text('-0123456789."\\e٣ ', max_size=6))
def test_the_shortcut_for_literals_agrees_with_the_parser(text):
    if (value := plain_value(text)) is not None:
        assert repr(parse(text).value) == repr(value)


@given(st.lists(st.sampled_from(TOKENS.split()), max_size=7).map(" ".join))
def test_what_parses_prints_as_the_same_expression(text):
    with contextlib.suppress(ClassAdException):
        Expr(parse(text, old=True)).evaluate()
    try:
        expr = expression(text)
    except ClassAdException:
        return
    assert repr(parse(expr.text)) == repr(expr.node)


@pytest.mark.parametrize(
    ("written", "old_text"),
    [
        ("a&&!b is UNDEFINED", "a &&  !b =?= undefined"),
        ("f( 1.50 , {1,2} , {} )?x:(y)", "f(1.5,{ 1,2 },{  }) ? x : (y)"),
        ("[bb=1;a=1e20]", "[ a = 1E+20; bb = 1 ]"),
        (r'"C:\new \"x\"" == "D:\"', r'"C:\new \"x\"" == "D:\"'),
    ],
)
def test_old_text_is_spaced_as_htcondor_spaces_it(written, old_text):
    assert old_expression(written).old_text == old_text


def test_a_backslash_is_an_escape_only_in_new_syntax():
    assert old_expression(r'"a\tb\"c\" ').evaluate() == 'a\\tb"c\\'
    assert old_expression(r'regexp("\d", x)').text == r'regexp("\\d",x)'
    assert expression(r'"a\tb"').evaluate() == "a\tb"


@pytest.mark.parametrize(
    ("text", "line", "column", "message"),
    [
        ('OpSys = "LINUX"', 1, 7, "write =="),
        ("OpSys == \u201cLINUX\u201d", 1, 10, "typographic quote"),
        ("a &&\n  (b || f(c)", 2, 3, "'(' is never closed"),
        ('a == "open', 1, 6, "string is never closed"),
        ("a /* b", 1, 3, "comment is never closed"),
        ("a)", 1, 2, "closes nothing"),
        ("a and b", 1, 3, "write &&"),
        ("not a", 1, 5, "write !"),
        ("a => 1", 1, 3, "write >="),
        ("a <> 1", 1, 4, "write !="),
        ("Memory > 2GB", 1, 11, "cannot have a unit (2GB)"),
        ("a +", 1, 4, "a value should follow '+'"),
        (" ", 1, 2, "empty"),
        ("007", 1, 1, "cannot start with 0"),
        ("9223372036854775808", 1, 1, "64 bits"),
        ('1 + absTime("2023-02-30")', 1, 5, "is not a time"),
        ("a \x1b", 1, 3, r"'\x1b'"),
    ],
)
def test_a_syntax_error_names_its_cause_and_place(text, line, column, message):
    with pytest.raises(ClassAdException) as caught:
        expression(text)
    assert (caught.value.line, caught.value.column) == (line, column)
    assert message in str(caught.value)


def test_plain_names():
    assert all(map(is_name, ["a", "_x1", "Target"]))
    assert not any(map(is_name, ["", "1a", "a.b", "é", "TRUE", "isnt", "a\n"]))


def test_expressions_are_interned():
    assert expression("a + 1") is expression("a + 1")
    assert expression("a + 1") == expression("a+1")


def test_conjuncts_look_through_parentheses():
    clauses = expression("(a && (b || c)) && ((d > 1))").conjuncts()
    assert [clause.text for clause in clauses] == ["a", "b || c", "d > 1"]


def test_references():
    expr = expression("MY.A + target.B + f(C, {D.e})")
    assert expr.references == {("my", "a"), ("target", "b"), ("", "c"), ("", "d")}
    assert not expr.volatile


@pytest.mark.parametrize(
    "text", ["time()", "1 + MY.CurrentTime", "random(2)", 'eval("a")', "formatTime()", "TARGET[x]"]
)
def test_volatile(text):
    assert expression(text).volatile
