"""Whether the container runtimes that the startd found have passed its trials."""

from collections.abc import Iterator

from kuntur._doctor.findings import Finding, advice, ok
from kuntur._doctor.patient import Patient
from kuntur._job.containers import RUNTIMES, UNTRIED


def runtimes(patient: Patient) -> Iterator[Finding]:
    if (slot := patient.slot) is None:
        return
    for runtime in RUNTIMES:
        fault = slot.string(runtime.fault_attribute)
        if version := slot.string(runtime.version_attribute):
            yield ok(f"a trial job ran with {version}")
        elif fault and fault != UNTRIED:
            yield advice(
                f"{runtime.name} is not offered to jobs: {fault}",
                f"mend that and run `{patient.pool.command('reconfig')}`, or leave"
                f" {runtime.prefix.upper()} empty in the config",
            )
