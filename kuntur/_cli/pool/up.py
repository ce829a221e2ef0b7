from collections.abc import Mapping
from functools import partial

from kuntur._cli.messages import warn
from kuntur._cli.options import DIR, Option, Syntax
from kuntur._cli.pool.starting import CONFIG, SERVICE, config_file, is_served, run_pool, run_service
from kuntur._client.collector import CollectorClient
from kuntur._config.config import Config
from kuntur._errors import KunturError
from kuntur._pool.directory import PoolDirectory, pool_to_start
from kuntur._pool.door import knock
from kuntur._pool.enforcement import enforcement_of, own_slot
from kuntur._pool.membership import Kind
from kuntur._pool.service import PoolService
from kuntur._pool.setup import prepare_pool
from kuntur._rpc import user_environment
from kuntur._text import counted, printable
from kuntur.classad._ad import Ad

SYNTAX = Syntax(
    "",
    "Start a pool on this machine. It needs no set-up and no root, and admits only you. "
    "It runs until Ctrl-C or `kuntur down`, and its queue lasts from one start to the next.",
    [
        DIR,
        CONFIG,
        Option("shared", "let other machines join it, and as root let every user submit; for good"),
        Option("detach", "return once the pool can run jobs, and leave it running"),
        SERVICE,
    ],
    ["--detach", "--shared --service", "--dir ~/pool --config laptop.conf"],
    dashes="--",
)


def main(argv: list[str], prog: str) -> int:
    arguments = SYNTAX.parse(argv, prog)
    detach, shared, environ = arguments.has("detach"), arguments.has("shared"), user_environment()
    pool = pool_to_start(arguments.value("dir"), environ, shared=shared)
    if (membership := pool.membership()) and membership.kind is Kind.USER:
        raise KunturError(
            f"{pool.path} holds only your tokens for the pool at {membership.collector}",
            remedy="for a pool of your own, name another folder with --dir",
        )
    config = config_file(arguments)
    service = PoolService(pool, environ, config) if arguments.has("service") else None
    is_manager = membership is not None and membership.kind is Kind.MANAGER
    if (shared and not is_manager) or not is_served(pool, service, environ):
        warn(prepare_pool(pool, config, environ, shared=shared))
    if service:
        run_service(pool, service, environ, partial(_welcome, pool, environ, detach=True, stop=""))
    else:
        down = f"`{pool.command('down')}`"
        stop = f"Stop it with {down}." if detach else f"Stop it with Ctrl-C or {down}."
        run_pool(pool, environ, partial(_welcome, pool, environ, detach, stop), detach=detach)
    return 0


def _welcome(pool: PoolDirectory, environ: Mapping[str, str], detach: bool, stop: str) -> None:
    daemons = knock(pool, "master", timeout=20)["daemons"]
    size = _size(pool) if "collector" in daemons else ""
    what, step = "A pool", "  kuntur run FILE.sub"
    if (membership := pool.membership()) and membership.kind is Kind.MANAGER:
        what, step = (
            "A shared pool",
            "  kuntur invite  # prints the line that other machines join with",
        )
    elif membership:
        what, step = f"A node of the pool at {membership.collector}", "  kuntur status"
    lines = [
        f"{what} is running in {pool.path}{size}.",
        "Next:" if detach else "Next, in another terminal:",
        f'  eval "$({pool.command("env")})"  # select it, and put the condor_* names on PATH',
        step,
        *([stop] if stop else []),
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
    if faults := "; ".join(enforcement.unenforced):
        return [KunturError(f"a limit is not in force: {faults}", remedy=remedy)]
    return []


def _size(pool: PoolDirectory) -> str:
    wanted = ["TotalSlotCpus", "TotalSlotMemory"]
    slots = list(CollectorClient(pool).query("Machine", "DynamicSlot =!= true", wanted))
    if not slots:
        return ", with no machines yet"
    cores, memory = (sum(slot.integer(name) for slot in slots) for name in wanted)
    amount = f"{memory / 1024:.1f} GB" if memory >= 1024 else f"{memory} MB"
    return f", with {counted(cores, 'core')} and {amount} of memory"
