"""The job queue."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, TypeVar, overload

from kuntur._api.arguments import (
    Constraint,
    JobSpec,
    attribute_names,
    check_is_local,
    constraint_text,
    row_limit,
    selection,
)
from kuntur._api.config import current_pool, submit_config
from kuntur._api.enums import JobAction, QueryOpt
from kuntur._api.macros import ItemData
from kuntur._api.problems import unsupported, warn, wrong_type
from kuntur._api.result import DEFAULT_REASON, SubmitResult
from kuntur._api.submit import Submit
from kuntur._client.retrieval import retrieve
from kuntur._client.schedd import ScheddClient
from kuntur._client.ways import listed_schedds
from kuntur._errors import KunturError
from kuntur._submit.edits import Edits
from kuntur._submit.jobs import build
from kuntur._text import printable
from kuntur.classad._expr import expression
from kuntur.classad._public import ClassAd, ExprTree, text_of, wrap
from kuntur.v1.schedd_pb2 import ActRequest, ActResult, Selection

T = TypeVar("T")

_ACTIONS = {
    JobAction.Hold: ActRequest.HOLD,
    JobAction.Release: ActRequest.RELEASE,
    JobAction.Remove: ActRequest.REMOVE,
    JobAction.RemoveX: ActRequest.FORCE_REMOVE,
    JobAction.Vacate: ActRequest.VACATE,
    JobAction.VacateFast: ActRequest.VACATE_FAST,
}


class Schedd:
    """A schedd of the pool that the environment selects. Threads may share one.

    `location` is its ad, as from `Collector.locate`. The default is this host's schedd, or else
    the pool's only one.
    """

    def __init__(self, location: ClassAd | None = None) -> None:
        if location is not None and not isinstance(location, ClassAd):
            raise wrong_type("location", "a ClassAd", location)
        self._pool = current_pool()
        self._client = ScheddClient(self._pool, "" if location is None else self._name(location))
        self._user = self._client.connection.about("user")

    def _name(self, location: ClassAd) -> str:
        if self._pool.membership() is None:
            own = ScheddClient(self._pool).connection.about("address")
            check_is_local("the schedd at", location.get("MyAddress"), [own])
            return ""
        if name := location.get("Name"):
            return str(name)
        names = {address: name for name, address in listed_schedds(self._pool).items()}
        check_is_local("the schedd at", location.get("MyAddress"), names)
        return names[str(location["MyAddress"]).strip("<>")]

    def __repr__(self) -> str:
        name = f" {self._client.name}".rstrip()
        return f"<Schedd{name} of the pool in {self._pool.path}>"

    def submit(
        self,
        description: Submit,
        count: int = 0,
        spool: bool = False,
        itemdata: ItemData | None = None,
        queue: str | None = None,
    ) -> SubmitResult:
        """Queue one cluster: all of its jobs, or none if anything is wrong.

        `itemdata` or `queue` replaces the description's queue statement. A `count` other than 0
        is the number of jobs for each item. An item is a dict of variables, or a str for `$(Item)`.
        With `spool`, and always at another host's schedd, the inputs are sent now, and the outputs
        wait for `retrieve`.
        """
        if not isinstance(description, Submit):
            raise wrong_type("description", "a Submit", description)
        if not isinstance(count, int):
            raise wrong_type("count", "an int", count)
        if count < 0:
            raise ValueError("count cannot be negative")
        if queue is not None and (count or itemdata is not None):
            raise ValueError("queue cannot be combined with count or itemdata")
        config = submit_config(self._pool)
        jobs = description._describe(config, count, itemdata, queue)
        if not jobs.jobs:
            warn(jobs.warnings[:-1])
            raise KunturError("this makes no jobs", remedy="check the count and the items")
        transaction = self._client.begin_submit(spool=bool(spool))
        submission = build(replace(jobs, keeps_rows=True), transaction.new_cluster)
        # Before the commit: a warning that is raised must not leave jobs that nobody knows of.
        warn(submission.warnings)
        transaction.send_files(submission.clusters)
        site_warnings = transaction.commit(submission.clusters)
        cluster = submission.clusters[0]
        warn(KunturError(f"cluster {cluster.id} is queued, but: {each}") for each in site_warnings)
        return SubmitResult(self._pool, cluster, self._user, self._client.name, transaction.spools)

    def spool(self, result: SubmitResult) -> None:
        """Check that the jobs' inputs are spooled. Unlike HTCondor's, `submit` has sent them."""
        if not isinstance(result, SubmitResult):
            raise wrong_type("result", "a SubmitResult", result)
        if not result._spooled:
            cause = f"cluster {result.cluster()} was not submitted for spooling"
            raise KunturError(cause, remedy="give submit spool=True")

    def retrieve(self, job_spec: JobSpec) -> None:
        """Fetch spooled jobs' outputs and event logs. Those that have completed leave the queue."""
        retrieved = retrieve(self._client, selection(job_spec))
        for job, error in retrieved.failed.items():
            cause = f"job {job} stays in the queue with its files: {error.cause}"
            raise KunturError(cause, remedy=error.remedy)
        if retrieved.unfinished:
            cause = f"{len(retrieved.unfinished):,} of the jobs have not completed"
            warn([KunturError(cause, remedy="retrieve them again later")])
        elif not retrieved.completed:
            warn([KunturError("no spooled job of yours in the queue matches")])

    @overload
    def query(
        self,
        constraint: Constraint = ...,
        projection: Iterable[str] | None = ...,
        callback: None = ...,
        limit: int = ...,
        opts: QueryOpt = ...,
    ) -> list[ClassAd]: ...

    @overload
    def query(
        self,
        constraint: Constraint = ...,
        projection: Iterable[str] | None = ...,
        callback: Callable[[ClassAd], T | None] = ...,
        limit: int = ...,
        opts: QueryOpt = ...,
    ) -> list[T]: ...

    def query(
        self,
        constraint: Constraint = None,
        projection: Iterable[str] | None = None,
        callback: Callable[[ClassAd], Any] | None = None,
        limit: int = -1,
        opts: QueryOpt = QueryOpt.Default,
    ) -> list[Any]:
        """The queued jobs, in order of id. A negative `limit` means all of them.

        With a `callback`, what it returns for each job takes the job's place, unless that is None.
        """
        for option in QueryOpt(opts):
            if option is not QueryOpt.DefaultMyJobsOnly:
                raise unsupported(f"QueryOpt.{option.name}")
        owners = [self._user] if opts & QueryOpt.DefaultMyJobsOnly else []
        chosen = Selection(owners=owners, constraint=constraint_text(constraint))
        names = attribute_names(projection)
        found = self._client.query(chosen, names, row_limit(limit)) if limit else ()
        ads = [wrap(ad) for ad in found]
        return (
            ads if callback is None else [each for each in map(callback, ads) if each is not None]
        )

    def history(
        self,
        constraint: Constraint = None,
        projection: Iterable[str] | None = None,
        match: int = -1,
        since: int | str | ExprTree | None = None,
    ) -> list[ClassAd]:
        """The jobs that have left the queue, latest first: at most `match`, if that is positive.

        The list stops short of the latest job that `since` names: a cluster, a job or a constraint.
        """
        chosen = Selection(constraint=constraint_text(constraint))
        query = chosen, attribute_names(projection), row_limit(match)
        if since is None:
            return [wrap(ad) for ad in self._client.history(*query)]
        return [wrap(ad) for ad in self._client.history_since(selection(since), *query)]

    def act(
        self, action: JobAction, job_spec: JobSpec, reason: str | tuple[str, int] | None = None
    ) -> ClassAd:
        """Act on a cluster, a job such as "12.3", a list of those, or all that pass a constraint.

        The reason for a hold may come with a subcode. The ad that is returned counts the outcomes.
        """
        if not isinstance(action, JobAction):
            raise wrong_type("action", "a JobAction", action)
        if action not in _ACTIONS:
            raise unsupported(f"JobAction.{action.name}", "use Hold and Release")
        text, subcode = reason if isinstance(reason, tuple) else (reason, 0)
        if subcode and action is not JobAction.Hold:
            raise unsupported(f"a subcode for JobAction.{action.name}")
        chosen = selection(job_spec)
        results = self._client.act(
            ActRequest(
                action=_ACTIONS[action],
                selection=chosen,
                reason=printable(text or DEFAULT_REASON),
                hold_subcode=int(subcode),
            )
        )
        outcomes = Counter(result.outcome for result in results)
        named = {(ref.cluster, ref.proc) for ref in chosen.ids if ref.HasField("proc")}
        return ClassAd(
            {
                "TotalSuccess": outcomes[ActResult.DONE],
                "TotalAlreadyDone": outcomes[ActResult.ALREADY_DONE],
                "TotalBadStatus": outcomes[ActResult.WRONG_STATUS],
                "TotalPermissionDenied": outcomes[ActResult.NOT_YOURS],
                "TotalNotFound": len(named - {(each.cluster, each.proc) for each in results}),
                "TotalError": outcomes[ActResult.OUTCOME_UNSPECIFIED],
                "TotalJobAds": len(results),
                "TotalChangedAds": outcomes[ActResult.DONE],
            }
        )

    def edit(
        self, job_spec: JobSpec, attr: str, value: str | float | ExprTree, flags: int = 0
    ) -> int:
        """Set an attribute of the jobs, and say how many were changed. A str is an expression.

        `attr` may also be a submit key that `kuntur qedit` takes, such as request_memory.
        """
        if flags:
            raise unsupported("flags", "leave it out: every edit is on disk before it is answered")
        edits = Edits(lambda: submit_config(self._pool), "edit", expression)
        name, text = edits.attribute(attr, value if isinstance(value, str) else text_of(value))
        warn(edits.warnings)
        results = self._client.edit(selection(job_spec), {name: text})
        outcomes = Counter(result.outcome for result in results)
        reasons = {
            ActResult.WRONG_STATUS: "are running; hold them, edit them, and release them",
            ActResult.NOT_YOURS: "belong to someone else",
        }
        warn(
            KunturError(f"{name} was not set for {outcomes[outcome]:,} of the jobs, as they {why}")
            for outcome, why in reasons.items()
            if outcomes[outcome]
        )
        return outcomes[ActResult.DONE]

    def reschedule(self) -> None:
        """Check that the schedd answers. Every change already starts matching at once."""
        self.query(projection=["ClusterId"], limit=1)
