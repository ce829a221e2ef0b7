"""Jobs that run: how many a second, how soon, and with how large a file."""

import os
import random
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from benchmarks.errors import BenchmarkError
from benchmarks.pools import SLOTS, Pool, await_jobs
from benchmarks.processes import cpu_seconds, family
from benchmarks.workloads.workload import Figures, Row, Workload

_REQUESTS = """
request_cpus = 1
request_memory = 128MB
request_disk = 10MB
"""

TRUE = f"""
executable = /bin/true
transfer_executable = false
should_transfer_files = NO
{_REQUESTS}
"""

# HTCondor sleeps for a second in each job unless the outputs are listed.
COPY = f"""
executable = /bin/cp
arguments = input output.$(Process)
transfer_executable = false
should_transfer_files = YES
transfer_input_files = input
transfer_output_files = output.$(Process)
{_REQUESTS}
"""

_CHECKSUM = """
executable = /bin/sh
arguments = "-c '/bin/date +%s.%N > result; /usr/bin/cksum input >> result'"
transfer_executable = false
should_transfer_files = YES
transfer_input_files = input
transfer_output_files = result
request_cpus = 1
request_memory = 2GB
request_disk = {megabytes}MB
"""

# Submits in each folder that it is told of, and answers with the time at which it began.
_SUBMITTER = """
import importlib, os, sys, time
api = importlib.import_module(sys.argv[1])
schedd = api.Schedd()
for folder in sys.stdin:
    os.chdir(folder.strip())
    started = time.monotonic()
    schedd.submit(api.Submit(sys.argv[2]), count=1)
    print("began", started, flush=True)
"""

# Kuntur's default. With its tuned 2 s, HTCondor holds back every second or third lone job for a
# second, because a periodic negotiation has just run.
_SELDOM_NEGOTIATE = "NEGOTIATOR_INTERVAL = 60"
_LEAST_GAP_SECONDS = 1  # between HTCondor's negotiations


def warm_up(pool: Pool) -> None:
    pool.time_jobs(pool.new_folder(), TRUE, SLOTS)
    pool.wait_until_idle()


def _cpu_by_part(pool: Pool) -> Figures:
    seconds = {"cpu": cpu_seconds(family(pool.daemon("master")))}
    if pool.system.name == "Kuntur":
        [launcher] = (startd := pool.daemon("startd")).children()
        reaped = launcher.cpu_times()
        seconds["jobs"] = reaped.children_user + reaped.children_system
        seconds["launcher"] = cpu_seconds([launcher]) - seconds["jobs"]
        seconds["startd"] = cpu_seconds([startd])
        seconds["schedd"] = cpu_seconds([pool.daemon("schedd")])
    return seconds


def _cpu_rows(what: str) -> dict[str, Row]:
    parts = {name: f"the {name}" for name in ("schedd", "startd", "launcher")}
    parts["jobs"] = "the job's process"
    whole = Row(f"The pool's CPU time for each {what}", "ms")
    return {"cpu": whole} | {key: Row(f"… of which {part}", "ms") for key, part in parts.items()}


def _rate(pool: Pool, folder: Path, description: str, jobs: int) -> Figures:
    warm_up(pool)
    before = _cpu_by_part(pool)
    seconds = pool.time_jobs(folder, description, jobs)
    pool.wait_until_idle()
    used = {key: 1000 * (now - before[key]) / jobs for key, now in _cpu_by_part(pool).items()}
    return {"rate": jobs / seconds} | used


def _true_rate(pool: Pool, jobs: int) -> Figures:
    return _rate(pool, pool.new_folder(), TRUE, jobs)


def _transfer_rate(pool: Pool, jobs: int) -> Figures:
    folder = pool.new_folder()
    data = os.urandom(4096)
    (folder / "input").write_bytes(data)
    (folder / "input").chmod(0o644)
    figures = _rate(pool, folder, COPY, jobs)
    for job in range(jobs):
        output = folder / f"output.{job}"
        if not output.exists() or output.read_bytes() != data:
            raise BenchmarkError(f"{output.name} did not come back right")
    return figures


def _latency(pool: Pool, jobs: int) -> Figures:
    pauses = random.Random(0)

    def when_idle(time_one: Callable[[], float]) -> float:
        pool.wait_until_idle()
        time.sleep(_LEAST_GAP_SECONDS + pauses.random())  # out of step with any timer
        return 1000 * time_one()

    def by_command() -> float:
        return pool.time_jobs(pool.new_folder(), TRUE, 1)

    def by_api() -> float:
        folder = pool.new_folder()
        print(folder, file=submitter.stdin, flush=True)
        ended = await_jobs(folder / "jobs.log", 1, submitter, "the API's submit")
        began = next(line for line in submitter.stdout if line.startswith("began "))
        return ended - float(began.split()[1])

    script = ["-c", _SUBMITTER, pool.system.api, f"{TRUE}\nlog = jobs.log\n"]
    with pool.start(*pool.system.python, *script) as submitter:
        by_api()  # It warms both the client and the pool.
        api = median(when_idle(by_api) for _ in range(jobs))
    return {"api": api, "command": median(when_idle(by_command) for _ in range((jobs + 1) // 2))}


def _large_file(pool: Pool, megabytes: int) -> Figures:
    folder = pool.new_folder()
    with (folder / "input").open("wb") as file:
        block = os.urandom(10**6)
        for number in range(megabytes):
            file.write(block[number:] + block[:number])
        os.fchmod(file.fileno(), 0o644)
        os.fsync(file.fileno())  # or it would be written out during the transfer
    expected = subprocess.check_output(["cksum", "input"], cwd=folder, text=True).split()
    warm_up(pool)
    time.sleep(_LEAST_GAP_SECONDS)
    submitted = time.time()
    pool.time_jobs(folder, _CHECKSUM.format(megabytes=2 * megabytes), 1)
    began, *checksum = (folder / "result").read_text().split()
    if checksum != expected:
        raise BenchmarkError("the input did not arrive right")
    return {"speed": megabytes / (float(began) - submitted)}


TRUE_RATE = Workload(
    _true_rate,
    1000,
    {
        "rate": Row(f"{{size}} jobs of `/bin/true` on {SLOTS} slots", "jobs/s", True, ratio=10),
        **_cpu_rows("`/bin/true`"),
    },
)

TRANSFER_RATE = Workload(
    _transfer_rate,
    500,
    {
        "rate": Row("{size} jobs with 4 KiB in and out", "jobs/s", True, ratio=10),
        **_cpu_rows("job with files"),
    },
)

LATENCY = Workload(
    _latency,
    5,
    {
        "api": Row("One job on an idle pool, from the API", "ms", ratio=0.1),
        "command": Row("One job on an idle pool, from `condor_submit`", "ms"),
    },
    config=lambda size: _SELDOM_NEGOTIATE,
)

LARGE_FILE = Workload(
    _large_file,
    1000,
    {"speed": Row("One input file of {size} MB", "MB/s", True, ratio=1)},
    config=lambda size: _SELDOM_NEGOTIATE,
)
