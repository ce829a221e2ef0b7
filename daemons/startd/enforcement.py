"""How this machine holds jobs to their limits, and what it has to say about that."""

import os
from collections.abc import Callable

import structlog

from kuntur._cgroups.folders import read
from kuntur._cgroups.limits import memory_limit_file, set_file
from kuntur._cgroups.survey import STANDARD_CONTROLLERS, Survey, survey
from kuntur._cgroups.tree import Tree
from kuntur._config.allowance import extra_controllers
from kuntur._config.cgroups import check_usable
from kuntur._config.knobs import StartdSettings
from kuntur._daemon.life import Daemon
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
        settings = daemon.settings
        self._extras = extra_controllers(settings)
        found = Survey([], dict.fromkeys(STANDARD_CONTROLLERS, "BASE_CGROUP is empty"))
        if settings.base_cgroup:
            found = survey(settings.base_cgroup, self._extras)
        record = daemon.pool.run / f"{daemon.instance}.cgroups"
        self._tree = tree = Tree(found, tag, record, self._daemons)
        if tree.stuck:
            log.error("cgroups of earlier jobs will not empty", first=tree.stuck[0].path)
        try:
            check_usable(settings, daemon.config, tree.lacks)
        except Exception:
            tree.leave()
            raise
        # By the file that they are about, if any, so that each job's value is not another fault.
        self._faults: dict[str, str] = {}
        self.on_change: Callable[[], object] = lambda: None
        log.info("enforcing limits", by=self._kind, controllers=self._controllers)

    def close(self) -> None:
        self._tree.leave()

    def configure(self, launcher: Launcher) -> None:
        """Put the settings in force, at the start and after each reconfig."""
        settings, tree = self._daemon.settings, self._tree
        folders, limit = tree.jobs.folders, settings.all_jobs_memory_limit << 20
        self._faults.clear()
        faults = _lacks(tree.lacks) if settings.base_cgroup else []
        if memory := folders.get("memory"):
            faults.append(set_file(memory, memory_limit_file(memory), limit))
        if pids := folders.get("pids"):
            faults.append(set_file(pids, "pids.max", int(_most_pids() * _SHARE_OF_PIDS)))
        if new := extra_controllers(settings) - self._extras:
            note = (
                f"the {min(new)} controller of CGROUP_JOB_FILES is used when the startd next starts"
            )
            self._daemon.config_notes.append(note)
        launcher.on_unenforced = self.note
        launcher.confine(
            Confine(folders, limit, tree.memory_limits_above(), settings.require_cgroups)
        )
        self.note(faults)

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
            "EnforcementFaults": "; ".join(self._faults.values()),
            "CgroupControllers": self._controllers,
            "CgroupMemoryLimitPolicy": settings.cgroup_memory_limit_policy,
            "AllJobsMemoryLimit": settings.all_jobs_memory_limit,
        }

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


def _lacks(reasons: dict[str, str]) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for controller, reason in reasons.items():
        by_reason.setdefault(reason, []).append(controller)
    return [f"no cgroup for {', '.join(names)}: {reason}" for reason, names in by_reason.items()]


def _most_pids() -> int:
    texts = (read(f"/proc/sys/kernel/{name}") for name in ("pid_max", "threads-max"))
    return min((int(text) for text in texts if text), default=32768)
