"""Every check, under its topic, in the order in which they are shown."""

from collections.abc import Callable, Iterator

from kuntur._doctor import (
    backfill,
    cgroups,
    clocks,
    config,
    containers,
    daemons,
    disk,
    keys,
    memory,
)
from kuntur._doctor.findings import Finding, described, problem
from kuntur._doctor.patient import Patient
from kuntur._errors import KunturError

Check = Callable[[Patient], Iterator[Finding]]

CHECKS: dict[str, list[Check]] = {
    "config": [config.settings],
    "cgroups": [cgroups.controllers],
    "memory": [memory.sizes, memory.swap],
    "keys": [keys.files, keys.local_key],
    "clocks": [clocks.synchronised, clocks.set_back, clocks.skew, clocks.against_manager],
    "daemons": [daemons.doors, daemons.calls, daemons.standing, daemons.logout],
    "disk": [disk.folders],
    "runtimes": [containers.runtimes],
    "backfill": [backfill.client],
}
# Nothing to someone who only uses a pool.
_OF_HOSTS = ("cgroups", "memory", "disk", "runtimes", "backfill")


def examine(patient: Patient) -> Iterator[tuple[str, Finding]]:
    """An error that a check meets is a finding too, and the other checks still run."""
    for topic, checks in CHECKS.items():
        if topic in _OF_HOSTS and (patient.is_guest or patient.is_persons):
            continue
        for check in checks:
            try:
                for finding in check(patient):
                    if finding.fix and patient.is_guest:
                        finding = finding._replace(fix=f"this is for root: {finding.fix}")
                    yield topic, finding
            except KunturError as error:
                yield topic, problem(*described(error, "mend that, and check again"))
            except OSError as error:
                about = f"{error.filename}: " if error.filename else ""
                yield topic, problem(f"{about}{error.strerror}", "check its path and permissions")
