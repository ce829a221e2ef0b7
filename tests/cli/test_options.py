import shlex

import pytest

from kuntur._cli.options import DIR, Given, HelpWanted, Option, Syntax
from kuntur._cli.selection import select_jobs
from kuntur._errors import KunturError
from kuntur.v1.schedd_pb2 import JobRef, Selection

SYNTAX = Syntax(
    "[JOB ...]",
    "Do something.",
    [
        Option("con|straint", "", "EXPR"),
        Option("af auto|format", "print these", "ATTR...", suffix="FLAGS"),
        Option("f|ormat", "", "FORMAT ATTR"),
        Option("l|ong", ""),
        Option("lim|it", "", "N"),
        DIR,
    ],
    ["12"],
    {"glob|al": "ask each pool"},
)


def parse(line):
    return SYNTAX.parse(shlex.split(line), "tool")


@pytest.mark.parametrize(
    ("line", "words", "given"),
    [
        ("-con x", [], [("constraint", ("x",), "")]),
        ("--constraint=a==b 12", ["12"], [("constraint", ("a==b",), "")]),
        ("-constraint -x", [], [("constraint", ("-x",), "")]),
        ("12 -l 13", ["12", "13"], [("long", (), "")]),
        ("-lim 3", [], [("limit", ("3",), "")]),
        ("1 -af:jr A B -l", ["1"], [("af", ("A", "B"), "jr"), ("long", (), "")]),
        ("-autof A", [], [("af", ("A",), "")]),
        ("-f %d A 7", ["7"], [("format", ("%d", "A"), "")]),
        ("-5 - -- -l", ["-5", "-", "-l"], []),
    ],
)
def test_forms(line, words, given):
    assert parse(line) == (words, [Given(*use) for use in given])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-constriant x", "there is no option '-constriant'; did you mean -constraint?"),
        ("-co x", "there is no option '-co'"),
        ("-glob", "HTCondor's option -global is not supported; ask each pool"),
        ("-format %d", "-format must be followed by FORMAT ATTR"),
        ("-af -l", "-af must be followed by ATTR..."),
        ("--long=1", "-long takes no value"),
        ("-long:x", "-long takes nothing after a colon"),
        ("--dir ''", "-dir must be followed by DIR"),
    ],
)
def test_mistakes(line, message):
    with pytest.raises(KunturError) as caught:
        parse(line)
    assert str(caught.value).startswith(message)


@pytest.mark.parametrize("text", ["x", "-1", "1.5", "9" * 5000])
def test_a_number_is_checked(text):
    with pytest.raises(KunturError, match="-limit must be"):
        parse(f"-limit {text}").integer("limit")


def test_help_shows_every_spelling_and_an_example():
    with pytest.raises(HelpWanted) as wanted:
        parse("12 -h")
    assert "  -af, -autoformat[:FLAGS] ATTR...\n" in str(wanted.value)
    assert str(wanted.value).endswith("Example:\n  tool 12")


def test_job_words():
    assert select_jobs(["12", "12.0", "13.", "ann@example.org"], ["a || b", "c"]) == Selection(
        ids=[JobRef(cluster=12), JobRef(cluster=12, proc=0), JobRef(cluster=13)],
        owners=["ann"],
        constraint="(a || b) && (c)",
    )


@pytest.mark.parametrize("word", ["", "12x", "1.2.3", "9" * 30, "a == b", "ann\udcff"])
def test_a_word_that_names_no_job_is_refused(word):
    with pytest.raises(KunturError, match="is not a cluster"):
        select_jobs([word])


@pytest.mark.parametrize("constraint", ["", " ", "a ==", "a) || (true"])
def test_a_bad_constraint_never_selects_everything(constraint):
    with pytest.raises(KunturError, match="in the constraint"):
        select_jobs([], [constraint])
