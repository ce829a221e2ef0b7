import os
from collections.abc import Iterator
from pathlib import Path

from kuntur._config.knobs import MasterSettings, ScheddSettings, StartdSettings
from kuntur._doctor.findings import Finding, advice, ok, problem
from kuntur._doctor.patient import Patient
from kuntur._machine import free_disk_kb

_LITTLE_MB = 1024
_TOO_LITTLE_MB = 50


def folders(patient: Patient) -> Iterator[Finding]:
    if patient.other_owner is not None:
        return
    daemons = patient.configured(MasterSettings)[0].daemon_list
    if "SCHEDD" in daemons:
        yield _folder("SPOOL", patient.configured(ScheddSettings)[0].spool, 0)
    if "STARTD" in daemons:
        startd = patient.configured(StartdSettings)[0]
        yield _folder("EXECUTE", startd.execute, startd.reserved_disk)


def _folder(knob: str, path: Path, reserved_mb: int) -> Finding:
    existing = next(each for each in (path, *path.parents) if os.path.exists(each))
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        return problem(
            f"{knob} is {path}, but {existing} is not a folder that this user can write in",
            f"make it one, or set {knob} to another",
        )
    free = max(0, (free_disk_kb(path) >> 10) - reserved_mb)
    text = f"{knob}, {path}, has {free:,} MB free{' beyond RESERVED_DISK' if reserved_mb else ''}"
    if free >= _LITTLE_MB:
        return ok(text)
    fix = f"free some space, or set {knob} to a folder on a larger disk"
    return (advice if free >= _TOO_LITTLE_MB else problem)(text, fix)
