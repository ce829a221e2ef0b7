"""Real use fits within the limits, and no expression can run away."""

import random

import pytest

from kuntur.classad._ad import Ad
from kuntur.classad._errors import ClassAdException
from kuntur.classad._expr import expression
from kuntur.classad._functions.registry import BUILTINS
from kuntur.classad._values import ERROR, literal


def ladder(rung, height, top):
    """A0 is written in terms of A1, and so on."""
    texts = {f"A{level}": rung.replace("#", f"A{level + 1}") for level in range(height)}
    return Ad(texts | {f"A{height}": top})


def test_long_flat_expressions_work():
    machines = expression(" || ".join(f'(Machine == "node{n}")' for n in range(5000)))
    assert machines.is_true(Ad.of(Machine="node4999"))
    assert expression(machines.old_text) == machines
    assert expression("+".join(["1"] * 5000)).evaluate() == 5000
    cases = "".join(f"N == {n} ? {-n} : " for n in range(2000)) + "error"
    assert expression(cases).evaluate(Ad.of(N=1999)) == -1999


def test_deep_expressions_work():
    assert expression("ifThenElse(false, 0, " * 190 + "1" + ")" * 190).evaluate() == 1
    assert ladder("# + 1", 100, "0").evaluate("A0") == 100


def test_long_patterns_and_subjects_work():
    hosts = "|".join(f"node{n}.example.org" for n in range(300))
    ad = Ad.of(Hosts=hosts, Name="slot1@node299.example.org", Env="A=1 " * 25_000 + "GPU=1")
    assert expression('regexp(Hosts, Name) && regexp("GPU=[0-9]", Env)').evaluate(ad) is True


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        pytest.param("(" * 5000 + "1" + ")" * 5000, "nested", id="parentheses"),
        pytest.param("!" * 5000 + "a", "nested", id="negations"),
        pytest.param("[a=" * 5000, "nested", id="ads"),
        pytest.param("a" + ".b" * 5000, "nested", id="selections"),
        pytest.param("a ? " * 5000, "nested", id="conditions"),
        pytest.param("a||b&&c|d^e&f==g<h<<i+j*(" * 150 + "1" + ")" * 150, "nested", id="operators"),
        pytest.param("1+" * 60_000 + "1", "parts", id="tokens"),
        pytest.param("1" + " " * 5_000_000, "longer", id="characters"),
        pytest.param("9" * 5000, "64 bits", id="digits"),
    ],
)
def test_too_much_is_refused(text, cause):
    with pytest.raises(ClassAdException, match=cause):
        expression(text)


@pytest.mark.parametrize(
    "ad",
    [
        pytest.param(ladder("# + #", 80, "1"), id="doubling work"),
        pytest.param(ladder("{ #, # }", 80, "1"), id="doubling list"),
        pytest.param(ladder("isError(#) || isError(#)", 80, "1"), id="hiding the error"),
        pytest.param(ladder('replaceAll(".", #, "0123456789")', 12, '"x"'), id="growing string"),
        pytest.param(ladder("join(#, split(S))", 1, literal("x" * 100_000)), id="long separator"),
        pytest.param(ladder("#", 5000, "1"), id="chain of references"),
        pytest.param(Ad({"A0": "eval(E)", "E": '"eval(E)"'}), id="eval of itself"),
        pytest.param(Ad({"A0": "countMatches(A0, { MY, MY })"}), id="context of itself"),
    ],
)
def test_runaway_evaluation_is_an_error(ad):
    ad.set("S", "a " * 1000)
    assert ad.evaluate("A0") is ERROR


@pytest.mark.parametrize(
    ("pattern", "subject"),
    [
        pytest.param("(a+)+$", "a" * 40 + "!", id="exponential"),
        pytest.param("(*LIMIT_MATCH=4000000000)(a+)+$", "a" * 40 + "!", id="own limit"),
        pytest.param(r"a?a?a?a?a?a?a?a?a?a?a?a?a{12}\d", "a" * 500_000, id="every position"),
    ],
)
def test_a_runaway_pattern_is_an_error(pattern, subject):
    assert expression("regexp(P, S)").evaluate(Ad.of(P=pattern, S=subject)) is ERROR


def test_no_function_or_operator_raises_on_awkward_values():
    awkward = r"""undefined error true 0 -1 2 9223372036854775807 -9223372036854775808 0.0 -0.5
        1e308 real("INF") real("NaN") "" "a" "\377" "\000" "%" "'" "\\9" "1e999" "0x1p9999" "]^\\"
        {} {1,"a",error} {real("NaN"),1} {[a=1]} [Year=99999999999] absTime("9999-12-30")
        absTime("0001-01-03") relTime(9e18) relTime(-0.5) MY Missing""".split()  # noqa: SIM905
    chance = random.Random(1)
    texts = [
        f"{name}({','.join(f'({value})' for value in chance.choices(awkward, k=count))})"
        for name, function in BUILTINS.items()
        for count in function.argument_counts[:4]
        for _ in range(40 * count + 1)
    ]
    operators = ["+", "-", "*", "/", "%", "<", "==", "is", "<<", ">>", ">>>", "&&"]
    texts += [f" {chance.choice(operators)} ".join(chance.sample(awkward, 2)) for _ in range(2000)]
    for text in texts:
        assert literal(expression(text).evaluate(Ad.of(A=1))).isprintable(), text
