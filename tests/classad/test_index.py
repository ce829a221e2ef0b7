import random
import time
from collections import defaultdict
from contextlib import suppress
from functools import partial
from math import inf
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyroaring import BitMap

from kuntur.classad import _columns, _learning, _query
from kuntur.classad._ad import Ad
from kuntur.classad._columns import Order
from kuntur.classad._expr import expression
from kuntur.classad._formats import read_ads
from kuntur.classad._index import AdIndex, Keys
from kuntur.classad._limits import LimitExceeded, Meter, Unfinished
from kuntur.classad._matching import symmetric_match
from kuntur.classad._operators import BINARY
from kuntur.classad._query import Query
from kuntur.classad._traces import Source
from kuntur.classad._values import plain_value
from tests.classad.test_conformance import DATA

NAMES = ["A", "B", "C", "Requirements"]
CONSTANTS = ["0", "1", "2", "2.0", "-1.5", "9007199254740993", "9007199254740992.0", "true"]
CONSTANTS += ["relTime(1)", "relTime(2)", '"x"', '"X"', '"y"', "undefined", "error"]
FORMS = ["R", "R", "R", "V", "V", "E && E", "E && E", "(E || E)", "R O V", "V O R", "R O R"]
FORMS += [
    "R O (E)",
    "R + R O V",
    "(R ?: V)",
    "isUndefined(R)",
    "(A == V || A == V)",
    "(B == V || R == V)",
]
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


def finished(ask, index, probe, pause_after):
    """Ask again and again, as the negotiator does."""
    while True:
        with suppress(Unfinished):
            return ask(Query(index, probe, None, pause_after))


def ranks(query, keys, expr, my):
    return [(score, set(tied)) for score, tied in query.ranked(keys, expr, my, -7.0)]


@given(st.integers())
def test_the_index_agrees_with_plain_evaluation_as_ads_come_and_go(seed):
    chance = random.Random(seed)
    few_groups, pause_after = chance.choice([1, 3, 64]), chance.choice([1, 50, inf])
    with (
        patch.object(_columns, "FEW_GROUPS", few_groups),
        patch.object(_query, "FEW_GROUPS", few_groups),
        patch.multiple(_learning, FEW_GROUPS=few_groups, _ROWS_AT_ONCE=7),
    ):
        shared = [some_text(chance) for _ in range(4)]
        first = AdIndex()
        pairs = [(first, {}), (AdIndex(beside=first), {})]
        for _ in range(4):
            for key in chance.choices(range(60), k=30):
                ad = some_ad(chance, shared) if chance.random() < 0.8 else None
                for index, ads in chance.choice([pairs, pairs, pairs[:1], pairs[1:]]):
                    if ad is None:
                        index.remove(key)
                        ads.pop(key, None)
                    else:
                        ads[key] = ad
                        index.put(key, ad)
            for constraint in map(expression, [*shared, some_text(chance)]):
                job = some_ad(chance, shared)
                job.set_text("Requirements", constraint.text)
                check_answers(*chance.choice(pairs), constraint, job, pause_after)


def check_answers(index, ads, constraint, job, pause_after):
    assert {key: index.get(key) for key in index} == ads
    assert index.select(constraint) == {k for k in ads if constraint.is_true(ads[k])}
    matching = finished(Query.matching, index, job, pause_after)
    assert set(matching) == {k for k in ads if symmetric_match(job, ads[k])}
    formulas = finished(lambda query: query.with_formula("a"), index, None, pause_after)
    assert set(formulas) == {k for k in ads if plain_value(ads[k].text("A") or "0") is None}
    for my in (Source.INDEXED, Source.PROBE):
        expected = defaultdict(set)
        for key, ad in ads.items():
            value = constraint.evaluate(*((job, ad) if my is Source.PROBE else (ad, job)))
            is_number = type(value) in (bool, int, float) and value == value
            expected[float(value) if is_number else -7.0].add(key)
        ask = partial(ranks, keys=Keys(index, index.rows), expr=constraint, my=my)
        assert finished(ask, index, job, pause_after) == sorted(expected.items(), reverse=True)


@given(st.integers())
def test_an_order_agrees_with_its_keys_as_they_drift(seed):
    chance, order, keys = random.Random(seed), Order(), {}
    for drift in range(0, 200, 50):
        rows = BitMap(chance.sample(range(400), 150))
        new = {row: chance.choice([7, drift + chance.randrange(100)]) for row in rows}
        order.discard(rows)
        order.add(new)
        keys |= new
        some = BitMap(chance.sample(sorted(keys), chance.choice([1, 100])))
        for symbol in ("<", "<=", "==", "!=", ">", ">="):
            bound = chance.choice([7, chance.randrange(600) / 2])
            passing = {row for row in some if BINARY[symbol](keys[row], bound)}
            assert set(order.compare(some, symbol, bound)) == passing
        least = min(keys[row] for row in some)
        assert order.least(some) == (least, BitMap(row for row in some if keys[row] == least))


def test_keys_are_a_set():
    index = numbered(50)
    keys = Query(index, None).where(expression("N < 10"))
    for other in ({3, 20, 99}, set(range(5, 100))):
        assert set(keys & other) == set(range(10)) & other
        assert set(keys - other) == set(range(10)) - other
    assert (3 in keys, 20 in keys, 99 in keys) == (True, False, False)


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
    evaluations, traced = [], _learning.traced
    monkeypatch.setattr(_learning, "traced", lambda *given: evaluations.append(1) or traced(*given))
    assert set(Query(index, job).matching()) == set(range(500, 1000))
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


def test_what_is_remembered_is_bounded():
    index = numbered(10)
    index.table.most_decision_bytes = 10_000
    for number in range(200):
        assert index.select(expression(f"(Absent{number} ?: N) == 3")) == {3}
    assert len(index.table.texts) <= 128
    assert len(index.table.decisions) < 10


def test_a_query_has_a_budget():
    index = numbered(200)
    costly = "isError(N) ? size({" + "1," * 20_000 + "1}) : true"
    with pytest.raises(LimitExceeded):
        index.select(expression(costly))
    with pytest.raises(LimitExceeded):
        Query(index, Ad({"Requirements": costly})).matching()


def test_a_formula_over_ads_that_all_differ_is_evaluated_once_for_any_bound():
    index = numbered(1000)
    index.select(expression("N * 2 + 1 < 500"))
    meter = Meter()
    assert index.select(expression("N * 2 + 1 < 20")) == set(range(10))
    assert meter.steps < 100
