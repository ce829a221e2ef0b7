"""The master's end of one worker's stream."""

import asyncio
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from kuntur._daemon.waiting import off_loop
from kuntur._errors import KunturError
from kuntur._job.states import JobId
from kuntur._mw.command import Command
from kuntur._mw.errand import Errand
from kuntur._mw.pickles import PYTHON
from kuntur._mw.pipe import CHUNK_BYTES, Pipe
from kuntur._text import excerpt, printable
from kuntur.v1.tasks_pb2 import TaskCommand, TaskFile, TaskOrder, TaskReport


class Session:
    def __init__(self, pipe: Pipe[TaskReport, TaskOrder], hello: TaskReport.Hello) -> None:
        cluster, _, proc = hello.job.partition(".")
        if not (cluster.isdecimal() and proc.isdecimal()):
            raise KunturError(f"{excerpt(hello.job)} is not a job's id")
        self.job = JobId(int(cluster), int(proc))
        self.name = f"job {self.job} on {printable(hello.machine[:100])}"
        self.is_dismissed = asyncio.Event()
        self.was_told_to_stop = False
        self._python = printable(hello.python[:100])
        self._pipe = pipe
        self._sending: asyncio.Task[None] | None = None
        self._drafts: Path | None = None

    @property
    def refusal(self) -> KunturError | None:
        if self._python == PYTHON:
            return None
        return KunturError(
            f"the worker in {self.name} has {self._python}, and its master has {PYTHON}",
            remedy=f"make the job's executable a {PYTHON}, as pickles fit only one version",
        )

    def welcome(self) -> None:
        self._pipe.send(TaskOrder(welcome=TaskOrder.Welcome(module_folders=_module_folders())))

    def give(self, errand: Errand) -> None:
        if isinstance(errand.work, bytes):
            self._pipe.send(TaskOrder(task=errand.id, call=errand.work))
        else:
            self._pipe.send(TaskOrder(task=errand.id, command=_on_the_wire(errand.work)))

    def stop(self, task: int) -> None:
        self._pipe.send(TaskOrder(task=task, stop=True))

    def send_inputs(self, errand: Errand, command: Command, numbers: Iterable[int]) -> None:
        self._stop_sending()
        self._sending = asyncio.create_task(self._send_inputs(errand, command, numbers))

    async def store(self, piece: TaskFile, within: Path) -> None:
        """Of the command that it is running. Raises OSError."""
        if self._drafts is None:
            self._drafts = Path(await off_loop(lambda: tempfile.mkdtemp(dir=within)))
        await off_loop(_append, self._drafts / str(piece.number), piece)

    def outputs_of(self, command: Command) -> dict[str, Path]:
        drafts = self._drafts or Path(os.devnull)
        return {name: drafts / str(number) for number, name in enumerate(command.outputs)}

    async def tidy(self) -> None:
        """Its command has ended, somehow."""
        self._stop_sending()
        if drafts := self._drafts:
            self._drafts = None
            await off_loop(shutil.rmtree, drafts, True)

    def _stop_sending(self) -> None:
        if self._sending:
            self._sending.cancel()
            self._sending = None

    async def _send_inputs(self, errand: Errand, command: Command, numbers: Iterable[int]) -> None:
        paths = [each.path for each in command.inputs.values()]
        for number in numbers:
            try:
                with await off_loop(paths[number].open, "rb") as file:
                    while data := await off_loop(file.read, CHUNK_BYTES):
                        await self._pipe.drain()
                        self._pipe.send(TaskOrder(task=errand.id, input=TaskFile(data=data)))
            except OSError as error:
                cause = f"cannot read its input {paths[number]} ({error.strerror})"
                errand.fail(KunturError(f"{command.label} failed: {printable(cause)}"))
                return
            self._pipe.send(TaskOrder(task=errand.id, input=TaskFile()))


def _append(path: Path, piece: TaskFile) -> None:
    with path.open("ab") as file:
        file.write(piece.data)
    if piece.executable:
        path.chmod(0o700)


def _on_the_wire(command: Command) -> TaskCommand:
    encode = os.fsencode
    return TaskCommand(
        words=map(encode, (command.program, *command.arguments)),
        environment=[encode(f"{name}={value}") for name, value in command.environment.items()],
        inputs=[
            TaskCommand.Input(name=encode(name), digest=each.digest, executable=each.is_executable)
            for name, each in command.inputs.items()
        ],
        stdin=encode(command.stdin),
        outputs=map(encode, command.outputs),
    )


def _module_folders() -> Iterable[TaskOrder.Folder]:
    """The worker's Python has a library and packages of its own."""
    installed = tuple(os.path.join(prefix, "lib") for prefix in (sys.prefix, sys.base_prefix))
    for entry in list(sys.path):
        try:
            found = os.stat(path := os.path.abspath(entry))
        except OSError:
            continue
        if not path.startswith(installed):
            yield TaskOrder.Folder(path=os.fsencode(path), inode=found.st_ino, owner=found.st_uid)
