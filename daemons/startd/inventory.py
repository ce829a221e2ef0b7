"""What this machine has, and the slots that it is divided into."""

import structlog

from kuntur import _machine
from kuntur._config.knobs import StartdSettings
from kuntur._config.reader import Config
from kuntur._config.slots import custom_resources, plan_slots
from kuntur._errors import KunturError
from kuntur._job.resources import STANDARD, Resources, unit_attribute
from kuntur._machine import gpus
from kuntur.daemons.startd.slot import Kind, Slot, Units

log = structlog.get_logger()


class Inventory:
    """Making one blocks, as it may ask the GPU driver."""

    def __init__(self, settings: StartdSettings, config: Config) -> None:
        self.attributes: dict[str, object] = {}
        self._declared = custom_resources(config)
        declared = dict(self._declared)
        # HTCondor's configurations turn it off by leaving it empty.
        detects = settings.startd_detect_gpus and (config.raw("STARTD_DETECT_GPUS") or "").strip()
        found = self._discover() if detects and "GPUs" not in declared else {}
        # Each GPU needs an id for CUDA_VISIBLE_DEVICES, so a bare count stands for the first few.
        if isinstance(number := declared.setdefault("GPUs", tuple(found)), int):
            declared["GPUs"] = tuple(map(str, range(number)))
        self._units: Units = {name: ids for name, ids in declared.items() if isinstance(ids, tuple)}
        self._custom = {
            name: len(amount) if isinstance(amount, tuple) else amount
            for name, amount in declared.items()
        }
        for resource, ids in self._units.items():
            for unit in ids:
                self.attributes[unit_attribute(resource, unit)] = found.get(unit, {"Id": unit})
        self.attributes |= _shared_by_all(list(found.values()))
        self.attributes["MachineResources"] = " ".join([*STANDARD, *self._custom])
        self.attributes["DetectedGPUs"] = len(found)
        self._disk = 0
        self.measure_disk(settings)

    def is_as_declared(self, config: Config) -> bool:
        return custom_resources(config) == self._declared

    def measure_disk(self, settings: StartdSettings, cached_kb: int = 0) -> None:
        """Only while no job runs, or what they have written would count as used and as taken."""
        free = _machine.free_disk_kb(settings.execute) + cached_kb  # The cache gives way to jobs.
        self._disk = max(0, free - settings.reserved_disk * 1024)

    def total(self, settings: StartdSettings) -> Resources:
        standard = {"Cpus": settings.num_cpus, "Memory": settings.memory, "Disk": self._disk}
        return Resources(standard | self._custom)

    def slots(self, settings: StartdSettings, config: Config, now: float) -> list[Slot]:
        left = dict(self._units)
        slots = []
        for number, plan in enumerate(plan_slots(config, self.total(settings)), start=1):
            units = {name: ids[: plan.amounts[name]] for name, ids in left.items()}
            left = {name: ids[plan.amounts[name] :] for name, ids in left.items()}
            kind = Kind.PARTITIONABLE if plan.partitionable else Kind.STATIC
            name = f"slot{number}@{settings.startd_name}"
            amounts = Resources(plan.amounts)
            slots.append(Slot(name, kind, number, plan.type_id, amounts, units, now, now))
        return slots

    def _discover(self) -> dict[str, dict[str, object]]:
        try:
            return {gpu.id: gpu.properties for gpu in gpus.discover()}
        except KunturError as error:
            log.error("no GPUs are offered", reason=str(error))
            self.attributes["GPUsError"] = str(error)
            return {}


def _shared_by_all(devices: list[dict[str, object]]) -> dict[str, object]:
    """Older submit files test these, under either prefix, in their Requirements."""
    return {
        f"{prefix}{name}": value
        for name, value in (devices[0].items() if devices else ())
        if all(device.get(name) == value for device in devices)
        for prefix in ("GPUs_", "CUDA")
    }
