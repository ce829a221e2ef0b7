"""The last words of a report: how the whole sweep stands, and what to do next."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import ceil
from statistics import median

from kuntur._cli.run.sizing import twice
from kuntur._cli.run.summary import duration
from kuntur._cli.sweep.choice import Choice
from kuntur._client.ids import job_id
from kuntur._job import dags
from kuntur._job.spooling import FETCHED, SPOOLED
from kuntur._job.submit_lines import LADDER_KEYS
from kuntur._sweep.outcomes import Outcome
from kuntur._sweep.rows import Row
from kuntur._sweep.uses import Use, peak_memory, seconds_run, uses_of
from kuntur._text import counted, printable

ATTRIBUTES = (SPOOLED, FETCHED, dags.NODE, dags.FILE, *LADDER_KEYS.values())

_WORDS = {
    Outcome.EXITED: "exited with an error",
    Outcome.KILLED: "killed by a signal",
    Outcome.OUT_OF_MEMORY: "out of memory",
    Outcome.OUT_OF_DISK: "out of disk",
    Outcome.OUT_OF_TIME: "out of time",
    Outcome.WAITING: "waiting to enter the queue again",
}

ByOutcome = dict[Outcome, list[Row]]


def summary(choice: Choice, now: float) -> Iterator[str]:
    sweep = choice.sweep
    rows: ByOutcome = defaultdict(list)
    for row in sweep.in_order():
        rows[row.outcome].append(row)
    counts = [
        f"{len(rows[each]):,} {_WORDS.get(each, each.value)}" for each in Outcome if rows[each]
    ]
    size = counted(max(sweep.size, len(sweep.rows)), "row")
    yield f"Cluster {sweep.cluster} has {size}: {', '.join(counts)}."
    yield from map(printable, gaps(choice))
    times = [seconds_run(row.job, now) or 0 for row in rows[Outcome.DONE]]
    usual = median(times) if times else None
    if times:
        memory = max(peak_memory(row.job) or 0 for row in rows[Outcome.DONE])
        yield f"Most used by a row that is done: {memory:,} MB, {_time(max(times))}."
    if choice.is_ours:
        yield from map(printable, _unfinished(choice, rows, usual, now))
        yield from map(printable, _failures(choice, rows, now))


def gaps(choice: Choice) -> Iterator[str]:
    """What the rows that are listed leave out."""
    sweep = choice.sweep
    kept = "it keeps the latest MAX_HISTORY_JOBS jobs"
    if not sweep.size:
        yield f"The history has dropped all but the rows that were rerun: {kept}."
    elif sweep.dropped:
        yield f"The history has dropped {counted(sweep.dropped, 'row')}: {kept}."
    if sweep.waiting:
        yield f"Yet to enter the queue, and so not listed: {counted(sweep.waiting, 'row')}."
    for cluster in sweep.unlisted_reruns:
        count = counted(len(sweep.unlisted[cluster]), "row")
        yield f"Yet to enter the queue, and so listed as before: {count} of rerun {cluster}."
    if not choice.is_ours:
        yield f"Only {sweep.owner} and admins can see the queue variables."


def _unfinished(choice: Choice, rows: ByOutcome, usual: float | None, now: float) -> Iterator[str]:
    if running := rows[Outcome.RUNNING]:
        job = min((row.job for row in running), key=lambda job: job.integer("JobCurrentStartDate"))
        took = _time(seconds_run(job, now) or 0)
        beside = "" if usual is None else f", where {_time(usual)} is usual"
        look = choice.command(f"tail {job_id(job)}")
        yield f"Job {job_id(job)} has run for {took}{beside}; look inside with {look}."
    elif idle := rows[Outcome.IDLE]:
        yield f"To see why rows are idle: {choice.command(f'why {job_id(idle[0].job)}')}"
    if on_hold := rows[Outcome.ON_HOLD]:
        # The whole cluster would release its failures too.
        those = f"-constraint 'ClusterId == {job_id(on_hold[0].job).cluster} && NumHolds == 0'"
        yield f"To start the rows that are on hold: {choice.command(f'release {those}')}"
    spooled = (row.job for row in rows[Outcome.DONE] if row.is_queued and row.job.boolean(SPOOLED))
    if clusters := sorted({job_id(job).cluster for job in spooled if FETCHED not in job}):
        fetch = choice.command(f"transfer_data {' '.join(map(str, clusters))}")
        yield f"To fetch the outputs: {fetch}"


def _failures(choice: Choice, rows: ByOutcome, now: float) -> Iterator[str]:
    failed = [row for outcome, some in rows.items() if outcome.is_failure for row in some]
    if not failed or dags.NODE in failed[0].job or dags.FILE in failed[0].job:
        return
    words = [f"rerun {choice.sweep.cluster} --failed", *_larger_requests(failed, now)]
    yield f"To run {counted(len(failed), 'failed row')} again: {choice.command(' '.join(words))}"


def _larger_requests(failed: Sequence[Row], now: float) -> Iterator[str]:
    """They apply to all the failed rows, so none is less than any row had."""
    outcomes = {row.outcome for row in failed}
    if Outcome.OUT_OF_MEMORY in outcomes:
        uses = [(row.outcome, uses_of(row.job, now).memory) for row in failed]
        yield f"request_memory={_enough(uses, Outcome.OUT_OF_MEMORY)}MB"
        # A ladder that ends below the request is refused.
        for key, name in LADDER_KEYS.items():
            if any(name in row.job for row in failed):
                yield f"{key}="
    if Outcome.OUT_OF_DISK in outcomes:
        uses = [(row.outcome, uses_of(row.job, now).disk) for row in failed]
        yield f"request_disk={_enough(uses, Outcome.OUT_OF_DISK)}MB"
    if Outcome.OUT_OF_TIME in outcomes:
        for kind in ("Execute", "Job"):
            if limit := max(row.job.integer(f"Allowed{kind}Duration") for row in failed):
                yield f"allowed_{kind.lower()}_duration={2 * limit}"


def _enough(uses: Sequence[tuple[Outcome, Use]], shortage: Outcome) -> int:
    peaks = ((outcome, max(use.used or 0, use.asked or 0)) for outcome, use in uses)
    return max(twice(peak) if outcome is shortage else ceil(peak) for outcome, peak in peaks)


def _time(seconds: float) -> str:
    """Ads have whole seconds."""
    return f"{seconds:.0f} s" if seconds < 60 else duration(seconds)
