"""Sending the ends of a running job's files, which are opened with its user's permissions."""

import asyncio
import os
import stat
from contextlib import AsyncExitStack
from dataclasses import dataclass

from kuntur._daemon.waiting import is_set_within
from kuntur._errors import KunturError
from kuntur._execute.sandbox import Sandbox
from kuntur._text import excerpt, printable
from kuntur._transfer.threads import on_files
from kuntur.daemons.startd.visits.visitor import PIECE_BYTES, Visitor
from kuntur.v1.visits_pb2 import Errand, HostMessage

_MOST_FILES = 32
_POLL_SECONDS = 0.2


@dataclass
class _Followed:
    """Its methods block."""

    name: str
    descriptor: int
    position: int

    def size(self) -> int:
        size = os.fstat(self.descriptor).st_size
        if size < self.position:
            self.position = 0  # It has been written anew.
        return size

    def read(self, end: int) -> bytes:
        data = os.pread(self.descriptor, min(PIECE_BYTES, end - self.position), self.position)
        self.position += len(data)
        return data


async def send_tails(
    errand: Errand.Tail, sandbox: Sandbox, over: asyncio.Event, visitor: Visitor
) -> None:
    files = sandbox.files
    async with AsyncExitStack() as opened:
        followed = []
        for name, path in _paths(errand, sandbox).items():
            followed.append(await on_files(files, _open, sandbox, name, path, errand.most_bytes))
            opened.push_async_callback(on_files, files, os.close, followed[-1].descriptor)
        speaking = followed[0] if len(followed) == 1 else None
        is_last = False
        while not is_last:
            is_last = over.is_set() or not errand.follow
            for file in followed:
                end = await on_files(files, file.size)
                while data := await on_files(files, file.read, end):
                    if file is not speaking:
                        heading = "\n" * bool(speaking) + f"==> {printable(file.name)} <==\n"
                        speaking, data = file, heading.encode() + data
                    await visitor.tell(HostMessage(output=data))
            if not is_last:
                await is_set_within(over, _POLL_SECONDS)


def _paths(errand: Errand.Tail, sandbox: Sandbox) -> dict[str, str]:
    if len(errand.files) > _MOST_FILES:
        raise KunturError(f"at most {_MOST_FILES} files are shown at once", remedy="name fewer")
    paths = {}
    for name, key, is_wanted, path in (
        ("stdout", "output", errand.stdout, sandbox.stdout),
        ("stderr", "error", errand.stderr, sandbox.stderr),
    ):
        if is_wanted and path == os.devnull:
            raise KunturError(
                f"the job's {name} is not kept", remedy=f"add `{key} = FILE` to its submit file"
            )
        if is_wanted:
            paths[name] = path
    names = map(os.fsdecode, errand.files)
    return paths | {name: os.path.join(sandbox.folder, name) for name in names}


def _open(sandbox: Sandbox, name: str, path: str, most_bytes: int) -> _Followed:
    # A job that works in place may have been told to keep its streams anywhere.
    may_be_anywhere = not sandbox.transfers and path in (sandbox.stdout, sandbox.stderr)
    folders = [os.path.join(sandbox.files.real_path(sandbox.folder), ""), f"{sandbox.path}/"]
    try:
        descriptor = sandbox.files.open(path, os.O_RDONLY)
    except (OSError, ValueError) as error:
        why = error.strerror if isinstance(error, OSError) else "it is no file's name"
        raise KunturError(
            f"cannot read {excerpt(name)} in {sandbox.folder}: {why}",
            remedy="list the job's files with `kuntur ssh_to_job JOB ls`",
        ) from None
    try:
        # Asked of what is open, since the job could swap a link at any moment.
        found, status = os.readlink(f"/proc/self/fd/{descriptor}"), os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise KunturError(f"{excerpt(name)} is not an ordinary file")
        if not (may_be_anywhere or found.startswith(tuple(folders))):
            raise KunturError(f"{excerpt(name)} is not inside the job's folder")
    except BaseException:
        os.close(descriptor)
        raise
    return _Followed(name, descriptor, max(0, status.st_size - max(0, most_bytes)))
