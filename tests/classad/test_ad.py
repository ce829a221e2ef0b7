import pickle
import subprocess
import sys

from kuntur.classad._ad import Ad
from kuntur.classad._matching import rank, reach, symmetric_match
from kuntur.classad._memo import Memo
from kuntur.classad._values import ERROR, UNDEFINED


def test_names_ignore_case_and_keep_their_last_spelling():
    ad = Ad({"Cpus": "1", "Memory": "2"})
    ad.set("CPUS", 4)
    ad.delete("memory")
    ad.delete("absent")
    assert "cpus" in ad
    assert ad.texts() == {"CPUS": "4"}


def test_a_child_overrides_its_parent_even_inside_inherited_expressions():
    cluster = Ad({"ProcId": "-1", "Out": 'strcat("out.", ProcId)'})
    job = Ad({"procid": "7"}, cluster)
    assert job.string("Out") == "out.7"
    assert job.own_texts() == {"procid": "7"}
    assert job.texts() == {"procid": "7", "Out": 'strcat("out.", ProcId)'}
    copy = job.copy()
    copy.delete("ProcId")
    assert (copy.integer("ProcId"), job.integer("ProcId")) == (-1, 7)


def test_typed_getters_give_the_default_for_any_other_type():
    ad = Ad.of(I=3, R=-2.9, S="4", B=True, Huge=float("inf"), Nothing=None)
    assert [ad.integer(name, 99) for name in ad.texts()] == [3, -2, 99, 99, 99, 99]
    assert [ad.real("I"), ad.real("S"), ad.real("B")] == [3.0, 0.0, 0.0]
    assert [ad.string("S"), ad.string("I"), ad.string("Absent", "x")] == ["4", "", "x"]
    assert [ad.boolean("B"), ad.boolean("I"), ad.is_true("I"), ad.is_true("S")] == [1, 0, 1, 0]


def test_text_that_does_not_parse_is_an_error():
    ad = Ad({"Bad": "1 +", "Checks": "isError(Bad)"})
    assert ad.evaluate("Bad") is ERROR
    assert ad.evaluate("Checks") is True
    assert ad.evaluate("Absent") is UNDEFINED


def test_changing_a_value_that_was_returned_does_not_change_the_ad():
    ad = Ad.of(L=[1], N={"a": 1})
    ad.evaluate("L").append(2)
    ad.evaluate("N").set("a", 2)
    assert (ad.evaluate("L"), ad.evaluate("N").integer("a")) == ([1], 1)


def test_the_special_values_stay_singletons_when_pickled():
    assert pickle.loads(pickle.dumps(ERROR)) is ERROR


def test_matching_is_two_sided():
    job = Ad({"Requirements": "Memory >= 4", "Rank": "Memory * 2", "Owner": '"eve"'})
    slot = Ad({"Requirements": 'Owner != "eve"', "Rank": "Owner", "Memory": "8"})
    assert not symmetric_match(job, slot)
    job.set("Owner", "ada")
    assert symmetric_match(job, slot)
    assert not symmetric_match(job, Ad.of(Memory=8))
    assert (rank(job, slot), rank(slot, job)) == (16.0, 0.0)


def test_reach_follows_references_through_the_ad():
    job = Ad(
        {"Requirements": "A && TARGET.B && MY.Absent", "A": "C + A + Disk", "C": "1", "D": "E"}
    )
    assert reach(job, ["Requirements"]) == ({"requirements", "a", "c", "absent"}, {"b", "disk"})


def test_a_memo_is_bounded():
    memo = Memo(str.upper, 1000)
    assert all(memo[f"a{number}"] == f"A{number}" for number in range(1000))
    assert len(memo) < 20


def test_reading_literals_loads_neither_the_parser_nor_the_functions():
    program = (
        "import sys; from kuntur.classad._ad import Ad;Ad.of(A=1).integer('A'); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    heavy = {f"kuntur.classad._{name}" for name in ("parser", "compiler", "functions", "public")}
    assert "kuntur.classad._ad" in loaded
    assert not heavy.intersection(loaded)
