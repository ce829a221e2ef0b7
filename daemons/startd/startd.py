"""The startd's shell: it feeds the machine's decisions with events, and carries out the effects."""

import asyncio
import json
import time
from collections.abc import Coroutine
from functools import partial
from typing import Any

import structlog

from kuntur._config.knobs import StartdSettings
from kuntur._daemon.collector_link import CollectorLink, credentials_for
from kuntur._daemon.life import Daemon
from kuntur._execute.run import Run, Site
from kuntur._files import replace_file
from kuntur._rpc.ads import from_wire, to_wire
from kuntur._rpc.feed import AdKey
from kuntur._rpc.identity import Service
from kuntur.classad._ad import Ad
from kuntur.classad._values import literal
from kuntur.daemons.startd.attributes import common_attributes, measure_resources
from kuntur.daemons.startd.machine import Machine, Refusal, Slot
from kuntur.daemons.startd.schedd_link import ScheddLink, key_of
from kuntur.daemons.startd.states import Effect, Event, State
from kuntur.v1.collector_pb2 import Mail, MatchOutcome
from kuntur.v1.execution_pb2 import Activate, Ended, Offer, Order, StartdReport

log = structlog.get_logger()

_LAST_REPORT_SECONDS = 2.0


class Startd:
    def __init__(self, daemon: Daemon[StartdSettings], site: Site) -> None:
        settings = daemon.settings
        self.name = settings.startd_name
        self.id = f"{self.name}/{site.launcher.tag:010x}"
        self._daemon = daemon
        self._site = site
        self._credentials = credentials_for(daemon, Service.SCHEDD)
        total = measure_resources(settings)
        common = common_attributes(settings, daemon.config, total)
        self._machine = Machine(self.name, total, common, settings.claim_worklife, time.time())
        self._collector = CollectorLink(daemon, self.name)
        self._collector.on_mail = self._consider
        self._links: dict[str, ScheddLink] = {}
        # A successor dials these, to say that it has none of their jobs.
        self._links_file = daemon.pool.run / f"{daemon.instance}.schedds"
        self._runs: dict[Slot, Run] = {}
        # The negotiator to tell, for each slot whose match has no outcome yet.
        self._proposers: dict[Slot, str] = {}
        self._tasks = asyncio.TaskGroup()
        self._running: set[asyncio.Task[None]] = set()
        self._progress = asyncio.Event()

    async def run(self) -> None:
        async with self._tasks:
            self._site.launcher.warm_up()
            self._publish_machine()
            for work in (self._site.launcher.run(), self._collector.run(), self._remeasure()):
                self._spawn(work)
            if self._links_file.exists():
                for schedd, address in json.loads(self._links_file.read_text()).items():
                    self._link_to(schedd, address)
            await self._daemon.open_door()
            await self._daemon.stopping.wait()
            await self._wind_down()
            for task in list(self._running):
                task.cancel()

    def obey(self, link: ScheddLink, order: Order) -> None:
        match order.WhichOneof("order"):
            case "activate":
                self._activate(link, order.activate)
            case "release":
                slot = self._machine.slots.get(order.release.claim)
                if slot and slot.schedd == link.name:
                    self._step(slot, Event.RELEASE, order.release.reason)
            case "stop":
                run = link.runs.get(key_of(order.stop.attempt))
                for slot in [slot for slot, its in self._runs.items() if its is run]:
                    event = Event.KILL if order.stop.fast else Event.VACATE
                    self._step(slot, event, "the schedd stopped it")
            case "acknowledge":
                link.unacknowledged.pop(key_of(order.acknowledge), None)
                self._progress.set()

    def renew(self, link: ScheddLink, stamp: float) -> None:
        self._site.launcher.renew(link.name, stamp)

    def lose_claims(self, link: ScheddLink, reason: str) -> None:
        for slot in list(self._machine.slots.values()):
            if slot.schedd == link.name:
                self._step(slot, Event.RELEASE, reason)
        self._progress.set()

    async def locate(self, schedd: str) -> str | None:
        ads = await self._collector.query("Scheduler", f"Name == {literal(schedd)}")
        return ads[0].string("MyAddress").strip("<>") if ads else None

    def _consider(self, mail: Mail) -> None:
        if not mail.HasField("match"):
            return
        match = mail.match
        try:
            if match.slot != self._machine.name:
                raise Refusal(f"there is no {match.slot}")
            slot = self._machine.carve(
                match.id, match.schedd, Ad(from_wire(match.job)), time.time()
            )
        except Refusal as refusal:
            log.debug("match refused", reason=str(refusal))
            self._tell_outcome(mail.sender, match.id, str(refusal))
            return
        log.info("claimed", slot=slot.name, submitter=slot.submitter, **slot.resources._asdict())
        self._proposers[slot] = mail.sender
        self._publish_machine()
        self._publish_slot(slot)
        ad = to_wire(self._machine.dynamic_ad(slot).texts())
        offer = Offer(claim=slot.claim, ticket=match.ticket, slot=ad)
        self._link_to(match.schedd, match.schedd_address).report(StartdReport(offer=offer))

    def _activate(self, link: ScheddLink, order: Activate) -> None:
        job = Ad(from_wire(order.job))
        slot = self._machine.slots.get(order.claim)
        if slot is None or slot.schedd != link.name:
            link.report(StartdReport(ended=Ended(attempt=order.attempt, interruption="no claim")))
            return
        try:
            self._machine.admit(slot, job)
        except Refusal as refusal:
            link.report(StartdReport(ended=Ended(attempt=order.attempt, interruption=str(refusal))))
            self._step(slot, Event.RELEASE, str(refusal))
            return
        self._step(slot, Event.ACTIVATE, "a job arrived", order)

    def _step(self, slot: Slot, event: Event, reason: str, order: Activate | None = None) -> None:
        before = slot.state
        effects = self._machine.step(slot, event, time.time())
        if slot.state is before:
            return
        log.debug("slot changed", slot=slot.name, state=slot.state.name, reason=reason)
        if slot.state is State.GONE:
            log.info("released", slot=slot.name, reason=reason)
            self._collector.withdraw(AdKey("machine", slot.name))
            self._publish_machine()
        else:
            self._publish_slot(slot)
        if proposer := self._proposers.pop(slot, None):
            self._tell_outcome(proposer, slot.claim, reason if slot.state is State.GONE else "")
        for effect in effects:
            match effect:
                case Effect.START_JOB:
                    assert order
                    self._start(slot, order)
                case Effect.SIGNAL_JOB | Effect.KILL_JOB:
                    self._runs[slot].stop(reason, fast=effect is Effect.KILL_JOB)
                case Effect.START_VACATE_TIMER:
                    self._start_vacate_timer(slot)

    def _start(self, slot: Slot, order: Activate) -> None:
        assert slot.job
        link, ad = self._links[slot.schedd], self._machine.dynamic_ad(slot)
        run = Run(self._site, link, link, order.attempt, slot.job, ad, order.lease_seconds)
        self._runs[slot] = link.runs[key_of(order.attempt)] = run
        self._spawn(self._see_through(slot, link, run))

    async def _see_through(self, slot: Slot, link: ScheddLink, run: Run) -> None:
        def free_slot(*, for_good: bool) -> None:
            if self._runs.get(slot) is run:
                if for_good:
                    self._step(slot, Event.RELEASE, "its job did not end well")
                del self._runs[slot]
                self._step(slot, Event.JOB_ENDED, "its job ended")

        ended = await run.result(on_delay=partial(free_slot, for_good=True))
        free_slot(for_good=bool(ended.interruption))
        if slot.state is State.IDLE:
            ended.open_claim = slot.claim
        link.report(StartdReport(ended=ended))
        del link.runs[key_of(ended.attempt)]
        await run.clean()
        self._progress.set()

    def _start_vacate_timer(self, slot: Slot) -> None:
        most = self._daemon.settings.machinemaxvacatetime
        seconds = min(most, self._runs[slot].job.real("JobMaxVacateTime", most))
        asyncio.get_running_loop().call_later(
            seconds, self._step, slot, Event.VACATE_TIMED_OUT, "it outlasted its time to vacate"
        )

    def _tell_outcome(self, negotiator: str, match_id: str, refusal: str) -> None:
        outcome = MatchOutcome(id=match_id, refusal=refusal)
        self._collector.send(Mail(recipient=negotiator, outcome=outcome))

    def _publish_machine(self) -> None:
        key = AdKey("machine", self._machine.name)
        if self._machine.accepting:
            self._collector.publish(key, self._machine.partitionable_ad)
        else:
            self._collector.withdraw(key)

    def _publish_slot(self, slot: Slot) -> None:
        describe = partial(self._machine.dynamic_ad, slot)
        self._collector.publish(AdKey("machine", slot.name), describe, urgent=False)

    async def _remeasure(self) -> None:
        while True:
            await self._daemon.pause(self._daemon.settings.update_interval)
            machine, settings = self._machine, self._daemon.settings
            total = measure_resources(settings)
            # While jobs run, what they have written would count twice: as used and as taken.
            machine.total = total._replace(disk=machine.total.disk) if machine.slots else total
            machine.common = common_attributes(settings, self._daemon.config, machine.total)
            machine.worklife = settings.claim_worklife
            self._publish_machine()
            for slot in machine.slots.values():
                self._publish_slot(slot)

    def _link_to(self, schedd: str, address: str) -> ScheddLink:
        link = self._links.get(schedd)
        if link is None:
            link = self._links[schedd] = ScheddLink(self, schedd, address, self._credentials)
            self._spawn(self._keep_link(link))
        elif link.address == address:
            return link
        link.address = address
        self._save_links()
        return link

    async def _keep_link(self, link: ScheddLink) -> None:
        await link.run()
        del self._links[link.name]
        self._save_links()

    def _save_links(self) -> None:
        addresses = {name: link.address for name, link in self._links.items()}
        try:
            replace_file(self._links_file, json.dumps(addresses).encode())
        except OSError as error:
            log.warning("after a restart, jobs will wait for their leases", reason=str(error))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = self._tasks.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)

    async def _wind_down(self) -> None:
        """Evict the jobs, softly unless hurried, and tell their schedds."""
        self._machine.accepting = False
        self._publish_machine()
        self._evict_all(Event.VACATE)
        settled = asyncio.create_task(self._until_settled())
        hurried = asyncio.create_task(self._daemon.hurrying.wait())
        await asyncio.wait([settled, hurried], return_when=asyncio.FIRST_COMPLETED)
        self._evict_all(Event.KILL)
        await asyncio.wait([settled], timeout=_LAST_REPORT_SECONDS)
        settled.cancel()
        hurried.cancel()

    def _evict_all(self, event: Event) -> None:
        for slot in list(self._machine.slots.values()):
            self._step(slot, event, "the startd shut down")

    async def _until_settled(self) -> None:
        while self._runs or any(
            link.is_connected and (link.runs or link.unacknowledged)
            for link in self._links.values()
        ):
            self._progress.clear()
            await self._progress.wait()
