"""One job's processes, which are known by their cgroup and, with or without one, by their mark."""

import os
import signal
from contextlib import suppress

from kuntur._cgroups.cgroup import Cgroup
from kuntur._cgroups.folders import write
from kuntur._cgroups.limits import Limits
from kuntur._launcher.account import Account
from kuntur._launcher.adopted import Adopted
from kuntur._launcher.berths import Berth
from kuntur._launcher.messages import Excess, Start
from kuntur._launcher.shortage import HIGHEST_OOM_SCORE
from kuntur._processes import children, kill_trees, mark_of, with_descendants

_PASSES = 10


class Job:
    def __init__(self, start: Start, pid: int, berth: Berth, now: float) -> None:
        self.serial = start.serial
        self.lessor = start.lessor
        self.lease = start.lease
        self.pid = pid
        self.mark = berth.mark
        self.cgroup = berth.cgroup
        self.account = Account(berth.cgroup, start.limits, berth.oom, berth.not_in_force, self.pids)
        self.began = self.sampled = self.reported = now
        self.is_reaped = False
        self.signalled = False
        self.lapsed = False
        self.excess: Excess | None = None
        self.oom_score = berth.oom_score
        self._marked_out = set[int]()
        self.adopted: Adopted | None = None

    def adopt(self, pid: int, limits: Limits) -> None:
        self.adopted = Adopted(pid, self.mark)
        self.account.close(0, (0.0, 0.0))
        self.account = Account(Cgroup({}), limits, None, set(), self.pids)

    def pids(self) -> list[int]:
        if self.adopted:
            return self.adopted.pids()
        if self.cgroup:
            return self.cgroup.pids()
        if self.is_reaped:
            return []
        ours = children(os.getpid())
        return with_descendants(pid for pid in ours if pid == self.pid or mark_of(pid) == self.mark)

    def signal(self, number: int) -> None:
        """A soft signal is for the job's first process alone, which may pass it on."""
        if number in (signal.SIGSTOP, signal.SIGCONT):
            if not self.cgroup.freeze(number == signal.SIGSTOP) or self.adopted:
                self._signal_all(number)
            if self.adopted and number == signal.SIGCONT:
                _send(number, [self.pid])  # It may have been stopped before the adoption.
            return
        self.signalled = True
        if number == signal.SIGKILL:
            self.kill()
        else:
            # Docker's client would leave at a SIGTERM, and its container be killed at once.
            _send(number, self.adopted.first() if self.adopted else [self.pid])

    def kill(self) -> None:
        if not self.is_reaped:
            # It may not have joined its cgroup yet, or may have left it.
            kill_trees([self.pid])
        if self.cgroup:
            self.cgroup.kill()
        if self.adopted:
            kill_trees(self.pids())

    def kill_for(self, excess: Excess) -> None:
        self.excess = self.excess or excess
        self.kill()

    def mark_out(self, is_over: bool) -> None:
        """Should the kernel choose before we do, let it choose this job, however it is split up."""
        if not (is_over or self._marked_out):
            return
        # A process that was being born at the last call has missed it.
        pids, score = set(self.pids()), HIGHEST_OOM_SCORE if is_over else self.oom_score
        for pid in pids - self._marked_out if is_over else pids:
            with suppress(OSError):
                write(f"/proc/{pid}/oom_score_adj", score)
        self._marked_out = pids if is_over else set()

    def _signal_all(self, number: int) -> None:
        """Again and again, until no process has been born meanwhile."""
        done = set[int]()
        for _ in range(_PASSES):
            if not (new := [pid for pid in self.pids() if pid not in done]):
                return
            done.update(new)
            _send(number, new)


def _send(number: int, pids: list[int]) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)
