"""Getting from the daemons no more than an analysis reads."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kuntur._analysis.groups import WAIT_ATTRIBUTES
from kuntur._analysis.machines import Machines
from kuntur._analysis.misses import SAMPLE
from kuntur._client.collector import CollectorClient
from kuntur._client.ids import ID_ATTRIBUTES
from kuntur._client.schedd import ScheddClient
from kuntur._job import ladder, submit_lines
from kuntur._job.containers import RUNTIMES
from kuntur._job.resources import STANDARD
from kuntur.classad._ad import Ad
from kuntur.classad._matching import reach
from kuntur.v1.schedd_pb2 import Selection

_ROOT_SLOTS = "DynamicSlot =!= true"
_RESOURCES = (*STANDARD, "GPUs")
_OF_JOBS = (
    *ID_ATTRIBUTES,
    *WAIT_ATTRIBUTES,
    *(f"Request{name}" for name in _RESOURCES),
    *("JobStatus", "JobUniverse", "Owner", "User", "AccountingGroup", "Requirements"),
    submit_lines.ATTRIBUTE,
    *ladder.ATTRIBUTES,
)
_OF_SLOTS = (
    *("Name", "Requirements", "MachineResources", "CronAttributes", "State"),
    *("Draining", "Resting", "OnlyUser", *_RESOURCES),
    *(runtime.fault_attribute for runtime in RUNTIMES),
)


class Scene(NamedTuple):
    jobs: list[Ad]
    machines: Machines


def fetch_jobs(schedd: ScheddClient, selection: Selection, more: Iterable[str] = ()) -> list[Ad]:
    return list(schedd.query(selection, list(dict.fromkeys([*_OF_JOBS, *more]))))


def fetch_scene(
    schedd: ScheddClient,
    collector: CollectorClient,
    selection: Selection,
    more: Sequence[str] = (),
    *,
    jobs: list[Ad] | None = None,
    constraint: str = "",
) -> Scene:
    """What is wanted of each side depends on the other. `jobs` are from `fetch_jobs`, if any."""
    jobs = fetch_jobs(schedd, selection, more) if jobs is None else jobs
    machines = fetch_machines(collector, jobs, constraint) if jobs else Machines(())
    if set(machines.job_attributes) - {name.lower() for name in (*_OF_JOBS, *more)}:
        jobs = fetch_jobs(schedd, selection, [*more, *machines.job_attributes])
    return Scene(jobs, machines)


def shape(job: Ad, machines: Machines) -> dict[str, str | None]:
    """All that an analysis reads of the job."""
    return {name: job.find(name) for name in sorted(reach(job, machines.job_attributes)[0])}


def fetch_machines(
    collector: CollectorClient, jobs: Sequence[Ad], constraint: str = ""
) -> Machines:
    """The first few come whole, for the names that a misspelt one may have been meant for."""
    constraint = f"{_ROOT_SLOTS} && ({constraint or 'true'})"
    slots = list(collector.query("Machine", constraint, limit=SAMPLE))
    if len(slots) == SAMPLE:
        whole = {slot.string("Name"): slot for slot in slots}
        listed = collector.query("Machine", constraint, _projection(jobs, slots))
        slots = [whole.get(slot.string("Name"), slot) for slot in listed]
    return Machines(slots)


def _projection(jobs: Sequence[Ad], sample: Sequence[Ad]) -> list[str]:
    names = {name.lower() for name in _OF_SLOTS}
    for job in jobs:
        names |= reach(job, ["Requirements", *(f"Request{name}" for name in _RESOURCES)])[1]
    # Each GPU is described by an attribute whose name cannot be foreseen.
    if any(name.startswith("available") for name in names):
        return []
    resources = {
        name for slot in sample for name in slot.string("MachineResources").lower().split()
    }
    return sorted(names | {f"totalslot{name}" for name in names | resources})
