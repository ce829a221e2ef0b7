import asyncio
import os
import signal
from contextlib import suppress
from functools import partial

from kuntur._config.knobs import MasterSettings
from kuntur._config.settings import check_all
from kuntur._daemon.life import Daemon, run_daemon
from kuntur._files import replace_file
from kuntur._processes import adopt_orphans, children, kill_until_gone
from kuntur.daemons.master.child import Child

# They stop in this order, so that the schedd is there to hear of the startd's evictions.
_STOP_ORDER = (("negotiator", "startd"), ("schedd", "collector"))
_PROMPT_SECONDS = 3.0


async def serve(master: Daemon[MasterSettings]) -> None:
    names = [name.lower() for name in master.settings.daemon_list if name != "MASTER"]
    daemons = [Child(name, master) for name in names]
    # Every daemon's knobs are checked here first, so that all take a change or none does.
    master.check_reconfig = lambda: check_all(partial(master.pool.read_config, os.environ))
    master.on_reconfig += [partial(each.send, signal.SIGHUP) for each in daemons]
    adopt_orphans()
    asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, _reap, daemons)
    replace_file(master.pool.master_pid, f"{os.getpid()}\n".encode(), 0o644)
    await master.open_door(
        lambda _user: {
            "daemons": {daemon.name: daemon.state() for daemon in daemons},
            "shutdown_seconds": master.settings.shutdown_graceful_timeout + 4 * _PROMPT_SECONDS,
        }
    )
    try:
        await master.run_until(master.stopping.wait(), *(each.keep_running() for each in daemons))
    finally:
        for group in _STOP_ORDER:
            await asyncio.gather(*(_stop(each, master) for each in daemons if each.name in group))

        def strays() -> list[int]:
            _reap(daemons)
            return children(os.getpid())

        kill_until_gone(strays, _PROMPT_SECONDS)
        master.pool.master_pid.unlink(missing_ok=True)


def _reap(daemons: list[Child]) -> None:
    """Collect every child that has exited, adopted ones too."""
    with suppress(ChildProcessError):
        while (exited := os.waitpid(-1, os.WNOHANG))[0]:
            for daemon in daemons:
                if daemon.process and daemon.process.pid == exited[0]:
                    daemon.reaped(exited[1])


async def _stop(daemon: Child, master: Daemon[MasterSettings]) -> None:
    graceful = asyncio.create_task(
        daemon.stop(signal.SIGTERM, master.settings.shutdown_graceful_timeout)
    )
    hurried = asyncio.create_task(master.hurrying.wait())
    await asyncio.wait([graceful, hurried], return_when=asyncio.FIRST_COMPLETED)
    graceful.cancel()
    hurried.cancel()
    if not await daemon.stop(signal.SIGQUIT, _PROMPT_SECONDS):
        await daemon.stop(signal.SIGKILL, _PROMPT_SECONDS)


run_daemon("master", MasterSettings, serve)
