import pytest

from benchmarks.compare import Run
from benchmarks.errors import BenchmarkError
from benchmarks.results import Result, comparison_table
from benchmarks.workloads.workload import Reference, Row, Unavailable

ROUNDS = {"Kuntur": [400, 200, 900], "HTCondor": [100, 50, 300]}


def cells(row, rounds=ROUNDS):
    line = comparison_table([Result(row, 2000, rounds)]).split("\n")[2]
    return [cell.strip() for cell in line.strip("|").split("|")]


def test_a_row_has_medians_spreads_their_ratio_and_the_verdict():
    assert cells(Row("{size} jobs", "jobs/s", True, ratio=10)) == [
        "2,000 jobs",
        "400 jobs/s (200-900)",
        "100 jobs/s (50.0-300)",
        "4.00x",
        "at least 10x",
        "**missed**",
    ]


@pytest.mark.parametrize(
    ("row", "is_met"),
    [
        (Row("", "", True, ratio=4), True),
        (Row("", "", True, ratio=4.01), False),
        (Row("", "", ratio=4), True),
        (Row("", "", ratio=3.99), False),
        (Row("", "", limit=400), True),
        (Row("", "", limit=399), False),
        (Row("", ""), None),
    ],
)
def test_a_target_is_a_bound_on_the_better_side(row, is_met):
    assert Result(row, 1, ROUNDS).is_met is is_met


@pytest.mark.parametrize("rounds", [{"Kuntur": [1]}, {"HTCondor": [1]}, ROUNDS | {"HTCondor": [0]}])
def test_without_a_ratio_there_is_no_verdict(rounds):
    assert cells(Row("", "", ratio=4), rounds)[-1] == "at most 4x"


@pytest.mark.parametrize(
    ("error", "failures"), [(BenchmarkError("no"), 1), (KeyError("no"), 1), (Unavailable("no"), 0)]
)
def test_a_failure_costs_only_its_own_figures(error, failures):
    def fail(size):
        raise error

    run = Run(scale=0.5)
    rows = {"rate": Row("", "")}
    run.refer("bad", Reference(fail, 10, rows))
    run.refer("good", Reference(lambda size: {"rate": size}, 10, rows))
    assert [list(each.rounds.values()) for each in run.results.values()] == [[], [[5]]]
    assert (len(run.failures), len(run.absences)) == (failures, 1 - failures)
