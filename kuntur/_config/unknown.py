"""Find the names that were set to no effect, and say what may have been meant."""

import re

from kuntur._config import htcondor_knobs
from kuntur._config.catalog import KNOBS, built_ins
from kuntur._config.families import FAMILIES
from kuntur._config.kinds import SUBSYSTEMS
from kuntur._errors import KunturError
from kuntur._macros.table import Macro, MacroTable
from kuntur._text import nearest

# What `_CONDOR_` starts in a job's environment. A job may well run our commands.
_JOB_VARIABLE = re.compile(
    r"_CONDOR_(SCRATCH_DIR|SLOT|SLOT_NAME|JOB_AD|MACHINE_AD|JOB_IWD|JOB_PIDS|BIN|CREDS|INHERIT"
    r"|CHIRP_CONFIG|WRAPPER_ERROR_FILE|REMOTE_SPOOL_DIR|PROCNO|NPROCS|ANCESTOR_\d+|ASSIGNED\w+)",
    re.IGNORECASE,
)
_HTCONDOR_KNOB = "is an HTCondor knob that has no effect in Kuntur"


def unknown_knobs(table: MacroTable, used: set[str]) -> list[KunturError]:
    written = [
        macro for macro in table if macro.place and not _JOB_VARIABLE.fullmatch(macro.place.file)
    ]
    known = {name.upper() for name in (*KNOBS, *built_ins(), *used)}
    return [warning for macro in written if (warning := _warning(macro, known, table))]


def _warning(macro: Macro, known: set[str], table: MacroTable) -> KunturError | None:
    def warn(cause: str, remedy: str) -> KunturError:
        return KunturError(f"{macro.name} {cause}", place=macro.place, remedy=remedy)

    if macro.name.upper() in known:
        return None
    name = table.without_prefix(macro.name).upper()
    prefix, dot, rest = name.partition(".")
    if dot and prefix in SUBSYSTEMS:
        name = rest
    if name in known:
        return None
    for family in FAMILIES:
        if family.listed_by and (word := family.word_in(name)):
            return warn(
                f"has no effect, as {family.listed_by} does not list {word}", "add it to the list"
            )
    if remedy := htcondor_knobs.instead_of(name):
        return warn(_HTCONDOR_KNOB, remedy)
    for start in ("STARTD_CRON_", "GROUP_"):
        if name.startswith(start):
            ours = [other for other in known if other.startswith(start)]
            close = nearest(name, ours, 0)
            return warn("has no effect in Kuntur", f"remove it; the nearest knob is {close}")
    if "." in name:
        return warn(
            "has no effect, as its prefix is no subsystem of Kuntur",
            f"use one of {', '.join(SUBSYSTEMS)}",
        )
    is_typo = name not in htcondor_knobs.NAMES and nearest(name, KNOBS, 0.85)
    if not is_typo and (name in htcondor_knobs.NAMES or htcondor_knobs.FAMILIES.fullmatch(name)):
        return warn(_HTCONDOR_KNOB, "remove it")
    close = nearest(name, KNOBS, 0)
    return warn("is not a knob, and nothing uses it", f"the nearest knob is {close}")
