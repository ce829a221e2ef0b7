"""Keeping a rerun from writing over the results of another row."""

import os
from collections.abc import Iterator
from contextlib import suppress

from kuntur._errors import KunturError
from kuntur._job.states import JobId
from kuntur._job.sweeps import RERUN_PROC
from kuntur._job.words import file_list, remaps
from kuntur._submit.jobs import Cluster
from kuntur._sweep.rows import Sweep
from kuntur.classad._ad import Ad

ATTRIBUTES = ("Iwd", "Out", "Err", "TransferOutput", "TransferOutputRemaps", "OutputDestination")


def check_outputs(sweep: Sweep, rerun: Cluster) -> None:
    """Rows that have always shared a file may go on doing so."""
    writers: dict[str, JobId] = {}
    common = Ad(rerun.common)
    for own in rerun.procs:
        job = Ad(own, common)
        row = sweep.rows[job.integer(RERUN_PROC)]
        for path in sorted(set(_paths(job)).difference(_paths(row.job))):
            writers = writers or {
                name: each.id for each in sweep.rows.values() for name in _paths(each.job)
            }
            if (other := writers.setdefault(path, row.id)) != row.id:
                raise _clash(row.id, other, path)


def _paths(job: Ad) -> Iterator[str]:
    """Those that the ad names. What else a program writes is beyond knowing."""
    moves: dict[str, str] = {}
    with suppress(KunturError):
        moves = remaps(job.string("TransferOutputRemaps"))
    listed = [name for name in file_list(job.string("TransferOutput")) if name not in moves]
    listed = [name for name in listed if os.path.basename(name) not in moves]
    folder = job.string("OutputDestination") or job.string("Iwd")
    for name in (job.string("Out"), job.string("Err"), *moves.values(), *listed):
        if name and name != os.devnull:
            path = name if "://" in name else os.path.join(folder, name)
            yield path if "://" in path else os.path.normpath(path)


def _clash(row: JobId, other: JobId, path: str) -> KunturError:
    name = "the same URL" if "://" in path else path  # A URL may have a secret in it.
    return KunturError(
        f"row {row} would write {name}, as row {other} does",
        remedy="give each row values of its own, or put $(Process) in the name",
    )
