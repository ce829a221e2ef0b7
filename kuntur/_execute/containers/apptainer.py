"""Apptainer. It is the job's own first process, so it has the job's user, cgroup and lease."""

import os
from collections.abc import Callable
from contextlib import suppress

from kuntur._execute.containers.order import Mount, NotStarted, Order
from kuntur._execute.enclosure import Enclosure, End
from kuntur._execute.launcher import Launcher
from kuntur._execute.process import Process
from kuntur._job.containers import Kind
from kuntur._job.states import HoldCode
from kuntur._launcher.messages import Exited, Start, Use
from kuntur._transfer.threads import on_files

_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
# Apptainer wants a uid that has an account, so a slot user takes nobody's, in a namespace.
_AS_NOBODY = ["/usr/bin/unshare", "--user", "--map-user=65534", "--map-group=65534", "--"]
# Any status may be either Apptainer's or the job's, so the job's first act is to leave a file.
# Until then, stderr is Apptainer's own.
_PROLOGUE = 'export HOME="$1" && : >"$2" && exec 2>>"$3" && shift 3 && exec "$@"'
_OWN_PROGRAM = "/.singularity.d/runscript"
_TAIL_BYTES = 4096


class Apptainer(Enclosure):
    def __init__(self, launcher: Launcher, program: str, order: Order) -> None:
        super().__init__(launcher)
        self._program = program
        self._order = order
        # A folder is no output. This one holds the container's /tmp, and what is pulled.
        self._own = os.path.join(order.sandbox, ".container")
        self._log, self._started = f"{self._own}/log", f"{self._own}/started"
        self._can_mount = False

    async def open(self, start: Start) -> None:
        files = self._order.files
        await on_files(files, files.make_folders, self._own)
        self._can_mount = await on_files(files, files.can, "/dev/fuse", os.R_OK | os.W_OK)

    def launch(
        self, start: Start, on_running: Callable[[], None], on_measured: Callable[[Use], None]
    ) -> Process:
        home = start.environment.get("HOME", start.folder)
        words = ["-c", _PROLOGUE, "sh", home, self._started, start.stderr]
        words += [start.executable or _OWN_PROGRAM, *start.arguments]
        inner = start._replace(executable="/bin/sh", arguments=words, stderr=self._log)
        return super().launch(self._around(inner), on_running, on_measured)

    async def outcome(self, end: End) -> End:
        if isinstance(end, Exited) and not (end.signalled or end.excess):
            await on_files(self._order.files, self._check_that_it_started)
        return end

    def guest(self, start: Start) -> Start:
        """A second container of the image, which shares the first one's files and processes."""
        words = ["-c", 'export HOME="$1" && shift && exec "$@"', "sh"]
        words += [start.environment.get("HOME", start.folder), start.executable, *start.arguments]
        return self._around(start._replace(executable="/bin/sh", arguments=words))

    def _around(self, start: Start) -> Start:
        order, image = self._order, self._order.image
        is_path = image.kind in (Kind.SIF, Kind.FOLDER)
        words = [
            *(_AS_NOBODY if order.is_slot_user else ()),
            *(self._program, "--silent", "--nocolor", "exec"),
            *("--contain", "--ipc", "--no-home", "--no-privs", "--cleanenv", "--no-eval"),
            *(f"--workdir={self._own}", f"--pwd={start.folder}"),
            *(mount.option for mount in (*order.mounts, Mount(order.sandbox, is_writable=True))),
            *["--unsquash"] * (image.kind is not Kind.FOLDER and not self._can_mount),
            *["--nv"] * bool(order.gpus),
            *("--", os.path.join(order.sandbox, image.name) if is_path else image.name),
            *(start.executable, *start.arguments),
        ]
        environment = {
            "PATH": f"{os.path.dirname(os.path.realpath(self._program))}:{_PATH}",
            **dict.fromkeys(("HOME", "APPTAINER_CONFIGDIR", "APPTAINER_CACHEDIR"), self._own),
            "APPTAINER_TMPDIR": self._own,
            **{name: text for name, text in os.environ.items() if name.lower().endswith("_proxy")},
            **{f"APPTAINERENV_{n}": text for n, text in start.environment.items() if n != "HOME"},
        }
        return start._replace(executable=words[0], arguments=words[1:], environment=environment)

    def _check_that_it_started(self) -> None:
        files = self._order.files
        # A job may tidy away the whole folder, and then there is no log either.
        if files.can(self._started, os.F_OK):
            return
        with suppress(OSError), open(files.open(self._log, os.O_RDONLY), "rb") as log:
            log.seek(max(0, os.fstat(log.fileno()).st_size - _TAIL_BYTES))
            code = HoldCode.SINGULARITY_TEST_FAILED
            raise NotStarted(code, "Apptainer", self._order.image, log.read(_TAIL_BYTES))
