"""The schedd with 20,000 and 200,000 jobs, and five times as many in its history."""

import argparse
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from benchmarks import command, pools
from benchmarks.errors import BenchmarkError
from benchmarks.pools import Pool, wait_until
from benchmarks.processes import cpu_seconds, pss
from benchmarks.report import machine, markdown
from benchmarks.scale.probe import probing
from kuntur._client.schedd import ScheddClient
from kuntur._pool.directory import PoolDirectory
from kuntur._submit.jobs import Cluster
from kuntur.classad._values import literal
from kuntur.v1.schedd_pb2 import JobRef, Selection

_HISTORY_PER_JOB = 5
_JOBS_PER_SHAPE = 20
# They are idle, since the machine is too small for them.
_SWEEP = """
executable = /bin/true
arguments = "--seed $(Process)"
output = out.$(Process)
error = err.$(Process)
log = jobs.log
request_cpus = 1000
"""
_COPIES = """
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)
INSERT INTO history (cluster, proc, owner, story, ad)
SELECT cluster, n, owner, story, replace(ad, '"ProcId":"0"', '"ProcId":"' || n || '"')
FROM numbers, (SELECT * FROM history WHERE position = 1)
"""


def _measure(pool: Pool, size: int) -> dict[str, str]:
    folder, figures = pool.new_folder(), {}
    client = ScheddClient(PoolDirectory(pool.home))
    held = {"Cmd": '"/bin/true"', "Iwd": literal(str(folder)), "JobStatus": "5"}
    held["UserLog"] = literal(str(folder / "small.log"))

    def submit_one() -> int:
        transaction = client.begin_submit()
        transaction.commit([Cluster(number := transaction.new_cluster(), held, [{}])])
        return number

    def list_one() -> None:
        if not list(client.query(small, ["JobStatus"])):
            raise BenchmarkError("the small query found no job")

    @contextmanager
    def measuring(what: str) -> Iterator[None]:
        schedd = pool.daemon("schedd")
        with probing(list_one) as queries, probing(submit_one) as submits:
            started, cpu = time.monotonic(), cpu_seconds([schedd])
            yield
            seconds, cpu = time.monotonic() - started, cpu_seconds([schedd]) - cpu
        slowest = f"{max(queries) * 1000:.0f} ms, {max(submits) * 1000:.0f} ms"
        figures[what] = f"{seconds:.2f} s ({cpu:.2f} s); {slowest}"

    def submit(what: str, lines: str) -> str:
        (folder / "jobs.sub").write_text(_SWEEP + lines)
        with measuring(what):
            return pool.output("condor_submit", "-terse", "jobs.sub", folder=folder).split(".")[0]

    def run(what: str, *words: str, lines: int | None = None) -> None:
        with measuring(what):
            # In the shell, so that reading much output here does not delay the probes.
            printed = int(pool.output("sh", "-c", '"$@" | wc -l', "sh", *words))
        if not printed or lines not in (None, printed):
            raise BenchmarkError(f"{what} gave {printed} lines")

    def start(what: str) -> None:
        started = time.monotonic()
        pool.output("condor_on", "-schedd")
        list_one()
        figures[what] = f"{time.monotonic() - started:.2f} s"

    pool.time_jobs(folder, "executable = /bin/true\narguments = --seed $(Process)", 1)
    small = Selection(ids=[JobRef(cluster=submit_one(), proc=0)])
    past = size * _HISTORY_PER_JOB
    _stop_schedd(pool)
    with closing(sqlite3.connect(path := pool.home / "spool/queue.sqlite")) as db, db:
        db.execute(_COPIES, [past - 1])
    figures["Disk for each job of history"] = f"{path.stat().st_size / past / 1024:.1f} KiB"
    start("Start, with the history")
    run("`condor_history -af`", "condor_history", "-af", "ProcId", "ExitCode", lines=past)
    run(
        "`condor_history -constraint`",
        *("condor_history", "-constraint", "ProcId == 7", "-af", "ExitCode"),
        lines=1,
    )
    run("`condor_history -limit 10`", "condor_history", "-limit", "10", lines=11)

    before = pss([pool.daemon("schedd")])
    cluster = submit("`condor_submit`", f"queue {size}")
    grown = pss([pool.daemon("schedd")]) - before
    figures["Memory for each queued job"] = f"{grown / size / 1024:.1f} KiB"
    run("`condor_q -af`", "condor_q", cluster, "-af", "ProcId", "JobStatus", "Args", lines=size)
    run("`condor_q`", "condor_q")
    run("`condor_q -constraint`", "condor_q", "-constraint", "ProcId == 7")
    _stop_schedd(pool)
    start("Start, with the history and the queue")
    run("`condor_rm`", "condor_rm", cluster)
    shapes = f"request_memory = 100 + $(Process)\nqueue {size // _JOBS_PER_SHAPE}"
    submit(f"`condor_submit` of 1/{_JOBS_PER_SHAPE} as many, each of its own shape", shapes)
    return figures


def _stop_schedd(pool: Pool) -> None:
    schedd = pool.daemon("schedd")
    pool.output("condor_off", "-schedd")
    wait_until(lambda: not schedd.is_running(), "the schedd did not stop")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, nargs="+", default=[20_000, 200_000], metavar="N")
    sizes = parser.parse_args().jobs
    if min(sizes) < _JOBS_PER_SHAPE:
        parser.error(f"--jobs must be at least {_JOBS_PER_SHAPE}")
    columns = []
    for size in sizes:
        with pools.running(pools.kuntur()) as pool:
            columns.append(_measure(pool, size))
    headings = [f"{size:,} jobs, {size * _HISTORY_PER_JOB:,} of history" for size in sizes]
    rows = [[what, *(column[what] for column in columns)] for what in columns[0]]
    print(markdown([["Work", *headings], *rows]))
    print(
        "\nWall time (the schedd's CPU time, with the small requests); the slowest query of one "
        f"job, and the slowest submit of one, meanwhile.\n{machine()}"
    )


if __name__ == "__main__":
    command.run(main)
