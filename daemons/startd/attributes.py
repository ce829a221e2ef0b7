"""What every slot of this machine advertises."""

import os

from kuntur import _machine
from kuntur._config.knobs import StartdSettings
from kuntur._config.reader import Config
from kuntur._daemon.ads import daemon_ad
from kuntur._job.resources import Resources
from kuntur.classad._ad import Ad

_WITHIN_LIMITS = " && ".join(
    f"MY.{name} > 0 && TARGET.Request{name} <= MY.{name}" for name in ("Cpus", "Memory", "Disk")
)


def measure_resources(settings: StartdSettings) -> Resources:
    disk = _machine.free_disk_kb(settings.execute) - settings.reserved_disk * 1024
    return Resources(settings.num_cpus, settings.memory, max(0, disk))


def common_attributes(settings: StartdSettings, config: Config, total: Resources) -> Ad:
    load = round(os.getloadavg()[0], 2)
    ad = daemon_ad(
        "Machine",
        settings.startd_name,
        settings,
        TargetType="Job",
        Arch=_machine.arch(),
        OpSys=_machine.opsys(),
        UidDomain=settings.uid_domain,
        FileSystemDomain=settings.filesystem_domain,
        HasFileTransfer=True,
        DetectedCpus=_machine.cpus(),
        DetectedMemory=_machine.memory_mb(),
        TotalLoadAvg=load,
        LoadAvg=round(load / total.cpus, 2),
        SlotID=1,
        MachineMaxVacateTime=settings.machinemaxvacatetime,
        **total.attributes("Total{}"),
    )
    for name in settings.startd_attrs:
        if text := config.expression(name):
            ad.set_text(name, text)
    ad.update_texts(
        {
            "SlotWeight": "Cpus",
            "Start": settings.start,
            "WithinResourceLimits": _WITHIN_LIMITS,
            "Requirements": "START && (WithinResourceLimits)",
        }
    )
    return ad
