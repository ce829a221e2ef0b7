import asyncio
import time

import structlog

from kuntur._config.knobs import NegotiatorSettings
from kuntur._daemon.ads import daemon_ad
from kuntur._daemon.collector_link import CollectorLink
from kuntur._daemon.life import Daemon, run_daemon
from kuntur._daemon.waiting import is_set_within
from kuntur._job.demand import Demand
from kuntur._rpc.ads import to_wire
from kuntur._rpc.feed import AdKey
from kuntur._rpc.tokens import Signer, Ticket
from kuntur.classad._ad import Ad
from kuntur.daemons.negotiator.matchmaker import PROPOSAL_SECONDS, Matchmaker, Proposal, TooCostly
from kuntur.v1.collector_pb2 import Mail, Match

log = structlog.get_logger()


class Negotiator:
    def __init__(self, daemon: Daemon[NegotiatorSettings]) -> None:
        self._daemon = daemon
        self._name = daemon.settings.full_hostname
        self._signer = Signer((daemon.pool.keys / "signing.key").read_bytes())
        self._matchmaker = Matchmaker(daemon.incarnation)
        self._due = asyncio.Event()
        self._significant_published = 0
        self.collector = CollectorLink(daemon, self._name, watch=["machine", "demand"])
        self.collector.on_ad = self._mirror
        self.collector.on_mail = self._settle
        daemon.on_reconfig.append(self._due.set)
        self._publish()

    async def keep_negotiating(self) -> None:
        while True:
            self._due.clear()
            now = time.monotonic()
            try:
                for proposal in self._matchmaker.negotiate(now):
                    self._send(proposal)
            except TooCostly as submitter:
                log.warning("jobs set aside: too costly to match", submitter=submitter)
                await asyncio.sleep(time.monotonic() - now)
                continue
            backstop = self._daemon.settings.negotiator_interval
            await is_set_within(self._due, min(backstop, self._matchmaker.next_due(now) - now))

    def _mirror(self, key: AdKey, ad: Ad | None) -> None:
        if key.type == "demand":
            self._matchmaker.update_demand(key.name, ad)
            self._due.set()
        elif self._matchmaker.update_slot(key.name, ad):
            self._due.set()
        self._publish()

    def _settle(self, mail: Mail) -> None:
        if refusal := mail.outcome.refusal:
            log.debug("match refused", match=mail.outcome.id, by=mail.sender, reason=refusal)
        self._matchmaker.settle(mail.outcome.id, refused=bool(refusal), now=time.monotonic())
        self._due.set()

    def _send(self, proposal: Proposal) -> None:
        demand = Demand.from_ad(proposal.job)
        ticket = Ticket(
            proposal.mailbox,
            proposal.slot,
            proposal.submitter,
            demand.shape,
            proposal.resources,
            weight=proposal.resources["Cpus"],
            limits={},
        )
        match = Match(
            id=proposal.id,
            slot=proposal.slot,
            job=to_wire(proposal.job.texts()),
            demand=proposal.demand_name,
            schedd=demand.schedd,
            schedd_address=demand.address,
            ticket=self._signer.ticket(ticket, demand.schedd, time.time() + PROPOSAL_SECONDS),
        )
        log.info("matched", match=proposal.id, slot=proposal.slot, submitter=proposal.submitter)
        self.collector.send(Mail(recipient=proposal.mailbox, match=match))

    def _publish(self) -> None:
        """Schedds learn from this ad which attributes to group their jobs by. They only grow."""
        significant = self._matchmaker.slots.significant
        if len(significant) != self._significant_published:
            self._significant_published = len(significant)
            names = ",".join(sorted(significant))
            ad = daemon_ad(
                "Negotiator", self._name, self._daemon.settings, SignificantAttributes=names
            )
            self.collector.publish(AdKey("negotiator", self._name), lambda: ad)


async def serve(daemon: Daemon[NegotiatorSettings]) -> None:
    negotiator = Negotiator(daemon)
    await daemon.open_door()
    await daemon.run_until(
        daemon.stopping.wait(), negotiator.collector.run(), negotiator.keep_negotiating()
    )


run_daemon("negotiator", NegotiatorSettings, serve)
