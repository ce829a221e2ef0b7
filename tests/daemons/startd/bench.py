"""The startd's decisions on a fake clock, with attributes that a test sets as cron would."""

from itertools import count
from pathlib import Path
from types import SimpleNamespace

from kuntur._config.knobs import StartdSettings
from kuntur._config.reader import read_config
from kuntur._config.settings import load_settings
from kuntur.classad._values import literal
from kuntur.daemons.startd.inventory import Inventory
from kuntur.daemons.startd.machine import Machine
from kuntur.daemons.startd.policy import Policy
from kuntur.daemons.startd.probe import Probe
from kuntur.daemons.startd.states import Event
from kuntur.v1.collector_pb2 import Match, Preemption
from tests.daemons.ads import job_ad

DEFAULTS = {"NUM_CPUS": 4, "MEMORY": 1000, "STARTD_NAME": "node", "STARTD_DETECT_GPUS": False}


class Node:
    def __init__(self, file=None, leaves_at=None, **knobs):
        environ = {f"_CONDOR_{name}": str(text) for name, text in (DEFAULTS | knobs).items()}
        config = read_config(file, environ, subsystem="STARTD", local_dir=Path("/"))
        self.settings = load_settings(StartdSettings, config)
        self.inventory = Inventory(self.settings, config)
        self.now, self.complaints, self.attributes = 0, [], {}
        self._leaves_at = leaves_at
        self._probe = Probe(SimpleNamespace(settings=self.settings, config=config), self.inventory)
        self._ids = count()
        policy = Policy(self.settings, self.complaints.append)
        slots = self.inventory.slots(self.settings, config, self.now)
        self.machine = Machine(
            slots, policy, self._probe.conditions(policy, {}, leaves_at), self.now
        )
        self.root = slots[0]

    def at(self, now, **attributes):
        """Move the clock, change the machine's attributes, and poll."""
        self.now = now
        self.attributes |= {name: literal(value) for name, value in attributes.items()}
        machine = self.machine
        machine.conditions = self._probe.conditions(
            machine.policy, self.attributes, self._leaves_at
        )
        machine.review_all(now)
        return self

    def match(self, slot=None, **job):
        match = Match(id=str(next(self._ids)), slot=(slot or self.root).name, demand="demand")
        return self.machine.consider(match, job_ad(**job), self.now)

    def run(self, slot=None, **job):
        slot = self.match(slot, **job)
        self.machine.activate(slot, job_ad(GlobalJobId=f'"{slot.claim.id}"', **job), self.now)
        return slot

    def preempt(self, *slots, by_priority="", **job):
        victims = {slot.name: slot.claim.id if slot.claim else "" for slot in slots}
        match = Match(
            slot=(slots[0].parent or slots[0]).name,
            demand="demand",
            preemption=Preemption(victims=victims, by_priority=by_priority),
        )
        self.machine.make_room(match, job_ad(**job), self.now)

    def end_job(self, slot):
        self.machine.step(slot, Event.JOB_ENDS, "it ended", self.now)

    def moves(self):
        """The states entered since the last call, each with its effects."""
        return [(each.after, *each.effects) for each in self.machine.take_transitions()]
