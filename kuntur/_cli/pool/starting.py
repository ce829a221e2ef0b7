"""Running a prepared pool for `up` and `join`, detached, as a service, or until interrupted."""

import os
from collections.abc import Callable, Mapping

from kuntur._cli.interrupts import Interrupted, Interrupts
from kuntur._cli.messages import complain, warn
from kuntur._cli.options import Arguments, Option
from kuntur._cli.pool.shims import write_shims
from kuntur._config import PRESETS
from kuntur._errors import KunturError
from kuntur._pool.directory import PoolDirectory, site_config
from kuntur._pool.locks import running_pid
from kuntur._pool.service import PoolService
from kuntur._pool.start import start_pool
from kuntur._pool.stop import stop_pool
from kuntur._pool.systemd import announce_readiness, logout_warning
from kuntur._processes import ending
from kuntur._text import printable

CONFIG = Option(
    "config",
    "a file of settings, added to the defaults: your own, or a ready-made one such as desktop.conf",
    "FILE",
)
SERVICE = Option("service", "have systemd run it, now and after each reboot")


def config_file(arguments: Arguments) -> str | None:
    if len(arguments.values("config")) > 1:
        raise KunturError(
            "--config can be given once", remedy="let that file name others with `include : FILE`"
        )
    name = arguments.value("config")
    if name and not os.path.lexists(name) and name in (f.name for f in PRESETS.glob("*.conf")):
        complain(f"There is no {name} here, so this is the ready-made {PRESETS / name}.")
        return str(PRESETS / name)
    return name


def is_served(pool: PoolDirectory, service: PoolService | None, environ: Mapping[str, str]) -> bool:
    """Whether the service runs already, with any settings that were asked for."""
    if not (service and pool.exists() and service.is_active()):
        return False
    return service.config is None or service.config in pool.read_config(environ).files


def run_service(
    pool: PoolDirectory,
    service: PoolService,
    environ: Mapping[str, str],
    welcome: Callable[[], None],
) -> None:
    service.install()
    welcome()
    lines = [
        f"systemd runs it as {service.name}{', from boot' if service.starts_at_boot else ''}.",
        f"Stop it with `{service.command('stop', service.name)}`, "
        f"and start it with `{service.command('start', service.name)}`.",
        f"To undo this: {service.undo}",
    ]
    print(*map(printable, lines), sep="\n", flush=True)
    if not service.starts_at_boot:
        remedy = "run `loginctl enable-linger` to have it run from boot"
        warn([KunturError("it runs only while you are logged in", remedy=remedy)])
    unseen = [name for name in environ if name.upper().startswith("_CONDOR_")]
    if site_config(environ) and not pool.membership():
        unseen.append("CONDOR_CONFIG")
    if unseen:
        remedy = f"put those settings in a file under {pool.path / 'config.d'}"
        warn([KunturError(f"the service does not see {', '.join(unseen)}", remedy=remedy)])


def run_pool(
    pool: PoolDirectory, environ: dict[str, str], welcome: Callable[[], None], *, detach: bool
) -> None:
    service_manager = environ.pop("NOTIFY_SOCKET", "")
    with Interrupts() as interrupts:
        with interrupts.allowed():
            write_shims(pool)
            master = start_pool(pool, environ, tied=not detach)
        if detach:
            welcome()
            warn(filter(None, [logout_warning(master.pid)]))
            return
        try:
            with interrupts.allowed():
                welcome()
                if service_manager:
                    announce_readiness(service_manager)
                status = master.wait()
        except Interrupted:
            status = 0
        finally:
            # Once our master has ended, one that runs in this folder is someone else's.
            if running_pid(pool, "master") in (None, master.pid):
                stop_pool(pool)
    if status:
        raise KunturError(f"the master {ending(status)}", remedy=f"see the logs in {pool.path}")
    print("The pool has stopped.")
