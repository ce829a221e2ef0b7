"""The life of a daemon's process: settings, lock, log, door, signals and exit."""

import argparse
import asyncio
import os
import signal
import sys
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from functools import partial
from typing import Any, NoReturn

import structlog

from kuntur._daemon.doorkeeper import Doorkeeper
from kuntur._daemon.figures import Figures, keep_taking_pulse, process_figures
from kuntur._daemon.garbage import keep_collecting
from kuntur._daemon.logs import open_log
from kuntur._daemon.settings import Configured, Settings
from kuntur._daemon.waiting import is_set_within
from kuntur._errors import KunturError
from kuntur._pool.directory import PoolDirectory, find_pool
from kuntur._pool.locks import hold_lock
from kuntur._rpc.audit import audit
from kuntur._text import printable
from kuntur._users import user_name
from kuntur._version import VERSION
from kuntur.classad._ad import Ad

log = structlog.get_logger()

# A daemon that exits with this is not restarted.
FOR_GOOD = 99
# The master gives these to each daemon. Otherwise glibc maps and unmaps every chunk of a transfer,
# at a third of the speed.
MALLOC_TUNING = {"MALLOC_TRIM_THRESHOLD_": "16777216", "MALLOC_MMAP_THRESHOLD_": "4194304"}

_SHUTDOWN_CHECK_SECONDS = 1.0
_LOG_NAMES = {"schedd": "SchedLog", "startd": "StartLog"}


class Daemon(Configured[Settings]):
    """What a daemon's own code is given."""

    def __init__(
        self, kind: str, schema: type[Settings], pool: PoolDirectory, local_name: str | None
    ) -> None:
        super().__init__(kind, schema, pool, local_name)
        # A check may refuse new settings, by raising. The others hear once they are in force.
        self.check_reconfig: Callable[[], list[KunturError]] = list
        self.on_reconfig: list[Callable[[], None]] = []
        self._reconfigured = asyncio.Event()
        self.membership = pool.membership()
        # Whether it acts as each job's own user, and so may serve many.
        self.keeps_users_apart = pool.is_open_to_all()
        self.incarnation = os.urandom(8).hex()
        self.exit_status = 0
        # Why it is stopping, if that was its own decision.
        self.stop_reason = ""
        self.lock = -1
        # Its name in the pool, and the ads that DAEMON_SHUTDOWN is evaluated against.
        self.name = self.settings.full_hostname
        self.own_ads: Callable[[], Iterable[Ad]] = list
        # Its metrics, beyond those of every daemon and what it adds to `counts`.
        self.gauges: Callable[[], Figures] = dict
        # SIGUSR1 sets the first, and lets jobs run to their end. SIGTERM sets the second too, and
        # evicts them. SIGQUIT sets all three, and kills them.
        self.leaving = asyncio.Event()
        self.stopping = asyncio.Event()
        self.hurrying = asyncio.Event()

    def figures(self) -> Figures:
        return process_figures() | {"config_faulty": bool(self.config_fault)} | self.gauges()

    def stop(self, *, fast: bool) -> None:
        self.leaving.set()
        self.stopping.set()
        if fast:
            self.hurrying.set()

    def start_afresh(self) -> NoReturn:
        """Keep the pid and the lock, so that the daemon never seems to have stopped."""
        log.info("restarting")
        os.set_inheritable(self.lock, True)
        os.execv(sys.executable, sys.orig_argv)

    def open_log(self) -> None:
        name = _LOG_NAMES.get(self.kind, f"{self.kind.title()}Log")
        self.log_path = self.settings.log / (name + self.instance.removeprefix(self.kind))
        open_log(self.log_path, self.settings)
        audit.path = self.settings.log / "AuditLog"

    def reconfigure(self) -> None:
        self.config_read_at = time.monotonic()
        try:
            warnings = self.check_reconfig()
            self.reload()
        except KunturError as error:
            self.config_fault = str(error)
            log.error("the old settings stay", reason=self.config_fault)
            return
        self.config_fault = ""
        self.config_notes += map(str, warnings)
        self.open_log()
        log.info("reconfigured")
        if self.kind == "master":
            audit.action("reconfig", user_name())
        for listener in self.on_reconfig:
            listener()
        self._reconfigured.set()
        self._reconfigured = asyncio.Event()

    async def pause(self, seconds: float | None) -> None:
        """Sleep for a time that a knob gives, or until the knobs change."""
        await is_set_within(self._reconfigured, seconds)

    async def watch_shutdown_knobs(self) -> None:
        while not self.hurrying.is_set():
            if not (self.settings.daemon_shutdown or self.settings.daemon_shutdown_fast):
                await self.pause(None)
            await asyncio.sleep(_SHUTDOWN_CHECK_SECONDS)
            for knob, text, done in (
                ("DAEMON_SHUTDOWN_FAST", self.settings.daemon_shutdown_fast, self.hurrying),
                ("DAEMON_SHUTDOWN", self.settings.daemon_shutdown, self.stopping),
            ):
                if text and not done.is_set() and any(_holds(text, ad) for ad in self.own_ads()):
                    log.info("shutting down for good", knob=knob, expression=text)
                    self.stop_reason = self.stop_reason or f"{knob} became true"
                    self.exit_status = FOR_GOOD
                    self.stop(fast=done is self.hurrying)

    async def open_door(
        self,
        answer: Callable[[str, bool], dict[str, Any]] = lambda _user, _is_admin: {},
        obey: Callable[[dict[str, Any]], None] | None = None,
    ) -> None:
        """Declare the daemon healthy. `answer` adds to what a local user who knocks is told.

        `obey` takes an order that the pool's own user then gives, and may refuse it by raising.
        """

        def about(user: str, is_admin: bool) -> dict[str, Any]:
            return {
                "pid": os.getpid(),
                "name": self.name,
                "version": VERSION,
                "user": user,
                "config_read_at": self.config_read_at,
                "config_fault": self.config_fault,
                "config_notes": self.config_notes,
                **answer(user, is_admin),
            }

        self._door = await Doorkeeper(self.pool, about, obey).open(self.instance)

    async def run_until(self, end: Awaitable[object], *work: Coroutine[Any, Any, None]) -> None:
        """Run tasks that never return. If one fails, so does the daemon."""
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(each) for each in work]
            await end
            for task in tasks:
                task.cancel()


def _holds(expression: str, ad: Ad) -> bool:
    scope = Ad({"DaemonShutdown": expression, "MyCurrentTime": str(int(time.time()))}, parent=ad)
    return scope.is_true("DaemonShutdown")


def run_daemon(
    kind: str, schema: type[Settings], serve: Callable[[Daemon[Settings]], Awaitable[None]]
) -> NoReturn:
    parser = argparse.ArgumentParser(prog=f"kuntur.daemons.{kind}")
    parser.add_argument("--tied", action="store_true", help="stop when standard input closes")
    parser.add_argument("--local-name", help="tells a second daemon of this kind from the first")
    options = parser.parse_args()
    logging = False
    try:
        daemon = Daemon(kind, schema, find_pool(None, os.environ), options.local_name)
        daemon.lock = hold_lock(daemon.pool, daemon.instance)
        daemon.open_log()
        logging = True
        log.info("starting", daemon=daemon.instance, pid=os.getpid(), version=VERSION)
        if daemon.config_fault:
            log.error("the last good settings are in force", reason=daemon.config_fault)
        loop = asyncio.new_event_loop()
        keep_collecting(loop)
        # Not asyncio.run, which ends by cancelling gRPC's own tasks, and they complain.
        loop.run_until_complete(_live(daemon, serve, options.tied))
    except Exception as failure:
        while isinstance(failure, ExceptionGroup):
            failure = failure.exceptions[0]
        expected = isinstance(failure, KunturError | OSError)
        if logging:
            log.error("failed", reason=str(failure), exc_info=None if expected else failure)
        # The master keeps the last line, to tell whoever asks why the daemon is down.
        print(printable(str(failure) if expected else repr(failure)), file=sys.stderr, flush=True)
        os._exit(1)
    log.info("stopped")
    # All that matters is on disk, and gRPC's threads can hang an orderly exit.
    os._exit(daemon.exit_status)


async def _live(
    daemon: Daemon[Settings], serve: Callable[[Daemon[Settings]], Awaitable[None]], tied: bool
) -> None:
    loop = asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, lambda: daemon.stop(fast=False))
    loop.add_signal_handler(signal.SIGQUIT, lambda: daemon.stop(fast=True))
    # Only a startd has jobs to wait for.
    peacefully = daemon.leaving.set if daemon.kind == "startd" else partial(daemon.stop, fast=False)
    loop.add_signal_handler(signal.SIGUSR1, peacefully)
    loop.add_signal_handler(signal.SIGHUP, daemon.reconfigure)

    def orphaned() -> None:
        loop.remove_reader(sys.stdin)
        log.warning("the process that started this one is gone")
        daemon.stop(fast=True)

    if tied:
        loop.add_reader(sys.stdin, orphaned)
    await daemon.run_until(serve(daemon), daemon.watch_shutdown_knobs(), keep_taking_pulse())
