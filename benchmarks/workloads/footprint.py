"""What the daemons take of a machine, when idle and for each running job."""

import time

import psutil

from benchmarks.errors import BenchmarkError
from benchmarks.event_log import EventLog
from benchmarks.pools import Pool, wait_until
from benchmarks.processes import cpu_seconds, family, pss
from benchmarks.workloads.jobs import TRUE, warm_up
from benchmarks.workloads.workload import KIB, MIB, Figures, Row, Workload

_SLEEP = f"{TRUE.replace('/bin/true', '/bin/sleep')}\narguments = 3600\nlog = jobs.log\n"
_SIDES = {"submit": "schedd", "execute": "startd"}
_SETTLING_SECONDS = 2
_ON_LOOPBACK = "NETWORK_INTERFACE = 127.0.0.1\nCOLLECTOR_PORT = 0\nSCHEDD_PORT = 0\n"


def _running_jobs(pool: Pool, jobs: int) -> Figures:
    def sleepers() -> set[psutil.Process]:
        return {each for each in family(pool.daemon("startd")) if each.name() == "sleep"}

    def sides() -> dict[str, int]:
        own = sleepers()
        return {side: pss(set(family(pool.daemon(name))) - own) for side, name in _SIDES.items()}

    warm_up(pool)
    before = sides()
    folder = pool.new_folder()
    (folder / "jobs.sub").write_text(f"{_SLEEP}queue {jobs}\n")
    log = EventLog(folder / "jobs.log")
    pool.output("condor_submit", "-terse", "jobs.sub", folder=folder)
    while log.starts < jobs:
        wait_until(log.read, f"only {log.starts} of {jobs} jobs started")
    time.sleep(_SETTLING_SECONDS)
    after = sides()
    log.read()
    if (running := len(sleepers())) != jobs:
        raise BenchmarkError(f"{running} of {jobs} jobs were running")
    return {side: (after[side] - before[side]) / jobs / KIB for side in _SIDES}


def _idle_pool(pool: Pool, seconds: int) -> Figures:
    warm_up(pool)
    time.sleep(_SETTLING_SECONDS)
    before, started = cpu_seconds(family(pool.daemon("master"))), time.monotonic()
    time.sleep(seconds)
    daemons = family(pool.daemon("master"))
    share = (cpu_seconds(daemons) - before) / (time.monotonic() - started)
    return {"memory": pss(daemons) / MIB, "cpu": 100 * share}


def _execute_node(pool: Pool, _size: int) -> Figures:
    """It has run no job, since a shared pool takes none from root."""
    folder = pool.new_folder("node")
    folder.chmod(0o755)
    (folder / "invitation").write_text(pool.output(*pool.system.command, "invite"))
    (folder / "node.conf").write_text(_ON_LOOPBACK)
    place = ["--dir", str(folder / "node")]
    join = ["join", *place, "--name", "node", "--from", "invitation", "--config", "node.conf"]
    try:
        pool.output(*pool.system.command, *join, folder=folder)
        pool.wait_until_idle()
        pool.wait_for_trials()
        time.sleep(_SETTLING_SECONDS)
        master = psutil.Process(pool.system.find_daemon(folder / "node", "master"))
        return {"memory": pss(family(master)) / MIB}
    finally:
        pool.output(*pool.system.command, "down", *place)


RUNNING_JOBS = Workload(
    _running_jobs,
    500,
    {
        "submit": Row("Memory for each of {size} running jobs: submit side", "KiB", ratio=1 / 20),
        "execute": Row("Memory for each of {size} running jobs: execute side", "KiB", ratio=1 / 10),
    },
    config=lambda jobs: f"NUM_CPUS = {jobs}\nMEMORY = {jobs * 128}",
)

IDLE_POOL = Workload(
    _idle_pool,
    9,
    {
        "memory": Row("An idle pool's memory", "MiB", limit=220),
        "cpu": Row("An idle pool's share of a core", "%", limit=1.5),
    },
)

EXECUTE_NODE = Workload(
    _execute_node,
    1,
    {"memory": Row("An idle execute node's memory", "MiB", limit=100)},
    config=lambda size: f"{_ON_LOOPBACK}DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD",
    options=["--shared"],
    is_only_ours=True,
)
