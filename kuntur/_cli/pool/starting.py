"""Running a prepared pool for `up` and `join`, in the background or until it is interrupted."""

from collections.abc import Callable

from kuntur._cli.interrupts import Interrupted, Interrupts
from kuntur._cli.messages import warn
from kuntur._cli.options import Arguments, Option
from kuntur._cli.pool.shims import write_shims
from kuntur._errors import KunturError
from kuntur._pool.directory import PoolDirectory
from kuntur._pool.locks import running_pid
from kuntur._pool.start import start_pool
from kuntur._pool.stop import stop_pool
from kuntur._pool.systemd import announce_readiness, logout_warning

CONFIG = Option("config", "a file of settings, added to the defaults", "FILE")


def config_file(arguments: Arguments) -> str | None:
    if len(arguments.values("config")) > 1:
        raise KunturError(
            "--config can be given once", remedy="let that file name others with `include : FILE`"
        )
    return arguments.value("config")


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
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        raise KunturError(f"the master {how}", remedy=f"see the logs in {pool.path}")
    print("The pool has stopped.")
