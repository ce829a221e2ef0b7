import asyncio
import os
import signal
from contextlib import suppress
from functools import partial
from typing import NoReturn

import structlog

from kuntur._config.knobs import MasterSettings
from kuntur._config.settings import check_all
from kuntur._daemon.life import Daemon, run_daemon
from kuntur._daemon.waiting import any_is_set, until_first
from kuntur._files import replace_file
from kuntur._processes import adopt_orphans, children, kill_until_gone
from kuntur.daemons.master.child import PROMPT_SECONDS, Child
from kuntur.daemons.master.daemons import LAST_TO_STOP, Daemons

log = structlog.get_logger()

# Tells a restarted master which daemons were off.
_OFF_VARIABLE = "_KUNTUR_DAEMONS_OFF"


async def serve(master: Daemon[MasterSettings]) -> None:
    daemons = Daemons(master, off=os.environ.pop(_OFF_VARIABLE, "").split())
    every = daemons.children
    # Every daemon's knobs are checked here first, so that all take a change or none does.
    master.check_reconfig = lambda: check_all(partial(master.pool.read_config, os.environ))
    master.on_reconfig += [partial(each.send, signal.SIGHUP) for each in every]
    master.own_ads = lambda: [daemons.ad()]
    master.gauges = daemons.figures
    adopt_orphans()
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGCHLD, _reap, every)
    loop.add_signal_handler(signal.SIGUSR1, lambda: daemons.end("peaceful", restart=False))
    replace_file(master.pool.master_pid, f"{os.getpid()}\n".encode(), 0o644)
    await master.open_door(
        lambda _user, _is_admin: {
            "daemons": {daemon.name: daemon.state() for daemon in every},
            "shutdown_seconds": master.settings.shutdown_graceful_timeout + 4 * PROMPT_SECONDS,
            "ad": daemons.ad().texts(),
            "figures": master.figures(),
        },
        daemons.obey,
    )
    try:
        end = any_is_set(master.stopping, daemons.finished)
        await master.run_until(end, *(each.keep_running() for each in every))
    finally:
        for last in (False, True):
            group = [each for each in every if (each.name in LAST_TO_STOP) == last]
            await asyncio.gather(*(_stop(each, master) for each in group))

        def strays() -> list[int]:
            _reap(every)
            return children(os.getpid())

        kill_until_gone(strays, PROMPT_SECONDS)
        master.pool.master_pid.unlink(missing_ok=True)
    if daemons.restarting and not master.stopping.is_set():
        _start_afresh(master, every)
    # Even after DAEMON_SHUTDOWN, since a service manager would restart a master that failed.
    master.exit_status = 0


def _reap(daemons: list[Child]) -> None:
    """Collect every child that has exited, adopted ones too."""
    with suppress(ChildProcessError):
        while (exited := os.waitpid(-1, os.WNOHANG))[0]:
            for daemon in daemons:
                if daemon.process and daemon.process.pid == exited[0]:
                    daemon.reaped(exited[1])


async def _stop(daemon: Child, master: Daemon[MasterSettings]) -> None:
    graceful = daemon.stop(signal.SIGTERM, master.settings.shutdown_graceful_timeout)
    await until_first(graceful, master.hurrying.wait())
    await daemon.stop_now()


def _start_afresh(master: Daemon[MasterSettings], daemons: list[Child]) -> NoReturn:
    os.environ[_OFF_VARIABLE] = " ".join(each.name for each in daemons if each.off)
    master.start_afresh()


run_daemon("master", MasterSettings, serve)
