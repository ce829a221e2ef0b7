"""What callers give to say which ads they mean, in the form that the daemons take."""

from collections.abc import Container, Iterable
from typing import TypeAlias, cast

from kuntur._api.problems import ONE_POOL, unsupported, wrong_type
from kuntur._client.ids import job_ref
from kuntur._errors import KunturError
from kuntur._rpc.ads import parse_constraint
from kuntur._text import excerpt
from kuntur.classad._public import ExprTree, text_of
from kuntur.v1.schedd_pb2 import JobRef, Selection

Constraint: TypeAlias = str | ExprTree | bool | None
JobSpec: TypeAlias = int | str | ExprTree | Iterable[str | int]

_MOST_ROWS = 2**32 - 1


def constraint_text(constraint: Constraint) -> str:
    if constraint is None:
        return ""
    if isinstance(constraint, ExprTree | bool):
        return text_of(constraint)
    if not isinstance(constraint, str):
        raise wrong_type("constraint", "a str or an ExprTree", constraint)
    return parse_constraint(constraint).text if constraint.strip() else ""


def attribute_names(projection: Iterable[str] | None) -> list[str]:
    if isinstance(projection, str):
        raise wrong_type("projection", "a list of names", projection)
    return list(projection or ())


def row_limit(limit: int) -> int:
    return min(max(limit, 0), _MOST_ROWS)


def selection(jobs: JobSpec) -> Selection:
    """An empty list or string selects no job. It must never come to mean all of them."""
    if isinstance(jobs, ExprTree) or (isinstance(jobs, str) and job_ref(jobs.strip()) is None):
        return Selection(constraint=constraint_text(jobs) or "false")
    # Each of the bytes would pass for a cluster.
    is_one = isinstance(jobs, str | bytes) or not isinstance(jobs, Iterable)
    ids = [_ref(job) for job in cast(Iterable[object], [jobs] if is_one else jobs)]
    return Selection(ids=ids, constraint="" if ids else "false")


def check_is_local(what: str, address: object, ours: Container[str]) -> None:
    if str(address).strip("<>") not in ours:
        raise unsupported(f"{what} {excerpt(str(address))}, which is in another pool,", ONE_POOL)


def _ref(job: object) -> JobRef:
    if not isinstance(job, str | int) or isinstance(job, bool):
        raise wrong_type("a job or a cluster", "a str or an int", job)
    if (ref := job_ref(str(job).strip())) is None:
        raise KunturError(f"{excerpt(str(job))} is not a cluster (12) or a job (12.3)")
    return ref
