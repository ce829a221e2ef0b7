"""Putting the schedd's parts together, and the chores that time brings."""

import asyncio
import sys
import time

import structlog

from kuntur._config.knobs import ScheddSettings
from kuntur._daemon.collector_link import CollectorLink
from kuntur._daemon.figures import DiskGauge
from kuntur._daemon.life import Daemon
from kuntur._daemon.listening import bind, open_service
from kuntur._daemon.logs import is_debugging
from kuntur._daemon.pacing import take_steps
from kuntur._execute.site import Site
from kuntur._execute.users import JobUsers
from kuntur._processes import tag_for
from kuntur._rpc.identity import Service
from kuntur._rpc.server import Server
from kuntur._transfer.files import UserFiles
from kuntur._transfer.others import let_users_through
from kuntur.daemons.schedd.accounts import Accounts
from kuntur.daemons.schedd.acting_service import ActingService
from kuntur.daemons.schedd.advertiser import Advertiser
from kuntur.daemons.schedd.advice import WATCHED_TYPES, Advice
from kuntur.daemons.schedd.caps import Caps
from kuntur.daemons.schedd.clock import now
from kuntur.daemons.schedd.dispatcher import Dispatcher
from kuntur.daemons.schedd.event_logs import EventLogs
from kuntur.daemons.schedd.figures import queue_figures
from kuntur.daemons.schedd.file_service import FileService
from kuntur.daemons.schedd.history import keep_trimming
from kuntur.daemons.schedd.journal import Journal
from kuntur.daemons.schedd.lifecycle import Lifecycle
from kuntur.daemons.schedd.local import LocalUniverse
from kuntur.daemons.schedd.orphans import Orphans
from kuntur.daemons.schedd.owners import Owners
from kuntur.daemons.schedd.owners_logs import OwnersLogs
from kuntur.daemons.schedd.privacy import PRIVATE
from kuntur.daemons.schedd.queue import Job
from kuntur.daemons.schedd.reading_service import ReadingService
from kuntur.daemons.schedd.reuse import Reuse
from kuntur.daemons.schedd.review import Review
from kuntur.daemons.schedd.shapes import Shape, Shapes
from kuntur.daemons.schedd.spool import Spool
from kuntur.daemons.schedd.spool_service import SpoolService
from kuntur.daemons.schedd.startd_service import StartdService
from kuntur.daemons.schedd.steering import Steering
from kuntur.daemons.schedd.store import Store
from kuntur.daemons.schedd.story_service import StoryService
from kuntur.daemons.schedd.submit_service import SubmitService
from kuntur.daemons.schedd.unserved import Unserved
from kuntur.daemons.schedd.usage_service import UsageService
from kuntur.daemons.schedd.visit_service import VisitService
from kuntur.daemons.schedd.waits import Waits
from kuntur.v1 import execution_pb2, records_pb2, schedd_pb2, visits_pb2

log = structlog.get_logger()

_RESERVATION_SECONDS = 24 * 3600
# A commit takes the GIL some twenty times, and by default a busy event loop keeps it for 5 ms.
_SWITCH_SECONDS = 0.0005


async def serve(daemon: Daemon[ScheddSettings]) -> None:
    sys.setswitchinterval(_SWITCH_SECONDS)
    spool = daemon.settings.spool
    spool.mkdir(mode=0o700, parents=True, exist_ok=True)
    (spool / "spooled").mkdir(mode=0o700, exist_ok=True)
    if users := JobUsers() if daemon.keeps_users_apart else None:
        let_users_through(spool)
    # First, so that a second schedd is refused before it clears the first one's sandboxes.
    store = Store(spool / "queue.sqlite")
    site = await Site.take_over(tag_for(daemon.pool.path, daemon.instance), spool / "local", users)
    await Schedd(daemon, store, site).run()
    store.close()
    await site.clear()


class Schedd:
    def __init__(self, daemon: Daemon[ScheddSettings], store: Store, site: Site) -> None:
        self._daemon = daemon
        self._store = store
        settings, name = daemon.settings, daemon.settings.schedd_name
        self._server = server = Server(Service.SCHEDD, daemon.pool)
        self._local_address, self._address = bind(daemon, server, settings.schedd_port)

        queue, outbox = store.load()
        queue.spool = str(settings.spool / "spooled")
        is_shared, kept_apart = daemon.membership is not None, daemon.keeps_users_apart
        owners = Owners(is_shared=is_shared, kept_apart=kept_apart)
        files_of = owners.log_files_of
        logs = OwnersLogs(files_of, outbox) if kept_apart else EventLogs(UserFiles(), outbox)
        self._journal = journal = Journal(queue, store, logs)
        self._lifecycle = Lifecycle(queue, self._address)
        self._review = Review(daemon, self._lifecycle, owners)
        self._shapes_behind = asyncio.Event()
        self._shapes = shapes = Shapes(
            self._notice_shape, self._shapes_behind.set, PRIVATE if is_shared else frozenset()
        )
        self._advice = advice = Advice(name, shapes, time.time())
        accounts = Accounts(time.monotonic, lambda account: advertiser.notice_account(account))
        caps = Caps(accounts, lambda: daemon.settings)
        self._steering = steering = Steering(
            queue,
            shapes,
            lambda: daemon.settings,
            lambda shape: advertiser.notice_shape(shape, urgent=True),
            self._rest,
            now().steady,
        )
        self._collector = collector = CollectorLink(daemon, name, watch=WATCHED_TYPES)
        collector.on_trust = server.trust
        collector.on_ad = lambda key, ad: advice.hear(key, ad, time.time())
        self._advertiser = advertiser = Advertiser(
            collector, accounts, caps, shapes, steering, settings, self._address
        )
        daemon.on_reconfig.append(advertiser.notice_caps)
        self._disk = DiskGauge(settings.spool)
        daemon.gauges = lambda: queue_figures(queue, accounts) | self._disk.figures
        self._dispatcher = dispatcher = Dispatcher(
            self._lifecycle,
            shapes,
            caps,
            Reuse(shapes, advice, caps, steering),
            steering,
            # A ticket lasts for seconds, by the central manager's clock.
            lambda ticket, when: server.verifier.ticket(
                ticket, name, when + collector.clock_offset
            ),
            lambda claim, refusal: advertiser.tell_outcome(advice.mailbox, claim, refusal),
            now(),
        )
        self._local = LocalUniverse(daemon, site, dispatcher, shapes, journal)
        self._spool = spool = Spool(queue, journal, lambda: daemon.settings)
        self._files = FileService(dispatcher, settings, owners, spool)
        waits = Waits(shapes, advice, caps)
        reading = ReadingService(queue, waits, store, journal)
        submitting = SubmitService(daemon, self._lifecycle, advice, store, journal, owners, spool)
        acting = ActingService(daemon, self._lifecycle, advice, waits, journal)
        spooling = SpoolService(queue, spool, waits, journal)
        startds = StartdService(dispatcher, journal, self._files)
        visits = VisitService(queue, startds.summon)

        for job in queue:
            accounts.notice(job)
            shapes.notice(job)
        self._orphans = orphans = Orphans(self._lifecycle)
        parts = (accounts, shapes, dispatcher, advertiser, reading, self._files, spool, orphans)
        queue.observers += [self._notice, visits.notice, *(part.notice for part in parts)]
        self._unserved = Unserved(
            self._lifecycle, lambda constraint: collector.query("Machine", constraint, limit=1)
        )
        queue.observers.append(self._unserved.notice)
        # A crash may have come while a submit's jobs were being let in.
        for cluster in queue.clusters.values():
            self._lifecycle.admit(cluster, time.time(), cluster.size)
        journal.wake()
        server.add(
            schedd_pb2.DESCRIPTOR.services_by_name["Schedd"],
            {
                "NewCluster": submitting.new_cluster,
                "Spool": spooling.spool,
                "Retrieve": spooling.retrieve,
                "Submit": submitting.submit,
                "Act": acting.act,
                "Edit": acting.edit,
                "Query": reading.query,
                "History": reading.history,
                "Watch": reading.watch,
            },
        )
        server.add(
            execution_pb2.DESCRIPTOR.services_by_name["Execution"],
            {
                "Control": startds.control,
                "FetchInput": self._files.fetch_input,
                "DeliverOutput": self._files.deliver_output,
            },
        )
        server.add(
            visits_pb2.DESCRIPTOR.services_by_name["Visits"],
            {"Visit": visits.visit, "Host": visits.host},
        )
        server.add(
            records_pb2.DESCRIPTOR.services_by_name["Records"],
            {
                "AddUp": UsageService(dispatcher, store, journal).add_up,
                "Tell": StoryService(store, journal, collector).tell,
            },
        )

    async def run(self) -> None:
        await self._review.hold_the_unwelcome()
        await self._daemon.run_until(
            self._serve_until_stopped(),
            self._journal.run(),
            self._collector.run(),
            self._local.run(),
            self._spool.run(),
            self._disk.run(),
            self._orphans.run(),
            self._unserved.run(),
            self._group_backlog(),
            self._count_seconds(),
            self._review.run(),
            keep_trimming(self._store, lambda: self._daemon.settings.max_history_jobs),
        )

    async def _serve_until_stopped(self) -> None:
        daemon = self._daemon
        await self._files.take_stock(self._lifecycle.queue)
        await self._spool.take_stock()
        await open_service(daemon, self._server, self._local_address, daemon.settings.schedd_name)
        await daemon.stopping.wait()
        await self._local.wind_down()
        await self._server.stop()
        await self._journal.close()

    def _notice(self, job: Job) -> None:
        self._journal.wake()
        if is_debugging():
            log.debug("job changed", job=job.id, status=job.status.name, host=job.host)

    def _notice_shape(self, shape: Shape, grew: bool) -> None:
        if shape.is_local:
            self._local.wake()
        else:
            self._advice.notice_shape(shape)
            self._advertiser.notice_shape(shape, urgent=grew)

    def _rest(self, node: str, charge: execution_pb2.Rest) -> None:
        log.warning("asking a startd to rest", startd=node, because=charge.reason)
        self._dispatcher.rest(node, charge)

    async def _group_backlog(self) -> None:
        while await self._shapes_behind.wait():
            self._shapes_behind.clear()
            await take_steps(self._shapes.catch_up())

    async def _count_seconds(self) -> None:
        queue = self._lifecycle.queue
        while True:
            await asyncio.sleep(1)
            self._dispatcher.expire_leases(now())
            self._steering.pass_time(now().steady)
            self._shapes.pass_a_second()
            self._lifecycle.pass_a_second()
            for cluster_id, reservation in list(queue.reservations.items()):
                if reservation.made_at + _RESERVATION_SECONDS < time.time():
                    queue.unreserve(cluster_id)
