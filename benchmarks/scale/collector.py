"""The collector with 10,000 and 100,000 slot ads: time, memory, and small queries meanwhile."""

import argparse
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path
from queue import SimpleQueue

from benchmarks import command, pools
from benchmarks.errors import BenchmarkError
from benchmarks.pools import Pool, wait_until
from benchmarks.processes import cpu_seconds, pss
from benchmarks.report import machine, markdown
from benchmarks.scale.probe import probing
from benchmarks.slot_ads import DOMAIN, long_form, slot_ads
from benchmarks.stand_in import collector_credentials
from kuntur._client.collector import CollectorClient
from kuntur._pool.directory import PoolDirectory
from kuntur._rpc import tables
from kuntur._rpc.channels import blocking_channel
from kuntur._rpc.feed import AdKey, apply_change
from kuntur._rpc.identity import Service
from kuntur._rpc.streams import greeting
from kuntur.classad._ad import Ad
from kuntur.v1.collector_pb2 import Attachment, Report
from kuntur.v1.collector_pb2_grpc import CollectorStub

# A file of ads may have 256 MB.
_ADS_PER_FILE = 40_000
_THEIRS = f'Memory >= 128 && UidDomain == "{DOMAIN}"'
_LISTINGS = {
    "`condor_status -af`, the first": [_THEIRS, "-af", "Name", "State", "Cpus", "Memory"],
    "`condor_status -af`, again": [_THEIRS, "-af", "Name", "State", "Cpus", "Memory"],
    "`condor_status`": [_THEIRS],
    "`condor_status -af`, by a regexp on each name": [
        'regexp("^slot.*@node", Name)',
        "-af",
        "Name",
    ],
}
# The startd is there to have its heartbeats missed.
_CONFIG = "DAEMON_LIST = MASTER COLLECTOR STARTD"


def _measure(pool: Pool, size: int) -> dict[str, str]:
    client, collector = CollectorClient(PoolDirectory(pool.home)), pool.daemon("collector")
    figures = {}

    @contextmanager
    def measuring(what: str) -> Iterator[None]:
        with probing(lambda: list(client.query("collector"))) as latencies:
            started, cpu = time.monotonic(), cpu_seconds([collector])
            yield
            seconds, cpu = time.monotonic() - started, cpu_seconds([collector]) - cpu
        figures[what] = f"{seconds:.2f} s ({cpu:.2f} s); {latencies}"

    def advertise() -> None:
        for file in files:
            pool.output("condor_advertise", "-multiple", "UPDATE_STARTD_AD", str(file))

    # Python work here would delay the probe.
    with ProcessPoolExecutor(1, get_context("spawn")) as elsewhere:
        files = elsewhere.submit(_write_ads, pool.new_folder(), size).result()
        before = pss([collector])
        with measuring("`condor_advertise`"):
            advertise()
        figures["Memory for each ad"] = f"{(pss([collector]) - before) / size / 1024:.1f} KiB"
        for what, words in _LISTINGS.items():
            with measuring(what):
                lines = pool.output("condor_status", "-constraint", *words).count("\n") + 1
            if lines < size:
                raise BenchmarkError(f"{what} gave {lines} lines")
        with measuring("A new watcher gets every ad"):
            elsewhere.submit(_watch, pool.home, size).result()
    for file in files:
        file.write_text(file.read_text().replace("ClassAdLifetime = 900", "ClassAdLifetime = 2"))
    with measuring("`condor_advertise` for 2 s, until all have expired"):
        advertise()
        wait_until(lambda: not list(client.query("machine", _THEIRS, ["Name"], 1)), "ads stayed")
    if (pool.home / "log/CollectorLog").read_text().count("a startd has left"):
        raise BenchmarkError("the startd was dropped")
    return figures


def _write_ads(folder: Path, size: int) -> list[Path]:
    ads, files = slot_ads(size), []
    for start in range(0, size, _ADS_PER_FILE):
        files.append(folder / f"{start}.ads")
        files[-1].write_text(long_form(ads[start : start + _ADS_PER_FILE]))
    return files


def _watch(home: Path, size: int) -> None:
    """As a negotiator does, without its index."""
    pool = PoolDirectory(home)
    credentials = collector_credentials(pool, "negotiator")
    attachment = Attachment(greeting=greeting(), mailbox="negotiator/watcher", watch=["machine"])
    attachment.greeting.capabilities.append(tables.CAPABILITY)
    reports: SimpleQueue[Report | None] = SimpleQueue()
    reports.put(Report(sequence=1, attachment=attachment))
    mirror: dict[AdKey, Ad] = {}
    with blocking_channel(pool.last_address(Service.COLLECTOR), credentials) as channel:
        notices = CollectorStub(channel).Attach(
            iter(reports.get, None), metadata=credentials.metadata
        )
        for sequence, notice in enumerate(notices, 2):
            wholes = iter(tables.rows_in(notice.wholes, tables.shared_texts))
            for change in notice.changes:
                apply_change(mirror, change, wholes)
            if len(mirror) >= size:
                reports.put(None)
                return
            reports.put(Report(sequence=sequence))
    raise BenchmarkError(f"the watcher got {len(mirror)} ads")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sizes", nargs="*", type=command.count, default=[10_000, 100_000], metavar="ADS"
    )
    sizes = parser.parse_args().sizes
    columns = []
    for size in sizes:
        with pools.running(pools.kuntur(), _CONFIG) as pool:
            wait_until(lambda: pool.output("condor_status"), "no startd joined")
            columns.append(_measure(pool, size))
    rows = [[what, *(column[what] for column in columns)] for what in columns[0]]
    print(markdown([["Work", *(f"{size:,} ads" for size in sizes)], *rows]))
    print("\nEach has its time (the collector's CPU time); a small query's median time meanwhile.")
    print(f"{machine()}.")


if __name__ == "__main__":
    command.run(main)
