"""The templates of `use CATEGORY : NAME`."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from kuntur._config import PRESETS
from kuntur._config.kinds import DAEMONS
from kuntur._errors import KunturError, Place
from kuntur._macros.functions import split_arguments
from kuntur._macros.scope import Scope
from kuntur._macros.syntax import escape
from kuntur._macros.table import MacroTable
from kuntur._text import excerpt

_USE = re.compile(r"(\w+)\s*:\s*(\w.*)", re.DOTALL)
_CALL = re.compile(r"(\w+)\s*(?:\(((?:[^()]|\([^()]*\))*)\))?[\s,]*|(.+)", re.DOTALL)

_ALWAYS_RUN_JOBS = """
    START = True
    SUSPEND = False
    CONTINUE = True
    PREEMPT = False
    KILL = False
    WANT_SUSPEND = False
    WANT_VACATE = True
    CLAIM_WORKLIFE = 1200
"""

_HARMLESS = {
    "every connection is authenticated, and the pool decides whom it admits": (
        "SECURITY:recommended SECURITY:recommended_v24_0 SECURITY:recommended_v9_0 SECURITY:strong "
        "SECURITY:host_based SECURITY:user_based SECURITY:with_authentication "
        "SECURITY:get_htcondor_idtokens"
    ),
    "Kuntur lacks this monitor": "FEATURE:Ganglia FEATURE:Adstash FEATURE:GPUsMonitor",
    "settings come only from files and variables": (
        "FEATURE:Remote_Config FEATURE:Remote_Runtime_Config"
    ),
}

Template = Callable[[MacroTable, list[str]], str]


class _Limit(NamedTuple):
    """What HTCondor's startd would enforce. Here the schedd does, from the job's ad."""

    exceeded: str
    hold_subcode: int = 0  # without one, the job is evicted
    hold_reason: str = ""


_OVERTIME = "time() - JobCurrentStartDate > ($(MAX_JOB_RUNTIME))"
_LIMITS = {
    "policy:limit_job_runtimes": _Limit(_OVERTIME),
    "policy:preempt_if_runtime_exceeds": _Limit(_OVERTIME),
    "policy:hold_if_runtime_exceeds": _Limit(
        _OVERTIME, 103, 'strcat("the job ran for over ", $(MAX_JOB_RUNTIME), " seconds")'
    ),
    "policy:hold_if_memory_exceeded": _Limit(
        "MemoryUsage > MemoryProvisioned", 102, '"the job used more memory than its slot has"'
    ),
}


def _role(*daemons: str) -> Template:
    def text(table: MacroTable, arguments: list[str]) -> str:
        # Our default is every daemon, so the first role starts from HTCondor's default instead.
        current = table.get("DAEMON_LIST")
        start = "$(DAEMON_LIST)" if current and current.place else "MASTER"
        return f"DAEMON_LIST = {start} {' '.join(daemons)}"

    return text


def _partitionable_slot(table: MacroTable, arguments: list[str]) -> str:
    number = arguments[0] or "1"
    return f"""
        NUM_SLOTS_TYPE_{number} = 1
        SLOT_TYPE_{number} = {",".join(arguments[1:]) or "100%"}
        SLOT_TYPE_{number}_PARTITIONABLE = true
    """


def _static_slots(table: MacroTable, arguments: list[str]) -> str:
    number = arguments[0] or "1"
    return f"""
        NUM_SLOTS_TYPE_{number} = {"".join(arguments[1:2]) or "$(NUM_CPUS)"}
        SLOT_TYPE_{number} = {",".join(arguments[2:])}
        SLOT_TYPE_{number}_PARTITIONABLE = false
    """


def _desktop(table: MacroTable, arguments: list[str]) -> str:
    return f"include : {escape(str(PRESETS / 'desktop.conf'))}"


def _runtime(table: MacroTable, arguments: list[str]) -> str:
    return f"MAX_JOB_RUNTIME = {arguments[0] or '24 * 3600'}"


def _fixed(text: str) -> Template:
    return lambda table, arguments: text


_SPELLED: dict[str, Template] = {
    "ROLE:Personal": _fixed(f"DAEMON_LIST = {' '.join(DAEMONS)}"),
    "ROLE:CentralManager": _role("COLLECTOR", "NEGOTIATOR"),
    "ROLE:Submit": _role("SCHEDD"),
    "ROLE:Execute": _role("STARTD"),
    "ROLE:get_htcondor_central_manager": _fixed("use ROLE : CentralManager"),
    "ROLE:get_htcondor_submit": _fixed("use ROLE : Submit"),
    "ROLE:get_htcondor_execute": _fixed("use ROLE : Execute"),
    "POLICY:Always_Run_Jobs": _fixed(_ALWAYS_RUN_JOBS),
    "POLICY:Limit_Job_Runtimes": _runtime,
    "POLICY:Preempt_If_Runtime_Exceeds": _runtime,
    "POLICY:Hold_If_Runtime_Exceeds": _runtime,
    "POLICY:Hold_If_Memory_Exceeded": _fixed(""),
    "POLICY:Desktop": _desktop,
    "FEATURE:GPUs": _fixed("STARTD_DETECT_GPUS = true"),
    "FEATURE:PartitionableSlot": _partitionable_slot,
    "FEATURE:StaticSlots": _static_slots,
}
TEMPLATES = {name.lower(): template for name, template in _SPELLED.items()} | {
    name.lower(): _fixed(f"warning : the template {name} has no effect, as {reason}; remove it")
    for reason, names in _HARMLESS.items()
    for name in names.split()
}


def templates_in(use: str, table: MacroTable) -> Iterator[tuple[str, str]]:
    """The key and text of each template that follows a `use`. Read each before taking the next."""
    statement = _USE.fullmatch(use)
    if not statement:
        raise KunturError(
            f"{excerpt(use)} names no template", remedy="write it like `use ROLE : Execute`"
        )
    for name, arguments, unreadable in _CALL.findall(statement[2]):
        full_name = f"{statement[1]}:{name or unreadable}"
        if full_name.lower() not in TEMPLATES:
            alike = [known for known in _SPELLED if known.startswith(f"{statement[1].upper()}:")]
            raise KunturError(
                f"Kuntur has no template {excerpt(full_name)}",
                remedy=f"remove it, or use one of {', '.join(alike or _SPELLED)}",
            )
        yield full_name.lower(), TEMPLATES[full_name.lower()](table, split_arguments(arguments))


def add_limits(table: MacroTable, used: dict[str, Place]) -> None:
    """Add the templates' limits to the site's own policy, once no later line can replace them."""

    def extend(knob: str, form: str, otherwise: str, place: Place) -> None:
        macro = table.get(knob)
        assert macro, "every knob has a default"
        own = f"({macro.raw})" if (Scope(table).value(knob) or "").strip() else otherwise
        table.set(macro.name, form.format(own), macro.place or place)

    for key, place in used.items():
        if limit := _LIMITS.get(key):
            # Local jobs have no slot, and so no slot's limits.
            test = f"(JobStatus == 2 && JobUniverse != 12 && {limit.exceeded}) =?= true"
            knob = "SYSTEM_PERIODIC_HOLD" if limit.hold_subcode else "SYSTEM_PERIODIC_VACATE"
            extend(knob, f"{test} || {{}}", "false", place)
            if limit.hold_subcode:
                for part, value in (("REASON", limit.hold_reason), ("SUBCODE", limit.hold_subcode)):
                    extend(f"{knob}_{part}", f"{test} ? {value} : {{}}", "undefined", place)
