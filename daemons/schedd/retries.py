"""What retried jobs show: that the very job which one machine failed does well on another."""

from dataclasses import dataclass, field

from kuntur._job.states import JobId

_MOST_CLUSTERS = 10_000
_MOST_AWAITED = 100


@dataclass(slots=True)
class _Record:
    # The machine where the cluster's jobs have failed quickly. None once there are two.
    node: str | None
    awaited: set[JobId] = field(default_factory=set)
    redeemed: int = 0


class Retries:
    def __init__(self) -> None:
        self._records: dict[int, _Record] = {}

    def redeemed(self, cluster: int, node: str) -> int:
        """How many of the jobs that the machine failed have since succeeded elsewhere.

        Jobs that fail by chance do that too, so none counts if any has failed on another machine.
        """
        record = self._records.get(cluster)
        return record.redeemed if record and record.node == node else 0

    def note_quick_failure(self, job: JobId, node: str) -> None:
        record = self._records[job.cluster] = self._records.pop(job.cluster, _Record(node))
        if record.node != node:
            record.node = None
        elif len(record.awaited) < _MOST_AWAITED:
            record.awaited.add(job)
        if len(self._records) > _MOST_CLUSTERS:
            del self._records[next(iter(self._records))]

    def note_success(self, job: JobId, node: str) -> None:
        if (record := self._records.get(job.cluster)) and job in record.awaited:
            record.awaited.remove(job)
            record.redeemed += node != record.node
