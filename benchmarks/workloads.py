"""What is measured. To add a workload, write a function and list it in WORKLOADS."""

import os
import random
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.event_log import BenchmarkError
from benchmarks.pools import SLOTS, Pool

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


@dataclass(frozen=True)
class Workload:
    title: str
    unit: str
    measure: Callable[[Pool, int], float]  # one figure from an idle pool, given a number of jobs
    jobs: int
    more_is_better: bool = True


def true_rate(pool: Pool, jobs: int) -> float:
    return jobs / pool.time_jobs(pool.new_folder(), TRUE, jobs)


def transfer_rate(pool: Pool, jobs: int) -> float:
    folder = pool.new_folder()
    data = os.urandom(4096)
    (folder / "input").write_bytes(data)
    (folder / "input").chmod(0o644)
    seconds = pool.time_jobs(folder, COPY, jobs)
    for job in range(jobs):
        output = folder / f"output.{job}"
        if not output.exists() or output.read_bytes() != data:
            raise BenchmarkError(f"{output.name} did not come back right")
    return jobs / seconds


def latency(pool: Pool, jobs: int) -> float:
    pauses = random.Random(0)
    seconds = []
    for _ in range(jobs):
        pool.wait_until_idle()
        # Longer than HTCondor's least gap between negotiations, and out of step with its timers.
        time.sleep(pauses.uniform(1, 2))
        seconds.append(pool.time_jobs(pool.new_folder(), TRUE, 1))
    return 1000 * statistics.median(seconds)


WORKLOADS = {
    "true": Workload(f"`/bin/true` on {SLOTS} slots", "jobs/s", true_rate, jobs=1000),
    "transfer": Workload(f"4 KiB in and out on {SLOTS} slots", "jobs/s", transfer_rate, jobs=500),
    "latency": Workload("One job on an idle pool", "ms", latency, jobs=5, more_is_better=False),
}
