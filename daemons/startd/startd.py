"""The startd's shell: it feeds the machine's decisions with events, and carries out the effects."""

import asyncio
import time
from collections.abc import Coroutine
from functools import partial
from math import inf
from typing import Any

import structlog

from kuntur._config.knobs import StartdSettings
from kuntur._daemon.collector_link import CollectorLink
from kuntur._daemon.figures import DiskGauge
from kuntur._daemon.life import Daemon
from kuntur._daemon.logs import is_debugging
from kuntur._daemon.waiting import is_set_within
from kuntur._errors import KunturError
from kuntur._execute.containers.runtimes import Runtimes
from kuntur._execute.site import Site
from kuntur._rpc.feed import AdKey
from kuntur.daemons.startd.backfill.keeper import Keeper
from kuntur.daemons.startd.claims import Claims
from kuntur.daemons.startd.cron import Cron
from kuntur.daemons.startd.departure import Departure, Sequel
from kuntur.daemons.startd.enforcement import Enforcement
from kuntur.daemons.startd.figures import machine_figures
from kuntur.daemons.startd.inventory import Inventory
from kuntur.daemons.startd.machine import Machine, Transition
from kuntur.daemons.startd.policy import Policy
from kuntur.daemons.startd.probe import Probe
from kuntur.daemons.startd.slot import Slot
from kuntur.daemons.startd.states import State
from kuntur.v1.collector_pb2 import Mail, Manner

log = structlog.get_logger()

# Once its jobs are killed, a startd in a hurry waits this long to tell their schedds.
_LAST_REPORT_SECONDS = 2.0
# So that backfill has stopped within 2 s of the owner's return.
_BACKFILL_POLL_SECONDS = 0.5
# A claim goes between these for each of its jobs, which is no news.
_ROUTINE = {State.IDLE, State.BUSY}


class Startd:
    def __init__(
        self,
        daemon: Daemon[StartdSettings],
        site: Site,
        inventory: Inventory,
        probe: Probe,
        enforcement: Enforcement,
    ) -> None:
        settings, now = daemon.settings, time.time()
        self._daemon = daemon
        self._runtimes = Runtimes(site, daemon)
        self._runtimes.on_change = self._refresh
        self._site = site
        self._inventory = inventory
        self._probe = probe
        self.enforcement = enforcement
        enforcement.configure(site.launcher)
        self._cron = Cron(self._refresh, site.launcher.tag)
        self._cron.configure(daemon.config)
        policy = self._policy()
        slots = inventory.slots(settings, daemon.config, now)
        self.machine = Machine(slots, policy, probe.conditions(policy, {}, None), now)
        drain_file = daemon.pool.run / f"{daemon.instance}.drain"
        self._departure = Departure(self.machine, drain_file, settings.end_of_life, now)
        self.collector = CollectorLink(daemon, settings.startd_name)
        self.collector.on_mail = self._receive
        self._claims = Claims(daemon, site, self._runtimes, self)
        daemon.on_reconfig.append(self._reconfigure)
        self._disk = DiskGauge(settings.execute)
        daemon.gauges = lambda: machine_figures(self.machine) | self._disk.figures
        self._backfill = Keeper(daemon, site.launcher, self.machine.lending, self._refresh)
        enforcement.on_change = lambda: asyncio.get_running_loop().call_soon(self._refresh)
        # What the collector was last told, of those things that it must hear of at once.
        self._told: dict[Slot, object] = {}
        self._said_farewell = False
        self._resize_waits = False
        self._tasks = asyncio.TaskGroup()
        self._running: set[asyncio.Task[None]] = set()
        self._deadlines_changed = asyncio.Event()
        self._finished = asyncio.Event()

    async def run(self) -> Sequel | None:
        async with self._tasks:
            self._site.launcher.warm_up()
            self._refresh()
            chores = (self._poll(), self._update(), self._keep_deadlines(), self._obey_signals())
            for work in (
                self._site.launcher.run(),
                self.collector.run(),
                self._cron.run(),
                self._runtimes.run(),
                self._backfill.run(),
                self._disk.run(),
                *chores,
            ):
                self.spawn(work)
            if self._site.gpu_load:
                self.spawn(self._site.gpu_load.run())
            self._claims.redial()
            await self._daemon.open_door()
            await self._finished.wait()
            for task in list(self._running):
                task.cancel()
        return self._departure.sequel

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = self._tasks.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)

    def settle(self) -> None:
        machine = self.machine
        if machine.shutdown and not self._said_farewell:
            self._said_farewell = True
            log.info("leaving the pool", reason=machine.shutdown.reason)
            self.collector.say_farewell(machine.shutdown.reason)
        self._backfill.follow()
        for transition in machine.take_transitions():
            self._announce(transition)
            self._claims.bring_about(transition)
        for slot in machine.take_restated():
            self._publish(slot)
            self._deadlines_changed.set()
        if machine.shutdown and not (machine.claimed or machine.lending.client.exists):
            # Only a peaceful shutdown waits for a schedd that is out of reach.
            waits = machine.shutdown.manner == Manner.PEACEFUL or self._claims.has_results_to_send
            if machine.is_empty or not waits:
                self._finished.set()

    def _announce(self, transition: Transition) -> None:
        slot, before, after, reason, _, claim, job = transition
        routine = {before, after} == _ROUTINE
        if not routine or is_debugging():
            # `kuntur logs` finds a job's entries by these.
            ids = {"job": job.ad.string("GlobalJobId")} if job else {}
            if claim and after is State.MATCHED:
                ids["match"] = claim.id
            log.info("state changed", slot=slot.name, was=before, now=after, because=reason, **ids)
        if slot.parent and after is State.OWNER:
            self.collector.withdraw(AdKey("machine", slot.name))
        else:
            self._publish(slot, urgent=not routine)
        if not routine:
            self._deadlines_changed.set()
            if slot.parent:
                self._publish(slot.parent)

    def _publish(self, slot: Slot, *, urgent: bool = True) -> None:
        describe = partial(self.machine.ad, slot)
        self.collector.publish(AdKey("machine", slot.name), describe, urgent=urgent)

    def _refresh(self) -> None:
        """Check the policy against the latest figures, and advertise whatever that changes."""
        machine, from_cron = self.machine, self._cron.attributes()
        machine.conditions = self._probe.conditions(
            machine.policy, from_cron, self._departure.leaves_at
        )
        able = self.enforcement.attributes() | self._runtimes.attributes()
        machine.conditions.common.update(**able)
        machine.review_all(now := time.time())
        self.settle()
        told, self._told = self._told, {}
        for slot in machine:
            ad = machine.ad(slot)
            if slot.parent is None:
                # These complain if they are faulty.
                machine.policy.number("Start", ad)
                machine.policy.check_weight(ad)
            backfill = machine.policy.backfills and machine.lending.news(slot, now)
            self._told[slot] = ad.evaluate("Start"), from_cron, able, machine.closures, backfill
            if self._told[slot] != told.get(slot):
                self._publish(slot)

    def _receive(self, mail: Mail) -> None:
        if mail.HasField("match"):
            self._claims.consider(mail)
        elif mail.HasField("instruction"):
            answer = self._departure.obey(mail.instruction, time.time())
            what = mail.instruction.WhichOneof("what")
            log.info("instructed", what=what, by=mail.instruction.by, refusal=answer.refusal)
            self.collector.send(Mail(recipient=mail.sender, answer=answer))
            self._refresh()
            self._deadlines_changed.set()

    def _policy(self) -> Policy:
        return Policy(
            self._daemon.settings, lambda fault: log.warning("faulty policy", fault=fault)
        )

    def _reconfigure(self) -> None:
        self.machine.policy = self._policy()
        self.enforcement.configure(self._site.launcher)
        self._cron.configure(self._daemon.config)
        self._deadlines_changed.set()
        if fault := self._resize():
            self._daemon.config_notes.append(fault)

    def _resize(self) -> str:
        """Follow NUM_CPUS, MEMORY and the free disk, as far as that leaves each slot what it is."""
        daemon, roots = self._daemon, self.machine.roots
        self._resize_waits = False
        if not self._inventory.is_as_declared(daemon.config):
            return "MACHINE_RESOURCE_* has changed, which takes effect when the startd next starts"
        try:
            planned = self._inventory.slots(daemon.settings, daemon.config, time.time())
        except KunturError as error:
            return f"the slots stay as they are: {error}"
        if [(each.kind, each.units) for each in planned] != [(r.kind, r.units) for r in roots]:
            return "the slots have changed, which takes effect when the startd next starts"
        if not self.machine.resize([plan.resources for plan in planned]):
            self._resize_waits = True
            return "the slots keep their sizes until the jobs that are in the way have ended"
        for root in roots:
            self._publish(root)
        return ""

    async def _poll(self) -> None:
        while True:
            longest = _BACKFILL_POLL_SECONDS if self.machine.policy.backfills else inf
            await self._daemon.pause(min(longest, self._daemon.settings.polling_interval))
            await self._probe.sample(self._site.launcher.pid)
            await self.enforcement.maintain(self._site.launcher)
            if self._site.cache:
                await self._site.cache.trim()
            if self._resize_waits:
                self._resize()
            self._refresh()

    async def _update(self) -> None:
        while True:
            await self._daemon.pause(self._daemon.settings.update_interval)
            if not self.machine.claimed:
                cached = self._site.cache.bytes if self._site.cache else 0
                self._inventory.measure_disk(self._daemon.settings, cached >> 10)
            self._resize()
            self._told.clear()
            self._refresh()

    async def _keep_deadlines(self) -> None:
        while True:
            self._deadlines_changed.clear()
            due = self._departure.check(self._daemon.settings, now := time.time())
            self.settle()
            # Capped, as the clock may be set or the machine may sleep.
            wait = min(due, self.machine.next_deadline(now), now + 60) - now
            if not await is_set_within(self._deadlines_changed, wait):
                self._refresh()

    async def _obey_signals(self) -> None:
        daemon = self._daemon
        for signalled, manner in (
            (daemon.leaving, Manner.PEACEFUL),
            (daemon.stopping, Manner.GRACEFUL),
            (daemon.hurrying, Manner.FAST),
        ):
            await signalled.wait()
            self._departure.shut_down(manner, "the startd shut down", time.time())
            self.settle()
        await asyncio.sleep(_LAST_REPORT_SECONDS)
        self._finished.set()
