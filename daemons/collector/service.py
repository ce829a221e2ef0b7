"""The collector's RPCs."""

import asyncio
from collections.abc import Callable, Iterator
from itertools import islice

import structlog

from kuntur._config.knobs import CollectorSettings
from kuntur._daemon.life import Daemon
from kuntur._daemon.own_master import ask_master, read_master
from kuntur._daemon.pacing import in_turns, take_steps
from kuntur._daemon.waiting import off_loop
from kuntur._errors import KunturError
from kuntur._rpc.ads import paged, parse_constraint, project
from kuntur._rpc.feed import AdKey
from kuntur._rpc.problems import Unreachable
from kuntur._rpc.server import Call, Server
from kuntur._rpc.tables import table_pages
from kuntur._text import excerpt
from kuntur._version import VERSION
from kuntur.classad._ad import Ad
from kuntur.classad._rows import Row
from kuntur.daemons.collector.attached import Attached, Switchboard
from kuntur.daemons.collector.by_hand import ByHand
from kuntur.daemons.collector.clock import TICK_SECONDS, AwakeClock
from kuntur.daemons.collector.intake import read_advertised
from kuntur.daemons.collector.listing import Found, Listing
from kuntur.daemons.collector.lost import LOST_TYPE
from kuntur.daemons.collector.readings import ad_figures, reading_pages
from kuntur.daemons.collector.searches import search_logs
from kuntur.v1 import collector_pb2
from kuntur.v1.collector_pb2 import (
    AdCount,
    AdQuery,
    Answer,
    Findings,
    Instruction,
    LogSearch,
    MeasureRequest,
    Notice,
    Reading,
    ReadingPage,
    Report,
    RosterRequest,
    Schedds,
)
from kuntur.v1.common_pb2 import AdPage, Trust

log = structlog.get_logger()

# How long a daemon has to show that it is alive, when another comes with its name.
_CHALLENGE_SECONDS = 2.0
_ANSWER_SECONDS = 30.0
_EXPIRIES_PER_TICK = 10_000
_MASTER_TYPE = "daemonmaster"
_SEE_STATUS = "see `kuntur status` and `kuntur status --lost`"


class CollectorService:
    def __init__(self, daemon: Daemon[CollectorSettings], server: Server) -> None:
        self._daemon = daemon
        self._server = server
        self._board = board = Switchboard(AwakeClock(), daemon.settings.classad_lifetime)
        self.listing = board.listing
        # The names of the submit nodes that have joined.
        self.submit_nodes: Callable[[], list[str]] = list
        self._by_hand = ByHand(self.listing)
        daemon.on_reconfig.append(lambda: board.set_lifetime(daemon.settings.classad_lifetime))
        daemon.gauges = lambda: ad_figures(self.listing.sizes())
        server.add(
            collector_pb2.DESCRIPTOR.services_by_name["Collector"],
            {
                "Attach": self._attach,
                "Query": self._query,
                "Advertise": self._advertise,
                "Invalidate": self._invalidate,
                "Instruct": self._instruct,
                "Measure": self._measure,
                "Roster": self._roster,
                "SearchLogs": self._search_logs,
            },
        )

    def spread_trust(self, trust: Trust) -> None:
        self._server.trust(trust)
        self._board.trust = trust
        for stream in self._board.mailboxes.values():
            stream.wake()

    async def expire_ads(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            self._board.tick()
            await take_steps(islice(self._board.expire(), _EXPIRIES_PER_TICK))

    async def _attach(self, call: Call[Report, Notice]) -> None:
        first = await call.read()
        if first is None:
            return
        stream = Attached(self._board, call.caller, first.attachment)
        while rival := self._rival_of(stream):
            if first.farewell or await self._is_alive(rival):
                kind, _, name = stream.peer.partition("/")
                raise KunturError(
                    f"another {kind} named {excerpt(name)} is alive in the pool",
                    remedy=f"stop one of the two, or give each its own {kind.upper()}_NAME",
                )
            rival.leave()
        log.info("attached", daemon=stream.peer, incarnation=stream.incarnation)
        stream.join()
        try:
            stream.receive(first)
            await call.converse(stream)
        finally:
            stream.leave()
            log.info("detached", daemon=stream.peer)

    def _rival_of(self, stream: Attached) -> Attached | None:
        """Another process that is in the pool under the same name."""
        other = self._board.mailboxes.get(stream.peer)
        if other and other.incarnation != stream.incarnation and not other.has_departed:
            return other
        return None

    async def _is_alive(self, stream: Attached) -> bool:
        """A machine that lost power leaves its stream open, so only a fresh report will do."""
        clock = self._board.clock
        asked_at = clock.now()
        stream.prompt()
        while self._board.mailboxes.get(stream.peer) is stream:
            if stream.heard_at > asked_at:
                return True
            if clock.now() - asked_at > _CHALLENGE_SECONDS:
                break
            await asyncio.sleep(TICK_SECONDS / 5)
        return False

    async def _query(self, query: AdQuery, call: Call[AdQuery, AdPage]) -> None:
        if query.type.lower() in ("", _MASTER_TYPE):
            await self._list_own_master()
        ads: list[Row] = []
        async for found in in_turns(self._select(query)):
            ads += found.ads
            if 0 < query.limit <= len(ads):
                del ads[query.limit :]
                break
        names = query.projection[:]
        if query.tables:
            pages = table_pages(ads, names)
        else:
            pages = (AdPage(ads=page) for page in paged(project(ad, names) for ad in ads))
        async for page in in_turns(pages):
            await call.write(page)

    async def _list_own_master(self) -> None:
        master = await ask_master(self._daemon.pool)
        for key in self.listing.keys(_MASTER_TYPE):
            self.listing.disown(key, self)
        if master:
            self.listing.put_owned(AdKey(_MASTER_TYPE, master["name"]), Ad(master["ad"]), self)

    async def _measure(self, _: MeasureRequest, call: Call[MeasureRequest, ReadingPage]) -> None:
        daemon, master = self._daemon, await read_master(self._daemon.pool)
        own = Reading(
            daemon=daemon.kind, name=daemon.name, version=VERSION, figures=daemon.figures()
        )
        readings = [own, master] if master else [own]
        for stream in self._board.mailboxes.values():
            if not stream.has_departed:
                readings += stream.readings
        async for page in in_turns(reading_pages(readings)):
            await call.write(page)

    async def _roster(self, _: RosterRequest, _call: Call[RosterRequest, Schedds]) -> Schedds:
        from kuntur._client.ways import own_name

        ours = await off_loop(own_name, self._daemon.pool, "schedd")
        return Schedds(names=sorted({ours, *self.submit_nodes()} - {""}))

    async def _search_logs(self, search: LogSearch, call: Call[LogSearch, Findings]) -> Findings:
        return await search_logs(self._board, search, call.caller)

    async def _advertise(self, call: Call[AdPage, AdCount]) -> AdCount:
        keys, ads = await read_advertised(call.read)
        steps = self._by_hand.advertise(keys, ads, self._board.lifetime, self._board.clock.now())
        # A caller that hangs up must not leave half of its ads listed.
        await asyncio.shield(take_steps(steps))
        count = len(ads)
        # Some may have expired by now, and freeing them all at once would be one long step.
        await take_steps(ads.pop() for _ in range(count))
        return AdCount(count=count)

    async def _invalidate(self, query: AdQuery, _call: Call[AdQuery, AdCount]) -> AdCount:
        if not query.constraint:
            raise KunturError("nothing says which ads to invalidate", remedy="give a constraint")
        chosen = [found async for found in in_turns(self._select(query))]
        await asyncio.shield(take_steps(self._listing_of(query).remove_found(chosen)))
        return AdCount(count=sum(len(found.names) for found in chosen))

    def _listing_of(self, query: AdQuery) -> Listing:
        return self._board.lost.listing if query.type.lower() == LOST_TYPE else self.listing

    def _select(self, query: AdQuery) -> Iterator[Found]:
        constraint = parse_constraint(query.constraint)
        return self._listing_of(query).select(query.type.lower(), constraint)

    async def _instruct(self, instruction: Instruction, call: Call[Instruction, Answer]) -> Answer:
        what = instruction.WhichOneof("what")
        if what == "account":
            who, see, daemon = "the negotiator", "see `kuntur health`", self._negotiator()
        else:
            who, see = f"the startd {excerpt(instruction.startd)}", _SEE_STATUS
            daemon = self._startd(instruction.startd)
        instruction.by = call.caller.name
        log.info("instruction", to=daemon.peer, what=what, by=instruction.by)
        if (answer := await daemon.ask(instruction, _ANSWER_SECONDS)) is None:
            raise KunturError(f"{who} has not answered, and may or may not act", remedy=see)
        return answer

    def _negotiator(self) -> Attached:
        if not (mailboxes := self._board.negotiators()):
            raise Unreachable("the pool's negotiator is not running")
        return self._board.mailboxes[mailboxes[0]]

    def _startd(self, name: str) -> Attached:
        mailbox = f"startd/{name}"
        if mailbox in self._board.awaited:
            raise Unreachable(f"the startd {excerpt(name)} has yet to attach again")
        if (startd := self._board.mailboxes.get(mailbox)) is None:
            raise KunturError(f"no startd named {excerpt(name)} is in the pool", remedy=_SEE_STATUS)
        return startd
