from collections import defaultdict

from kuntur._cli.acting.action import ALL, named_jobs
from kuntur._cli.options import (
    BY_NAME,
    DIR,
    NO_DEBUG,
    SCHEDD,
    Option,
    Syntax,
    usage_error,
    whole_number,
)
from kuntur._cli.schedds import addressed, chosen_schedd
from kuntur._cli.selection import CONSTRAINT
from kuntur._errors import KunturError
from kuntur.v1.schedd_pb2 import ActResult, JobRef, Selection

SYNTAX = Syntax(
    "[+N | -N] [CLUSTER | CLUSTER.PROC | USER ...]",
    "Set the priority of jobs with -p, or raise or lower it by N. Among one user's jobs, those "
    "with a higher priority start first. It is 0 unless the submit file says otherwise.",
    [Option("p", "the new priority", "N"), ALL, CONSTRAINT, SCHEDD, DIR],
    ["-p 10 12.3", "-5 12"],
    {**NO_DEBUG, **BY_NAME},
)

_LEAST, _MOST = -(2**31), 2**31 - 1


def main(argv: list[str], prog: str) -> int:
    arguments = SYNTAX.parse(argv, prog)
    steps = [word for word in arguments.words if word.startswith(("+", "-"))]
    if len(steps) + len(arguments.values("p")) != 1:
        raise usage_error("give one of -p N, +N and -N", prog)
    priority = arguments.integer("p", _LEAST, _MOST)
    step = whole_number(steps[0], "the change", _LEAST, _MOST) if steps else 0
    selection = named_jobs(arguments, [word for word in arguments.words if word not in steps], prog)

    schedd = chosen_schedd(arguments)
    changes: dict[int, list[JobRef]] = defaultdict(list)
    for job in schedd.query(selection, ["ClusterId", "ProcId", "JobPrio"]):
        new = job.integer("JobPrio") + step if priority is None else priority
        ref = JobRef(cluster=job.integer("ClusterId"), proc=job.integer("ProcId"))
        changes[min(max(new, _LEAST), _MOST)].append(ref)
    outcomes = {
        result.outcome
        for new, ids in changes.items()
        for result in schedd.edit(Selection(ids=ids), {"JobPrio": str(new)})
    }
    if ActResult.DONE not in outcomes:
        remedy = addressed("see `kuntur q`", schedd)
        raise KunturError("none of those jobs is yours and unfinished", remedy=remedy)
    return 0
