"""Which of a job's files travel, and under what names. Both sides work it out from the job's ad."""

import errno
import os

from kuntur._errors import TransferError
from kuntur._job.words import file_list, remaps
from kuntur._transfer.packing import Source
from kuntur._transfer.unpacking import Destination
from kuntur.classad._ad import Ad

# The names of the job's streams inside its sandbox.
STDOUT = "_condor_stdout"
STDERR = "_condor_stderr"
# The root of the inputs that an evicted run left.
KEPT = "_condor_kept"
# Those that say which files travel, and where to.
ATTRIBUTES = (
    *("Iwd", "Cmd", "In", "Out", "Err", "UserLog", "TransferExecutable", "TransferInput"),
    *("TransferOutput", "TransferOutputRemaps", "PreserveRelativePaths", "ShouldTransferFiles"),
)


class Plan:
    def __init__(self, job: Ad) -> None:
        self.job = job
        self.iwd = job.string("Iwd")
        self.executable = os.path.join(self.iwd, job.string("Cmd"))
        self.sends_executable = job.boolean("TransferExecutable", True)
        self.stdin, self.stdout, self.stderr = map(self._stream, ("In", "Out", "Err"))
        # None means every file that the job makes or changes at the top of its sandbox.
        self.outputs = file_list(job.string("TransferOutput")) if "TransferOutput" in job else None
        self._remaps = {
            os.path.normpath(name): target
            for name, target in remaps(job.string("TransferOutputRemaps")).items()
        }
        self._keeps_paths = job.boolean("PreserveRelativePaths")

    def transfers_to(self, slot: Ad, *, as_owner: bool = True) -> bool:
        """Whether the job runs in its sandbox on copies of its files, and not in its own folder."""
        wish = self.job.string("ShouldTransferFiles", "IF_NEEDED").upper()
        if wish != "IF_NEEDED":
            return wish == "YES"
        shared = self.job.string("FileSystemDomain") == slot.string("FileSystemDomain")
        return bool(self._remaps) or not (shared and as_owner)

    def executable_source(self) -> Source:
        return Source(self.executable, below=os.path.basename(self.executable), executable=True)

    def inputs(self) -> list[Source]:
        sources = [
            Source(os.path.join(self.iwd, name), below="/".join(self._landing(name)))
            for name in file_list(self.job.string("TransferInput"))
        ]
        if self.stdin:
            sources.append(Source(self.stdin, below=os.path.basename(self.stdin)))
        # Last, so that it keeps its execute bit even if it is an input too.
        return [*sources, self.executable_source()] if self.sends_executable else sources

    def place_output(self, root: str, below: tuple[str, ...]) -> Destination:
        """Where a file from the sandbox goes. One that the job did not ask for is refused."""
        destination = self._place(root, below)
        path = os.path.normpath(os.path.join(destination.base, *destination.below))
        if path == os.path.normpath(self.job.string("UserLog")):
            return Destination(f"{path}.output", ())  # The event log must survive.
        return destination

    def _place(self, root: str, below: tuple[str, ...]) -> Destination:
        stream = {STDOUT: self.stdout, STDERR: self.stderr}.get(root)
        if stream and not below:
            return Destination(stream, ())
        unlisted = self.outputs is None and not root and len(below) == 1
        if not unlisted and root not in (self.outputs or ()):
            name = os.path.join(root, *below)
            raise TransferError(f"the job did not ask for the file {name!r}", errno.EPERM)
        landing = self._landing(root) if root else ()
        # A remap may give the name as it is in the sandbox, or as it would land.
        for above in (tuple(os.path.normpath(root).split("/")) if root else (), landing):
            names = (*above, *below)
            for length in range(len(names), max(len(above), 1) - 1, -1):
                if target := self._remaps.get("/".join(names[:length])):
                    inside = names[length - 1] if target.endswith("/") else ""
                    base = os.path.normpath(os.path.join(self.iwd, target, inside))
                    return Destination(base, names[length:])
        return Destination(os.path.join(self.iwd, *landing), below)

    def _stream(self, attribute: str) -> str:
        """The absolute path of one of the job's streams, or "" if it has none."""
        name = self.job.string(attribute)
        return "" if name in ("", os.devnull) else os.path.join(self.iwd, name)

    def _landing(self, name: str) -> tuple[str, ...]:
        """Where a listed name lands. With a final slash, a folder stands for its contents."""
        parts = tuple(part for part in name.split("/") if part not in ("", "."))
        if self._keeps_paths and not name.startswith("/") and ".." not in parts:
            return parts
        return () if name.rpartition("/")[2] in ("", ".", "..") else parts[-1:]
