import random
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kuntur.classad import _index
from kuntur.classad._ad import Ad
from kuntur.classad._errors import ClassAdException
from kuntur.classad._expr import expression
from kuntur.classad._formats import read_ads
from kuntur.classad._index import AdIndex, Query
from kuntur.classad._matching import symmetric_match
from kuntur.classad._traces import Source
from tests.classad.test_conformance import DATA

NAMES = ["A", "B", "C", "Requirements"]
CONSTANTS = ["0", "1", "2", "2.0", "-1.5", "9007199254740993", "9007199254740992.0", "true"]
CONSTANTS += ['"x"', '"X"', '"y"', "undefined", "error"]
FORMS = ["R", "R", "R", "V", "V", "E && E", "E && E", "(E || E)", "R O V", "V O R", "R O R"]
FORMS += ["R O (E)", "(R ?: V)", "isUndefined(R)", "(A == V || A == V)", "(B == V || R == V)"]
FORMS += ['eval("B")', "size(MY)", 'TARGET["C"]', "[ A = R ].A", "Left.A", "time() > 0"]
PARTS = {
    "R": [scope + name for scope in ("", "MY.", "TARGET.") for name in NAMES],
    "V": CONSTANTS,
    "O": ["==", "!=", "<", "<=", ">", ">=", "=?="],
}


def some_text(chance, depth=2):
    def part(word):
        if word == "E":
            return some_text(chance, depth - 1)
        return chance.choice(PARTS[word]) if word in PARTS else word

    form = chance.choice(FORMS if depth else ["R", "V", "R O V"])
    return " ".join(map(part, form.replace("(", "( ").replace(")", " )").split()))


def some_ad(chance, shared):
    texts = {name: chance.choice(CONSTANTS + shared) for name in NAMES if chance.random() < 0.9}
    texts["Requirements"] = chance.choice(["true", *shared])
    return Ad(texts)


@given(st.integers())
def test_the_index_agrees_with_plain_evaluation_as_ads_come_and_go(seed):
    chance = random.Random(seed)
    shared = [some_text(chance) for _ in range(4)]
    index, ads = AdIndex(), {}
    for _ in range(4):
        for key in chance.choices(range(60), k=25):
            if chance.random() < 0.2:
                index.remove(key)
                ads.pop(key, None)
            else:
                ads[key] = some_ad(chance, shared)
                index.put(key, ads[key])
        assert {key: index.get(key) for key in index} == ads
        for constraint in map(expression, [*shared, some_text(chance)]):
            assert index.select(constraint) == {k for k in ads if constraint.is_true(ads[k])}
            job = some_ad(chance, shared)
            job.set_text("Requirements", constraint.text)
            assert index.matching(job) == {k for k in ads if symmetric_match(job, ads[k])}
            for my in (Source.INDEXED, Source.PROBE):
                scores = Query(index, job).scores(set(ads), constraint, my, -7.0)
                for key, ad in ads.items():
                    value = constraint.evaluate(*((job, ad) if my is Source.PROBE else (ad, job)))
                    is_number = type(value) in (bool, int, float) and value == value
                    assert scores[key] == (float(value) if is_number else -7.0)


def numbered(count):
    index = AdIndex()
    for number in range(count):
        index.put(number, Ad.of(N=number, Name=f"node{number}"))
    return index


def test_evaluations_do_not_grow_with_the_number_of_slots(monkeypatch):
    (_, slot), (_, job) = (
        next(read_ads((DATA / "samples" / name).read_text()))
        for name in ("partitionable-slot.ad", "completed-job.ad")
    )
    index = AdIndex()
    for number in range(1000):
        index.put(number, Ad({"Memory": str(number), "Disk": str(number * 1000)}, slot))
    job.update(RequestMemory=400, RequestDisk=500_000)
    evaluations, traced = [], _index.traced
    monkeypatch.setattr(_index, "traced", lambda *given: evaluations.append(1) or traced(*given))
    assert index.matching(job) == set(range(500, 1000))
    assert len(evaluations) < 20


def test_the_clock_is_read_afresh(monkeypatch):
    index = numbered(50)
    for now in (10, 20):
        monkeypatch.setattr(time, "time", lambda now=now: now)
        assert index.select(expression("CurrentTime - N > 0")) == set(range(now))


def test_random_is_drawn_for_each_ad_each_time():
    index, coin = numbered(200), expression("random(2) == 1")
    assert set() != index.select(coin) != index.select(coin)


def test_thousands_of_alternatives_are_looked_up():
    wanted = expression(" || ".join(f'Name == "NODE{n}"' for n in range(0, 6000, 2)))
    assert numbered(3000).select(wanted) == set(range(0, 3000, 2))


def test_what_is_remembered_is_bounded(monkeypatch):
    monkeypatch.setattr(_index, "_MAX_REMEMBERED_BYTES", 10_000)
    index = numbered(10)
    for number in range(200):
        assert index.select(expression(f"(Absent{number} ?: N) == 3")) == {3}
    assert len(index._columns) <= 64
    assert len(index._decisions) < 10


def test_a_query_has_a_budget():
    index = numbered(200)
    costly = "isError(N) ? size({" + "1," * 20_000 + "1}) : true"
    with pytest.raises(ClassAdException, match="takes too long"):
        index.select(expression(costly))
    assert index.matching(Ad({"Requirements": costly})) == set()
