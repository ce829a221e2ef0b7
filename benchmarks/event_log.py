"""Following a job event log, with no code from either of the systems that are measured."""

from pathlib import Path

from benchmarks.errors import BenchmarkError

_EXECUTING = "001"
_TERMINATED = "005"
_FAILURES = {"002", "009", "012"}  # executable error, aborted and held
_INTERRUPTIONS = {"004", "007"}  # evicted and shadow exception


class EventLog:
    def __init__(self, path: Path, *, allow_reruns: bool = False) -> None:
        self.starts = 0
        self.succeeded: set[str] = set()
        self._path = path
        self._mishaps = _FAILURES if allow_reruns else _FAILURES | _INTERRUPTIONS
        self._offset = 0

    def read(self) -> int:
        """Take in the new events and count them. Any ending but one exit with code 0 raises."""
        try:
            with self._path.open("rb") as file:
                file.seek(self._offset)
                *events, unfinished = file.read().split(b"\n...\n")
                self._offset = file.tell() - len(unfinished)
        except FileNotFoundError:
            return 0
        for event in events:
            self._take(event.decode(errors="replace"))
        return len(events)

    def _take(self, event: str) -> None:
        code, job, _ = event.split(maxsplit=2)
        if code in self._mishaps or (code == _TERMINATED and "(return value 0)" not in event):
            raise BenchmarkError(f"a job did not exit with code 0:\n{event}")
        self.starts += code == _EXECUTING
        if code == _TERMINATED:
            if job in self.succeeded:
                raise BenchmarkError(f"job {job} terminated twice")
            self.succeeded.add(job)
