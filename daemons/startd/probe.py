"""Gathering what every slot of this machine advertises."""

import time

import structlog

from kuntur._config.knobs import StartdSettings
from kuntur._daemon.ads import daemon_ad
from kuntur._daemon.life import Daemon
from kuntur._daemon.waiting import off_loop
from kuntur._job.resources import STANDARD, Resources
from kuntur._machine import facts
from kuntur._machine.load import Load
from kuntur._machine.presence import Presence
from kuntur.classad._ad import Ad
from kuntur.daemons.startd.inventory import Inventory
from kuntur.daemons.startd.policy import Policy
from kuntur.daemons.startd.slot_ads import Conditions

log = structlog.get_logger()

# Other daemons act on these, and a slot has them only when they apply.
_STRUCTURAL = frozenset(
    """
    mytype machineresources partitionableslot dynamicslot draining drainreason remoteuser
    remoteowner remotesubmitter accountinggroup parentslotname currentrank preemptingdemand
    resting restreason restuntil onlyuser
    """.split()  # noqa: SIM905
)

# A job says how long it needs with whichever of these it has.
_NEEDED = " ?: ".join(
    f"TARGET.{name}" for name in ("AllowedJobDuration", "AllowedExecuteDuration", "MaxRuntime")
)


class Probe:
    def __init__(
        self, daemon: Daemon[StartdSettings], inventory: Inventory, only_user: str = ""
    ) -> None:
        self._only_user = only_user
        self._daemon = daemon
        self._inventory = inventory
        self._facts = facts.attributes()
        self._presence = Presence()
        self._load = Load()
        self._idle_times: dict[str, int] = {}
        self._loads = 0.0, 0.0
        self._refused: set[str] = set()

    async def sample(self, launcher_pid: int | None) -> None:
        def read() -> None:
            self._idle_times = self._presence.sample(self._daemon.settings.console_devices)
            self._loads = self._load.sample(launcher_pid)

        await off_loop(read)

    def conditions(
        self, policy: Policy, from_cron: dict[str, str], leaves_at: float | None
    ) -> Conditions:
        """The admin and the scripts may replace what was probed, but not the policy."""
        settings, config = self._daemon.settings, self._daemon.config
        total, (load, ours), clock = self._inventory.total(settings), self._loads, time.localtime()
        ad = daemon_ad("Machine", settings.startd_name, settings, **self._facts)
        ad.update(
            TargetType="Job",
            UidDomain=settings.uid_domain,
            FileSystemDomain=settings.filesystem_domain,
            HasFileTransfer=True,
            HasSshToJob=settings.enable_ssh_to_job,
            HasSelfCheckpointTransfers=True,
            TotalLoadAvg=round(load, 2),
            TotalCondorLoadAvg=round(ours, 2),
            ClockDay=(clock.tm_wday + 1) % 7,
            ClockMin=clock.tm_hour * 60 + clock.tm_min,
            **self._idle_times,
            **self._inventory.attributes,
            **total.attributes("Total{}"),
        )
        if settings.startd_max_lease_duration:
            ad.set("MaxLeaseDuration", settings.startd_max_lease_duration)
        ad.set_text("SlotWeight", settings.slot_weight)
        listed = {name: text for name in settings.startd_attrs if (text := config.expression(name))}
        for name, text in (listed | from_cron).items():
            if name.lower() not in _STRUCTURAL:
                ad.set_text(name, text)
            elif name not in self._refused:
                self._refused.add(name)
                log.warning("only the startd may set this attribute", attribute=name)
        if config.setting("STARTD_CRON_JOBLIST").strip():
            ad.set("CronAttributes", " ".join(from_cron))
        ad.update_texts(policy.attributes)
        if self._only_user:
            ad.set("OnlyUser", self._only_user)
        _add_requirements(ad, total, leaves_at)
        return Conditions(ad, max(0.0, load - ours), ours)


def _add_requirements(ad: Ad, total: Resources, leaves_at: float | None) -> None:
    limits = [
        f"MY.{name} > 0 && TARGET.Request{name} <= MY.{name}"
        if name in STANDARD
        else f"(TARGET.Request{name} ?: 0) <= MY.{name}"
        for name in total
    ]
    ad.set_text("WithinResourceLimits", " && ".join(limits))
    requirements = "START && (WithinResourceLimits)"
    if "OnlyUser" in ad:
        requirements = f"TARGET.Owner =?= MY.OnlyUser && {requirements}"
    if leaves_at is not None:
        ad.set_text("TimeToLive", f"{int(leaves_at)} - time()")
        requirements += f" && ({_NEEDED} ?: 0) < MY.TimeToLive"
    ad.set_text("Requirements", requirements)
