import pytest

from benchmarks.churn import Loss, Plan, Record, Start, figures, make_plan
from benchmarks.errors import BenchmarkError

PLAN = Plan(["a", "b"], [Loss(5, "a", False, "c"), Loss(10, "b", True, "d")], job_seconds=[8, 3, 9])


def test_a_plan_is_seeded_and_loses_only_living_nodes():
    plan = make_plan(1, 30)
    assert plan == make_plan(1, 30) != make_plan(2, 30)
    living = set(plan.first_nodes)
    for loss in plan.losses:
        living.remove(loss.node)
        living.add(loss.replacement)
    assert len(living) == len(plan.first_nodes)


def test_the_figures_of_a_known_history():
    first = [Start(0, 101, "a"), Start(1, 101, "b"), Start(2, 104, "b")]
    starts = [*first, Start(0, 107, "c"), Start(2, 130, "d")]
    record = Record(100, [104, 115, 139], starts, {"a": 105, "b": 110}, {"a": 104.8, "b": 122})
    assert list(figures(PLAN, record).values()) == [3, 1, 39, 2, 4 + 6, 2, 20, 0, 12]


def test_a_rerun_that_no_loss_explains_gives_no_figure():
    record = Record(100, [120], [Start(0, 101, "a"), Start(0, 103, "b")], {"a": 105}, {})
    with pytest.raises(BenchmarkError, match="job 0 ran again"):
        figures(PLAN, record)
