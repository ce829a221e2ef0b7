"""Making jobs of what a submit sends, and adding what only the schedd may say."""

from collections.abc import Iterator
from typing import NamedTuple

from kuntur._config.knobs import ScheddSettings
from kuntur._errors import KunturError
from kuntur._job.spooling import DAYS_KEPT, FETCHED, SPOOLED, check_spoolable
from kuntur._job.states import JobId, JobStatus, Universe
from kuntur._rpc.admission import checked_texts
from kuntur._rpc.ads import MAX_AD_BYTES, to_wire
from kuntur._rpc.problems import Denied
from kuntur._rpc.tables import row_from_wire, rows_in
from kuntur._version import CONDOR_VERSION
from kuntur.classad._ad import Ad
from kuntur.classad._plain import is_plain
from kuntur.classad._rows import Header, Row
from kuntur.classad._values import literal, plain_value
from kuntur.daemons.schedd.checks import ESSENTIAL, OURS, check_values, first_status
from kuntur.daemons.schedd.queue import Cluster, Job
from kuntur.v1 import common_pb2
from kuntur.v1.schedd_pb2 import SubmitPage

_ZEROED = {
    "CompletionDate": 0,
    "NumJobStarts": 0,
    "NumJobCompletions": 0,
    "NumShadowStarts": 0,
    "NumRestarts": 0,
    "NumHolds": 0,
    "CommittedTime": 0,
    "CumulativeSuspensionTime": 0,
    "TotalSuspensions": 0,
    "RemoteWallClockTime": 0.0,
    "CumulativeSlotTime": 0.0,
    "RemoteUserCpu": 0.0,
    "RemoteSysCpu": 0.0,
    "CumulativeRemoteUserCpu": 0.0,
    "CumulativeRemoteSysCpu": 0.0,
    "BytesSent": 0.0,
    "BytesRecvd": 0.0,
    "ExitBySignal": False,
}
# These are deleted as the job's state changes, so no job may inherit them from its cluster.
_PER_JOB = ("HoldReason", "HoldReasonCode", "HoldReasonSubCode", "ExitCode", "ExitSignal")
_UNTIL_FETCHED = (
    f"JobStatus == {JobStatus.COMPLETED} && {FETCHED} is undefined"
    f" && time() - CompletionDate < {DAYS_KEPT * 86400}"
)


class _Draft(NamedTuple):
    cluster: Cluster
    jobs: list[Job]
    per_job: dict[str, str]
    # The cluster's attributes that every job so far has replaced with its own.
    unchecked: dict[str, str]


class _Model(NamedTuple):
    """A job that has passed every check. Most of the others differ from it only in plain values."""

    header: Header
    ad: Ad
    # What comes before the job's own texts in its ad.
    leading: tuple[str, ...]
    # None if another job's values could change that, or anything else that is essential.
    status: JobStatus | None

    def suits(self, row: Row) -> bool:
        is_alike = row.header is self.header and all(map(is_plain, row.cells))
        return is_alike and row.characters <= MAX_AD_BYTES


class Intake:
    """One submit, as its pages arrive. The queue knows nothing of it yet."""

    def __init__(
        self,
        owner: str,
        submit_key: str,
        settings: ScheddSettings,
        now: float,
        *,
        spooled: bool = False,
    ) -> None:
        self.spooled = spooled
        self.owner = owner
        self.submit_key = submit_key
        self._settings = settings
        self._now = int(now)
        self._drafts: dict[int, _Draft] = {}
        self._total = 0

    def add(self, page: SubmitPage) -> Iterator[Job]:
        """Each job is checked and taken in as the caller asks for it."""
        rows = [*map(row_from_wire, page.procs), *rows_in(page.jobs)]
        self._total += len(rows)
        if self._total > self._settings.max_jobs_per_submission:
            raise KunturError(
                f"one submit may queue {self._settings.max_jobs_per_submission} jobs at most",
                remedy="submit them in parts, or raise MAX_JOBS_PER_SUBMISSION",
            )
        if page.cluster not in self._drafts:
            self._drafts[page.cluster] = self._begin(page)
        cluster, jobs, *_ = draft = self._drafts[page.cluster]
        opening = f"{literal(self._settings.schedd_name)[:-1]}#{cluster.id}"
        model = None
        for row in rows:
            job_id = JobId(cluster.id, proc := len(jobs))
            ids = str(proc), f'{opening}.{proc}#{self._now}"'
            if model and model.suits(row):
                ad = model.ad.with_texts(model.leading + row.cells + ids)
            else:
                ad, model = self._examine(row, ids, job_id, draft)
            status = (model and model.status) or first_status(ad, job_id)
            if self.spooled:
                _spool(ad, job_id)
            jobs.append(job := Job(job_id, cluster, ad, status, dormant=True))
            yield job

    def _examine(
        self, row: Row, ids: tuple[str, str], job_id: JobId, draft: _Draft
    ) -> tuple[Ad, _Model | None]:
        cluster, _, per_job, unchecked = draft
        texts = self._texts(to_wire(row.texts()), f"job {job_id}")
        leading = {name: text for name, text in per_job.items() if name not in row}
        ad = Ad(leading | texts | {"ProcId": ids[0], "GlobalJobId": ids[1]}, cluster.ad)
        shown = [name for name, text in unchecked.items() if ad.text(name) == text]
        check_values(ad, job_id, texts | {name: unchecked.pop(name) for name in shown})
        if len(texts) < len(row.cells):
            return ad, None
        may_differ = any(
            key in row or plain_value(ad.find(key) or "0") is None for key in ESSENTIAL
        )
        status = None if may_differ else first_status(ad, job_id)
        return ad, _Model(row.header, ad.copy(), tuple(leading.values()), status)

    def finish(self) -> list[tuple[Cluster, list[Job]]]:
        for cluster, jobs, *_ in self._drafts.values():
            cluster.size = len(jobs)
            cluster.ad.set("TotalSubmitProcs", len(jobs))
        return [(cluster, jobs) for cluster, jobs, *_ in self._drafts.values() if jobs]

    def _begin(self, page: SubmitPage) -> _Draft:
        ad = Ad.of(
            JobUniverse=Universe.VANILLA.value,
            JobStatus=JobStatus.IDLE.value,
            JobPrio=0,
            JobLeaseDuration=self._settings.job_default_lease_duration,
            **_ZEROED,
        )
        ad.update_texts(self._texts(page.common, f"cluster {page.cluster}"))
        ad.update(
            MyType="Job",
            TargetType="Machine",
            ClusterId=page.cluster,
            Owner=self.owner,
            User=self._user,
            QDate=self._now,
            EnteredCurrentStatus=self._now,
            CondorVersion=CONDOR_VERSION,
        )
        if self.spooled:
            ad.set(SPOOLED, True)
        unchecked = ad.texts()
        per_job = {name: text for name in _PER_JOB if (text := ad.text(name))}
        for name in per_job:
            ad.delete(name)
        cluster = Cluster(page.cluster, self.owner, ad, self.submit_key, 0)
        return _Draft(cluster, [], per_job, unchecked)

    @property
    def _user(self) -> str:
        return f"{self.owner}@{self._settings.uid_domain}"

    def _texts(self, wire: common_pb2.Ad, what: str) -> dict[str, str]:
        texts = checked_texts(wire, what)
        for name in [name for name in texts if name.lower() in OURS]:
            truth = {"owner": self.owner, "user": self._user}.get(name.lower())
            if truth and Ad(texts).string(name, truth) != truth:
                raise Denied(
                    f"{what} gives {name} as {texts[name]}, but you are {truth}",
                    remedy=f"leave {name} out",
                )
            del texts[name]
        return texts


def _spool(ad: Ad, job_id: JobId) -> None:
    check_spoolable(ad, job_id)
    # Its paths are another host's, so it must never run in place.
    ad.set("ShouldTransferFiles", "YES")
    own = ad.text("LeaveJobInQueue") or "false"
    stays = _UNTIL_FETCHED if own == "false" else f"{_UNTIL_FETCHED} || ({own})"
    ad.update_texts(checked_texts(to_wire({"LeaveJobInQueue": stays}), f"job {job_id}"))
