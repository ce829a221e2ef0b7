"""Which of a job's files travel, and under what names. Both sides work it out from the job's ad."""

import errno
import os

from kuntur._errors import TransferError
from kuntur._job import urls
from kuntur._job.urls import is_url
from kuntur._job.words import file_list, remaps, transfer_plugins
from kuntur._transfer.unpacking import Destination
from kuntur._transfer.walking import Source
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
    *("OutputDestination", "TransferPlugins"),
)


class Plan:
    def __init__(self, job: Ad) -> None:
        self.job = job
        self.iwd = job.string("Iwd")
        self.executable = self._located(job.string("Cmd"))
        self.executable_name = _name_of(self.executable)
        self.sends_executable = job.boolean("TransferExecutable", True)
        self.stdin, self.stdout, self.stderr = map(self._stream, ("In", "Out", "Err"))
        self.stdin_name = _name_of(self.stdin)
        # None means every file that the job makes or changes at the top of its sandbox.
        self.outputs = file_list(job.string("TransferOutput")) if "TransferOutput" in job else None
        self._remaps = {
            os.path.normpath(name): target
            for name, target in remaps(job.string("TransferOutputRemaps")).items()
        }
        self._keeps_paths = job.boolean("PreserveRelativePaths")
        self._inputs = file_list(job.string("TransferInput"))
        self._destination = job.string("OutputDestination")
        # The path of the job's own plugin for each scheme.
        self.plugins = transfer_plugins(job.string("TransferPlugins"))
        named = (*self._inputs, self.executable, self.stdin, self.stdout, self.stderr)
        self.urls = list(filter(is_url, (*named, *self._remaps.values(), self._destination)))

    def transfers_to(self, slot: Ad, *, as_owner: bool = True) -> bool:
        """Whether the job runs in its sandbox on copies of its files, and not in its own folder."""
        wish = self.job.string("ShouldTransferFiles", "IF_NEEDED").upper()
        if wish != "IF_NEEDED":
            return wish == "YES"
        shared = self.job.string("FileSystemDomain") == slot.string("FileSystemDomain")
        return bool(self._remaps or self.urls) or not (shared and as_owner)

    def executable_source(self) -> Source:
        return Source(self.executable, below=self.executable_name, executable=True)

    def inputs(self) -> list[Source]:
        """Those that come from the schedd."""
        sources = [
            Source(os.path.join(self.iwd, name), below="/".join(self._landing(name)))
            for name in self._inputs
            if not is_url(name)
        ]
        if self.stdin and not is_url(self.stdin):
            sources.append(Source(self.stdin, below=self.stdin_name))
        # Programs are last, so that each keeps its execute bit even if it is an input too.
        for path in dict.fromkeys(map(self._located, self.plugins.values())):
            sources.append(Source(path, below=os.path.basename(path), executable=True))
        if self.sends_executable and not is_url(self.executable):
            sources.append(self.executable_source())
        return sources

    def url_inputs(self) -> dict[str, str]:
        """By the name that each gets in the sandbox."""
        found = {}
        for url in filter(is_url, (*self._inputs, self.stdin, self.executable)):
            if not (name := urls.file_name(url)):
                cause = f"{urls.public(url)} does not end in a file's name"
                raise TransferError(cause, errno.EINVAL)
            found[name] = url
        return found

    def url_for(self, output: Source) -> str:
        """Where a file from the sandbox is uploaded to, or "" if it goes to the schedd."""
        if not self.urls:
            return ""
        base, below = self._place(output.root, tuple(filter(None, output.below.split("/"))))
        return urls.below(base, below) if is_url(base) else ""

    def place_output(self, root: str, below: tuple[str, ...]) -> Destination:
        """Where a file from the sandbox goes. One that the job did not ask for is refused."""
        destination = self._place(root, below)
        if is_url(destination.base):
            cause = f"{urls.public(destination.base)} is a URL, which only a startd uploads to"
            raise TransferError(cause, errno.EPERM)
        path = os.path.normpath(os.path.join(destination.base, *destination.below))
        if path == os.path.normpath(self.job.string("UserLog")):
            return Destination(f"{path}.output", ())  # The event log must survive.
        return destination

    def _place(self, root: str, below: tuple[str, ...]) -> Destination:
        """Its base may be a URL."""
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
                    if is_url(target):
                        is_folder = urls.parts_of(target).path[-1:] in ("", "/")
                        return Destination(target, names[length - is_folder :])
                    inside = names[length - 1] if target.endswith("/") else ""
                    base = os.path.normpath(os.path.join(self.iwd, target, inside))
                    return Destination(base, names[length:])
        if is_url(self._destination):
            return Destination(self._destination, (*landing, *below))
        return Destination(os.path.join(self.iwd, *landing), below)

    def _stream(self, attribute: str) -> str:
        """The absolute path or the URL of one of the job's streams, or "" if it has none."""
        name = self.job.string(attribute)
        return "" if name in ("", os.devnull) else self._located(name)

    def _located(self, name: str) -> str:
        return name if is_url(name) else os.path.join(self.iwd, name)

    def _landing(self, name: str) -> tuple[str, ...]:
        """Where a listed name lands. With a final slash, a folder stands for its contents."""
        parts = tuple(part for part in name.split("/") if part not in ("", "."))
        if self._keeps_paths and not name.startswith("/") and ".." not in parts:
            return parts
        return () if name.rpartition("/")[2] in ("", ".", "..") else parts[-1:]


def _name_of(input_: str) -> str:
    return urls.file_name(input_) if is_url(input_) else os.path.basename(input_)
