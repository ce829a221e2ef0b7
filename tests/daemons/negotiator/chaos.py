"""A simulated pool whose news is late, and whose matches may be late, refused or lost."""

from collections import defaultdict, deque
from functools import partial

from benchmarks.simulation import Simulation
from kuntur._job.resources import Resources
from kuntur.classad._ad import Ad
from kuntur.classad._matching import symmetric_match

MOST_CYCLES_AT_ONCE = 50


class Wires:
    """Stands for the matchmaker. The schedds' news keeps its order, and so does the startds'."""

    def __init__(self, pool):
        self.pool, self.real, self.queues = pool, pool.matchmaker, defaultdict(deque)

    @property
    def guidance(self):
        return self.real.guidance

    def update_slot(self, name, ad):
        self.queues["startds"].append(partial(self.real.update_slot, name, ad))

    def hear_startd(self, proposal, refusal, _now):
        self._timed("startds", self.real.hear_startd, proposal, refusal)

    def update_demand(self, name, ad, _now):
        self._timed("schedds", self.real.update_demand, name, ad)

    def update_submitter(self, name, ad, _now):
        self._timed("schedds", self.real.update_submitter, name, ad)

    def hear_schedd(self, proposal):
        self.queues["schedds"].append(partial(self.real.hear_schedd, proposal))

    def _timed(self, queue, method, *news):
        self.queues[queue].append(lambda: method(*news, self.pool.now))


class Chaos(Simulation):
    def __init__(self, chance, **knobs):
        super().__init__(**knobs)
        self.chance, self.trouble = chance, 0.15
        self.matchmaker = self.wires = Wires(self)

    def settle(self):
        real, queues = self.wires.real, self.wires.queues
        for _ in range(3):
            for queue in list(queues.values()):
                while queue and self.chance.random() >= self.trouble:
                    queue.popleft()()
            for _ in range(MOST_CYCLES_AT_ONCE):
                for proposal in real.negotiate(self.now):
                    if self.chance.random() >= self.trouble / 5:
                        queues["matches"].append(partial(self._consider, proposal))
                if real.next_due(self.now) > self.now:
                    break
            else:
                raise AssertionError("the negotiator never rests")
            self.end_runs()

    def restart_machine(self, name):
        """Its jobs go back in the queue."""
        for run in self.runs.values():
            if run.placement.root == name:
                run.evicted_at, run.evicted_for = self.now, "a crash"
        self.matchmaker.update_slot(name, None)
        self.end_runs()
        self._advertise_root(name)

    def _consider(self, proposal):
        if self._holds(proposal) and self.chance.random() >= self.trouble:
            self.deliver(proposal)
        else:
            self.matchmaker.hear_startd(proposal.id, "no", self.now)

    def _holds(self, proposal):
        if proposal.victims:
            return all(
                slot in self.runs and not self.runs[slot].evicted_for for slot in proposal.victims
            )
        shape, root, _, resources, *_ = proposal.placement
        slot = Ad((), self.machines[root])
        slot.update(**self._free[root])
        fits = min(Resources.of_slot(slot).less(resources).values()) >= 0
        return fits and self.batches[shape.name].idle and symmetric_match(shape.job, slot)
