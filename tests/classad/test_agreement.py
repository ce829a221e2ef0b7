"""Generated expressions, from the benchmark that compares us with HTCondor's library."""

import random

import pytest

from benchmarks.classad_agreement import compare, generate
from kuntur.classad._expr import expression


@pytest.mark.real
def test_generated_expressions_agree_with_htcondor():
    outcome = compare(5000, seed=2)
    assert len(outcome.differences) < 25, "\n".join(outcome.differences)
    assert outcome.meaningful > 3750


def test_generated_expressions_print_as_text_that_parses_to_the_same_tree():
    chance = random.Random(3)
    for _ in range(1000):
        text = generate(chance, "any", 4)
        expr = expression(text)
        assert repr(expression(expr.text).node) == repr(expr.node), text
