"""`kuntur glidein`: keeps pilots on a Slurm cluster in step with a user's idle jobs."""

import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path

from kuntur._cli.glidein.pilot import command
from kuntur._cli.interrupts import Interrupted, Interrupts
from kuntur._cli.membership.times import seconds
from kuntur._cli.messages import warn
from kuntur._cli.options import DIR, Arguments, Option, Syntax, usage_error
from kuntur._cli.pool.starting import config_file
from kuntur._client.collector import CollectorClient
from kuntur._config.reader import read_config
from kuntur._config.settings import check_all
from kuntur._errors import KunturError, Place
from kuntur._glidein.controller import Controller
from kuntur._glidein.folder import Folder
from kuntur._glidein.order import Bounds, Order
from kuntur._glidein.pilot import Brief, fixed_settings
from kuntur._glidein.pool import Pool
from kuntur._glidein.slurm import COMMANDS, Allocation, Slurm, check_options
from kuntur._pool.directory import find_pool
from kuntur._rpc import user_environment
from kuntur._submit.sizes import MEGABYTE, amount
from kuntur._text import excerpt, printable, read_text

SYNTAX = Syntax(
    "slurm [-- SBATCH-OPTION...]",
    "Borrow nodes from a Slurm cluster while your jobs in a shared pool lack machines. Run it on a "
    "login node. It submits pilots: Slurm jobs that join the pool, run only your jobs, and leave "
    "when idle.\n\n"
    "It runs until Ctrl-C, which cancels the pending pilots. Running ones go on until they are "
    "idle, and the same command finds them again.",
    [
        Option("min", "the pilots to keep even when no job waits (default: 0)", "N"),
        Option("max", "the most pilots, pending and running (default: 10, or --min)", "N"),
        Option("cpus", "each pilot's cores (default: 1)", "N"),
        Option("memory", "its memory, in MB or with a unit (default: 2GB for each core)", "SIZE"),
        Option("gpus", "its GPUs (default: 0)", "N"),
        Option("time", "its wall time, with a unit (default: 4h)", "TIME"),
        Option("idle", "how long it stays without a job (default: 5m)", "TIME"),
        Option("config", "a file of settings for pilots, which the nodes can read", "FILE"),
        Option("name", "tells this set of pilots from another of yours in the same pool", "NAME"),
        DIR,
    ],
    ["slurm", "slurm --max 50 --cpus 16 --memory 60GB --time 12h -- --partition=long"],
    dashes="--",
)

_MOST_PILOTS = 1000
_MEMORY_PER_CORE, _LEAST_MEMORY = 2048, 256
_LONGEST_TIME = 365 * 86400
_STEP_SECONDS = 2


def main(argv: list[str], prog: str) -> int:
    arguments = SYNTAX.parse(argv, prog)
    if arguments.words[:1] != ["slurm"]:
        raise usage_error("name the batch system, which can only be slurm", prog)
    bounds, order, label = _bounds(arguments), _order(arguments), _label(arguments)
    _check_config(order)
    _check_machine()
    environ = user_environment()
    directory = find_pool(arguments.value("dir"), environ)
    way = CollectorClient(directory).connection.way
    folder = Folder.of(way.credentials.ca, way.user, label, environ)
    pool, slurm = Pool(directory, way.user, folder), Slurm(folder.name, environ)
    brief = Brief(str(folder.path), order.digest, order.wall_time, order.idle_time, order.config)
    with folder.claimed(), Interrupts() as interrupts:
        with interrupts.allowed():
            controller = Controller(
                order, bounds, folder, pool, slurm, command(brief), _say, time.time()
            )
        _say(
            f"Keeping {bounds.least} to {bounds.most} pilots for the jobs of {way.user}, until "
            f"Ctrl-C. See them with `squeue --name={folder.name}`, and their logs in {folder.path}."
        )
        with suppress(Interrupted), interrupts.allowed():
            while True:
                controller.step(time.time())
                time.sleep(_STEP_SECONDS)
        try:
            with interrupts.allowed():
                controller.stop(time.time())
        except KunturError as error:
            remedy = f"if any pilot is pending, run `scancel --state=PENDING --name={folder.name}`"
            raise KunturError(f"could not tidy up: {error.cause}", remedy=remedy) from None
    return 0


def _say(line: str) -> None:
    # The terminal may have gone, and pending pilots must still be cancelled.
    with suppress(OSError):
        print(time.strftime("%m/%d %H:%M:%S"), printable(line), flush=True)


def _bounds(arguments: Arguments) -> Bounds:
    least = arguments.integer("min", 0, _MOST_PILOTS) or 0
    most = arguments.integer("max", 1, _MOST_PILOTS) or max(10, least)
    if least > most:
        raise KunturError(f"--min {least} is more than --max {most}", remedy="change one")
    return Bounds(least, most)


def _order(arguments: Arguments) -> Order:
    check_options(options := tuple(arguments.words[1:]))
    cpus = arguments.integer("cpus", 1, 4096) or 1
    wall_time, idle_time = seconds(arguments, "time", "4h"), seconds(arguments, "idle", "5m")
    # To sbatch a bare number is minutes, and to our other commands seconds.
    if (arguments.value("time") or "").strip().isdecimal() or not 60 <= wall_time <= _LONGEST_TIME:
        raise KunturError(
            "--time needs a unit, and must be from 1m to 365d", remedy="try 90m or 8h"
        )
    if not 0 < idle_time <= _LONGEST_TIME:
        raise KunturError("--idle must be from 1s to 365d", remedy="to keep pilots, use --min")
    memory = _memory(arguments.value("memory"), cpus)
    gpus = arguments.integer("gpus", 0, 1024) or 0
    config = "" if (file := config_file(arguments)) is None else _lasting(file)
    return Order(cpus, memory, gpus, wall_time, idle_time, options, config)


def _memory(text: str | None, cpus: int) -> int:
    if text is None:
        return _MEMORY_PER_CORE * cpus
    with suppress(KunturError, ValueError):
        if (megabytes := int(amount(text.strip(), MEGABYTE))) >= _LEAST_MEMORY:
            return megabytes
    raise KunturError(
        f"--memory {excerpt(text)} is not a size of {_LEAST_MEMORY} MB or more",
        remedy="write one such as 4000MB or 16GB",
    )


def _lasting(file: str) -> str:
    read_text(file, "configuration file")
    if not os.path.isfile(path := os.path.abspath(file)) or path.startswith(("/dev/", "/proc/")):
        remedy = "save it in a folder that the nodes share"
        raise KunturError("pilots could not read it", place=Place(file), remedy=remedy)
    return path


def _label(arguments: Arguments) -> str:
    label = (arguments.value("name") or "").strip().lower()
    if arguments.has("name") and not re.fullmatch(r"[a-z0-9_-]{1,20}", label):
        remedy = "use up to 20 letters, digits and the marks _ -"
        raise KunturError(f"pilots cannot be named {excerpt(label)}", remedy=remedy)
    return label


def _check_config(order: Order) -> None:
    """A mistake should show now, and not after the first pilot's wait in the queue."""
    if order.config:
        path, given = Path(order.config), Allocation(1, order.cpus, order.memory, "")
        sizes = fixed_settings(Brief("", "", 0, 0, ""), given, 1) | {"_CONDOR_RESERVED_MEMORY": "0"}
        environ = user_environment() | sizes
        warn(check_all(lambda s: read_config(path, environ, subsystem=s, local_dir=path.parent)))


def _check_machine() -> None:
    if missing := [name for name in COMMANDS if not shutil.which(name)]:
        raise KunturError(
            f"there is no {missing[0]} on the PATH", remedy="run this on the cluster's login node"
        )
    if os.geteuid() == 0:
        raise KunturError(
            "pilots run only the jobs of whoever starts them, and root has none",
            remedy="run this as the user whose jobs wait",
        )
