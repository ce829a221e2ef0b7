"""The negotiator's shell: it feeds the matchmaker with ads, and sends and stores what comes out."""

import asyncio
import time
from functools import partial
from math import inf

import structlog

from kuntur._config.knobs import NegotiatorSettings
from kuntur._daemon.ads import daemon_ad
from kuntur._daemon.collector_link import CollectorLink
from kuntur._daemon.database import until_written
from kuntur._daemon.figures import count_time, counts
from kuntur._daemon.life import Daemon
from kuntur._daemon.waiting import is_set_within, off_loop
from kuntur._job.waiting import WAIT_TYPE, Cause, Guidance
from kuntur._rpc.ads import to_wire
from kuntur._rpc.feed import AdKey
from kuntur._rpc.tokens import Signer, Ticket
from kuntur.classad._ad import Ad
from kuntur.daemons.negotiator.accounting_ads import accounting_ads
from kuntur.daemons.negotiator.proposals import PROPOSAL_SECONDS, Proposal
from kuntur.daemons.negotiator.rules import Rules
from kuntur.daemons.negotiator.store import Store, take_changes
from kuntur.v1.collector_pb2 import Answer, Mail, Match, Preemption

log = structlog.get_logger()

# The schedds count usage too, so a crash of this daemon alone loses none of it.
_BOOKKEEPING_SECONDS = 1.0
# A job that has just been matched has the disk and the processors to itself for this long.
_MATCHES_FIRST_SECONDS = 0.1
# After a cycle that leaves work undone, news gets up to this part of the time that it took.
_BREATH = 0.5
_LEAST_BREATH_SECONDS = 0.002


async def serve(daemon: Daemon[NegotiatorSettings]) -> None:
    store = Store(daemon.settings.accountant_database_file)
    negotiator = Negotiator(daemon, store)
    await daemon.open_door()
    await daemon.run_until(daemon.stopping.wait(), negotiator.collector.run(), negotiator.run())
    negotiator.matchmaker.charge(negotiator.now())
    store.commit(take_changes(negotiator.matchmaker))
    store.close()


class Negotiator:
    def __init__(self, daemon: Daemon[NegotiatorSettings], store: Store) -> None:
        self._daemon = daemon
        self._store = store
        self._name = daemon.settings.full_hostname
        self._load_key()
        self._boot_time = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
        self.matchmaker = store.load(daemon.incarnation, self._rules(), self.now())
        self._due = asyncio.Event()
        self._guidance: Guidance | None = None
        self._answers: list[Mail] = []
        self._group_ads: set[str] = set()
        self._all_listed_at = -inf
        self._books_changed, self._instructed = asyncio.Event(), asyncio.Event()
        self._saving = asyncio.Lock()
        # Submitters come first, so that nothing is matched before their holdings are known.
        self.collector = CollectorLink(daemon, self._name, ["submitter", "machine", "demand"])
        self.collector.on_ad = self._mirror
        self.collector.on_mail = self._read
        self.collector.on_trust = lambda _trust: self._load_key()
        daemon.on_reconfig.append(self._reconfigure)

    def now(self) -> float:
        """The Unix time, except that setting the date does not move it."""
        return self._boot_time + time.clock_gettime(time.CLOCK_BOOTTIME)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_negotiating())
            tasks.create_task(self._keep_books())

    async def _keep_negotiating(self) -> None:
        matchmaker = self.matchmaker
        while True:
            self._due.clear()
            if (wait := matchmaker.pool.proposals.crowded_until - self.now()) > 0:
                await is_set_within(self._due, max(wait, _LEAST_BREATH_SECONDS))
                continue
            proposals = matchmaker.negotiate(began := self.now())
            count_time("cycle_seconds", self.now() - began)
            self._publish()
            # A successor must know of every match that takes a limit.
            if matchmaker.pool.ledger.has_unsaved_limits:
                await self._save_books()
            for proposal in proposals:
                self._send(proposal)
            if proposals:
                await asyncio.sleep(0)  # The stream writes first.
                _log(proposals)
            if self._has_unsaved_books():
                self._books_changed.set()
            wait = matchmaker.next_due(now := self.now()) - now
            if wait > 0 and not self._due.is_set():
                await is_set_within(self._due, wait if wait < inf else None)
            else:
                await self._breathe(until=now + (now - began) * _BREATH)

    async def _breathe(self, until: float) -> None:
        """Let the streams write, and go on for as long as there is news or a commit."""
        while True:
            self._due.clear()
            await asyncio.sleep(_LEAST_BREATH_SECONDS)
            if not (self._due.is_set() or self._saving.locked()) or self.now() >= until:
                return

    async def _keep_books(self) -> None:
        """Beside matchmaking, so that no match waits for a commit that it does not need."""
        while True:
            await self._save_books()
            saved_at = self.now()
            self._books_changed.clear()
            if not (self._answers or self._has_unsaved_books()):
                interval = self._daemon.settings.negotiator_interval
                await is_set_within(self._books_changed, self._all_listed_at + interval - saved_at)
            wait = max(saved_at + _BOOKKEEPING_SECONDS - self.now(), _MATCHES_FIRST_SECONDS)
            await is_set_within(self._instructed, wait)

    def _load_key(self) -> None:
        self._signer = Signer((self._daemon.pool.keys / "signing.key").read_bytes())

    def _rules(self) -> Rules:
        return Rules.read(self._daemon.settings, self._daemon.config)

    def _reconfigure(self) -> None:
        self.matchmaker.follow(self._rules())
        self._all_listed_at = -inf
        self._books_changed.set()
        self._instructed.set()
        self._due.set()

    def _mirror(self, key: AdKey, ad: Ad | None) -> None:
        match key.type:
            case "machine":
                self.matchmaker.update_slot(key.name, ad)
            case "demand":
                self.matchmaker.update_demand(key.name, ad, self.now())
            case "submitter":
                self.matchmaker.update_submitter(key.name, ad, self.now())
        self._due.set()

    def _read(self, mail: Mail) -> None:
        outcome = mail.outcome
        if mail.HasField("instruction"):
            order = mail.instruction
            refusal = self.matchmaker.obey(order.account, self.now())
            change = order.account.WhichOneof("change")
            log.info("instructed", what=change, of=order.account.submitter, by=order.by)
            answer = Answer(id=order.id, refusal=refusal)
            self._answers.append(Mail(recipient=mail.sender, answer=answer))
            self._books_changed.set()
            self._instructed.set()
        elif mail.sender.startswith("schedd/"):
            self.matchmaker.hear_schedd(outcome.id)
        else:
            if outcome.refusal:
                counts["refused_matches"] += 1
                log.debug("match refused", match=outcome.id, by=mail.sender, why=outcome.refusal)
            self.matchmaker.hear_startd(outcome.id, outcome.refusal, self.now())
        self._due.set()

    def _send(self, proposal: Proposal) -> None:
        shape, slot, mailbox, resources, weight, limits = proposal.placement
        match = Match(id=proposal.id, slot=slot, job=to_wire(shape.job.texts()), demand=shape.name)
        counts["preemptions" if proposal.victims else "matches"] += 1
        if proposal.victims:
            jobs = {
                name: claim.ad.string("GlobalJobId") for name, claim in proposal.victims.items()
            }
            match.preemption.CopyFrom(Preemption(victims=jobs, by_priority=proposal.by_priority))
        else:
            demand = shape.demand
            ticket = Ticket(mailbox, slot, shape.submitter, demand.shape, resources, weight, limits)
            # Its charge lapses on our own clock, and the ticket must not outlast that.
            expires = time.time() + proposal.made_at + PROPOSAL_SECONDS - self.now()
            match.ticket = self._signer.ticket(ticket, demand.schedd, expires)
            match.schedd, match.schedd_address = demand.schedd, demand.address
        self.collector.send(Mail(recipient=mailbox, match=match))

    def _publish(self) -> None:
        if (guidance := self.matchmaker.guidance) != self._guidance:
            if self._guidance:
                for slot in guidance.reserved_slots - self._guidance.reserved_slots:
                    log.info("reserved for a large job", slot=slot)
            self._guidance, settings = guidance, self._daemon.settings
            describe = partial(
                daemon_ad, "Negotiator", self._name, settings, **guidance.attributes()
            )
            self.collector.publish(AdKey("negotiator", self._name), describe)
        for name, wait in self.matchmaker.pool.demands.take_new_waits():
            ad = Ad.of(MyType="Wait", Name=name, **wait.attributes()) if wait else None
            # Whoever submitted a job that nothing could run may be watching for it to start.
            is_final = wait is not None and wait.cause is Cause.UNMATCHABLE
            self._list(AdKey(WAIT_TYPE, name), ad, urgent=is_final)

    def _has_unsaved_books(self) -> bool:
        pool = self.matchmaker.pool
        return bool(pool.accountant.unsaved or pool.ledger.unsaved_reports)

    async def _save_books(self) -> None:
        """Save and list the accounts that have changed, and then answer those who changed them."""
        async with self._saving:
            answers, self._answers = self._answers, []
            self._instructed.clear()
            self._list_accounts()
            if changes := take_changes(self.matchmaker):
                await until_written(partial(off_loop, self._store.commit, changes))
            for answer in answers:
                self.collector.send(answer)

    def _list_accounts(self) -> None:
        pool, now = self.matchmaker.pool, self.now()
        names = pool.accountant.unsaved | {each.submitter for each in pool.ledger.unsaved_reports}
        if now >= self._all_listed_at + self._daemon.settings.negotiator_interval:
            self._all_listed_at = now
            names |= pool.accountant.accounts.keys()
        ads = dict(accounting_ads(pool, names, now))
        groups = ads.keys() - names
        for name, ad in (dict.fromkeys(self._group_ads - groups) | ads).items():
            self._list(AdKey("accounting", name), ad)
        self._group_ads = groups

    def _list(self, key: AdKey, ad: Ad | None, *, urgent: bool = False) -> None:
        if ad is None:
            self.collector.withdraw(key)
        else:
            self.collector.publish(key, lambda: ad, urgent=urgent)


def _log(proposals: list[Proposal]) -> None:
    for match, (shape, slot, *_), _, victims, by_priority in proposals:
        for name, claim in victims.items():
            job, why = claim.ad.string("GlobalJobId"), by_priority or "the machine prefers its job"
            log.info(
                "evicting", match=match, slot=name, job=job, submitter=shape.submitter, because=why
            )
        if not victims:
            log.info("matched", match=match, slot=slot, submitter=shape.submitter)
