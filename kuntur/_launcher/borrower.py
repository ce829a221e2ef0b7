"""The backfill client and its tasks, held to what is lent to them whether or not they agree."""

from math import inf

from kuntur._cgroups.limits import Limits, apply
from kuntur._launcher.job import Job
from kuntur._launcher.messages import Lend
from kuntur._launcher.proc import kilobytes
from kuntur._processes import is_alive, kill_trees, with_descendants

# A loan stays in force this long after it shrinks, so that tasks can leave in good order.
# Meanwhile jobs already come first, for the cores and in a shortage of memory.
_GRACE_SECONDS = 2.0
_LOOK_SECONDS, _DYING_SECONDS = 1.0, 0.02
# What the client itself needs, even when nothing is lent.
_CLIENTS_CORES, _CLIENTS_MEMORY = 0.1, 128 << 20
# So that the limit is not rewritten for every page that a job touches.
_MEMORY_STEP = 16 << 20


class Borrower:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.due = inf
        self._loan: Lend | None = None
        # The loans that are in their grace, each with its end.
        self._earlier: list[tuple[float, Lend]] = []
        self._in_force = Limits()
        self._victims: list[int] = []
        self._shed_at = -inf

    @property
    def may_overdraw(self) -> bool:
        return bool(self._earlier) or self.job.account.now.own > (self._in_force.hard_memory or inf)

    def lend(self, loan: Lend, now: float) -> None:
        if (last := self._loan) and (loan.cores < last.cores or loan.memory < last.memory):
            self._earlier.append((now + _GRACE_SECONDS, last))
        self._loan, self.due = loan, now

    def enforce(self, now: float, spare: int | None) -> None:
        """If jobs may overdraw, `spare` is how much more it can take and leave them no shortage."""
        assert self._loan
        if self._awaits_victims(now):
            self.due = now + _DYING_SECONDS
            return
        self._earlier = [(end, loan) for end, loan in self._earlier if end > now]
        self.due = min([now + _LOOK_SECONDS, *(end for end, _ in self._earlier[:1])])
        loans = [self._loan, *(loan for _, loan in self._earlier)]
        memory = max(loan.memory for loan in loans)
        cores = max(loan.cores for loan in loans) + _CLIENTS_CORES
        account, folders = self.job.account, self.job.cgroup.folders
        if spare is not None:
            account.sample()
            memory = min(memory, (account.now.own + spare) // _MEMORY_STEP * _MEMORY_STEP)
        memory = max(_CLIENTS_MEMORY, memory)
        limits = Limits(hard_memory=memory, most_cores=cores if "cpu" in folders else None)
        if limits == self._in_force and account.now.own <= memory:
            return
        # v1 would refuse a limit that is below what is in use, and v2 would choose whom to kill.
        account.sample()
        if account.now.own > memory:
            self.due = now + _DYING_SECONDS
            if not self.shed(now):
                self.job.kill()
        elif not apply(folders, limits):
            self._in_force = limits

    def shed(self, now: float) -> bool:
        """Kill a task, which the client will run again. Return whether memory is coming free."""
        if any(map(is_alive, self._victims)):
            return True
        sizes = {pid: _size(pid) for pid in self.job.pids() if pid != self.job.pid}
        # The client's word is not enough for killing a pid: it must be in here.
        named = [pid for pid in (self._loan.shed_first if self._loan else ()) if sizes.get(pid)]
        largest = sorted(filter(sizes.get, sizes), key=sizes.__getitem__, reverse=True)
        if not (order := named or largest):
            return False
        # A task may be a wrapper, whose children hold the memory.
        self._victims = with_descendants(order[:1])
        kill_trees(self._victims)
        # Its limit must come down before the client starts the task again.
        self._shed_at, self.due = now, now + _DYING_SECONDS if self._loan else inf
        return True

    def _awaits_victims(self, now: float) -> bool:
        """What is in use cannot be told while they die. One that is stuck is not waited for."""
        return now < self._shed_at + _LOOK_SECONDS and any(map(is_alive, self._victims))


def _size(pid: int) -> int:
    return kilobytes(f"/proc/{pid}/status").get("VmRSS", 0)
