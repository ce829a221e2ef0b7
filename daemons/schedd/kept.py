"""What a job's run left for its next one: a checkpoint, or an evicted run's files.

Each job has a folder of numbered sets. A set gets its number only when all of it has arrived.
The methods block.
"""

import os
from contextlib import suppress
from pathlib import Path

import structlog

from kuntur._errors import TransferError
from kuntur._job.states import JobId
from kuntur._transfer.files import UserFiles
from kuntur._transfer.others import files_of_folder, let_users_through
from kuntur._transfer.unpacking import Destination

log = structlog.get_logger()


class KeptFiles:
    def __init__(self, folder: Path, *, kept_apart: bool) -> None:
        self._folder = folder
        self._kept_apart = kept_apart

    def take_stock(self, queued: set[str]) -> set[str]:
        """Drop the files of jobs that have left the queue, and name the jobs that have some."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        if self._kept_apart:
            let_users_through(self._folder)
        names = set(os.listdir(self._folder))
        for name in names - queued:
            self.drop(name)
        return names & queued

    def drop(self, job: JobId | str) -> None:
        path = f"{self._folder}/{job}"
        try:
            (files_of_folder(path) if self._kept_apart else UserFiles()).remove_granted(path)
        except FileNotFoundError:
            pass
        except (OSError, RecursionError, TransferError) as error:
            log.error("a job's kept files were left behind", path=path, reason=str(error))

    def latest(self, files: UserFiles, job: JobId) -> str | None:
        numbers = self._numbers(files, job)
        return f"{self._folder}/{job}/{max(numbers)}" if numbers else None

    def begin(self, files: UserFiles, job: JobId) -> None:
        with suppress(FileExistsError):
            files.grant_folder(f"{self._folder}/{job}")
        files.remove_tree(self._incoming(job))
        files.make_folders(self._incoming(job))

    def place(self, job: JobId, root: str, below: tuple[str, ...]) -> Destination:
        # Made absolute first, so that no ".." in it can climb.
        inside = os.path.normpath(os.path.join("/", root)).lstrip("/")
        return Destination(os.path.normpath(f"{self._incoming(job)}/{inside}"), below)

    def complete(self, files: UserFiles, job: JobId) -> None:
        older = self._numbers(files, job)
        files.rename(self._incoming(job), f"{self._folder}/{job}/{max(older, default=0) + 1}")
        for number in older:
            files.remove_tree(f"{self._folder}/{job}/{number}")

    def _incoming(self, job: JobId) -> str:
        return f"{self._folder}/{job}/incoming"

    def _numbers(self, files: UserFiles, job: JobId) -> list[int]:
        return [int(name) for name in files.names_in(f"{self._folder}/{job}") if name.isdecimal()]
