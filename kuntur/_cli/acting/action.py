"""What rm, hold, release and vacate_job share. Their messages are HTCondor's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kuntur._cli.messages import complain
from kuntur._cli.options import (
    BY_NAME,
    DIR,
    NO_DEBUG,
    SCHEDD,
    Arguments,
    Option,
    Syntax,
    usage_error,
)
from kuntur._cli.schedds import chosen_schedd
from kuntur._cli.selection import CONSTRAINT, select_jobs
from kuntur._text import printable
from kuntur.v1.schedd_pb2 import ActRequest, ActResult, JobRef, Selection

ALL = Option("a|ll", "every job")
REASON = Option("rea|son", "the reason to record in the job's ad and log", "TEXT")


class Action(NamedTuple):
    code: ActRequest.Action.ValueType
    verb: str
    done: str
    # What is said of a job that is in the wrong state, and of one that needs nothing more.
    wrong_status: str
    already: str


def acting_syntax(description: str, options: Sequence[Option], examples: Sequence[str]) -> Syntax:
    return Syntax(
        "[CLUSTER | CLUSTER.PROC | USER ...]",
        f"{description} With -constraint, only the named jobs that also pass it are affected. "
        "The exit status is 1 if anything named had no job to act on.",
        [ALL, CONSTRAINT, *options, SCHEDD, DIR],
        examples,
        {**NO_DEBUG, **BY_NAME, "l|ong": "", "t|otals": ""},
    )


def named_jobs(arguments: Arguments, words: Sequence[str], prog: str) -> Selection:
    """Nothing that changes jobs takes silence to mean all of them."""
    constraints = arguments.values("constraint")
    if not arguments.has("all"):
        if not words and not constraints:
            raise usage_error("no jobs are named", prog)
        return select_jobs(words, constraints)
    if words or constraints:
        raise usage_error("-all cannot be combined with other ways to name jobs", prog)
    return Selection(constraint="true")


def act(action: Action, arguments: Arguments, prog: str, hold_subcode: int = 0) -> int:
    named = named_jobs(arguments, arguments.words, prog)
    schedd = chosen_schedd(arguments)

    def send(*, ids: Sequence[JobRef] = (), owners: Sequence[str] = ()) -> list[ActResult]:
        return schedd.act(
            ActRequest(
                action=action.code,
                selection=Selection(ids=ids, owners=owners, constraint=named.constraint),
                reason=printable(arguments.value("reason") or ""),
                hold_subcode=hold_subcode,
            )
        )

    written = " && ".join(arguments.values("constraint"))
    matching = f" matching constraint ({written})" if written else ""
    reports: list[tuple[bool, str]] = []
    if named.ids:
        reports += _about_ids(action, named.ids, send(ids=named.ids), matching)
    for owner in named.owners:
        reports.append(_about_group(action, f' of user "{owner}"{matching}', send(owners=[owner])))
    if not reports:
        reports.append(_about_group(action, matching, send()))
    for succeeded, text in reports:
        if succeeded:
            print(printable(text))
        else:
            complain(text)
    return 0 if all(succeeded for succeeded, _ in reports) else 1


def _about_ids(
    action: Action, ids: Sequence[JobRef], results: list[ActResult], matching: str
) -> Iterator[tuple[bool, str]]:
    clusters: dict[int, dict[int, ActResult]] = defaultdict(dict)
    for result in results:
        clusters[result.cluster][result.proc] = result
    for ref in ids:
        procs = clusters[ref.cluster]
        if ref.HasField("proc"):
            yield _about_job(action, f"{ref.cluster}.{ref.proc}", procs.get(ref.proc), matching)
        else:
            yield _about_group(action, f" in cluster {ref.cluster}{matching}", list(procs.values()))


def _about_job(
    action: Action, job: str, result: ActResult | None, matching: str
) -> tuple[bool, str]:
    if result is None:
        return False, f"Job {job} not found{matching}"
    return result.outcome == ActResult.DONE, {
        ActResult.DONE: f"Job {job} {action.done}",
        ActResult.ALREADY_DONE: f"Job {job} {action.already}",
        ActResult.WRONG_STATUS: f"Job {job} {action.wrong_status}",
    }.get(result.outcome, f"Permission denied to {action.verb} job {job}")


def _about_group(action: Action, which: str, results: list[ActResult]) -> tuple[bool, str]:
    if any(result.outcome == ActResult.DONE for result in results):
        return True, f"All jobs{which} have been {action.done}"
    return False, f"Couldn't find/{action.verb} all jobs{which}"
