from kuntur._rpc.ads import parse_constraint
from kuntur._sweep.outcomes import Outcome
from kuntur._sweep.rows import fetch_sweep
from kuntur.classad._ad import Ad


def job(cluster, proc, owner="ada", **more):
    ended = {"JobStatus": 4, "ExitCode": 0, "TotalSubmitProcs": 2}
    return Ad.of(ClusterId=cluster, ProcId=proc, Owner=owner, **ended | more)


class Schedd:
    """Its history is newest first, and counts how far it is read."""

    def __init__(self, *history):
        self._history, self.furthest = history, 0

    def query(self, *_):
        return iter(())

    def history(self, selection, _names, _limit=0):
        clusters = [ref.cluster for ref in selection.ids]
        for place, each in enumerate(self._history, 1):
            if each.string("Owner") in selection.owners:
                self.furthest = place
                if parse_constraint(selection.constraint).is_true(each):
                    yield each
            elif each.integer("ClusterId") in clusters:
                yield each


def test_the_history_is_read_back_only_as_far_as_the_sweep():
    rerun = job(6, 0, RerunOf=5, RerunProc=0)
    schedd = Schedd(job(5, 1), rerun, job(5, 0, ExitCode=1), job(4, 0), job(3, 0))
    sweep = fetch_sweep(schedd, 6, [])
    assert [row.outcome for row in sweep.in_order()] == [Outcome.DONE] * 2
    assert (sweep.cluster, sweep.dropped, schedd.furthest) == (5, 0, 3)


def test_another_user_cannot_add_to_a_sweep():
    schedd = Schedd(job(6, 0, "eve", RerunOf=5, RerunProc=0), job(5, 1), job(5, 0, ExitCode=1))
    assert fetch_sweep(schedd, 5, []).rows[0].outcome is Outcome.EXITED
    assert fetch_sweep(schedd, 6, []).cluster == 6
