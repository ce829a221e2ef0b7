"""A job's scratch directory. Everything here blocks, so it is called off the event loop."""

import errno
import os
import stat
from contextlib import suppress

from kuntur._errors import TransferError
from kuntur._execute.environment import JOB_AD, MACHINE_AD
from kuntur._job.urls import without_secrets
from kuntur._transfer.files import UserFiles, write_all
from kuntur._transfer.packing import Packer
from kuntur._transfer.plan import KEPT, STDERR, STDOUT, Plan
from kuntur._transfer.unpacking import Destination, Unpacker
from kuntur._transfer.walking import Source, leads_within
from kuntur.classad._ad import Ad
from kuntur.classad._formats import write_old

_OURS = {JOB_AD, MACHINE_AD, STDOUT, STDERR}
_TAIL_BYTES = 4096
_OVERHEARD_BYTES = 1 << 20


class Sandbox:
    def __init__(
        self, path: str, plan: Plan, slot: Ad, files: UserFiles, *, transfers: bool
    ) -> None:
        self.path = path
        self.plan = plan
        self.transfers = transfers
        self._ads = {JOB_AD: plan.job, MACHINE_AD: slot}
        self.files = files
        self._before: dict[str, tuple[int, int, int]] = {}
        # The names, at its top, that an earlier run left.
        self.kept: set[str] = set()
        self.folder = path if self.transfers else plan.iwd
        self.executable = plan.executable
        if self.transfers and plan.sends_executable:
            self.executable = self._inside(plan.executable_name)
        # A sandbox is new, so any stream in it came with a checkpoint. So does one left in place.
        resumes = "SuccessCheckpointExitCode" in plan.job and plan.job.integer("NumJobStarts") > 0
        self.appends = transfers or resumes
        self.stdin = self._stream(plan.stdin, plan.stdin_name)
        self.stdout = self._stream(plan.stdout, STDOUT)
        self.stderr = self._stream(plan.stderr, STDOUT if plan.stderr == plan.stdout else STDERR)
        # Nobody asked for it, but its last line explains a crash that loses a listed output.
        self.overhears = not plan.stderr and bool(plan.outputs)
        if self.overhears:
            self.stderr = self._inside(STDERR)

    def create(self) -> None:
        self.files.grant_folder(self.path)
        for name, ad in self._ads.items():
            descriptor = self.files.open(self._inside(name), os.O_WRONLY | os.O_CREAT, 0o644)
            try:
                write_all(descriptor, os.fsencode(write_old(ad)))
            finally:
                os.close(descriptor)
        if not self.transfers:
            self._prepare_in_place()

    def unpacker(self) -> Unpacker:
        def place(root: str, below: tuple[str, ...]) -> Destination:
            if root == KEPT:
                self.kept.update(below[:1])
            return Destination(self.path, below)

        return Unpacker(self.files, place)

    def note_inputs(self) -> None:
        """What an earlier run made is an output, even if this run leaves it as it is."""
        files = self._top_files()
        self._before = {name: files[name] for name in files.keys() - self.kept}

    def streams(self, offsets: dict[str, int]) -> list[Source]:
        """Stdout and stderr. One that is in `offsets` goes on from there, in place."""
        names = [STDOUT] * bool(self.plan.stdout)
        names += [STDERR] * (self.plan.stderr not in ("", self.plan.stdout))
        return [
            Source(self._inside(name), root=name, offset=offsets.get(name))
            for name in names
            if self.files.can(self._inside(name), os.F_OK)
        ]

    def grown_streams(self, offsets: dict[str, int]) -> list[Source]:
        with suppress(OSError, TransferError):
            return [
                source
                for source in self.streams(offsets)
                if source.offset is not None
                and self.files.stat(source.path).st_size > source.offset
            ]
        return []

    def outputs(self) -> list[Source]:
        if self.plan.outputs is not None:
            return [Source(self._inside(name), root=name) for name in self.plan.outputs]
        return [
            Source(self._inside(name), below=name)
            for name, version in self._top_files().items()
            if self._before.get(name) != version
        ]

    def state(self, listed: list[str] | None) -> list[Source]:
        """For the next run: the streams so far, and these files or else the outputs."""
        files = self.outputs() if listed is None else [Source(self._inside(n), n) for n in listed]
        return [*self.streams({}), *files]

    def packer(self, sources: list[Source], *, strict: bool = False) -> Packer:
        return Packer(self.files, sources, within=self.path, strict=strict)

    def packer_for_schedd(self, sources: list[Source]) -> Packer:
        return Packer(self.files, sources, within=self.path, skips=self.plan.url_for)

    def missing_outputs(self) -> list[str]:
        paths = {name: os.path.join(self.folder, name) for name in self.plan.outputs or ()}
        return [name for name, path in paths.items() if not self.files.can(path, os.F_OK)]

    def forget_overheard(self) -> None:
        """Free the space that unwanted stderr has taken. The job writes on, past a hole."""
        with suppress(OSError):
            if self.files.stat(self.stderr).st_blocks * 512 > _OVERHEARD_BYTES:
                os.close(self.files.open(self.stderr, os.O_WRONLY | os.O_TRUNC | os.O_NOFOLLOW))

    def last_complaint(self) -> str:
        """The last line of the job's stderr, without its secrets."""
        try:
            descriptor = self.files.open(self.stderr, os.O_RDONLY)
            try:
                start = max(0, os.fstat(descriptor).st_size - _TAIL_BYTES)
                lines = os.pread(descriptor, _TAIL_BYTES, start).strip(b"\0 \t\r\n").splitlines()
            finally:
                os.close(descriptor)
        except (OSError, TransferError):
            return ""
        line = lines[-1].decode(errors="replace").strip() if lines else ""
        # What is left of a secret after a cut is not recognised.
        if start and len(lines) == 1 and self.plan.urls:
            line = line.partition(" ")[2]
        return without_secrets(line, self.plan.urls)[:300]

    def disk_kb(self) -> int:
        total, folders = 0, [self.path]
        for folder in folders:
            with suppress(OSError):
                for name, status in self.files.scan(folder).items():
                    total += min(status.st_size, status.st_blocks * 512)
                    if stat.S_ISDIR(status.st_mode):
                        folders.append(os.path.join(folder, name))
        return -(-total // 1024)

    def _prepare_in_place(self) -> None:
        for path in {self.plan.stdout, self.plan.stderr} - {""}:
            if self.files.can(self.plan.iwd, os.F_OK):
                # If this fails, so will opening the file, which makes a clearer reason.
                with suppress(OSError):
                    self.files.make_folders(os.path.dirname(path))
        if self.plan.sends_executable and not self.files.can(self.executable, os.X_OK):
            self._copy_executable()

    def _copy_executable(self) -> None:
        """A transfer would have given it an execute bit, so a job must not fail for lack of one."""
        source = self.plan.executable_source()
        packer, unpacker = Packer(self.files, [source], strict=True), self.unpacker()
        try:
            while batch := packer.next_batch():
                unpacker.feed(batch)
        finally:
            packer.close()
            unpacker.close()
        self.executable = self._inside(source.below)

    def _top_files(self) -> dict[str, tuple[int, int, int]]:
        found = {}
        try:
            entries = self.files.scan(self.path)
        except OSError as error:
            raise TransferError("the job removed its own sandbox", errno.ENOENT) from error
        for name, entry in entries.items():
            path, is_link = self._inside(name), stat.S_ISLNK(entry.st_mode)
            with suppress(OSError):
                status = self.files.stat(path) if is_link else entry
                ordinary = stat.S_ISREG(status.st_mode) and name not in _OURS
                if ordinary and (not is_link or leads_within(self.files, path, self.path)):
                    found[name] = (status.st_ino, status.st_size, status.st_mtime_ns)
        return found

    def _stream(self, path: str, name_inside: str) -> str:
        if not path:
            return os.devnull
        return self._inside(name_inside) if self.transfers else path

    def _inside(self, name: str) -> str:
        return os.path.join(self.path, name)
