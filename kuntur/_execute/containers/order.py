"""What either runtime is asked for, and how either fails."""

import csv
import io
import re
from collections.abc import Sequence
from typing import NamedTuple

from kuntur._errors import KunturError
from kuntur._job.containers import Image
from kuntur._job.states import HoldCode
from kuntur._transfer.files import UserFiles
from kuntur.classad._ad import Ad

_MOST_COMPLAINT = 600
_COLOUR = re.compile(rb"\x1b\[[0-9;]*m")


class Mount(NamedTuple):
    """A folder that the container sees where the machine has it."""

    path: str
    is_writable: bool = False

    @property
    def option(self) -> str:
        """Both runtimes read this as a line of CSV."""
        fields = ["type=bind", f"source={self.path}", f"destination={self.path}"]
        csv.writer(line := io.StringIO()).writerow(
            [*fields, *["readonly"] * (not self.is_writable)]
        )
        return f"--mount={line.getvalue().rstrip()}"


class Order(NamedTuple):
    image: Image
    job: Ad
    sandbox: str
    files: UserFiles
    is_slot_user: bool
    mounts: Sequence[Mount] = ()
    # The slot's, since a job can set CUDA_VISIBLE_DEVICES on a machine that has none.
    gpus: Sequence[str] = ()


def gist(complaint: bytes) -> str:
    """The end of what a runtime said, on one line. Apptainer colours some of it regardless."""
    lines = _COLOUR.sub(b"", complaint).decode(errors="replace").strip().splitlines()
    return " ".join(" ".join(lines[-3:]).split())[-_MOST_COMPLAINT:] or "no reason given"


class NotStarted(KunturError):
    """The container did not start, and either its image or its machine is to blame."""

    def __init__(self, code: HoldCode, runtime: str, image: Image, complaint: bytes) -> None:
        self.complaint = gist(complaint)
        super().__init__(
            f"{runtime} could not start the image {image.name}: {self.complaint}",
            remedy="check its name, and that the job's machine can get it",
        )
        self.code = code


class MachinesFault(KunturError):
    """The job should run again, since the runtime itself has stopped working."""
