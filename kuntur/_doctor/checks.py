"""Every check, under its topic, in the order in which they are shown."""

from collections.abc import Callable, Iterator

from kuntur._doctor import backfill, cgroups, clocks, config, daemons, disk, keys, memory
from kuntur._doctor.findings import Finding, described, problem
from kuntur._doctor.patient import Patient
from kuntur._errors import KunturError

Check = Callable[[Patient], Iterator[Finding]]

CHECKS: dict[str, list[Check]] = {
    "config": [config.settings],
    "cgroups": [cgroups.controllers],
    "memory": [memory.sizes, memory.swap],
    "keys": [keys.files],
    "clocks": [clocks.synchronised, clocks.set_back, clocks.skew],
    "daemons": [daemons.doors, daemons.calls, daemons.logout],
    "disk": [disk.folders],
    "backfill": [backfill.client],
}


def examine(patient: Patient) -> Iterator[tuple[str, Finding]]:
    """An error that a check meets is a finding too, and the other checks still run."""
    for topic, checks in CHECKS.items():
        for check in checks:
            try:
                for finding in check(patient):
                    yield topic, finding
            except KunturError as error:
                yield topic, problem(*described(error, "mend that, and check again"))
            except OSError as error:
                about = f"{error.filename}: " if error.filename else ""
                yield topic, problem(f"{about}{error.strerror}", "check its path and permissions")
