"""Every name that Kuntur gives a meaning to: the knobs, and the built-in macros."""

import os
from collections.abc import Callable
from dataclasses import Field, dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any, NamedTuple

from kuntur import _machine
from kuntur._config import knobs
from kuntur._config.families import NegotiatorListSettings, StartdListSettings
from kuntur._config.kinds import SUBSYSTEMS, Folder, knob, knob_name
from kuntur._users import name_or_number
from kuntur._version import HTCONDOR_VERSION


@dataclass(frozen=True)
class SourceSettings:
    """Folders and further files"""

    local_dir: Folder | None = knob(
        "", "The pool's folder. `--dir` overrides it, and with neither it is the default pool's."
    )
    local_config_dir: str = knob("", "Folders whose files are read next, in order of name.")
    local_config_dir_exclude_regexp: str = knob(
        r"^[.#]|(~|\.(pl|py|sh|rpmsave|rpmnew|dpkg-old|dpkg-dist|cfsaved))$",
        "The names in those folders that are passed over.",
    )
    local_config_file: str = knob(
        "", "Files to read after those folders, or one command that ends in `|`."
    )
    require_local_config_file: bool = knob("true", "Whether a missing one is an error.")


SETTINGS_CLASSES: list[type[Any]] = [
    SourceSettings,
    *(cls for cls in vars(knobs).values() if isinstance(cls, type) and is_dataclass(cls)),
    StartdListSettings,
    NegotiatorListSettings,
]
KNOBS: dict[str, Field[Any]] = {
    knob_name(field): field for cls in SETTINGS_CLASSES for field in fields(cls)
}

# Not a knob of ours, but files written for HTCondor rely on its default.
INHERITED_DEFAULTS = {"COLLECTOR_HOST": "$(CONDOR_HOST)"}


def subsystem_of(cls: type) -> str | None:
    return next((name for name in SUBSYSTEMS if cls.__name__.upper().startswith(name)), None)


class BuiltIn(NamedTuple):
    meaning: str
    compute: Callable[[], object]


def built_ins(
    path: Path | None = None, subsystem: str | None = None, local_name: str | None = None
) -> dict[str, BuiltIn]:
    subsystem = (subsystem or "TOOL").upper()
    roles = {
        f"Is{name.title()}": BuiltIn(
            f"Whether `SUBSYSTEM` is `{name}`.", str(name == subsystem).lower
        )
        for name in SUBSYSTEMS
    }
    return {
        "DETECTED_CPUS": BuiltIn(
            "Whole cores, within the CPU affinity and the cgroup's quota.", _machine.cpus
        ),
        "DETECTED_CORES": BuiltIn("The same as `DETECTED_CPUS`.", _machine.cpus),
        "DETECTED_CPUS_LIMIT": BuiltIn("The same as `DETECTED_CPUS`.", _machine.cpus),
        "DETECTED_MEMORY": BuiltIn("Memory in MB, within the cgroup's limit.", _machine.memory_mb),
        "DETECTED_HOSTNAME": BuiltIn("The kernel's name for this machine.", _machine.hostname),
        "HOSTNAME": BuiltIn(
            "That name up to its first dot.", lambda: _machine.hostname().partition(".")[0]
        ),
        "ARCH": BuiltIn("The processor, such as `X86_64`.", _machine.arch),
        "OPSYS": BuiltIn("The operating system, such as `LINUX`.", _machine.opsys),
        "UNAME_ARCH": BuiltIn("What `uname -m` prints.", lambda: os.uname().machine),
        "UNAME_OPSYS": BuiltIn("What `uname -s` prints.", lambda: os.uname().sysname),
        "USERNAME": BuiltIn(
            "The user who reads the configuration.", lambda: name_or_number(os.getuid())
        ),
        "REAL_UID": BuiltIn("That user's id.", os.getuid),
        "REAL_GID": BuiltIn("That user's group id.", os.getgid),
        "PID": BuiltIn("The process that reads the configuration.", os.getpid),
        "PPID": BuiltIn("Its parent.", os.getppid),
        "CONFIG_ROOT": BuiltIn(
            "The folder of the first config file.", lambda: path.parent if path else ""
        ),
        "CONDOR_VERSION": BuiltIn(
            "The HTCondor release that Kuntur follows.", lambda: HTCONDOR_VERSION
        ),
        "MINUTE": BuiltIn("60.", lambda: 60),
        "HOUR": BuiltIn("3600.", lambda: 3600),
        "SUBSYSTEM": BuiltIn("The daemon that is reading, `SUBMIT` or `TOOL`.", lambda: subsystem),
        "LOCALNAME": BuiltIn("The local name, or `SUBSYSTEM`.", lambda: local_name or subsystem),
        **roles,
    }
