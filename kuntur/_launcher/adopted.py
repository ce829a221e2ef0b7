"""A job's processes that somebody else has started: those in its Docker container."""

from kuntur._launcher.proc import has_variable, stat_fields
from kuntur._processes import children, mark_of, with_descendants

# Tells which guest a process in the container stands for. Its value is the guest's serial.
GUEST_VARIABLE = "_KUNTUR_GUEST"


class Adopted:
    """Only a process that bears the job's mark counts, so a pid that is used again does not."""

    def __init__(self, first: int, mark: int) -> None:
        self._first = first
        self._mark = mark
        # Docker starts the container's shells under the same parent.
        self._parent = int(fields[1]) if (fields := stat_fields(first)) else 0

    def first(self) -> list[int]:
        return self._marked([self._first])

    def guests(self, serial: int) -> list[int]:
        variable = f"{GUEST_VARIABLE}={serial}"
        return [pid for pid in self._marked(children(self._parent)) if has_variable(pid, variable)]

    def pids(self) -> list[int]:
        return with_descendants(self._marked(list({self._first, *children(self._parent)})))

    def _marked(self, pids: list[int]) -> list[int]:
        return [pid for pid in pids if mark_of(pid) == self._mark]
