"""A real negotiator and collector, with stand-ins for the startds and schedds, at two sizes.

The slots and the 200 shapes are those of the comparison. While they are negotiated, an admin's
instructions and another user's single jobs come one after another, and are timed.
"""

import argparse
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

from benchmarks import command, negotiation, pools, processes, report
from benchmarks import negotiation_workload as workload
from benchmarks.errors import BenchmarkError
from benchmarks.pools import Pool
from benchmarks.scale.probe import probing
from benchmarks.stand_in import StandIn, standing_in
from kuntur._client.collector import CollectorClient
from kuntur._job.demand import Demand
from kuntur._pool.directory import PoolDirectory
from kuntur.classad._ad import Ad
from kuntur.v1.collector_pb2 import Instruction

# As submit adds it.
_USUAL = (
    'TARGET.Arch == "X86_64" && TARGET.OpSys == "LINUX" && TARGET.Disk >= RequestDisk'
    " && TARGET.Memory >= RequestMemory && TARGET.HasFileTransfer"
)
_SMALL = {
    "RequestCpus": "1",
    "RequestMemory": "128",
    "RequestDisk": "1024",
    "Requirements": "isString(TARGET.Site)",
}
_CASES = {"All match": True, "None match": False}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scale.negotiator", description=__doc__)
    parser.add_argument("--slots", type=int, nargs="+", default=[10_000, 100_000])
    sizes = parser.parse_args().slots
    if min(sizes) < workload.SHAPES:
        parser.error(f"--slots must be at least {workload.SHAPES}")
    columns = []
    for size in sizes:
        with pools.running(pools.kuntur()) as pool, standing_in(PoolDirectory(pool.home)) as others:
            columns.append(_Run(pool, others, size).measure())
    rows = [[title, *(column[title] for column in columns)] for title in columns[0]]
    print(report.markdown([["Slots", *(f"{size:,}" for size in sizes)], *rows]))
    print(f"\nLatencies are medians. {report.machine()}.")


class _Run:
    def __init__(self, pool: Pool, stand_in: StandIn, size: int) -> None:
        self._pool = pool
        self._stand_in = stand_in
        self._size = size
        self._directory = PoolDirectory(pool.home)
        self._collector = CollectorClient(self._directory)
        self._slots = {ad.string("Name"): ad for ad in workload.slots(size)}
        self._numbers = count()
        self._figures: dict[str, str] = {}

    def measure(self) -> dict[str, str]:
        empty = processes.pss([self._pool.daemon("negotiator")])
        negotiation.stop_negotiator(self._directory)
        self._stand_in.advertise("machine", self._slots.items())
        started = time.perf_counter()
        negotiation.start_negotiator(self._directory)
        self._match_one_job()
        negotiator = self._pool.daemon("negotiator")
        self._figures["From a new negotiator's start to its first match"] = _seconds(
            time.perf_counter() - started, processes.cpu_seconds([negotiator])
        )
        with probing(self._match_one_job) as latencies:
            time.sleep(1)
        self._figures["Idle: a single job's match"] = str(latencies)
        for title, matching in _CASES.items():
            self._negotiate(title, matching)
        grown = processes.pss([negotiator]) - empty
        self._figures["Memory for each slot"] = f"{grown / self._size / 1024:.1f} KiB"
        log = (self._pool.home / "log/NegotiatorLog").read_text()
        if log.rpartition(" starting ")[2].count("attached to the collector") != 1:
            raise BenchmarkError("the negotiator lost its stream to the collector")
        return self._figures

    def _negotiate(self, title: str, matching: bool) -> None:
        jobs = [self._demand("ada", texts) for texts in workload.jobs(matching=matching)]
        with (
            probing(self._instruct) as instructions,
            probing(self._match_one_job) as singles,
            self._timed(title),
        ):
            self._stand_in.advertise("demand", jobs)
            matches = negotiation.wait_for_verdicts(self._stand_in, "ada#")
        negotiation.check([ad for _, ad in jobs] if matching else [], self._slots, matches)
        self._figures[f"{title}: an instruction meanwhile"] = str(instructions)
        self._figures[f"{title}: another's single job meanwhile"] = str(singles)
        self._stand_in.advertise("demand", ((name, None) for name, _ in jobs))
        self._stand_in.wait_until("the jobs to go", lambda: not self._stand_in.watched)
        self._stand_in.matches.clear()

    @contextmanager
    def _timed(self, title: str) -> Iterator[None]:
        negotiator = [self._pool.daemon("negotiator")]
        started, used = time.perf_counter(), processes.cpu_seconds(negotiator)
        yield
        self._figures[title] = _seconds(
            time.perf_counter() - started, processes.cpu_seconds(negotiator) - used
        )

    def _instruct(self) -> None:
        change = Instruction.Account(submitter="cy@example.org", set_factor=10)
        self._collector.instruct(Instruction(account=change))

    def _match_one_job(self) -> None:
        name, ad = self._demand("bob", _SMALL)
        matches, seen = self._stand_in.matches, len(self._stand_in.matches)
        self._stand_in.advertise("demand", [(name, ad)])
        self._stand_in.wait_until(name, lambda: any(each.demand == name for each in matches[seen:]))
        self._stand_in.advertise("demand", [(name, None)])

    def _demand(self, user: str, texts: dict[str, str]) -> tuple[str, Ad]:
        number, ad = next(self._numbers), Ad(texts)
        ad.set_text("Requirements", f"({texts['Requirements']}) && {_USUAL}")
        demand = Demand(user, "127.0.0.1:0", str(number), jobs=1, cluster=number)
        ad.update(MyType="Demand", User=f"{user}@example.org", **demand.attributes())
        return f"{user}#{number}", ad


def _seconds(wall: float, cpu: float) -> str:
    return f"{report.figure(wall)} s ({report.figure(cpu)} s of CPU)"


if __name__ == "__main__":
    command.run(main)
