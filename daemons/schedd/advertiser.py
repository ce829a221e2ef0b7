"""What the schedd tells the pool: its own ad, its submitters', its demand, and offers' outcomes."""

import asyncio
from collections.abc import Mapping
from functools import partial
from math import ceil
from typing import NamedTuple

from kuntur._config.knobs import ScheddSettings
from kuntur._daemon.ads import daemon_ad
from kuntur._daemon.collector_link import CollectorLink
from kuntur._job.black_holes import AVOID
from kuntur._job.demand import Demand
from kuntur._job.states import JobStatus
from kuntur._job.submitters import submitter_of
from kuntur._rpc.feed import AdKey
from kuntur.classad._ad import Ad
from kuntur.daemons.schedd.accounts import Account, Accounts
from kuntur.daemons.schedd.caps import Caps
from kuntur.daemons.schedd.queue import Job
from kuntur.daemons.schedd.shapes import Shape, Shapes
from kuntur.daemons.schedd.steering import Steering
from kuntur.v1.collector_pb2 import Mail, MatchOutcome

_COUNTED = {"Idle": JobStatus.IDLE, "Running": JobStatus.RUNNING, "Held": JobStatus.HELD}
_DURATIONS = ("AllowedJobDuration", "AllowedExecuteDuration", "MaxRuntime")
_LONGEST_SECONDS = 2**31 - 1


class _Told(NamedTuple):
    """The part of a Submitter ad that a match may be waiting on."""

    charges: Mapping[object, int]
    allowed: int | None


class Advertiser:
    def __init__(
        self,
        collector: CollectorLink,
        accounts: Accounts,
        caps: Caps,
        shapes: Shapes,
        steering: Steering,
        settings: ScheddSettings,
        address: str,
    ) -> None:
        self._collector = collector
        self._accounts = accounts
        self._caps = caps
        self._shapes = shapes
        self._steering = steering
        self._settings = settings
        self._name = settings.schedd_name
        self._address = address
        self._own_key = AdKey("scheduler", self._name)
        self._changed: set[Account] = set()
        self._told: dict[Account, _Told] = {}
        # By cluster: the expected run that its Demand ads were last marked for.
        self._expected: dict[int, int] = {}
        collector.publish(self._own_key, self._own_ad)

    def notice(self, job: Job) -> None:
        cluster = job.cluster
        if not cluster.jobs:
            self._expected.pop(cluster.id, None)
        elif cluster.expected_seconds != self._expected.get(cluster.id, 0):
            self._expected[cluster.id] = cluster.expected_seconds
            for shape in self._shapes.line(submitter_of(job.ad)):
                if shape.first().cluster is cluster:
                    self.notice_shape(shape, urgent=False)

    def notice_account(self, account: Account) -> None:
        if not self._changed:
            # By then a job that follows another on its claim has undone the change.
            asyncio.get_running_loop().call_soon(self._publish_changes)
        self._changed.add(account)

    def notice_caps(self) -> None:
        for account in self._accounts.by_submitter.values():
            self._publish(account, urgent=True)

    def notice_shape(self, shape: Shape, *, urgent: bool) -> None:
        key = AdKey("demand", f"{self._name}#{shape.id}")
        if shape.jobs:
            # Lanes follow the other ads, so the negotiator knows all holdings before it matches.
            describe = partial(self._demand_ad, shape)
            self._collector.publish(key, describe, urgent=urgent, lane=shape.submitter)
        else:
            self._collector.withdraw(key)

    def tell_outcome(self, negotiator: str, claim: str, refusal: str) -> None:
        """It follows the ads, so the holdings rise before the negotiator forgets its proposal."""
        self._publish_changes()
        if negotiator:
            outcome = MatchOutcome(id=claim, refusal=refusal)
            self._collector.send(Mail(recipient=negotiator, outcome=outcome))

    def _publish_changes(self) -> None:
        changed, self._changed = self._changed, set()
        for account in changed:
            self._publish(account, urgent=False)
        if changed:
            self._collector.publish(self._own_key, self._own_ad, urgent=False)
        # Under a cap, one submitter's jobs change what the others are allowed.
        for account in self._accounts.by_submitter.values() if self._caps.apply else changed:
            if self._told.get(account) != (account.charges, self._caps.allowed(account)):
                self._publish(account, urgent=True)

    def _publish(self, account: Account, *, urgent: bool) -> None:
        key = AdKey("submitter", f"{account.submitter}/{self._name}")
        self._collector.publish(key, partial(self._submitter_ad, account), urgent=urgent)

    def _own_ad(self) -> Ad:
        statuses = self._accounts.statuses()
        return daemon_ad(
            "Scheduler",
            self._name,
            self._settings,
            MyAddress=f"<{self._address}>",
            TotalJobAds=statuses.total(),
            **{f"Total{word}Jobs": statuses[status] for word, status in _COUNTED.items()},
        )

    def _submitter_ad(self, account: Account) -> Ad:
        allowed, epoch = self._caps.allowed(account), self._collector.attachment.incarnation
        self._told[account] = _Told(dict(account.charges.items()), allowed)
        return daemon_ad(
            "Submitter",
            account.submitter,
            self._settings,
            ScheddName=self._name,
            **{
                f"{word}Jobs": sum(each[status] for each in account.totals.values())
                for word, status in _COUNTED.items()
            },
            **account.holdings(epoch, allowed, self._accounts.steady()).attributes(),
        )

    def _demand_ad(self, shape: Shape) -> Ad:
        first, jobs = shape.first(), len(shape.jobs)
        demand = Demand(
            self._name, self._address, shape.id, jobs, first.id.cluster, _longest_run(first)
        )
        # It has no Name, which would hide the slot's from the jobs' expressions.
        ad = Ad.of(MyType="Demand")
        ad.update_texts(shape.ad.texts())
        ad.update(**demand.attributes())
        if avoided := self._steering.avoided(shape):
            ad.set(AVOID, ",".join(avoided))
        return ad


def _longest_run(job: Job) -> int:
    declared = [seconds for name in _DURATIONS if (seconds := job.ad.real(name)) > 0]
    return ceil(min(*declared, _LONGEST_SECONDS)) if declared else job.cluster.expected_seconds
