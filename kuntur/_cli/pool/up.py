from collections.abc import Mapping

from kuntur._cli.interrupts import Interrupted, Interrupts
from kuntur._cli.messages import counted, warn
from kuntur._cli.options import DIR, Option, Syntax
from kuntur._cli.pool.shims import write_shims
from kuntur._client.collector import CollectorClient
from kuntur._config.config import Config
from kuntur._errors import KunturError
from kuntur._pool.directory import PoolDirectory, find_pool
from kuntur._pool.door import knock
from kuntur._pool.enforcement import enforcement_of, own_slot
from kuntur._pool.locks import running_pid
from kuntur._pool.setup import prepare_pool
from kuntur._pool.start import start_pool
from kuntur._pool.stop import stop_pool
from kuntur._pool.systemd import announce_readiness, logout_warning
from kuntur._rpc import user_environment
from kuntur._text import printable
from kuntur.classad._ad import Ad

SYNTAX = Syntax(
    "",
    "Start a pool on this machine. It needs no set-up and no root, and admits only you. "
    "It runs until Ctrl-C or `kuntur down`, and its queue lasts from one start to the next.",
    [
        DIR,
        Option("config", "a file of settings, added to the defaults", "FILE"),
        Option("detach", "return once the pool can run jobs, and leave it running"),
    ],
    ["--detach", "--dir ~/pool --config laptop.conf"],
    dashes="--",
)


def main(argv: list[str], prog: str) -> int:
    arguments = SYNTAX.parse(argv, prog)
    if len(arguments.values("config")) > 1:
        raise KunturError(
            "--config can be given once", remedy="let that file name others with `include : FILE`"
        )
    detach = arguments.has("detach")
    environ = user_environment()
    service_manager = environ.pop("NOTIFY_SOCKET", "")
    pool = find_pool(arguments.value("dir"), environ)
    with Interrupts() as interrupts:
        with interrupts.allowed():
            warn(prepare_pool(pool, arguments.value("config"), environ))
            write_shims(pool)
            master = start_pool(pool, environ, tied=not detach)
        if detach:
            _welcome(pool, environ, detach)
            warn(filter(None, [logout_warning(master.pid)]))
            return 0
        try:
            with interrupts.allowed():
                _welcome(pool, environ, detach)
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
    return 0


def _welcome(pool: PoolDirectory, environ: Mapping[str, str], detach: bool) -> None:
    daemons = knock(pool, "master", timeout=20)["daemons"]
    size = _size(pool) if "collector" in daemons else ""
    stop = f"`{pool.command('down')}`"
    lines = [
        f"A pool is running in {pool.path}{size}.",
        "Next:" if detach else "Next, in another terminal:",
        f'  eval "$({pool.command("env")})"  # select it, and put the condor_* names on PATH',
        "  kuntur run FILE.sub",
        f"Stop it with {stop}." if detach else f"Stop it with Ctrl-C or {stop}.",
    ]
    warnings = []
    if "collector" in daemons and "startd" in daemons:
        config = pool.read_config(environ, "STARTD")
        if slot := own_slot(pool, config.setting("STARTD_NAME").strip()):
            lines.append(_how_jobs_are_held(pool, slot))
            warnings = _unenforced(pool, slot, config)
    print(*map(printable, lines), sep="\n", flush=True)
    warn(warnings)


def _how_jobs_are_held(pool: PoolDirectory, slot: Ad) -> str:
    how = slot.string("Enforcement").replace("-", " ")
    if how == "polling":
        how += f", without cgroups; `{pool.command('doctor')}` says why"
    return f"Jobs are held to their limits by {how}."


def _unenforced(pool: PoolDirectory, slot: Ad, config: Config) -> list[KunturError]:
    enforcement, remedy = enforcement_of(slot), f"see `{pool.command('doctor')}`"
    # Many machines have no cgroups to give, which is news only to someone who asked for them.
    if enforcement.lacks and (place := config.place("BASE_CGROUP")):
        cause = f"BASE_CGROUP gives {slot.string('EnforcementFaults')}"
        return [KunturError(cause, place=place, remedy=remedy)]
    if enforcement.faults:
        return [KunturError(f"a limit is not in force: {enforcement.faults}", remedy=remedy)]
    return []


def _size(pool: PoolDirectory) -> str:
    wanted = ["TotalSlotCpus", "TotalSlotMemory"]
    slots = list(CollectorClient(pool).query("Machine", "DynamicSlot =!= true", wanted))
    if not slots:
        return ", with no machines yet"
    cores, memory = (sum(slot.integer(name) for slot in slots) for name in wanted)
    amount = f"{memory / 1024:.1f} GB" if memory >= 1024 else f"{memory} MB"
    return f", with {counted(cores, 'core')} and {amount} of memory"
