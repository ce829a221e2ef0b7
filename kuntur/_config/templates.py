"""The templates of `use CATEGORY : NAME`."""

import re
from collections.abc import Callable, Iterator

from kuntur._config.kinds import DAEMONS
from kuntur._errors import KunturError
from kuntur._macros.functions import split_arguments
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

Template = Callable[[MacroTable, list[str]], str]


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


_SPELLED: dict[str, Template] = {
    "ROLE:Personal": lambda table, arguments: f"DAEMON_LIST = {' '.join(DAEMONS)}",
    "ROLE:CentralManager": _role("COLLECTOR", "NEGOTIATOR"),
    "ROLE:Submit": _role("SCHEDD"),
    "ROLE:Execute": _role("STARTD"),
    "POLICY:Always_Run_Jobs": lambda table, arguments: _ALWAYS_RUN_JOBS,
    "FEATURE:PartitionableSlot": _partitionable_slot,
}
TEMPLATES = {name.lower(): template for name, template in _SPELLED.items()}


def template_texts(use: str, table: MacroTable) -> Iterator[str]:
    """The text of each template that follows a `use`. Read each before taking the next."""
    statement = _USE.fullmatch(use)
    if not statement:
        raise KunturError(
            f"{excerpt(use)} names no template", remedy="write it like `use ROLE : Execute`"
        )
    for name, arguments, unreadable in _CALL.findall(statement[2]):
        full_name = f"{statement[1]}:{name or unreadable}"
        if full_name.lower() not in TEMPLATES:
            raise KunturError(
                f"Kuntur has no template {excerpt(full_name)}",
                remedy=f"remove it, or use one of {', '.join(_SPELLED)}",
            )
        yield TEMPLATES[full_name.lower()](table, split_arguments(arguments))
