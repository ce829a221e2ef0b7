"""The collector's RPCs."""

import asyncio
import os
import time

import structlog

from kuntur._config.knobs import CollectorSettings
from kuntur._daemon.life import Daemon
from kuntur._daemon.waiting import is_set_within
from kuntur._errors import KunturError
from kuntur._rpc.admission import checked_texts
from kuntur._rpc.ads import paged, parse_constraint, project
from kuntur._rpc.feed import AdKey
from kuntur._rpc.server import Call, Server
from kuntur.classad._ad import Ad
from kuntur.daemons.collector.attached import Attached, Switchboard
from kuntur.v1 import collector_pb2
from kuntur.v1.collector_pb2 import AdCount, AdQuery, Answer, Instruction, Notice, Report
from kuntur.v1.common_pb2 import AdPage

log = structlog.get_logger()

MAX_ADS_PER_ADVERTISE = 200_000


class CollectorService:
    def __init__(self, daemon: Daemon[CollectorSettings], server: Server) -> None:
        self._daemon = daemon
        self._board = Switchboard()
        self.listing = self._board.listing
        self._advertised = asyncio.Event()
        server.add(
            collector_pb2.DESCRIPTOR.services_by_name["Collector"],
            {
                "Attach": self._attach,
                "Query": self._query,
                "Advertise": self._advertise,
                "Invalidate": self._invalidate,
                "Instruct": self._instruct,
            },
        )

    async def expire_ads(self) -> None:
        while True:
            self._advertised.clear()
            due = self.listing.expire(now := time.monotonic())
            await is_set_within(self._advertised, None if due is None else due - now)

    async def _attach(self, call: Call[Report, Notice]) -> None:
        first = await call.read()
        if first is None:
            return
        stream = Attached(self._board, call.caller, first.attachment)
        log.info("attached", daemon=stream.peer, incarnation=first.attachment.incarnation)
        stream.join()
        try:
            stream.receive(first)
            await stream.run(call.read, call.write)
        finally:
            stream.leave()
            log.info("detached", daemon=stream.peer)

    async def _query(self, query: AdQuery, call: Call[AdQuery, AdPage]) -> None:
        keys = self.listing.select(query.type.lower(), parse_constraint(query.constraint))
        ads = [ad for key in keys[: query.limit or None] if (ad := self.listing.get(key))]
        names = query.projection[:]
        for page in paged(project(ad, names) for ad in ads):
            await call.write(AdPage(ads=page))

    async def _advertise(self, call: Call[AdPage, AdCount]) -> AdCount:
        ads: list[tuple[AdKey, Ad]] = []
        while page := await call.read():
            for wire in page.ads:
                what = f"ad {len(ads) + 1}"
                ad = Ad(checked_texts(wire, what))
                key = AdKey(ad.string("MyType").lower(), ad.string("Name"))
                if not all(key):
                    raise KunturError(
                        f"{what} lacks a MyType or a Name", remedy="give it both, as strings"
                    )
                ads.append((key, ad))
            if len(ads) > MAX_ADS_PER_ADVERTISE:
                raise KunturError(
                    f"more than {MAX_ADS_PER_ADVERTISE} ads at once", remedy="send them in parts"
                )
        now, heard = time.monotonic(), int(time.time())
        for key, ad in ads:
            # No daemon stands behind this ad, so no match may be sent for it.
            ad.delete("Mailbox")
            ad.set("LastHeardFrom", heard)
            lifetime = ad.real("ClassAdLifetime")
            if not lifetime > 0:
                lifetime = self._daemon.settings.classad_lifetime
            self.listing.put_expiring(key, ad, now + lifetime)
        self._advertised.set()
        return AdCount(count=len(ads))

    async def _invalidate(self, query: AdQuery, _call: Call[AdQuery, AdCount]) -> AdCount:
        if not query.constraint:
            raise KunturError("nothing says which ads to invalidate", remedy="give a constraint")
        keys = self.listing.select(query.type.lower(), parse_constraint(query.constraint))
        for key in keys:
            self.listing.remove(key)
        return AdCount(count=len(keys))

    async def _instruct(self, instruction: Instruction, call: Call[Instruction, Answer]) -> Answer:
        name = instruction.startd
        if (startd := self._board.mailboxes.get(f"startd/{name}")) is None:
            raise KunturError(f"no startd named {name!r} is in the pool")
        instruction.id, instruction.by = os.urandom(8).hex(), call.caller.name
        if (answer := await startd.ask(instruction)) is None:
            raise KunturError(f"the startd {name} went away before it answered")
        return answer
