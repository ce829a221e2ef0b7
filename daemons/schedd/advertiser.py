"""What the schedd tells the pool: its own ad, its submitters' and its demand."""

from functools import partial

from kuntur._config.knobs import ScheddSettings
from kuntur._daemon.ads import daemon_ad
from kuntur._daemon.collector_link import CollectorLink
from kuntur._job.demand import Demand
from kuntur._job.states import JobStatus
from kuntur._rpc.feed import AdKey
from kuntur.classad._ad import Ad
from kuntur.daemons.schedd.queue import Job, Queue
from kuntur.daemons.schedd.shapes import Shape

_COUNTED = {"Idle": JobStatus.IDLE, "Running": JobStatus.RUNNING, "Held": JobStatus.HELD}


class Advertiser:
    def __init__(
        self, collector: CollectorLink, queue: Queue, settings: ScheddSettings, address: str
    ) -> None:
        self._collector = collector
        self._queue = queue
        self._settings = settings
        self._name = settings.schedd_name
        self._address = address
        self._own_key = AdKey("scheduler", self._name)
        collector.publish(self._own_key, self._own_ad)

    def notice(self, job: Job) -> None:
        owner = job.cluster.owner
        key = AdKey("submitter", f"{owner}@{self._settings.uid_domain}/{self._name}")
        self._collector.publish(key, partial(self._submitter_ad, owner), urgent=False)
        self._collector.publish(self._own_key, self._own_ad, urgent=False)

    def notice_shape(self, shape: Shape, *, urgent: bool) -> None:
        key = AdKey("demand", f"{self._name}#{shape.id}")
        if shape.jobs:
            self._collector.publish(key, partial(self._demand_ad, shape), urgent=urgent)
        else:
            self._collector.withdraw(key)

    def _own_ad(self) -> Ad:
        totals = self._queue.totals.values()
        return daemon_ad(
            "Scheduler",
            self._name,
            self._settings,
            MyAddress=f"<{self._address}>",
            TotalJobAds=sum(each.total() for each in totals),
            **{
                f"Total{word}Jobs": sum(each[status] for each in totals)
                for word, status in _COUNTED.items()
            },
        )

    def _submitter_ad(self, owner: str) -> Ad:
        totals = self._queue.totals[owner]
        return daemon_ad(
            "Submitter",
            f"{owner}@{self._settings.uid_domain}",
            self._settings,
            ScheddName=self._name,
            **{f"{word}Jobs": totals[status] for word, status in _COUNTED.items()},
        )

    def _demand_ad(self, shape: Shape) -> Ad:
        first = shape.first().id
        demand = Demand(self._name, self._address, shape.id, len(shape.jobs), first.cluster)
        # It has no Name, which would hide the slot's from the jobs' expressions.
        ad = Ad.of(MyType="Demand")
        ad.update_texts(shape.ad.texts())
        ad.update(**demand.attributes())
        return ad
