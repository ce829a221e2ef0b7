"""Running a command in a folder of its own. Nothing else is waiting, so file calls may block."""

import asyncio
import hashlib
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from kuntur._files import last_line
from kuntur._mw.pipe import CHUNK_BYTES, Pipe
from kuntur._mw.worker import children
from kuntur._processes import ending
from kuntur._text import excerpt
from kuntur._transfer.plan import STDERR, STDOUT
from kuntur.v1.tasks_pb2 import TaskCommand, TaskFile, TaskOrder, TaskReport

_STREAMS = (STDOUT, STDERR)


class Commands:
    def __init__(self, pipe: Pipe[TaskOrder, TaskReport]) -> None:
        self._pipe = pipe
        # The latest command's inputs by their digests, since the next often has the same.
        self._cache = Path(".kuntur-inputs").absolute()
        self._awaited = 0
        self._pieces: asyncio.Queue[TaskFile] = asyncio.Queue()

    async def receive(self, task: int, piece: TaskFile) -> None:
        if task == self._awaited:
            self._pieces.put_nowait(piece)
            await asyncio.sleep(0)  # It is written before the next is read.

    async def run(self, task: int, command: TaskCommand) -> str:
        """Returns what went wrong, or else ""."""
        try:
            await self._fetch(task, command)
            with tempfile.TemporaryDirectory(dir=os.getcwd(), ignore_cleanup_errors=True) as home:
                return await self._run_in(Path(home), task, command)
        except OSError as error:
            about = f": {excerpt(os.path.basename(error.filename))}" if error.filename else ""
            raise children.Crash(f"it could not be run ({error.strerror}{about})") from None

    async def _fetch(self, task: int, command: TaskCommand) -> None:
        numbers = {each.digest: number for number, each in enumerate(command.inputs)}
        self._cache.mkdir(exist_ok=True)
        for path in list(self._cache.iterdir()):
            if numbers.pop(path.name, None) is None:
                path.unlink()
        if not numbers:
            return
        self._awaited, self._pieces = task, asyncio.Queue()
        lacks = TaskReport.Inputs(numbers=numbers.values())
        self._pipe.send(TaskReport(task=task, lacks=lacks))
        try:
            for digest, number in numbers.items():
                if await self._store(draft := self._cache / "draft") != digest:
                    name = excerpt(os.fsdecode(command.inputs[number].name))
                    raise children.Crash(f"its input {name} had changed since it was submitted")
                draft.rename(self._cache / digest)
        finally:
            self._awaited = 0

    async def _store(self, path: Path) -> str:
        digest = hashlib.sha256()
        with path.open("wb") as file:
            while data := (await self._pieces.get()).data:
                file.write(data)
                digest.update(data)
        return digest.hexdigest()

    async def _run_in(self, home: Path, task: int, command: TaskCommand) -> str:
        def path_of(name: bytes | str) -> Path:
            """The streams are kept out of the command's way."""
            text = os.fsdecode(name)
            return home / text if text in _STREAMS else home / "task" / text

        path_of("").mkdir()
        for each in command.inputs:
            (path := path_of(each.name)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self._cache / each.digest, path)
            path.chmod(0o700 if each.executable else 0o600)
        status = await _execute(command, path_of)
        if status < 0:
            raise children.crash("it", status, _complaint_in(path_of(STDERR)))
        missing = [name for name in command.outputs if not path_of(name).is_file()]
        failure = f"it {ending(status)}" if status else ""
        if missing and not failure:
            failure = f"it made no file {excerpt(os.fsdecode(missing[0]))}"
        for number, name in enumerate(command.outputs):
            if not failure or os.fsdecode(name) in _STREAMS:
                for piece in _pieces_of(path_of(name), number):
                    await self._pipe.drain()
                    self._pipe.send(TaskReport(task=task, output=piece))
        return failure and failure + _complaint_in(path_of(STDERR))


async def _execute(command: TaskCommand, path_of: Callable[[bytes | str], Path]) -> int:
    program, *arguments = map(os.fsdecode, command.words)
    variables = dict(os.fsdecode(each).split("=", 1) for each in command.environment)
    with (
        (path_of(command.stdin) if command.stdin else Path(os.devnull)).open("rb") as stdin,
        path_of(STDOUT).open("wb") as stdout,
        path_of(STDERR).open("wb") as stderr,
    ):
        try:
            process = await children.start(
                [str(path_of(program)), *arguments],
                {**variables, "PWD": str(path_of(""))},
                cwd=path_of(""),
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
            )
        except OSError as error:
            from kuntur._execute.reasons import EXEC_HINTS  # It is slow to import.

            hint = f"; {EXEC_HINTS[error.errno]}" if error.errno in EXEC_HINTS else ""
            cause = f"{excerpt(program)} could not be run ({error.strerror})"
            raise children.Crash(cause + hint) from None
    try:
        return await process.wait()
    finally:
        children.kill(process)


def _pieces_of(path: Path, number: int) -> Iterator[TaskFile]:
    with path.open("rb") as file:
        while data := file.read(CHUNK_BYTES):
            yield TaskFile(number=number, data=data)
    yield TaskFile(number=number, executable=bool(path.stat().st_mode & stat.S_IXUSR))


def _complaint_in(stderr: Path) -> str:
    return f", saying: {line}" if (line := last_line(stderr)) else ""
