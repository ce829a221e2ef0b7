"""HyperQueue's rate for the same jobs, from the server and worker in its makers' Python package.

That server keeps no journal, and its jobs get no event log, sandbox or cgroup. It listens on every
address and cannot be told otherwise, so it runs in a network namespace that has only loopback.
"""

import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from benchmarks.errors import BenchmarkError
from benchmarks.pools import SLOTS, output
from benchmarks.workloads import jobs
from benchmarks.workloads.workload import Figures, Reference, Row, Unavailable

_ISOLATED = ["unshare", "--map-root-user", "--net"]

_SCRIPT = """
import fcntl, socket, struct, sys, time
from hyperqueue import Job, LocalCluster
from hyperqueue.cluster import WorkerConfig

SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
folder, slots, count = sys.argv[1], *map(int, sys.argv[2:])

def seconds(tasks):
    job = Job()
    for _ in range(tasks):
        job.program(["/bin/true"], stdout=None, stderr=None)
    started = time.monotonic()
    client.wait_for_jobs([client.submit(job)])  # It raises if a task fails.
    return time.monotonic() - started

with LocalCluster(folder, WorkerConfig(cores=slots)) as cluster:
    client = cluster.client()
    seconds(slots)
    print(seconds(count))
"""


def _true_rate(count: int) -> Figures:
    if not find_spec("hyperqueue"):
        raise Unavailable("HyperQueue is left out (`pip install hyperqueue` brings it).")
    try:
        output([*_ISOLATED, "true"])
    except (BenchmarkError, OSError) as error:
        reason = f"it needs a network namespace: {error}"
        raise Unavailable(f"HyperQueue is left out ({reason}).") from None
    with tempfile.TemporaryDirectory() as folder:
        words = [*_ISOLATED, sys.executable, "-P", "-c", _SCRIPT, folder, str(SLOTS), str(count)]
        return {"rate": count / float(output(words, folder=Path(folder)).split()[-1])}


TRUE_RATE = Reference(
    _true_rate,
    jobs.TRUE_RATE.size,
    {
        "rate": Row(
            f"HyperQueue: {{size}} of `/bin/true` on {SLOTS} slots, no journal", "jobs/s", True
        )
    },
)
