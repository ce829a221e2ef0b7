"""How this machine holds jobs to their limits, and what it has to say about that."""

import os
from collections.abc import Callable

import structlog

from kuntur._cgroups.folders import read
from kuntur._cgroups.limits import memory_limit_file, set_file
from kuntur._cgroups.memory import memory_use
from kuntur._cgroups.survey import STANDARD_CONTROLLERS, Survey, survey
from kuntur._cgroups.tree import Tree
from kuntur._config.allowance import extra_controllers
from kuntur._config.cgroups import check_usable
from kuntur._config.knobs import StartdSettings
from kuntur._daemon.life import Daemon
from kuntur._daemon.waiting import off_loop
from kuntur._errors import KunturError
from kuntur._execute.launcher import Launcher
from kuntur._launcher.messages import Confine
from kuntur._pool.locks import running_pid
from kuntur._processes import with_descendants

log = structlog.get_logger()

_MOST_FAULTS = 10
# Of the machine's process ids, all jobs together leave the rest for everything else.
_SHARE_OF_PIDS = 0.75


class Enforcement:
    """Making one, and `close`, block."""

    def __init__(self, daemon: Daemon[StartdSettings], tag: int) -> None:
        self._daemon = daemon
        self._tag = tag
        self._extras = extra_controllers(daemon.settings)
        self._tree = self._plant()
        # By the file that they are about, if any, so that each job's value is not another fault.
        self._faults: dict[str, str] = {}
        self._lacks: dict[str, str] = {}
        self._limit_waits = False
        self.on_change: Callable[[], object] = lambda: None

    def close(self) -> None:
        self._tree.leave()

    def configure(self, launcher: Launcher) -> None:
        """Put the settings in force, at the start and after each reconfig."""
        settings, tree = self._daemon.settings, self._tree
        folders, limit = tree.jobs.folders, settings.all_jobs_memory_limit << 20
        self._faults.clear()
        self._lacks = tree.lacks if settings.base_cgroup else {}
        for lack in _in_words(self._lacks):
            log.warning("a limit is not in force as configured", reason=lack)
        faults = []
        # Under such a limit, v2 would kill jobs that have done nothing wrong.
        self._limit_waits = self._jobs_hold_over(limit)
        if self._limit_waits:
            faults.append("ALL_JOBS_MEMORY_LIMIT waits for the jobs to hold less than that")
        elif memory := folders.get("memory"):
            faults.append(set_file(memory, memory_limit_file(memory), limit))
        if pids := folders.get("pids"):
            faults.append(set_file(pids, "pids.max", int(_most_pids() * _SHARE_OF_PIDS)))
        if new := extra_controllers(settings) - self._extras:
            note = f"CGROUP_JOB_FILES gets the {min(new)} controller when the startd next starts"
            self._daemon.config_notes.append(note)
        launcher.on_unenforced = self.note
        above = tree.memory_limits_above()
        launcher.confine(Confine(folders, limit, above, settings.require_cgroups))
        self.note(faults)

    async def maintain(self, launcher: Launcher) -> None:
        """Make a tree again that someone has removed, and set a limit that had to wait."""
        limit = self._daemon.settings.all_jobs_memory_limit << 20
        if not self._tree.is_whole:
            log.warning("the jobs' cgroup has been removed, and is made again")
            self._tree = await off_loop(self._plant)
        elif not self._limit_waits or self._jobs_hold_over(limit):
            return
        self.configure(launcher)

    def note(self, faults: list[str]) -> None:
        for fault in filter(None, faults):
            key = fault.partition(" = ")[0]
            if key not in self._faults and len(self._faults) < _MOST_FAULTS:
                self._faults[key] = fault
                log.warning("a limit is not in force as configured", reason=fault)
                self.on_change()

    def attributes(self) -> dict[str, object]:
        settings = self._daemon.settings
        return {
            "Enforcement": self._kind,
            "EnforcementFaults": "; ".join([*_in_words(self._lacks), *self._faults.values()]),
            "CgroupLacks": self._lacks,
            "UnenforcedLimits": list(self._faults.values()),
            "CgroupControllers": self._controllers,
            "CgroupMemoryLimitPolicy": settings.cgroup_memory_limit_policy,
            "AllJobsMemoryLimit": settings.all_jobs_memory_limit,
        }

    def _plant(self) -> Tree:
        daemon, settings = self._daemon, self._daemon.settings
        found = Survey([], dict.fromkeys(STANDARD_CONTROLLERS, "BASE_CGROUP is empty"))
        if settings.base_cgroup:
            found = survey(settings.base_cgroup, self._extras)
        tree = Tree(found, self._tag, daemon.pool.run / f"{daemon.instance}.cgroups", self._daemons)
        if tree.stuck:
            log.error("cgroups of earlier jobs will not empty", first=tree.stuck[0].path)
        try:
            check_usable(settings, daemon.config, tree.lacks)
        except KunturError:
            tree.leave()
            raise
        log.info("cgroups for jobs", controllers=",".join(sorted(tree.jobs.folders)) or "none")
        return tree

    def _jobs_hold_over(self, limit: int) -> bool:
        memory = self._tree.jobs.folders.get("memory")
        return memory is not None and memory_use(memory).own > limit

    @property
    def _kind(self) -> str:
        """Memory is what can hurt a machine most, so its controller decides."""
        memory = self._tree.jobs.folders.get("memory")
        return f"cgroup-v{memory.version}" if memory else "polling"

    @property
    def _controllers(self) -> str:
        folders = sorted(self._tree.jobs.folders.items())
        return ",".join(f"{name}:v{folder.version}" for name, folder in folders)

    def _daemons(self) -> list[int]:
        """The master comes first, so that any daemon that it starts meanwhile is born in place."""
        is_masters = running_pid(self._daemon.pool, "master") == os.getppid()
        return with_descendants([os.getppid() if is_masters else os.getpid()])


def _in_words(reasons: dict[str, str]) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for controller, reason in reasons.items():
        by_reason.setdefault(reason, []).append(controller)
    return [f"no cgroup for {', '.join(names)}: {reason}" for reason, names in by_reason.items()]


def _most_pids() -> int:
    texts = (read(f"/proc/sys/kernel/{name}") for name in ("pid_max", "threads-max"))
    return min((int(text) for text in texts if text), default=32768)
