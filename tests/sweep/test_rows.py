from types import SimpleNamespace

import pytest

from kuntur._cli.sweep.advice import gaps
from kuntur._rpc.ads import parse_constraint
from kuntur._sweep.outcomes import Outcome
from kuntur._sweep.rows import find_sweep, read_rows
from kuntur.classad._ad import Ad


def job(cluster, proc, owner="ada", **more):
    ended = {"JobStatus": 4, "ExitCode": 0, "TotalSubmitProcs": 2}
    ended |= {"QDate": 10 * cluster, "EnteredCurrentStatus": 10 * cluster + 5}
    return Ad.of(ClusterId=cluster, ProcId=proc, Owner=owner, **ended | more)


class Schedd:
    """Its history is newest first, and counts how far it is read."""

    def __init__(self, *history, queue=()):
        self._history, self._queue, self.furthest = history, queue, 0

    def query(self, selection, *_):
        clusters = [ref.cluster for ref in selection.ids]
        return [
            each for each in self._queue if not clusters or each.integer("ClusterId") in clusters
        ]

    def history(self, selection, _names, _limit=0):
        clusters = [ref.cluster for ref in selection.ids]
        for place, each in enumerate(self._history, 1):
            if each.string("Owner") in selection.owners:
                self.furthest = place
                if parse_constraint(selection.constraint).is_true(each):
                    yield each
            elif each.integer("ClusterId") in clusters:
                yield each


def fetch_sweep(schedd, cluster):
    read_rows(schedd, sweep := find_sweep(schedd, cluster), [])
    return sweep


def test_the_history_is_read_back_only_as_far_as_the_sweep():
    rerun = job(6, 0, RerunOf=5, RerunProc=0)
    schedd = Schedd(job(5, 1), rerun, job(5, 0, ExitCode=1), job(4, 0), job(3, 0))
    sweep = fetch_sweep(schedd, 6)
    assert [row.outcome for row in sweep.in_order()] == [Outcome.DONE] * 2
    assert (sweep.cluster, sweep.dropped, schedd.furthest) == (5, 0, 4)


def test_an_older_job_that_left_the_queue_late_does_not_hide_the_sweep():
    assert len(fetch_sweep(Schedd(job(4, 0), job(5, 1), job(5, 0)), 5).rows) == 2


def test_a_rerun_that_left_before_the_job_that_it_replaced_is_found():
    rerun, held = job(6, 0, RerunOf=5, RerunProc=0), job(5, 0, JobStatus=5)
    for schedd in Schedd(held, job(5, 1), rerun, job(4, 0)), Schedd(job(5, 1), rerun, queue=[held]):
        assert fetch_sweep(schedd, 5).rows[0].outcome is Outcome.DONE


@pytest.mark.parametrize(
    ("procs", "outcome", "unlisted"), [("1,0", Outcome.WAITING, []), (None, Outcome.EXITED, [6])]
)
def test_a_row_whose_rerun_is_dormant_has_not_failed(procs, outcome, unlisted):
    rerun = job(6, 0, JobStatus=1, RerunOf=5, RerunProc=1, JobMaterializeNextProcId=1)
    rerun.set("RerunProcs", procs)
    sweep = fetch_sweep(Schedd(job(5, 1, ExitCode=1), job(5, 0, ExitCode=1), queue=[rerun]), 5)
    assert [row.outcome for row in sweep.in_order()] == [outcome, Outcome.IDLE]
    assert sweep.unlisted_reruns == unlisted


@pytest.mark.parametrize(
    ("kept", "said"), [([job(5, 1, ExitCode=1)], "dropped 1 row:"), ([], "dropped all but")]
)
def test_rows_that_the_history_has_dropped_are_counted(kept, said):
    sweep = fetch_sweep(Schedd(job(6, 0, RerunOf=5, RerunProc=1), *kept), 6)
    assert [(row.id, row.outcome) for row in sweep.in_order()] == [((5, 1), Outcome.DONE)]
    [gap] = gaps(SimpleNamespace(sweep=sweep, is_ours=True))
    assert said in gap


def test_another_user_cannot_add_to_a_sweep():
    schedd = Schedd(job(6, 0, "eve", RerunOf=5, RerunProc=0), job(5, 1), job(5, 0, ExitCode=1))
    assert fetch_sweep(schedd, 5).rows[0].outcome is Outcome.EXITED
    assert fetch_sweep(schedd, 6).cluster == 6
