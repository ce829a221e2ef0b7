"""The real matchmaker and accountant, in a pool whose machines, schedds and clock are made up."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from math import inf
from pathlib import Path

from kuntur._config.knobs import NegotiatorSettings
from kuntur._config.reader import read_config
from kuntur._config.settings import load_settings
from kuntur._job.demand import Demand
from kuntur._job.resources import Resources
from kuntur._job.submitters import Holdings, submitter_of
from kuntur._job.waiting import Wait
from kuntur.classad._ad import Ad
from kuntur.classad._matching import rank
from kuntur.daemons.negotiator.accountant import Accountant
from kuntur.daemons.negotiator.ledger import Ledger, Source
from kuntur.daemons.negotiator.matchmaker import Matchmaker
from kuntur.daemons.negotiator.proposals import Placement, Proposal
from kuntur.daemons.negotiator.rules import Rules

LEASE_SECONDS = 300.0

_JOB = {
    "RequestCpus": 1,
    "RequestMemory": 128,
    "RequestDisk": 1024,
    "Requirements": "true",
}
_MACHINE = {
    "State": '"Unclaimed"',
    "Activity": '"Idle"',
    "PartitionableSlot": "true",
    "SlotID": 1,
    "Cpus": 4,
    "Memory": 1 << 20,
    "Disk": 1 << 30,
    "SlotWeight": "Cpus",
    "Rank": 0,
    "Start": "true",
    "Requirements": "Start && TARGET.RequestCpus <= Cpus && TARGET.RequestMemory <= Memory",
}


def read_rules(**knobs: object) -> Rules:
    environ = {f"_CONDOR_{name}": str(text) for name, text in knobs.items()}
    config = read_config(None, environ, subsystem="NEGOTIATOR", local_dir=Path("/"))
    return Rules.read(load_settings(NegotiatorSettings, config), config)


@dataclass(eq=False)
class Batch:
    """Jobs of one shape."""

    name: str
    ad: Ad
    source: Source
    cluster: int
    idle: int
    seconds: Callable[[], float]
    expected_seconds: int
    starts: list[float] = field(default_factory=list)
    evictions: int = 0


@dataclass(eq=False)
class Run:
    slot: str
    batch: Batch
    placement: Placement
    started: float = 0.0
    ends: float = inf
    evicted_at: float = inf
    evicted_for: str = ""


class Simulation:
    """Every message arrives at once, and every startd agrees to what it is asked."""

    def __init__(self, **knobs: object) -> None:
        self.now = 0.0
        self.matchmaker = Matchmaker("n", Accountant(read_rules(**knobs), {}), Ledger(), self.now)
        self.machines: dict[str, Ad] = {}
        self.batches: dict[str, Batch] = {}
        self.runs: dict[str, Run] = {}
        self.waits: dict[str, Wait] = {}
        # Weight times seconds.
        self.usage: defaultdict[Source, float] = defaultdict(float)
        self.on_proposal: Callable[[Proposal], None] = lambda _proposal: None
        self._free: dict[str, Resources] = {}
        self._runs_of: defaultdict[Source, set[Run]] = defaultdict(set)
        self._numbers = count(1)

    def add_machine(self, name: str, **texts: object) -> None:
        ad = Ad({key: str(text) for key, text in (_MACHINE | texts).items()})
        size = self._free[name] = Resources.of_slot(ad)
        ad.update(Name=name, Mailbox=f"startd/{name}", **size.attributes("TotalSlot{}"))
        self.machines[name] = ad
        self._advertise_root(name)

    def submit(
        self,
        account: str,
        jobs: int = 1,
        seconds: float | Callable[[], float] = inf,
        schedd: str = "schedd",
        expected_seconds: int = 0,
        **texts: object,
    ) -> Batch:
        ad = Ad({key: str(text) for key, text in (_JOB | texts).items()})
        ad.update(User="owner@pool", AccountingGroup=account)
        cluster, source = next(self._numbers), Source(submitter_of(ad), schedd)
        length = seconds if callable(seconds) else lambda: seconds
        batch = Batch(f"{schedd}#{cluster}", ad, source, cluster, jobs, length, expected_seconds)
        self.batches[batch.name] = batch
        self._report(source)
        self.advertise_demand(batch)
        return batch

    def held(self) -> Counter[str]:
        """Cores, by account."""
        held: Counter[str] = Counter()
        for run in self.runs.values():
            held[run.batch.source.submitter.partition("@")[0]] += run.placement.resources["Cpus"]
        return held

    def settle(self) -> None:
        """Negotiate until nothing more is due at this moment."""
        matchmaker = self.matchmaker
        while (proposals := matchmaker.negotiate(self.now)) or self._has_more():
            for proposal in proposals:
                self.on_proposal(proposal)
                self.deliver(proposal)
            self.end_runs()
        for name, wait in matchmaker.pool.demands.take_new_waits():
            if wait:
                self.waits[name] = wait
            else:
                self.waits.pop(name, None)

    def advance(self, seconds: float, step: float = 1.0) -> None:
        end = self.now + seconds
        self.settle()
        while self.now < end:
            elapsed = min(step, end - self.now)
            self.now += elapsed
            for run in self.runs.values():
                self.usage[run.batch.source] += run.placement.weight * elapsed
            self.end_runs()
            self.settle()

    def deliver(self, proposal: Proposal) -> None:
        placement = proposal.placement
        for slot in proposal.victims:
            run = self.runs[slot]
            retirement = self.machines[placement.root].real("MaxJobRetirementTime")
            run.evicted_at, run.evicted_for = run.started + retirement, placement.shape.name
            self._advertise_run(run)
        if not proposal.victims:
            root, batch = placement.root, self.batches[placement.shape.name]
            is_carved = self.machines[root].boolean("PartitionableSlot")
            run = Run(f"{root}_{next(self._numbers)}" if is_carved else root, batch, placement)
            self.runs[run.slot] = run
            self._runs_of[batch.source].add(run)
            self._free[root] = self._free[root].less(placement.resources)
            self._advertise_root(root)
            self._start(run)
            self._report(batch.source)
            self.matchmaker.hear_schedd(proposal.id)
        self.matchmaker.hear_startd(proposal.id, "", self.now)

    def replace_negotiator(self, successor: Matchmaker, silent: tuple[str, ...] = ()) -> None:
        """It hears from every machine, and from the schedds that are not silent."""
        self.matchmaker = successor
        for source in list(self._runs_of):
            if source.schedd not in silent:
                self._report(source)
        for name in self.machines:
            self._advertise_root(name)
        for run in self.runs.values():
            self._advertise_run(run)
        for batch in self.batches.values():
            if batch.source.schedd not in silent:
                self.advertise_demand(batch)

    def advertise_demand(self, batch: Batch) -> None:
        ad = None
        if batch.idle:
            ad, schedd = batch.ad.copy(), batch.source.schedd
            demand = Demand(schedd, "", "", batch.idle, batch.cluster, batch.expected_seconds)
            ad.update(**demand.attributes())
        self.matchmaker.update_demand(batch.name, ad, self.now)

    def _has_more(self) -> bool:
        return self.matchmaker.next_due(self.now) <= self.now

    def _start(self, run: Run) -> None:
        batch = run.batch
        run.started, run.ends = self.now, self.now + batch.seconds()
        batch.idle -= 1
        batch.starts.append(self.now)
        self.advertise_demand(batch)
        self._advertise_run(run)

    def end_runs(self) -> None:
        guidance = self.matchmaker.guidance
        for run in [run for run in self.runs.values() if min(run.ends, run.evicted_at) <= self.now]:
            batch, root = run.batch, run.placement.root
            if run.ends > self.now:
                batch.evictions += 1
                batch.idle += 1
                self.advertise_demand(batch)
            yields = batch.source.submitter in guidance.yielding_submitters
            if batch.idle and not (run.evicted_for or yields or root in guidance.reserved_slots):
                self._start(run)
                continue
            del self.runs[run.slot]
            self._runs_of[batch.source].remove(run)
            self._report(batch.source)
            self._free[root] = self._free[root].plus(run.placement.resources)
            if run.slot != root:
                self.matchmaker.update_slot(run.slot, None)
            self._advertise_root(root)

    def _report(self, source: Source) -> None:
        weight, limits = 0.0, dict[str, float]()
        for run in self._runs_of[source]:
            weight += run.placement.weight
            for name, amount in run.placement.limits.items():
                limits[name] = limits.get(name, 0.0) + amount
        holdings = Holdings(weight, limits, self.usage[source], "first", LEASE_SECONDS)
        ad = Ad.of(Name=source.submitter, ScheddName=source.schedd, Mailbox="schedd/")
        ad.update(**holdings.attributes())
        self.matchmaker.update_submitter("/".join(source), ad, self.now)

    def _advertise_root(self, name: str) -> None:
        if name not in self.runs:
            ad = Ad((), self.machines[name])
            ad.update(**self._free[name])
            self.matchmaker.update_slot(name, ad)

    def _advertise_run(self, run: Run) -> None:
        root = run.placement.root
        ad = Ad((), self.machines[root])
        ad.update(
            Name=run.slot,
            State="Claimed",
            Activity="Retiring" if run.evicted_for else "Busy",
            PartitionableSlot=False,
            ParentSlotName=root,
            RemoteSubmitter=run.batch.source.submitter,
            JobStart=run.started,
            CurrentRank=rank(self.machines[root], run.batch.ad),
            **run.placement.resources,
        )
        if run.evicted_for:
            ad.set("PreemptingDemand", run.evicted_for)
        self.matchmaker.update_slot(run.slot, ad)
