"""Negotiating 200 shapes of job against many slots, on a real pool of either system.

Both get the same ads and the same submit file, and each case has a new negotiator. The clock runs
from when that can first see the jobs until each has its match, or its verdict that none exists.

HTCondor's negotiator fetches the slots in each cycle, so its time is that of a cycle, by its log.
Kuntur's is told of slots as they change, and so has them before the jobs come. It is stopped by a
signal while they are released, and its time runs from its waking to the last match or verdict that
the collector passes on. If `cold`, it runs from the order to start the negotiator instead.
"""

import argparse
import re
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks import command, pools, report
from benchmarks import negotiation_workload as workload
from benchmarks.errors import BenchmarkError
from benchmarks.negotiation_workload import SHAPES
from benchmarks.pools import Pool
from benchmarks.stand_in import StandIn, standing_in
from kuntur._job.waiting import WAIT_TYPE, Cause
from kuntur._pool.directory import PoolDirectory
from kuntur._pool.door import NoAnswer, knock, order_master
from kuntur._rpc.ads import from_wire
from kuntur.classad._ad import Ad
from kuntur.classad._formats import read_ads, write_old
from kuntur.classad._matching import symmetric_match
from kuntur.v1.collector_pb2 import Match

CASES = {"all_match": True, "none_match": False}

_PATIENCE_SECONDS = 600
_POLL_SECONDS = 0.01
_VERDICT = re.compile(r"(?:Matched (\d+\.\d+) .* (\S+)|Rejected (\d+\.\d+) .*no match found.*)$")

# The seconds, and for each job, by its RequestMemory, the name of any slot that it was given.
Outcome = tuple[float, dict[int, str]]
Negotiate = Callable[[list[Ad]], Outcome]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.negotiation", description=__doc__)
    parser.add_argument("--slots", type=int, default=10_000, help="default: %(default)s")
    parser.add_argument("--alone", action="store_true", help="leave HTCondor out")
    arguments = parser.parse_args()
    if arguments.slots < SHAPES:
        parser.error(f"--slots must be at least {SHAPES}")
    systems, notes = command.systems(alone=arguments.alone)
    rows = [["Seconds", "All match", "None match"]]
    for system, cold in [(systems[0], True), *((system, False) for system in systems)]:
        with pools.running(system) as pool:
            seconds = measure(pool, arguments.slots, cold=cold)
        rows.append([system.name + ", cold" * cold, *map(report.figure, seconds.values())])
    print(report.markdown(rows), f"\n{report.machine()}.", *notes, sep="\n")


def measure(pool: Pool, slots: int, *, cold: bool = False) -> dict[str, float]:
    """Seconds for "all_match" and "none_match". The pool is left as it was."""
    is_kuntur = pool.system.name == "Kuntur"
    with socket.socket() as nobody:
        # HTCondor's schedd dials a matched slot. This is ours, and refuses it.
        nobody.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*nobody.getsockname())
        ads = {ad.string("Name"): ad for ad in workload.slots(slots, address)}
        seconds = {}
        with (partial(_kuntur, cold=cold) if is_kuntur else _htcondor)(pool, ads) as negotiate:
            for case, matching in CASES.items():
                jobs = _submit_held(pool, matching)
                seconds[case], matches = negotiate(jobs)
                check(jobs if matching else [], ads, matches)
                pool.output("condor_rm", "-all")
                _wait_until("an empty queue", lambda: not pool.output("condor_q", "-af", "ProcId"))
    return seconds


def check(jobs: list[Ad], slots: dict[str, Ad], matches: dict[int, str]) -> None:
    """These jobs, and no others, must each have a slot that still has room for it."""
    if matches.keys() != {job.integer("RequestMemory") for job in jobs}:
        raise BenchmarkError(f"{len(matches)} jobs were matched, and {len(jobs)} should have been")
    left = {name: slots[name].copy() for name in matches.values()}
    for job in jobs:
        name = matches[job.integer("RequestMemory")]
        if not symmetric_match(job, slots[name]):
            raise BenchmarkError(f"{name} was matched with a job that does not suit it")
        for resource in ("Cpus", "Memory", "Disk"):
            if (rest := left[name].integer(resource) - job.integer(f"Request{resource}")) < 0:
                raise BenchmarkError(f"{name} was given more jobs than its {resource} allow")
            left[name].set(resource, rest)


def _submit_held(pool: Pool, matching: bool) -> list[Ad]:
    """The jobs as they were queued."""
    folder = pool.new_folder()
    lines = ["executable = /bin/true", "transfer_executable = false", "hold = true"]
    lines += ["should_transfer_files = YES", "queue cpus, memory, disk, ranking, wish from ("]
    lines[:0] = [f"request_{name} = $({name})" for name in ("cpus", "memory", "disk")]
    lines[:0] = ["requirements = $(wish)", "rank = $(ranking)"]
    for job in workload.jobs(matching=matching):
        requests = [job[f"Request{name}"] for name in ("Cpus", "Memory", "Disk")]
        lines.append(" ".join([*requests, job["Rank"].replace(" ", ""), job["Requirements"]]))
    (folder / "jobs.sub").write_text("\n".join([*lines, ")", ""]))
    pool.output("condor_submit", "-terse", "jobs.sub", folder=folder)
    return [ad for _, ad in read_ads(pool.output("condor_q", "-long"))]


@contextmanager
def _kuntur(pool: Pool, slots: dict[str, Ad], cold: bool) -> Iterator[Negotiate]:
    directory = PoolDirectory(pool.home)

    def release() -> None:
        pool.output("condor_release", "-all")
        stand_in.wait_until("the demand", lambda: len(stand_in.listed("demand")) == SHAPES)

    def negotiate(_jobs: list[Ad]) -> Outcome:
        stand_in.wait_until("the last jobs to go", lambda: not stand_in.watched)
        stop_negotiator(directory)
        stand_in.matches.clear()
        if cold:
            release()
            started = time.perf_counter()
            start_negotiator(directory)
        else:
            start_negotiator(directory)
            wait_until_mirrored(pool, slots=len(slots))
            negotiator = pool.daemon("negotiator")
            negotiator.suspend()
            try:
                release()
            finally:
                started = time.perf_counter()
                negotiator.resume()
        matches = wait_for_verdicts(stand_in)
        return time.perf_counter() - started, matches

    with standing_in(directory) as stand_in:
        stand_in.advertise("machine", slots.items())
        # From this, the schedd learns which of its jobs' attributes the slots read.
        wait_until_mirrored(pool, len(slots))
        yield negotiate


def stop_negotiator(directory: PoolDirectory) -> None:
    def has_stopped() -> bool:
        return not knock(directory, "master", _PATIENCE_SECONDS)["daemons"]["negotiator"]["pid"]

    order_master(directory, "off", ["negotiator"], "fast", _PATIENCE_SECONDS)
    _wait_until("the negotiator to stop", has_stopped)


def start_negotiator(directory: PoolDirectory) -> None:
    order_master(directory, "on", ["negotiator"], "fast", _PATIENCE_SECONDS)


def wait_until_mirrored(pool: Pool, slots: int) -> None:
    """An instruction reaches the negotiator only after the ads that were listed before it."""
    last = f'UtsnameNodename == "node{slots - 1}"'
    _wait_until("the slots", lambda: pool.output("condor_status", "-const", last, "-af", "Name"))
    _wait_until("the negotiator", lambda: pool.output("condor_userprio", "-resetall") or True)


def wait_for_verdicts(stand_in: StandIn, prefix: str = "") -> dict[int, str]:
    """The slots that were matched, for the Demand ads whose names start so."""

    def matches() -> list[Match]:
        return [match for match in stand_in.matches if match.demand.startswith(prefix)]

    def verdicts() -> int:
        waits = [ad for ad in stand_in.listed(WAIT_TYPE) if ad.string("Name").startswith(prefix)]
        return len(matches()) + [ad.string("IdleCause") for ad in waits].count(Cause.UNMATCHABLE)

    stand_in.wait_until("a verdict on each shape", lambda: verdicts() >= SHAPES)
    return {Ad(from_wire(each.job)).integer("RequestMemory"): each.slot for each in matches()}


@contextmanager
def _htcondor(pool: Pool, slots: dict[str, Ad]) -> Iterator[Negotiate]:
    log = Path(pool.output("condor_config_val", "NEGOTIATOR_LOG"))

    def stop() -> None:
        negotiator = pool.daemon("negotiator")
        pool.output("condor_off", "-fast", "-daemon", "negotiator")
        _wait_until("the negotiator to stop", lambda: not negotiator.is_running())

    def has_every_job() -> bool:
        return pool.output("condor_status", "-submitters", "-af", "IdleJobs") == str(SHAPES)

    def negotiate(jobs: list[Ad]) -> Outcome:
        memory = {f"{job.text('ClusterId')}.{job.text('ProcId')}": job for job in jobs}
        pool.output("condor_release", "-all")
        pool.output("condor_reschedule")
        _wait_until("the demand", has_every_job)
        log.write_text("")
        pool.output("condor_on", "-daemon", "negotiator")
        seconds, verdicts = _first_verdicts(log)
        stop()
        if min(map(int, re.findall(r"submitter, (\d+) startd", log.read_text()))) < len(slots):
            raise BenchmarkError("HTCondor's negotiator did not see every slot")
        return seconds, {
            memory[job].integer("RequestMemory"): slot for job, slot in verdicts.items() if slot
        }

    stop()
    folder = pool.new_folder("slots")
    (folder / "ads").write_text("\n".join(map(write_old, slots.values())))
    query = 'MyType = "Query"\nTargetType = "Machine"\nRequirements = isString(TARGET.Site)\n'
    (folder / "query").write_text(query)
    advertise = partial(pool.output, "condor_advertise", "-tcp", folder=folder)
    advertise("-multiple", "UPDATE_STARTD_AD", "ads")
    ours = partial(pool.output, "condor_status", "-const", "isString(Site)", "-af", "SlotID")
    _wait_until("the slots", lambda: len(ours().split()) == len(slots))
    yield negotiate
    advertise("INVALIDATE_STARTD_ADS", "query")
    pool.output("condor_on", "-daemon", "negotiator")


def _first_verdicts(log: Path) -> tuple[float, dict[str, str | None]]:
    """From the start of the first cycle that gives any. The log's own times are whole seconds."""
    verdicts: dict[str, str | None] = {}
    started, deadline, unfinished = 0.0, time.perf_counter() + _PATIENCE_SECONDS, ""
    with log.open() as growing:
        while (now := time.perf_counter()) < deadline:
            *lines, unfinished = (unfinished + growing.read()).split("\n")
            for line in lines:
                if "Started Negotiation Cycle" in line and not verdicts:
                    started = now
                elif found := _VERDICT.search(line):
                    verdicts[found[1] or found[3]] = found[2]
            if len(verdicts) == SHAPES:
                return now - started, verdicts
            time.sleep(_POLL_SECONDS)
    raise BenchmarkError(f"only {len(verdicts)} of {SHAPES} shapes had a verdict")


def _wait_until(what: str, has_happened: Callable[[], object]) -> None:
    """A command that fails is tried again, as its daemon may be starting."""
    deadline, failure = time.monotonic() + _PATIENCE_SECONDS, ""
    while time.monotonic() < deadline:
        try:
            if has_happened():
                return
        except (BenchmarkError, NoAnswer) as error:
            failure = f": {error}"
        time.sleep(0.1)
    raise BenchmarkError(f"gave up waiting for {what}{failure}")


if __name__ == "__main__":
    command.run(main)
