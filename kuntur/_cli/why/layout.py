"""An answer, as people read it. Its first line is the cause."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kuntur._analysis.analysis import Analysis, refusal_text
from kuntur._analysis.machines import Clause
from kuntur._analysis.words import id_ranges, short
from kuntur._cli.listing.table import Column, date, table
from kuntur._cli.why.answers import Answer
from kuntur._cli.why.standing import standing
from kuntur._client.ids import job_id
from kuntur._job.ending import ending_of
from kuntur._job.resources import STANDARD
from kuntur._job.slot_states import FREE_STATES
from kuntur._job.states import JobStatus
from kuntur._job.waiting import NEVER_FITS, Cause
from kuntur._text import counted
from kuntur.classad._ad import Ad

_MOST_CLAUSES = 30
_MOST_MISSES = 5

_REMEDIES = {
    Cause.NO_MACHINES: "start a startd, and see `kuntur health` and `kuntur status --lost`",
    Cause.UNAVAILABLE: "wait, or see `kuntur status -af Name State DrainReason RestReason`",
    Cause.BUSY: "wait: it starts when a slot that suits it comes free",
    Cause.FAIR_SHARE: "wait: slots change hands as jobs end; `kuntur userprio` shows the order",
    Cause.JOB_PRIORITY: "wait, or put it first with `kuntur prio`",
    Cause.MAKING_ROOM: "wait for the jobs on that machine to end",
    Cause.REFUSED: "it will be offered again; the machine's StartLog says more",
    Cause.QUOTA: "wait for any jobs that hold the quota to end, or ask the admin for more",
    Cause.CEILING: "wait for any running jobs of yours to end, or ask the admin to raise it",
    Cause.LIMIT: "wait for any jobs that hold the limit to end, or ask the admin to raise it",
    Cause.TOO_COSTLY: "simplify its requirements and its rank",
    Cause.SCHEDD_CAP: "wait for running jobs to end, or ask the admin to raise the cap",
    Cause.NO_NEGOTIATOR: "see `kuntur health`",
}
# What a machine is to a job. Each counts under the first that is true of it.
FATES = {
    "UNSUITED": "ruled out by the job's Requirements",
    "REFUSING": "refusing the job",
    "AWAY": "with an owner, drained or rested",
    "IN_USE": "too full for it at present",
    "FREE": "with room for it now",
}


def answer_lines(answer: Answer, accounts: Sequence[Ad], *, clauses: bool) -> Iterator[str]:
    job, *others = answer.group.jobs
    status = job.integer("JobStatus")
    yield f"{job_id(job)} {state(answer)}"
    if others:
        ids = id_ranges(sorted(map(job_id, others)))
        same = "It is running beside" if status == JobStatus.RUNNING else "The same goes for"
        yield f"{same} {counted(len(others), 'more job')}: {ids}."
    if status == JobStatus.HELD:
        release = f"`kuntur release {job_id(job)}`"
        if others:
            release += f", or `kuntur release {job_id(job).cluster}` for its whole cluster"
        yield f"Remedy: mend the cause, and then {release}"
    if status != JobStatus.IDLE:
        return
    yield from _advice(answer)
    if answer.trouble:
        yield f"It was not compared with the machines: {answer.trouble}."
    if (analysis := answer.analysis) and analysis.machines.all:
        if clauses:
            yield from _paragraph(_clause_table(analysis))
            yield from _paragraph(_misses(analysis))
        yield from _paragraph(_refusals(analysis))
        yield from _paragraph(_census(analysis))
    if answer.group.cause and depends_on_shares(answer.group.cause):
        yield from _paragraph(standing(job, accounts))


def depends_on_shares(cause: Cause) -> bool:
    return cause.awaits_a_slot or cause in (Cause.QUOTA, Cause.CEILING)


def state(answer: Answer) -> str:
    job = answer.group.jobs[0]
    match job.integer("JobStatus"):
        case JobStatus.IDLE:
            return f"is idle: {answer.reason}"
        case JobStatus.RUNNING:
            return f"is running on {job.string('RemoteHost') or 'the submit machine'}"
        case JobStatus.HELD:
            return f"is held: {job.string('HoldReason') or 'no reason was given'}"
        case JobStatus.REMOVED:
            return f"was removed: {job.string('RemoveReason') or 'no reason was given'}"
    return f"has completed: it {ending_of(job)}"


def fates(analysis: Analysis) -> dict[str, int]:
    machines, job = analysis.machines, analysis.job
    counts = Counter(
        UNSUITED=len(machines.all - analysis.suited),
        REFUSING=len(analysis.suited - analysis.willing),
    )
    asked: dict[str, float] = {}
    for slot in (machines.listed[place] for place in analysis.willing):
        for name in {*STANDARD, *slot.string("MachineResources").split()} - asked.keys():
            asked[name] = job.real(f"Request{name}", target=slot)
        if slot.string("State") == "Owner" or slot.boolean("Draining") or slot.boolean("Resting"):
            counts["AWAY"] += 1
        else:
            fits = all(slot.real(name, amount) >= amount for name, amount in asked.items())
            # Its policy may be guarding the backfill that is there just now.
            state = slot.string("State")
            is_free = state in FREE_STATES and (state != "Backfill" or slot.is_true("Start", job))
            counts["FREE" if fits and is_free else "IN_USE"] += 1
    return {fate: counts[fate] for fate in FATES}


def _advice(answer: Answer) -> Iterator[str]:
    obstacle, wait = answer.obstacle, answer.group.wait
    remedy = _REMEDIES.get(wait.cause, "") if wait else ""
    if wait and NEVER_FITS in wait.reason:
        remedy = f"ask for less, or ask the admin to raise the {wait.cause}; waiting will not help"
    if obstacle and answer.is_partial:
        why = obstacle.why if answer.analysis and answer.analysis.machines.all else "there are none"
        yield f"As for the machines that you chose: {why}"
    elif obstacle and not answer.leading_obstacle and answer.group.cause is not Cause.NO_MACHINES:
        yield f"Besides, {obstacle.why}"
    elif answer.analysis and not obstacle and answer.group.cause is Cause.UNMATCHABLE:
        remedy = "ask again, as a machine seems to suit it now"
    if obstacle and answer.leading_obstacle:
        if obstacle.source:
            yield f"From: {obstacle.source}"
        remedy = f"wait, as that can change, or {obstacle.remedy}"
        remedy = remedy if obstacle.may_pass and obstacle.topic else obstacle.remedy
    if remedy:
        yield f"Remedy: {remedy}"
    if wait:
        since = f", since {date(wait.since).strip()}" if wait.since else ""
        said = f": {wait.reason}" if answer.leading_obstacle else ""
        yield f"Scheduler's verdict: {wait.cause}{since}{said}"


class _Row(NamedTuple):
    step: int
    clause: Clause
    together: int


def _clause_table(analysis: Analysis) -> Iterator[str]:
    everyone = passing = analysis.machines.all
    rows = []
    for step, clause in enumerate(analysis.requirements):
        passing -= clause.failed
        rows.append(_Row(step, clause, len(passing)))
    shown = sorted(rows, key=lambda row: -len(row.clause.failed))[:_MOST_CLAUSES]
    columns: list[Column[_Row]] = [
        Column("Step", lambda row: f"[{row.step}]"),
        Column("Alone", lambda row: str(len(everyone - row.clause.failed)), right=True),
        Column("Together", lambda row: str(row.together), right=True),
        Column("From", lambda row: str(analysis.sources.of_clause(row.clause.expr) or "-")),
        Column("Condition", lambda row: short(row.clause.expr.old_text)),
    ]
    yield "Machines that pass each clause of its Requirements, alone and with those above:"
    in_order = sorted(shown, key=lambda row: row.step)
    yield from (f"  {line.rstrip()}" for line in table(columns, in_order, gap="  "))
    if hidden := len(rows) - len(shown):
        yield f"  and {counted(hidden, 'more clause')}, which no fewer machines pass"


def _misses(analysis: Analysis) -> Iterator[str]:
    """For each clause that no machine passes, and the one at which the last drops out."""
    everyone = passing = analysis.machines.all
    lines: list[str] = []
    for step, clause in enumerate(analysis.requirements):
        tried = everyone if clause.failed == everyone else passing
        if tried and tried <= clause.failed and len(lines) < _MOST_MISSES:
            miss = analysis.miss(clause, tried)
            among = "" if tried == everyone else f"of the {len(tried):,} left by then, "
            nearest = f" ({miss.nearest})" if miss.nearest else ""
            lines.append(f"  [{step}] {miss.need}; {among}{miss.found}{nearest}")
        passing -= clause.failed
    if lines:
        yield from ("Nearest misses:", *lines)


def _refusals(analysis: Analysis) -> Iterator[str]:
    refusals = [(clause.failed & analysis.suited, clause) for clause in analysis.refusals]
    refusals = sorted((pair for pair in refusals if pair[0]), key=lambda pair: -len(pair[0]))
    if refusals:
        yield "Machines that suit it, but refuse it:"
    for some, clause in refusals[:_MOST_MISSES]:
        yield f"  {len(some):5}  {refusal_text(clause, analysis.miss(clause, some))}"


def _census(analysis: Analysis) -> Iterator[str]:
    yield f"Of {counted(len(analysis.machines.all), 'machine')}:"
    yield from (f"  {count:5}  {FATES[fate]}" for fate, count in fates(analysis).items() if count)


def _paragraph(lines: Iterator[str]) -> Iterator[str]:
    if (first := next(lines, None)) is not None:
        yield from ("", first, *lines)
