"""Jobs as a listing gives them: only the attributes that were asked for, and that may be seen."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import filterfalse, groupby
from typing import Any

from kuntur._job.states import JOB_COUNT, JobStatus
from kuntur._rpc.ads import project
from kuntur._rpc.tables import has_references
from kuntur.classad._ad import Ad
from kuntur.classad._expr import stored_expression
from kuntur.classad._plain import is_plain
from kuntur.classad._rows import Header, Row, as_row, header_of
from kuntur.daemons.schedd.privacy import PRIVATE, View
from kuntur.daemons.schedd.queue import Cluster, Job
from kuntur.daemons.schedd.waits import Waits, mentions_waits


class Listing:
    def __init__(self, projection: Sequence[str], view: View) -> None:
        self._view = view
        self._wanted = {name.lower(): name for name in projection}
        self._names = list(self._wanted.values())
        self._explains = not projection or mentions_waits(*projection)
        self._is_public = bool(projection) and PRIVATE.isdisjoint(self._wanted)
        # So many make a page, which is a few milliseconds of work.
        self.page_size = max(50, 4000 // len(projection)) if projection else 50

    def rows(self, ads: Sequence[Ad]) -> list[Row]:
        """What `project` gives of the view of each ad, but worked out an attribute at a time."""
        if not self._wanted:
            return [as_row(self._view(ad)) for ad in ads]
        columns, formulas = _with_what_they_read(ads, self._wanted)
        if not PRIVATE.isdisjoint(columns):
            ads = list(map(self._view, ads))
            columns, formulas = _with_what_they_read(ads, self._wanted)
        places = {key: place for place, key in enumerate(columns)}
        kinds: dict[tuple[object, ...], tuple[Header, list[int]]] = {}
        rows = []
        for ad, *cells in zip(ads, *columns.values(), strict=True):
            # Ads that have the same formulas, and lack the same attributes, list the same names.
            kind = (*map(bool, cells), *map(formulas.get, cells if formulas else ()))
            if kind not in kinds:
                names = tuple(project(ad, self._names))
                kinds[kind] = header_of(names), [places[name.lower()] for name in names]
            header, listed = kinds[kind]
            rows.append(Row(header, tuple(map(cells.__getitem__, listed))))
        return rows

    def of_jobs(self, jobs: Iterable[Job], waits: Waits) -> list[Row]:
        ads = []
        for job in jobs:
            ad = waits.explained(job) if self._explains else job.ad
            # Listings need to know how many of the cluster are not done, but yet to enter.
            if waiting := job.cluster.dormant:
                ad = ad.copy()
                ad.set("JobMaterializeNextProcId", next(iter(waiting)).id.proc)
            ads.append(ad)
        return self.rows(ads)

    def of_runs(self, jobs: Sequence[Job], waits: Waits) -> list[Row]:
        """One row for each run of jobs whose rows would differ only in counting up their ProcId."""
        keys = [key for key in self._wanted if key != "procid"]
        if (columns := self._columns([job.ad for job in jobs], keys)) is None:
            return self.of_jobs(jobs, waits)
        places = [(job.cluster, job.id.proc - place) for place, job in enumerate(jobs)]
        reasons = [waits.of(job) for job in jobs] if self._explains else places
        firsts, counts, place = [], [], 0
        for _, run in groupby(zip(places, reasons, *columns, strict=True)):
            firsts.append(jobs[place])
            counts.append(len(list(run)))
            place += counts[-1]
        rows = self.of_jobs(firsts, waits)
        for row, count in zip(rows, counts, strict=True):
            if count > 1:
                row.set(JOB_COUNT, count)
        return rows

    def _columns(self, ads: Sequence[Ad], keys: Iterable[str]) -> list[list[str | None]] | None:
        """None unless the texts can be listed as they stand."""
        if not self._is_public:
            return None
        columns = [[ad.find(key) for ad in ads] for key in keys]
        return None if any(has_references(filter(None, each)) for each in columns) else columns


def _with_what_they_read(
    ads: Sequence[Ad], keys: Iterable[str]
) -> tuple[dict[str, list[Any]], dict[str, str]]:
    """The columns of the keys and of all that their formulas may read, and those formulas."""
    columns: dict[str, list[Any]] = {}
    formulas: dict[str, str] = {}
    pending = list(keys)
    while pending:
        if (key := pending.pop()) not in columns:
            columns[key] = [ad.find(key) for ad in ads]
            for text in filterfalse(is_plain, filter(None, set(columns[key]))):
                if has_references([text]):
                    formulas[text], reads = text, stored_expression(text).reads
                    pending += (*(name for _, name in reads.references), *reads.selected)
    return columns, formulas


def census(clusters: Iterable[Cluster]) -> Iterator[Row]:
    header = header_of(("ClusterId", "Owner", "JobStatus", JOB_COUNT))
    for cluster in clusters:
        owner = cluster.ad.text("Owner") or "undefined"
        for status in JobStatus:
            if count := cluster.statuses[status]:
                yield Row(header, (str(cluster.id), owner, str(status.value), str(count)))
