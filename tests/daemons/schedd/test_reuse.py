import pytest

from kuntur._job.waiting import Cause
from kuntur._rpc.feed import AdKey
from kuntur.classad._limits import Meter
from kuntur.daemons.schedd.actions import Action
from tests.daemons.ads import BOMB
from tests.daemons.schedd.bench import Bench, Startd, configured


class Claim:
    def __init__(self, bench, job):
        self.startd = Startd(bench)
        self.attempt = self.startd.run(job)

    def finish(self):
        """End the job, and return the next one's ProcId or why there is none."""
        self.startd.exit(self.attempt, open_claim="claim")
        told = self.startd.take()
        if "release" in told:
            return told["release"].release.reason
        self.attempt = told["activate"].activate.attempt
        return self.attempt.proc


@pytest.mark.parametrize(
    ("guidance", "then"),
    [
        ({"yielding_submitters": ["ada@here"]}, "its submitter must give way to others"),
        ({"reserved_slots": ["slot1@node"]}, "its machine is being emptied for a larger job"),
        ({"yielding_submitters": ["bob@here"], "reserved_slots": ["slot1@other"]}, 1),
    ],
)
def test_the_negotiator_can_ask_for_a_claim_back(guidance, then):
    bench = Bench()
    claim = Claim(bench, bench.submit({}, {})[0])
    bench.guide(**guidance)
    assert claim.finish() == then


def test_guidance_goes_with_its_negotiator_but_shapes_stay_apart():
    bench = Bench()
    claim = Claim(bench, bench.submit({}, {"Project": 1}, {"Project": 2})[0])
    bench.guide(yielding_submitters=["ada@here"], significant_attributes=["project"])
    bench.advice.hear(AdKey("negotiator", "n"), None, 0)
    assert len(bench.all_shapes()) == 2
    assert claim.finish() == 1


@pytest.mark.parametrize(
    ("other", "then"),
    [
        ({"ConcurrencyLimits": '"GPU, db:1"'}, 1),
        ({"ConcurrencyLimits": '"db:2, gpu"'}, "the next job takes other concurrency limits"),
        ({"ConcurrencyLimits": '""'}, "the next job takes other concurrency limits"),
        ({"ConcurrencyLimits": "TARGET.Cpus"}, "no waiting job fits it"),
        ({"AccountingGroup": '"physics.ada"'}, "no waiting job fits it"),
    ],
)
def test_a_claim_serves_only_what_it_was_charged_for(other, then):
    bench = Bench()
    first, _ = bench.submit({}, other, ConcurrencyLimits='"db,gpu"')
    assert Claim(bench, first).finish() == then


def test_a_claim_goes_back_only_while_a_more_urgent_job_lacks_a_slot():
    bench = Bench()
    first, *_, urgent = bench.submit({}, {}, {}, {}, {}, {"JobPrio": 1, "RequestCpus": 4})
    claim = Claim(bench, first)
    bench.judge(urgent, Cause.UNMATCHABLE)
    bench.judge(urgent, Cause.BUSY, schedd="another")
    assert claim.finish() == 1
    bench.judge(urgent, Cause.BUSY)
    bench.act(urgent, Action.HOLD)
    assert claim.finish() == 2
    bench.act(urgent, Action.RELEASE)
    assert claim.finish() == "a job of higher priority waits for a slot"


def test_a_claim_is_reused_at_a_cap_and_not_over_it():
    bench = Bench(MAX_JOBS_RUNNING_PER_OWNER="1")
    claim = Claim(bench, bench.submit({}, {}, {})[0])
    assert claim.finish() == 1
    bench.settings, _ = configured(MAX_JOBS_RUNNING_PER_OWNER="0")
    assert "MAX_JOBS_RUNNING_PER_OWNER of 0" in claim.finish()


def test_one_submitter_cannot_keep_all_of_the_schedds_places():
    bench = Bench(MAX_JOBS_RUNNING="1")
    claim = Claim(bench, bench.submit({}, {}, {})[0])
    assert claim.finish() == 1
    bench.submit(owner="bob")
    assert claim.finish() == "other submitters wait for a place under MAX_JOBS_RUNNING"


def test_a_costly_shape_is_checked_against_a_claim_only_once():
    bench = Bench()
    costly = {**BOMB, "Fuse": "TARGET.Cpus", "Requirements": "B0 > 0", "JobPrio": 1}
    jobs = bench.submit({}, {}, {}, costly)
    assert "too costly" in Claim(bench, jobs[0]).finish()
    meter = Meter()
    assert Claim(bench, jobs[1]).finish() == 2
    assert meter.steps < 1000
