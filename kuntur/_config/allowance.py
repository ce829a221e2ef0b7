"""What one job may use on one slot, by the machine's knobs."""

from math import isfinite
from typing import NamedTuple

from kuntur._cgroups.limits import Limits, controller_of
from kuntur._config.knobs import StartdSettings
from kuntur._errors import KunturError
from kuntur._text import excerpt
from kuntur.classad import _tree as tree
from kuntur.classad._ad import Ad
from kuntur.classad._expr import Expr, stored_expression
from kuntur.classad._values import UNDEFINED, Value, literal

_MOST = 2**40
_LONGEST_VALUE = 1000
# These move, stop or kill processes, and are no settings.
_OURS = {"cgroup.procs", "cgroup.threads", "cgroup.kill", "cgroup.freeze", "freezer.state"}
# An exec needs about this much, in MB.
_LEAST_HARD_LIMIT = 4


class Allowance(NamedTuple):
    limits: Limits
    disk_kb: int | None = None


UNLIMITED = Allowance(Limits())


class LimitError(KunturError):
    def __init__(self, knob: str, cause: str, remedy: str) -> None:
        super().__init__(f"{knob} {cause}", remedy=remedy)
        self.knob = knob


def allowance(settings: StartdSettings, slot: Ad, job: Ad) -> Allowance:
    """An expression that is undefined for the job counts as if its knob were empty."""

    def number(knob: str, least: float, most: float = _MOST) -> float | None:
        text = getattr(settings, knob.lower())
        value: Value = stored_expression(text).evaluate(slot, job) if text else UNDEFINED
        if value is UNDEFINED:
            return None
        if type(value) not in (int, float) or not (isfinite(value) and least <= value <= most):
            remedy = f"make it a number from {least:g} to {most:g}"
            raise LimitError(knob, f"gives {excerpt(literal(value))}", remedy)
        return float(value)

    def size(knob: str, otherwise: int | None, least: float = 0) -> int | None:
        megabytes = number(knob, least)
        return otherwise if megabytes is None else round(megabytes) << 20

    policy, request = settings.cgroup_memory_limit_policy, slot.integer("Memory") << 20
    hard = soft = None
    if policy != "none":
        hard = size(
            "CGROUP_HARD_MEMORY_LIMIT_EXPR",
            request if policy == "hard" else None,
            _LEAST_HARD_LIMIT,
        )
        implied = min(request, hard or request) if policy == "soft" else None
        soft = size("CGROUP_SOFT_MEMORY_LIMIT_EXPR", implied)
    if hard is not None and soft is not None and soft > hard:
        raise LimitError(
            "CGROUP_SOFT_MEMORY_LIMIT_EXPR",
            f"puts the soft limit, {soft >> 20} MB, above the hard one, {hard >> 20} MB, "
            f"for a slot of {request >> 20} MB",
            "lower the soft limit or raise the hard one",
        )
    swappiness, processes = (
        number("CGROUP_SWAPPINESS", 0, 200),
        number("CGROUP_PROCESS_LIMIT_EXPR", 1),
    )
    limits = Limits(
        hard_memory=hard,
        soft_memory=request if soft is None else soft,
        protected_memory=size("CGROUP_LOW_MEMORY_LIMIT", soft),
        swap=size("CGROUP_SWAP_LIMIT_EXPR", 0 if settings.disable_swap_for_job else None),
        swappiness=None if swappiness is None else int(swappiness),
        cores=slot.integer("Cpus"),
        most_cores=number("CGROUP_CPU_LIMIT_EXPR", 0.01),
        processes=None if processes is None else min(int(processes), 2**22),
        files=_files(settings, slot, job),
    )
    return Allowance(limits, slot.integer("Disk") if settings.startd_enforce_disk_limits else None)


def extra_controllers(settings: StartdSettings) -> set[str]:
    """Those of CGROUP_JOB_FILES."""
    return set(map(controller_of, _job_files(settings))) - {"cgroup"}


def _job_files(settings: StartdSettings) -> dict[str, Expr]:
    node = stored_expression(settings.cgroup_job_files or "[]").node
    if not isinstance(node, tree.Record):
        raise LimitError("CGROUP_JOB_FILES", "is not an ad", "write one such as ['io.weight' = 50]")
    for name, _ in node.attributes:
        if "/" in name or not all(name.partition(".")) or name.lower() in _OURS:
            remedy = "name a controller's file, in single quotes, such as 'io.weight'"
            raise LimitError("CGROUP_JOB_FILES", f"cannot set {excerpt(name)}", remedy)
    return {name.lower(): Expr(value) for name, value in node.attributes}


def _files(settings: StartdSettings, slot: Ad, job: Ad) -> dict[str, str]:
    files = {}
    for name, expr in _job_files(settings).items():
        value = expr.evaluate(slot, job)
        if type(value) in (bool, int) or (type(value) is float and isfinite(value)):
            files[name] = str(round(value))
        elif type(value) is str and value.isprintable() and len(value) <= _LONGEST_VALUE:
            files[name] = value
        elif value is not UNDEFINED:
            cause = f"gives {excerpt(literal(value))} for {name}"
            raise LimitError("CGROUP_JOB_FILES", cause, "make it a number, or one line of text")
    return files
