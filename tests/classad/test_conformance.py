"""Expressions with the values that HTCondor 25.14.1 gives them."""

import json
from pathlib import Path

from kuntur.classad._ad import Ad
from kuntur.classad._errors import ClassAdException
from kuntur.classad._expr import expression
from kuntur.classad._values import ERROR, UNDEFINED

DATA = Path(__file__).parents[1] / "data"
LINES = (DATA / "conformance/classad.jsonl").read_text(encoding="utf-8").splitlines()
ADS, *CASES = map(json.loads, LINES)
TYPES = {bool: "boolean", int: "integer", float: "real", str: "string"}


def described(value):
    if value is UNDEFINED or value is ERROR:
        return {"type": repr(value)}
    if isinstance(value, list):
        return {"type": "list", "value": [described(item) for item in value]}
    if isinstance(value, Ad):
        return {"type": "classad"}
    return {"type": TYPES[type(value)], "value": value}


def test_every_case_gives_what_htcondor_gives():
    my, target = (expression(ADS[side]).evaluate().copy() for side in ("my", "target"))
    wrong = []
    for case in CASES:
        try:
            got = described(expression(case["expr"]).evaluate(my, target))
        except ClassAdException:
            got = {"type": "syntax error"}
        if got != case["want"]:
            wrong.append(f"{case['expr']} gives {got}, not {case['want']}")
    assert len(CASES) > 2900
    assert not wrong, "\n".join(wrong)


def test_every_case_prints_as_text_that_parses_to_the_same_tree():
    for case in CASES:
        if case["want"]["type"] != "syntax error":
            expr = expression(case["expr"])
            assert repr(expression(expr.text).node) == repr(expr.node)
