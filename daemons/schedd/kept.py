"""What a job's run left for its next one: a checkpoint, or an evicted run's files.

Each job has a folder of numbered sets. A set gets its number only when all of it has arrived.
The methods block.
"""

import os
from pathlib import Path

from kuntur._job.states import JobId
from kuntur._transfer.files import UserFiles
from kuntur._transfer.unpacking import Destination


class KeptFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files = UserFiles()

    def take_stock(self, queued: set[str]) -> set[str]:
        """Drop the files of jobs that have left the queue, and name the jobs that have some."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        names = set(os.listdir(self._folder))
        for name in names - queued:
            self.drop(name)
        return names & queued

    def drop(self, job: JobId | str) -> None:
        self._files.remove_tree(f"{self._folder}/{job}")

    def latest(self, job: JobId) -> str | None:
        numbers = self._numbers(job)
        return f"{self._folder}/{job}/{max(numbers)}" if numbers else None

    def begin(self, job: JobId) -> None:
        self._files.remove_tree(self._incoming(job))
        self._files.make_folders(self._incoming(job))

    def place(self, job: JobId, root: str, below: tuple[str, ...]) -> Destination:
        # Made absolute first, so that no ".." in it can climb.
        inside = os.path.normpath(os.path.join("/", root)).lstrip("/")
        return Destination(os.path.normpath(f"{self._incoming(job)}/{inside}"), below)

    def complete(self, job: JobId) -> None:
        older = self._numbers(job)
        os.rename(self._incoming(job), f"{self._folder}/{job}/{max(older, default=0) + 1}")
        for number in older:
            self._files.remove_tree(f"{self._folder}/{job}/{number}")

    def _incoming(self, job: JobId) -> str:
        return f"{self._folder}/{job}/incoming"

    def _numbers(self, job: JobId) -> list[int]:
        return [int(name) for name in os.listdir(f"{self._folder}/{job}") if name.isdecimal()]
