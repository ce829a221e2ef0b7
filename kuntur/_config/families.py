"""The knobs of slots, scripts, groups and limits, most with a number or a word in their names."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from kuntur._config.kinds import (
    PLACEHOLDER,
    SUBSYSTEMS,
    Amount,
    Arguments,
    Count,
    Duration,
    Environment,
    Factor,
    Folder,
    Fraction,
    GroupNames,
    Identifier,
    Identifiers,
    Inventory,
    Program,
    Quantity,
    Users,
    knob,
    knob_name,
    split_list,
)

if TYPE_CHECKING:
    from kuntur._config.config import Config


@dataclass(frozen=True)
class StartdListSettings:
    """Startd: slots, resources and scripts"""

    num_slots: Count | None = knob(
        "",
        "Divides the machine into this many equal static slots, unless a `NUM_SLOTS_TYPE_<n>` is "
        "set. With neither, one partitionable slot has everything.",
    )
    slot_type_0_partitionable: bool | None = knob(
        "",
        "Whether the slots of `NUM_SLOTS` are partitionable. If false, and `NUM_SLOTS` is not "
        "set, each core gets a static slot.",
    )
    machine_resource_names: Identifiers = knob(
        "", "If set, only these of the `MACHINE_RESOURCE_<name>` are offered."
    )
    startd_cron_joblist: Identifiers = knob(
        "", "The names of the scripts that add attributes to each slot."
    )


@dataclass(frozen=True)
class SlotType:
    """Startd: each type of slot, from 1 up"""

    shares: str = knob(
        "auto",
        "What each slot gets, as in `cpus=2, memory=25%, disk=1/4, gpus=1`. Memory is in MB and "
        "disk in KB, unless they have a unit. A bare share covers whatever is not named, and "
        "`auto` divides evenly what other slots leave.",
        name="SLOT_TYPE_<n>",
    )
    count: Amount = knob("0", "How many such slots there are.", name="NUM_SLOTS_TYPE_<n>")
    partitionable: bool = knob(
        "false", "Whether jobs carve slots out of them.", name="SLOT_TYPE_<n>_PARTITIONABLE"
    )


@dataclass(frozen=True)
class MachineResource:
    """Startd: each custom resource"""

    inventory: Inventory | None = knob(
        "",
        "How many the machine has, or the id of each. Jobs ask with `request_<name>`.",
        name="MACHINE_RESOURCE_<name>",
    )


@dataclass(frozen=True)
class CronJob:
    """Startd: each script in `STARTD_CRON_JOBLIST`"""

    executable: Program = knob(
        "",
        "It prints `Name = expression` lines. They are published when it exits with status 0, "
        "or prints a line that starts with `-`.",
        name="STARTD_CRON_<job>_EXECUTABLE",
    )
    args: Arguments = knob("", "Its arguments.", name="STARTD_CRON_<job>_ARGS")
    env: Environment = knob(
        "", "Variables that it gets besides the startd's.", name="STARTD_CRON_<job>_ENV"
    )
    cwd: Folder | None = knob(
        "", "The folder that it runs in, if not the startd's.", name="STARTD_CRON_<job>_CWD"
    )
    mode: Literal["Periodic", "WaitForExit", "OneShot"] = knob(
        "Periodic",
        "Whether it starts each period, a period after each exit, or once.",
        name="STARTD_CRON_<job>_MODE",
    )
    period: Duration = knob(
        "0",
        "`Periodic` needs one. Without one, `WaitForExit` waits 1 s, and a `OneShot` that fails "
        "waits for a reconfig.",
        name="STARTD_CRON_<job>_PERIOD",
    )
    prefix: Identifier | None = knob(
        "", "Goes before the name of each attribute.", name="STARTD_CRON_<job>_PREFIX"
    )
    kill: bool = knob(
        "false",
        "Whether a `Periodic` run that outlasts its period is ended as hung.",
        name="STARTD_CRON_<job>_KILL",
    )
    reconfig_rerun: bool = knob(
        "false",
        "Whether a `OneShot` runs again at each reconfig.",
        name="STARTD_CRON_<job>_RECONFIG_RERUN",
    )
    timeout: Duration | None = knob(
        "",
        "A longer run is ended as hung: 1m if empty, and never if 0. For `WaitForExit`, it counts "
        "from the last publication, and is 10m if empty.",
        name="STARTD_CRON_<job>_TIMEOUT",
    )


@dataclass(frozen=True)
class NegotiatorListSettings:
    """Negotiator: groups and concurrency limits"""

    group_names: GroupNames = knob(
        "", "The accounting groups. A subgroup's name is its parent's, a dot and a word."
    )
    group_accept_surplus: bool = knob(
        "false", "Whether groups may go over their quotas, with what others leave unused."
    )
    concurrency_limit_default: Quantity | None = knob(
        "", "The size of any concurrency limit that has no other. If empty, there is no bound."
    )


@dataclass(frozen=True)
class GroupKnobs:
    """Negotiator: each group in `GROUP_NAMES`"""

    fraction: Fraction | None = knob(
        "",
        "Its quota, as a fraction of its parent's, or of the pool.",
        name="GROUP_QUOTA_DYNAMIC_<group>",
    )
    quota: Quantity | None = knob(
        "", "Its quota in `SLOT_WEIGHT`, which counts cores by default.", name="GROUP_QUOTA_<group>"
    )
    accepts_surplus: bool | None = knob(
        "", "Overrides `GROUP_ACCEPT_SURPLUS`.", name="GROUP_ACCEPT_SURPLUS_<group>"
    )
    factor: Factor | None = knob(
        "", "Overrides `DEFAULT_PRIO_FACTOR` for its submitters.", name="GROUP_PRIO_FACTOR_<group>"
    )
    members: Users = knob(
        "",
        "Who, besides admins, may submit jobs in it. `*` is everyone. The schedd reads this.",
        name="GROUP_MEMBERS_<group>",
    )


@dataclass(frozen=True)
class Limit:
    """Negotiator: each concurrency limit"""

    most: Quantity | None = knob(
        "",
        "How much of it the running jobs may take together. The name may have one dot, as in "
        "`LICENSE.MATLAB_LIMIT`.",
        name="<name>_LIMIT",
    )


@dataclass(frozen=True)
class LimitSet:
    """Negotiator: each set of concurrency limits"""

    most: Quantity | None = knob(
        "",
        "The size of each limit named `<set>.<name>` that has none of its own.",
        name="CONCURRENCY_LIMIT_DEFAULT_<set>",
    )


class Family(NamedTuple):
    settings: type[Any]
    word: str  # a pattern for what stands in the names
    listed_by: str = ""  # a knob that says which words count
    must_be_listed: bool = False

    def names(self, word: str) -> list[str]:
        return [knob_name(field, word) for field in fields(self.settings)]

    def word_in(self, name: str) -> str | None:
        for field in fields(self.settings):
            pattern = f"({self.word})".join(PLACEHOLDER.split(knob_name(field)))
            if match := re.fullmatch(pattern, name, re.IGNORECASE):
                return match[1]
        return None

    def words(self, config: "Config") -> list[str]:
        """The members that the configuration has, each in its first spelling."""
        words = split_list(config.setting(self.listed_by)) if self.listed_by else []
        if not words and not self.must_be_listed:
            names = map(config.without_prefix, config.names())
            words = [word for name in names if (word := self.word_in(name))]
        spellings: dict[str, str] = {}
        for word in words:
            spellings.setdefault(word.lower(), word)
        return list(spellings.values())

    def members(self, config: "Config") -> Iterator[str]:
        for word in self.words(config):
            yield from self.names(word)


SLOT_TYPES = Family(SlotType, "[1-9][0-9]{0,8}")
RESOURCES = Family(MachineResource, r"(?!NAMES$|INVENTORY_)\w+", "MACHINE_RESOURCE_NAMES")
CRON_JOBS = Family(CronJob, r"\w+", "STARTD_CRON_JOBLIST", must_be_listed=True)
GROUPS = Family(
    GroupKnobs,
    r"(?!MAX_ALLOCATION_ROUNDS$|ROUND_ROBIN_RATE$)[\w.]+",
    "GROUP_NAMES",
    must_be_listed=True,
)
# Other knobs that end in _LIMIT: another subsystem's, another family's, and HTCondor's own.
_NO_LIMIT = (
    rf"(?:{'|'.join(SUBSYSTEMS)})\.|GROUP_(?:QUOTA|ACCEPT_SURPLUS|PRIO_FACTOR|MEMBERS)_"
    r"|CONCURRENCY_LIMIT_|MACHINE_RESOURCE_|STARTD_CRON_|DETECTED_CPUS_LIMIT$|\w+_GAHP_"
    r"|ALL_JOBS_MEMORY_LIMIT$|CGROUP_"
)
LIMITS = Family(Limit, rf"(?!{_NO_LIMIT})[a-z_]\w*(?:\.\w+)?")
LIMIT_SETS = Family(LimitSet, r"[a-z_]\w*")
FAMILIES = (SLOT_TYPES, RESOURCES, CRON_JOBS, GROUPS, LIMITS, LIMIT_SETS)
