"""The startd's dealings with schedds: offering claims, and running the jobs that come of them."""

import json
import time
from collections.abc import Coroutine
from functools import partial
from typing import Any, Protocol

import structlog

from kuntur._config.allowance import Allowance, LimitError, allowance
from kuntur._config.knobs import StartdSettings
from kuntur._daemon.collector_link import CollectorLink, credentials_for
from kuntur._daemon.life import Daemon
from kuntur._execute.containers.runtimes import Runtimes
from kuntur._execute.run import Run
from kuntur._execute.site import Site
from kuntur._files import replace_file
from kuntur._job.black_holes import avoided_by, has_succeeded
from kuntur._rpc.ads import from_wire, to_wire
from kuntur._rpc.identity import Service
from kuntur.classad._ad import Ad
from kuntur.classad._values import literal
from kuntur.daemons.startd.enforcement import Enforcement
from kuntur.daemons.startd.machine import Machine, Refusal, Transition
from kuntur.daemons.startd.schedd_link import AttemptKey, ScheddLink, key_of
from kuntur.daemons.startd.slot import Slot, Tenant
from kuntur.daemons.startd.slot_ads import assign
from kuntur.daemons.startd.states import Effect, Event, State
from kuntur.v1.collector_pb2 import Mail, MatchOutcome
from kuntur.v1.execution_pb2 import Activate, Ended, Offer, Order, Rest, StartdReport

log = structlog.get_logger()


class Shell(Protocol):
    machine: Machine
    collector: CollectorLink
    enforcement: Enforcement

    def spawn(self, work: Coroutine[Any, Any, None]) -> None: ...

    def settle(self) -> None:
        """Carry out whatever the machine has just decided."""


class Claims:
    def __init__(
        self, daemon: Daemon[StartdSettings], site: Site, runtimes: Runtimes, shell: Shell
    ) -> None:
        self.name = daemon.settings.startd_name
        self.id = f"{self.name}/{site.launcher.tag:010x}"
        self._daemon = daemon
        self._site = site
        self._runtimes = runtimes
        self._shell = shell
        self._machine = shell.machine
        self._credentials = credentials_for(daemon, Service.SCHEDD)
        self._links: dict[str, ScheddLink] = {}
        # A successor dials these, to say that it has none of their jobs.
        self._links_file = daemon.pool.run / f"{daemon.instance}.schedds"
        self._runs: dict[Tenant, Run] = {}
        self._unsettled: set[AttemptKey] = set()
        # The order that each slot was activated by, until its job has been started.
        self._orders: dict[Slot, tuple[ScheddLink, Activate, Allowance]] = {}
        # The negotiator to tell, for each claim whose match has no outcome yet.
        self._proposers: dict[str, str] = {}

    @property
    def has_results_to_send(self) -> bool:
        """To a schedd that is there to take them."""
        links = self._links.values()
        return any(link.is_connected and (link.runs or link.unacknowledged) for link in links)

    def redial(self) -> None:
        try:
            addresses = dict(json.loads(self._links_file.read_text()))
        except FileNotFoundError:
            return
        except (OSError, ValueError, TypeError) as error:
            log.warning("jobs will wait for their leases", file=self._links_file, reason=str(error))
            return
        for schedd, address in addresses.items():
            self._link_to(str(schedd), str(address))

    def consider(self, mail: Mail) -> None:
        match, slot, refusal = mail.match, None, ""
        job = Ad(from_wire(match.job))
        try:
            if match.HasField("preemption"):
                self._machine.make_room(match, job, time.time())
            else:
                slot = self._machine.consider(match, job, time.time())
        except Refusal as error:
            log.debug("match refused", reason=(refusal := str(error)))
        if slot is None:
            self._shell.settle()
            self._tell_outcome(mail.sender, match.id, refusal)
            return
        self._proposers[match.id] = mail.sender
        offer = Offer(
            claim=match.id,
            ticket=match.ticket,
            slot=to_wire(self._machine.ad(slot).texts()),
            last_resort=self.name in avoided_by(job),
        )
        self._link_to(match.schedd, match.schedd_address).report(StartdReport(offer=offer))
        self._shell.settle()

    def bring_about(self, transition: Transition) -> None:
        slot, before, after, reason, effects, claim, job = transition
        if claim and before is State.MATCHED and (proposer := self._proposers.pop(claim.id, None)):
            self._tell_outcome(proposer, claim.id, reason if after is State.OWNER else "")
        for effect in effects:
            assert job
            match effect:
                case Effect.START_JOB:
                    self._start(*self._orders.pop(slot), slot, job)
                case Effect.SUSPEND_JOB | Effect.CONTINUE_JOB:
                    self._runs[job].suspend(effect is Effect.SUSPEND_JOB)
                case Effect.SIGNAL_JOB | Effect.KILL_JOB:
                    hold = next((wish.hold for wish in job.evictions if wish.hold), None)
                    self._runs[job].stop(reason, fast=effect is Effect.KILL_JOB, hold=hold)

    def obey(self, link: ScheddLink, order: Order) -> None:
        machine, now = self._machine, time.time()
        match order.WhichOneof("order"):
            case "activate":
                self._activate(link, order.activate)
            case "release":
                if slot := self._slot_of(link, order.release.claim):
                    machine.close_claim(slot, order.release.reason or "released", now)
            case "stop":
                run = link.runs.get(key_of(order.stop.attempt))
                for slot in list(machine.claimed.values()):
                    if slot.job and run and self._runs.get(slot.job) is run:
                        event = Event.KILL if order.stop.fast else Event.VACATE
                        machine.step(slot, event, "its schedd stopped the job", now)
            case "rest":
                self._rest(link, order.rest, now)
            case "summons":
                from kuntur.daemons.startd.visits.host import host

                allows_shells = self._daemon.settings.enable_ssh_to_job
                self._shell.spawn(host(link, order.summons, allows_shells=allows_shells))
            case "acknowledge":
                link.unacknowledged.pop(key_of(order.acknowledge), None)
                self._unsettled.discard(key_of(order.acknowledge))
                machine.unsettled_runs = len(self._unsettled)
                if machine.is_empty and machine.closures:
                    machine.review_all(now)
        self._shell.settle()

    def renew(self, link: ScheddLink, stamp: float) -> None:
        self._site.launcher.renew(link.name, stamp)

    def lose_claims(self, link: ScheddLink, reason: str) -> None:
        for claim in list(self._machine.claimed):
            if slot := self._slot_of(link, claim):
                self._machine.close_claim(slot, reason, time.time())
        self._shell.settle()

    async def locate(self, schedd: str) -> str | None:
        ads = await self._shell.collector.query("Scheduler", f"Name == {literal(schedd)}")
        return ads[0].string("MyAddress").strip("<>") if ads else None

    def _slot_of(self, link: ScheddLink, claim: str) -> Slot | None:
        slot = self._machine.claimed.get(claim)
        return slot if slot and slot.claim and slot.claim.schedd == link.name else None

    def _activate(self, link: ScheddLink, order: Activate) -> None:
        slot = self._slot_of(link, order.claim)
        try:
            if slot is None:
                raise Refusal("its claim had ended")
            allowed = self._allowance(slot, job := Ad(from_wire(order.job)))
            self._machine.activate(slot, job, time.time())
        except Refusal as refusal:
            link.report(StartdReport(ended=Ended(attempt=order.attempt, interruption=str(refusal))))
            if slot:
                self._machine.close_claim(slot, str(refusal), time.time())
        else:
            self._orders[slot] = link, order, allowed

    def _allowance(self, slot: Slot, job: Ad) -> Allowance:
        try:
            return allowance(self._daemon.settings, self._machine.ad(slot), job)
        except LimitError as error:
            self._shell.enforcement.note([str(error)])
            raise Refusal(f"on {slot.name}, {error.cause}") from None

    def _rest(self, link: ScheddLink, order: Rest, now: float) -> None:
        try:
            self._machine.rest(order.reason, order.user, now)
        except Refusal as refusal:
            log.info("not resting", schedd=link.name, though=order.reason, because=str(refusal))
        else:
            seconds = round(self._machine.rests.until - now)
            log.warning("resting", schedd=link.name, seconds=seconds, because=order.reason)

    def _start(
        self, link: ScheddLink, order: Activate, allowed: Allowance, slot: Slot, job: Tenant
    ) -> None:
        ad = self._machine.ad(slot)
        assign(ad, job.units)
        attempt, lease = order.attempt, order.lease_seconds
        run = Run(
            self._site, link, link.courier, attempt, job.ad, ad, lease, allowed, self._runtimes
        )
        self._runs[job] = link.runs[key_of(order.attempt)] = run
        self._unsettled.add(key_of(order.attempt))
        self._machine.unsettled_runs = len(self._unsettled)
        self._shell.spawn(self._see_through(link, slot, job, run))

    async def _see_through(self, link: ScheddLink, slot: Slot, job: Tenant, run: Run) -> None:
        def free_slot(closing: str) -> None:
            if slot.claim and self._runs.pop(job, None):
                slot.claim.closing = slot.claim.closing or closing
                self._machine.step(slot, Event.JOB_ENDS, "its job ended", time.time())
                self._shell.settle()

        claim = slot.claim
        ended = await run.result(on_delay=partial(free_slot, "its schedd is out of reach"))
        if ended.interruption:
            ended.by_accident = slot.job is job and slot.state is State.BUSY
        elif has_succeeded(job.ad, ended):
            self._machine.rests.note_success(job.ad.string("User"), time.time())
        free_slot(ended.interruption)
        if claim and slot.claim is claim and slot.state is State.IDLE:
            ended.open_claim = claim.id
        link.report(StartdReport(ended=ended))
        del link.runs[key_of(ended.attempt)]
        await run.clean()

    def _tell_outcome(self, negotiator: str, match_id: str, refusal: str) -> None:
        outcome = MatchOutcome(id=match_id, refusal=refusal)
        self._shell.collector.send(Mail(recipient=negotiator, outcome=outcome))

    def _link_to(self, schedd: str, address: str) -> ScheddLink:
        link = self._links.get(schedd)
        if link is None:
            link = self._links[schedd] = ScheddLink(self, schedd, address, self._credentials)
            self._shell.spawn(self._keep_link(link))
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
