"""Why a shape of job waits."""

import pytest

from benchmarks.simulation import Simulation
from kuntur._job.submitters import Holdings
from kuntur._job.waiting import Cause
from kuntur.daemons.negotiator.ledger import Source


def why(pool, batch):
    pool.advance(3)
    return pool.waits[batch.name][:2]


@pytest.mark.parametrize(
    ("machine", "cause", "words"),
    [
        (None, Cause.NO_MACHINES, "no machines"),
        ({"Start": "false"}, Cause.UNMATCHABLE, "no machine in the pool could"),
        ({"State": '"Owner"'}, Cause.UNAVAILABLE, "in use by its owner"),
        ({"State": '"Owner"', "Start": "Cpus > 99"}, Cause.UNAVAILABLE, "in use by its owner"),
        ({"State": '"Drained"', "DrainReason": '"disks"'}, Cause.UNAVAILABLE, "drained: disks"),
        ({"State": '"Drained"', "Resting": True, "RestReason": '"ill"'}, Cause.UNAVAILABLE, "ill"),
    ],
)
def test_a_machine_that_is_no_use(machine, cause, words):
    pool = Simulation()
    if machine:
        pool.add_machine("a", **machine)
    found, reason = why(pool, pool.submit("ada"))
    assert found is cause
    assert words in reason


def test_a_full_pool_names_who_is_first():
    pool = Simulation()
    pool.add_machine("a")
    pool.submit("ada", 4)
    pool.settle()
    urgent, later = pool.submit("ada", JobPrio=5), pool.submit("ada")
    assert why(pool, urgent) == (Cause.BUSY, "every machine that could run it is busy")
    assert why(pool, later)[0] is Cause.JOB_PRIORITY
    newcomer = pool.submit("bob")
    assert why(pool, newcomer)[0] is Cause.BUSY
    cause, reason = why(pool, urgent)
    assert (cause, "bob@pool" in reason) == (Cause.FAIR_SHARE, True)


@pytest.mark.parametrize(
    ("cores", "use"),
    [(2, "with 2 in use, and the job needs 2"), (4, "and the job alone needs 4")],
)
def test_a_quota_gives_its_figures(cores, use):
    pool = Simulation(GROUP_NAMES="Chem", GROUP_QUOTA_chem=3)
    pool.add_machine("a")
    batch = pool.submit("chem.ada", 2, RequestCpus=cores)
    assert why(pool, batch) == (Cause.QUOTA, f"group Chem has a quota of 3, {use}")


def test_no_more_is_proposed_than_the_schedd_would_start():
    pool = Simulation()
    pool.add_machine("a")
    pool.submit("ada", 9)
    capped = Holdings(0, {}, 0, "first", 0, allowed=2)
    pool.matchmaker.pool.ledger.report(Source("ada@pool", "schedd"), capped, 0)
    assert len(pool.matchmaker.negotiate(0)) == 2
    [(_, wait)] = pool.matchmaker.pool.demands.take_new_waits()
    assert wait.cause is Cause.SCHEDD_CAP


def test_a_job_that_nothing_could_run_starts_when_a_machine_comes():
    pool = Simulation()
    pool.add_machine("small", Cpus=1)
    batch = pool.submit("ada", RequestCpus=2)
    assert why(pool, batch)[0] is Cause.UNMATCHABLE
    pool.add_machine("large")
    pool.advance(0.25)
    assert (len(batch.starts), pool.waits) == (1, {})


def test_an_idle_pool_needs_no_waking():
    pool = Simulation()
    pool.add_machine("a")
    pool.submit("ada", seconds=1)
    pool.advance(5)
    assert pool.matchmaker.next_due(pool.now) == float("inf")
