import asyncio
from types import SimpleNamespace

import pytest

from kuntur._job.demand import Demand
from kuntur._job.submitters import Holdings
from kuntur.daemons.schedd.advertiser import Advertiser
from kuntur.v1.execution_pb2 import Ended, Usage
from tests.daemons.schedd.bench import Bench, Startd


class Advertising(Bench):
    """It stands in for the link to the collector too."""

    attachment = SimpleNamespace(incarnation="epoch")

    def __init__(self, **knobs):
        super().__init__(**knobs)
        self.marked, self.urgent, self.ads, self.mail = {}, False, {}, []
        self.advertiser = Advertiser(
            self, self.accounts, self.caps, self.shapes, self.steering, self.settings, ""
        )
        self.queue.observers.append(self.advertiser.notice)

    def publish(self, key, describe, urgent=True, lane=""):
        self.marked[key] = describe
        self.urgent |= urgent

    def withdraw(self, key):
        self.marked.pop(key, None)

    def send(self, mail):
        self.mail.append((mail, {key.type for key in self.marked}))

    async def flush(self):
        """Return whether anything was urgent."""
        await asyncio.sleep(0)
        while self.marked:
            key, describe = self.marked.popitem()
            self.ads[key.type, key.name.partition("/")[0]] = self.ads[key.type] = describe()
        urgent, self.urgent = self.urgent, False
        return urgent

    def _notice_shape(self, shape, grew):
        self.advertiser.notice_shape(shape, urgent=grew)

    def _notice_account(self, account):
        self.advertiser.notice_account(account)

    def _notice_outcome(self, claim, refusal):
        self.advertiser.tell_outcome("negotiator/n", claim, refusal)


def test_holdings_are_hurried_when_a_claim_comes_or_goes_and_not_between_its_jobs():
    async def story():
        bench = Advertising()
        first, _, _ = bench.submit({}, {}, {})
        await bench.flush()
        startd = Startd(bench)
        attempt = startd.run(first, weight=3.0)
        [(mail, marked_before)] = bench.mail
        assert (mail.outcome.id, mail.outcome.refusal) == ("claim", "")
        assert marked_before >= {"submitter", "demand"}
        assert await bench.flush()
        assert Holdings.from_ad(bench.ads["submitter"]).weight == 3

        startd.exit(attempt, open_claim="claim")
        assert not await bench.flush()
        startd.exit(startd.take()["activate"].activate.attempt)
        assert await bench.flush()
        assert Holdings.from_ad(bench.ads["submitter"]).weight == 0

    asyncio.run(story())


def test_one_submitters_job_changes_what_another_is_allowed():
    async def story():
        bench = Advertising(MAX_JOBS_RUNNING="5")
        [job], _ = bench.submit(), bench.submit(owner="bob")
        await bench.flush()
        Startd(bench).run(job)
        await bench.flush()
        return Holdings.from_ad(bench.ads["submitter", "bob@here"]).allowed

    assert asyncio.run(story()) == 4


@pytest.mark.parametrize(
    ("declared", "seconds"),
    [
        ({}, [0, 0, 5]),
        ({"MaxRuntime": '"soon"', "AllowedJobDuration": -1}, [0, 0, 5]),
        ({"MaxRuntime": 59.5, "AllowedJobDuration": 600}, [60, 60, 60]),
        ({"MaxRuntime": 'real("INF")'}, [2**31 - 1] * 3),
    ],
)
def test_demand_gives_the_run_that_a_job_declares_or_that_its_cluster_has_shown(declared, seconds):
    async def story():
        bench, told = Advertising(), []
        jobs, startd = bench.submit({}, {}, {}, {}, **declared), Startd(bench)
        attempts = [startd.run(job) for job in jobs[:3]]
        for attempt, wall in zip(attempts, (1.5, 4.2, 4.1), strict=True):
            bench.time, usage = wall, Usage(wall_seconds=wall)
            startd.report(ended=Ended(attempt=attempt, exit=Ended.Exit(code=0), usage=usage))
            await bench.flush()
            told.append(Demand.from_ad(bench.ads["demand"]).seconds)
        return told

    assert asyncio.run(story()) == seconds
