"""Checking the knobs of cgroups and limits before any job meets them."""

from collections.abc import Mapping

from kuntur._cgroups.survey import ESSENTIAL_CONTROLLERS
from kuntur._config.allowance import LimitError, allowance
from kuntur._config.config import Config
from kuntur._config.knobs import StartdSettings
from kuntur._errors import KunturError
from kuntur._job.resources import STANDARD
from kuntur.classad._ad import Ad

_MEMORY_KNOBS = ("CGROUP_HARD_MEMORY_LIMIT_EXPR", "CGROUP_SOFT_MEMORY_LIMIT_EXPR")


def check_limits(settings: StartdSettings, config: Config) -> list[KunturError]:
    """Try the smallest slot and the largest. Raise what fails for both, and return warnings."""
    faults = []
    for cores, memory in ((1, STANDARD["Memory"]), (settings.num_cpus, settings.memory)):
        slot = Ad.of(
            Cpus=cores, Memory=memory, TotalCpus=settings.num_cpus, TotalMemory=settings.memory
        )
        try:
            allowance(settings, slot, Ad.of(RequestCpus=cores, RequestMemory=memory))
        except LimitError as error:
            error.place = config.place(error.knob)
            faults.append(error)
    if len(faults) > 1:
        raise faults[0]
    policy = settings.cgroup_memory_limit_policy
    given = [knob for knob in _MEMORY_KNOBS if getattr(settings, knob.lower())]
    if (policy == "custom" and not given) or (policy == "none" and given):
        raise KunturError(
            f"CGROUP_MEMORY_LIMIT_POLICY = {policy} "
            + (f"contradicts {given[0]}" if given else "has no limit to apply"),
            place=config.place("CGROUP_MEMORY_LIMIT_POLICY"),
            remedy="make it custom" if given else f"set {' or '.join(_MEMORY_KNOBS)}",
        )
    return [*faults]


def check_usable(settings: StartdSettings, config: Config, lacks: Mapping[str, str]) -> None:
    """`lacks` has the reason for each controller that cannot be used."""
    missing = [name for name in ESSENTIAL_CONTROLLERS if name in lacks]
    if missing and settings.require_cgroups:
        raise KunturError(
            f"REQUIRE_CGROUPS is true, but there is no {missing[0]} cgroup: {lacks[missing[0]]}",
            place=config.place("REQUIRE_CGROUPS"),
            remedy="see `kuntur doctor`",
        )
