"""The promises. What jobs did is taken from their processes, logs and outputs, not from daemons."""

import json
import os
import re
from collections import Counter

from kuntur._job.states import JobStatus
from kuntur.classad._ad import Ad
from tests.simulation.stage import CORES, SCHEDDS

_EVENT = re.compile(r"^(\d{3}) \((\d+)\.(\d+)\.", re.MULTILINE)
_SUBMITTED, _TERMINATED, _ABORTED = 0, 5, 9


class Referee:
    def __init__(self, world):
        self._world, self._fail = world, world.loop.fail
        # The jobs whose submits have been acknowledged.
        self.orders = []
        self.executions = []
        self._activated = set()

    def note_activation(self, schedd, attempt):
        key = schedd, attempt.cluster, attempt.proc, attempt.number
        if key in self._activated:
            self._fail("one attempt sent twice: {} started {}.{} as run {} before".format(*key))
        self._activated.add(key)

    def note_start(self, new):
        alive = [each for each in self.executions if each.is_alive]
        self.executions.append(new)
        for other in alive:
            if other.job == new.job:
                self._fail(f"two live attempts: {other} and {new}")
        if sum(each.cores for each in (*alive, new) if each.host == new.host) > CORES[new.host]:
            self._fail(f"too many jobs: {new} has no free core")

    def has_held_jobs(self):
        return any(job.status is JobStatus.HELD for name in SCHEDDS for job in self._queue(name))

    def leftovers(self):
        """What is still held, anywhere. With nothing to do, there should be nothing."""
        running = self._world.running
        found = {"processes": [str(each) for each in self.executions if each.is_alive]}
        for name, process in running.items():
            look = getattr(self, f"_left_in_{name.partition('.')[0]}")
            found |= {f"{name}'s {what}": left for what, left in look(process).items()}
        found["sandboxes"] = os.listdir(self._world.stage.execute)
        return {what: left for what, left in found.items() if left}

    def check_endings(self):
        for schedd in SCHEDDS:
            rows = self._world.running[schedd].database.execute(
                "SELECT cluster, proc, ad FROM history"
            )
            history = [((cluster, proc), Ad(json.loads(ad))) for cluster, proc, ad in rows]
            log = self._world.stage.home / f"{schedd}.log"
            found = _EVENT.findall(log.read_text() if log.exists() else "")
            events = Counter(tuple(map(int, each)) for each in found)
            orders = [each for each in self.orders if each.schedd == schedd]
            for order in orders:
                job = order.cluster, order.proc
                logged = [events[code, *job] for code in (_SUBMITTED, _TERMINATED, _ABORTED)]
                self._check_ending(order, [ad for key, ad in history if key == job], logged)
            if len(history) != len(orders):
                self._fail(f"jobs from nowhere: {schedd} ended {len(history)} of {len(orders)}")

    def _check_ending(self, order, records, logged):
        name = order.name
        if len(records) != 1:
            what = "two results" if records else "a lost job"
            self._fail(f"{what}: {name} is in the history {len(records)} times")
            return
        [ad] = records
        is_removed = ad.integer("JobStatus") == JobStatus.REMOVED
        self._world.tally["removed job" if is_removed else "completed job"] += 1
        if logged != [1, not is_removed, is_removed]:
            self._fail(f"a wrong log: {name} has {logged} submit, terminate and abort events")
        if not (order.may_be_removed if is_removed else not order.was_removed):
            self._fail(f"a wrong ending: {name} is {JobStatus(ad.integer('JobStatus')).name}")
        if is_removed:
            return
        runs = [each for each in self.executions if each.job == name]
        finished = [each for each in runs if each.has_finished]
        source = next((each for each in finished if each.pid == ad.real("RemoteUserCpu")), None)
        output = self._world.stage.home / f"{name}.out"
        if len(finished) < order.runs:
            self._fail(f"a wrong result: {name} finished {len(finished)} of {order.runs} times")
        elif not source or source.attempt != ad.integer("NumShadowStarts"):
            self._fail(f"a wrong result: {name} has that of {source}, which was not its last")
        elif order.has_output and not (output.exists() and output.read_text() == str(source.pid)):
            self._fail(f"a wrong output: {name} lacks that of {source}")

    def _queue(self, schedd):
        return self._world.running[schedd].core._lifecycle.queue

    def _left_in_schedd(self, process):
        schedd = process.core
        hosts, accounts = schedd._dispatcher._hosts.values(), schedd._advertiser._accounts
        return {
            "jobs": [f"{job.id} {job.status.name}" for job in self._queue(process.name)],
            "attempts": [job for host in hosts for job in (*host.jobs, *host.claims)],
            "charges": [name for name, each in accounts.by_submitter.items() if each.charges],
            "shapes": list(schedd._shapes.by_id),
            "deliveries": schedd._files._delivering,
            "stored jobs": process.database.execute("SELECT cluster, proc FROM jobs").fetchall(),
            "outbox": process.database.execute("SELECT id FROM outbox").fetchall(),
        }

    def _left_in_startd(self, process):
        machine, claims = process.core.machine, process.core._claims
        links = claims._links.values()
        return {
            "claims": [*machine.claimed, *claims._proposers],
            "slots": [slot.name for slot in machine if slot.parent or any(slot.carved.values())],
            "runs": len(claims._runs) + len(claims._orders) + sum(len(each.runs) for each in links),
            "results": [key for link in links for key in link.unacknowledged],
            "unsettled runs": machine.unsettled_runs,
        }

    def _left_in_negotiator(self, process):
        pool = process.core.matchmaker.pool
        return {
            "proposals": [*pool.proposals._open, *pool.proposals.matches, *pool.proposals.victims],
            "charges": [*pool.ledger.charges, *pool.ledger.held],
            "limits": [name for name, holders in pool.ledger.limits.items() if holders],
            "stored charges": process.database.execute("SELECT id FROM charges").fetchall(),
            "rooms": [root for root, rooms in pool.rooms.on.items() if rooms],
            "demand": list(pool.demands.shapes),
            "count of slots that are not free": len(CORES) - len(pool.slots.free),
        }

    def _left_in_collector(self, process):
        listing = process.core.listing
        return {
            "ads": [*listing.keys("demand"), *listing.keys("wait")],
            "count of extra slots": len(listing.keys("machine")) - len(CORES),
        }
