"""What one job has used, and whether it has used too much: from its cgroup, or else from /proc."""

from collections.abc import Callable

from kuntur._cgroups.cgroup import Cgroup
from kuntur._cgroups.limits import Limits
from kuntur._cgroups.memory import MemoryUse, Oom, OomWatch, memory_use, peak_with_cache
from kuntur._launcher.messages import Excess, Use
from kuntur._launcher.proc import cpu_seconds, kilobytes


class Account:
    def __init__(
        self,
        cgroup: Cgroup,
        limits: Limits,
        oom: OomWatch | None,
        not_in_force: set[str],
        pids: Callable[[], list[int]],
    ) -> None:
        """What the kernel does not enforce, of the limits on memory and processes, is polled."""
        self.limits = limits
        self.now = MemoryUse()
        self._cgroup = cgroup
        self._memory = cgroup.folders.get("memory")
        self._oom = oom
        self._pids = pids
        self._polls_memory = not self._memory or "hard_memory" in not_in_force
        self._polls_processes = "pids" not in cgroup.folders or "processes" in not_in_force
        self._peak = MemoryUse()
        self._peak_processes = 0
        # At the last sample before any kill: its overdraft, and the kernel's peak.
        self._before_kill: tuple[int, int | None] = 0, 0
        self._cpu = 0.0, 0.0

    @property
    def is_polled(self) -> bool:
        return self._polls_memory and self.limits.hard_memory is not None

    @property
    def swap_left(self) -> int | None:
        allowed = self.limits.allowed_swap
        return None if allowed is None else max(0, allowed - self.now.swap)

    @property
    def overdraft(self) -> int:
        """How far it is over its soft limit just now."""
        soft = self.limits.soft_memory
        return 0 if soft is None else max(0, self.now.own - soft)

    def sample(self) -> Excess | None:
        limits = self.limits
        pids = self._pids() if self._polls_processes or not self._memory else []
        # First, so that it shows any growth which the figures below miss.
        kernels_peak = peak_with_cache(self._memory) if self._memory and limits.may_overdraw else 0
        self._note(memory_use(self._memory) if self._memory else self._measure(pids))
        self._peak_processes = max(self._peak_processes, len(pids))
        if (
            self._polls_memory
            and limits.hard_memory is not None
            and self.now.own > limits.hard_memory
        ):
            return Excess.OWN_MEMORY
        if self._polls_processes and limits.processes is not None and len(pids) > limits.processes:
            return Excess.PROCESSES
        if not (excess := self._killed_by_kernel(None)):
            self._before_kill = self.overdraft, kernels_peak
        return excess

    def close(self, largest_process: int, cpu: tuple[float, float]) -> Excess | None:
        """Take the last figures. `largest_process` and `cpu` are what waiting for the job gave."""
        self._cpu = max(self._cpu, cpu, key=sum)
        if self._memory:
            self._note(memory_use(self._memory))
        excess = self._killed_by_kernel(largest_process)
        self._note_spike(largest_process)
        if self._oom:
            self._oom.close()
        return excess

    def use(self) -> Use:
        if (cpu := self._cgroup.cpu_seconds()) is None:
            cpu = cpu_seconds(self._pids())
        self._cpu = max(self._cpu, cpu, key=sum)
        self._peak_processes = max(self._peak_processes, self._cgroup.peak_processes())
        return Use(*self._cpu, self._peak.own >> 10, self._peak.swap >> 10, self._peak_processes)

    def _killed_by_kernel(self, largest_process: int | None) -> Excess | None:
        match self._oom.check() if self._oom else None:
            case Oom.AT_OWN_LIMIT:
                self._note_peak(self.limits.hard_memory or 0)
                self._note_spike(largest_process)
                return Excess.OWN_MEMORY
            case Oom.AT_OUTER_LIMIT:
                self._note_spike(largest_process)
                return Excess.OVER_REQUEST if self._was_over_request() else Excess.SHORTAGE
        return None

    def _was_over_request(self) -> bool:
        """When it was killed. What it borrowed earlier and gave back does not count."""
        if not (self._memory and self.limits.may_overdraw):
            return False
        overdraft, kernels_peak = self._before_kill
        has_grown = peak_with_cache(self._memory) != kernels_peak
        return overdraft > 0 or (has_grown and self._peak.own > (self.limits.soft_memory or 0))

    def _note(self, use: MemoryUse) -> None:
        self.now, self._peak = use, MemoryUse(*map(max, self._peak, use))

    def _note_peak(self, own: int) -> None:
        self._peak = self._peak._replace(own=max(self._peak.own, own))

    def _note_spike(self, largest_process: int | None) -> None:
        """A peak between samples. Either of the kernel's peaks can include cache; seldom both."""
        bounds = [largest_process]
        if self._memory and (peak := peak_with_cache(self._memory)) is not None:
            bounds.append(peak - self._peak.cache)
        self._note_peak(min((each for each in bounds if each is not None), default=0))

    def _measure(self, pids: list[int]) -> MemoryUse:
        """Pages that forks share would count many times, but finding them out is slow."""
        statuses = [kilobytes(f"/proc/{pid}/status") for pid in pids]
        own = [each.get("RssAnon", 0) + each.get("RssShmem", 0) for each in statuses]
        if len(pids) > 1 and sum(own) << 10 > self._peak.own:
            for number, pid in enumerate(pids):
                if "Pss_Anon" in (shares := kilobytes(f"/proc/{pid}/smaps_rollup")):
                    own[number] = shares["Pss_Anon"] + shares.get("Pss_Shmem", 0)
        return MemoryUse(sum(own) << 10, 0, sum(each.get("VmSwap", 0) for each in statuses) << 10)
