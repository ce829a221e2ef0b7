"""The schedd's decisions, wired up as in the daemon, on a fake clock and with no sockets."""

import json
from pathlib import Path

from kuntur._config.knobs import ScheddSettings
from kuntur._config.reader import read_config
from kuntur._config.settings import load_settings
from kuntur._job.concurrency import limits_of
from kuntur._job.resources import Resources
from kuntur._job.states import JobId
from kuntur._job.waiting import WAIT_TYPE, Guidance, Wait
from kuntur._rpc.ads import to_wire
from kuntur._rpc.feed import AdKey
from kuntur._rpc.tokens import Ticket
from kuntur.classad._ad import Ad
from kuntur.daemons.schedd.accounts import Accounts
from kuntur.daemons.schedd.actions import Verdict
from kuntur.daemons.schedd.advice import Advice
from kuntur.daemons.schedd.caps import Caps
from kuntur.daemons.schedd.clock import Now
from kuntur.daemons.schedd.dispatcher import Dispatcher
from kuntur.daemons.schedd.intake import Intake
from kuntur.daemons.schedd.lifecycle import Lifecycle
from kuntur.daemons.schedd.queue import Queue, Reservation
from kuntur.daemons.schedd.reuse import Reuse
from kuntur.daemons.schedd.shapes import Shapes
from kuntur.daemons.schedd.steering import Steering
from kuntur.daemons.schedd.waits import Waits
from kuntur.v1.execution_pb2 import Ended, Offer, StartdHello, StartdReport, Started
from kuntur.v1.schedd_pb2 import SubmitPage
from tests.daemons.ads import job_ad, slot_ad


def configured(**knobs):
    environ = {f"_CONDOR_{name}": text for name, text in ({"UID_DOMAIN": "here"} | knobs).items()}
    config = read_config(None, environ, local_dir=Path("/pool"))
    return load_settings(ScheddSettings, config), config


SETTINGS, _ = configured()


class Bench:
    def __init__(self, queue=None, time=0, **knobs):
        self.time = time
        self.settings = configured(**knobs)[0] if knobs else SETTINGS
        self.queue = queue or Queue("q", 1)
        self.lifecycle = Lifecycle(self.queue, "127.0.0.1:1")
        self.shapes = Shapes(self._notice_shape, lambda: None)
        self.advice = Advice("schedd", self.shapes, time)
        self.accounts = Accounts(lambda: self.time, self._notice_account)
        self.caps = Caps(self.accounts, lambda: self.settings)
        self.waits = Waits(self.shapes, self.advice, self.caps)
        self.outcomes = []
        self.steering = Steering(
            self.queue,
            self.shapes,
            lambda: self.settings,
            lambda shape: self._notice_shape(shape, True),
            lambda node, charge: self.dispatcher.rest(node, charge),
            time,
        )
        self.dispatcher = Dispatcher(
            self.lifecycle,
            self.shapes,
            self.caps,
            Reuse(self.shapes, self.advice, self.caps, self.steering),
            self.steering,
            lambda text, _now: Ticket(*json.loads(text)),
            self._notice_outcome,
            self.now,
        )
        for job in self.queue:
            self.accounts.notice(job)
            self.shapes.notice(job)
        self.queue.observers += [self.accounts.notice, self.shapes.notice, self.dispatcher.notice]

    def _notice_shape(self, shape, _grew):
        self.advice.notice_shape(shape)

    def _notice_account(self, _account):
        pass

    def _notice_outcome(self, claim, refusal):
        self.outcomes.append((claim, refusal))

    @property
    def now(self):
        return Now(self.time, self.time)

    def submit(self, *procs, owner="ada", **common):
        """Each of `procs` has the attributes of one job. With none, there is one job."""
        cluster_id = self.queue.reserve(Reservation(owner, "key", self.time))
        intake = Intake(owner, "key", SETTINGS, self.time)
        common = job_ad(**{"UserLog": '"/log"', "User": f'"{owner}@here"'} | common).texts()
        own = [to_wire({name: str(text) for name, text in each.items()}) for each in procs or [{}]]
        list(intake.add(SubmitPage(cluster=cluster_id, common=to_wire(common), procs=own)))
        [(cluster, jobs)] = intake.finish()
        self.queue.stage(jobs)
        self.queue.open_cluster(cluster)
        self.lifecycle.admit(cluster, self.time, len(jobs))
        return jobs

    def act(self, job, action):
        return self.lifecycle.act(job, Verdict(action, "a reason"), self.time)

    def edit(self, job, **texts):
        job.ad.update_texts(texts)
        self.queue.touch(job)

    def holdings(self, submitter="ada@here"):
        account = self.accounts.by_submitter[submitter]
        return account.holdings("epoch", self.caps.allowed(account), self.time)

    def guide(self, **sets):
        guidance = Guidance(**{name: frozenset(names) for name, names in sets.items()})
        ad = Ad.of(Mailbox="negotiator/n", **guidance.attributes())
        self.advice.hear(AdKey("negotiator", "n"), ad, self.time)
        list(self.shapes.catch_up())

    def judge(self, job, cause, schedd="schedd"):
        """Give the job's shape a verdict, or with no cause take it away."""
        ad = Ad.of(**Wait(cause, "a verdict", 7).attributes()) if cause else None
        self.advice.hear(AdKey(WAIT_TYPE, f"{schedd}#{self.shapes.of(job).id}"), ad, self.time)

    def pass_time(self, seconds):
        self.time += seconds
        self.dispatcher.expire_leases(self.now)
        self.steering.pass_time(self.time)
        for _ in range(seconds):
            self.shapes.pass_a_second()
            self.lifecycle.pass_a_second()

    def events(self):
        """The codes of the events since the last call."""
        return [int(text[:3]) for text in self.queue.take_changes().events["ada", "/log"]]

    def all_shapes(self):
        return list(self.shapes.by_id.values())


class Startd:
    """One stream from a startd. `orders` has what it has been told and not yet looked at."""

    def __init__(self, bench, attempts=(), name="node"):
        self.bench, self.name, self.orders, self.hung_up = bench, name, [], False
        hello = StartdHello(id=name, name=name, attempts=attempts)
        self.host = bench.dispatcher.greet(self, hello, bench.now)

    def order(self, order):
        self.orders.append(order)

    def hang_up(self):
        self.hung_up = True

    def drop(self):
        self.bench.dispatcher.lose(self.host, self)

    def take(self):
        orders, self.orders = self.orders, []
        return {order.WhichOneof("order"): order for order in orders}

    def report(self, **report):
        self.bench.dispatcher.hear(self.host, StartdReport(**report), self.bench.now)

    def offer(self, job, claim="claim", ticket_for=None, weight=1.0, last_resort=None):
        shape, limits = self.bench.shapes.of(job), limits_of(job.ad, slot_ad())
        size = Resources.wanted_by(job.ad, slot_ad())
        startd = f"startd/{ticket_for or self.name}"
        name = f"slot1@{self.name}"
        ticket = Ticket(startd, name, shape.submitter, shape.id, size, weight, limits)
        slot = to_wire(slot_ad(PartitionableSlot="false", DynamicSlot="true", **size).texts())
        if last_resort is None:
            last_resort = self.name in self.bench.steering.avoided(shape)
        offer = Offer(claim=claim, ticket=json.dumps(ticket), slot=slot, last_resort=last_resort)
        self.report(offer=offer)

    def run(self, job, **offer):
        """Claim a slot for the job, start it, and return its attempt."""
        self.offer(job, **offer)
        attempt = self.take()["activate"].activate.attempt
        assert JobId(attempt.cluster, attempt.proc) == job.id
        self.report(started=Started(attempt=attempt))
        return attempt

    def exit(self, attempt, code=0, open_claim=""):
        self.report(ended=Ended(attempt=attempt, exit=Ended.Exit(code=code), open_claim=open_claim))

    def evicted(self, attempt):
        self.report(ended=Ended(attempt=attempt, interruption="it was stopped"))
