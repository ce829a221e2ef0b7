"""The options of `condor_q` that ask for an analysis."""

from typing import NamedTuple

from kuntur._cli.options import Arguments, Option
from kuntur._cli.selection import all_of
from kuntur._errors import KunturError
from kuntur._text import excerpt
from kuntur.classad._values import literal

ANALYSIS_OPTIONS = (
    Option(
        "an|alyze",
        "say why the jobs are not running; with :summary, in a row for each answer",
        suffix="summary",
    ),
    Option("bet|ter-analyze", "the same, clause by clause, as `kuntur why` does", suffix="summary"),
    Option("mach|ine", "analyze against only this slot or machine", "NAME"),
    Option("mcon|straint", "analyze against only the slots that pass this expression", "EXPR"),
)
NO_REVERSE = "use -better-analyze with -machine, which says what a machine has against each job"


class Request(NamedTuple):
    has_clauses: bool
    is_summary: bool
    # A constraint.
    machines: str


def requested(arguments: Arguments, *, has_view: bool) -> Request | None:
    uses = [use for use in arguments.given if use.name in ("analyze", "better-analyze")]
    constraints = [all_of(arguments.values("mconstraint"))]
    if names := arguments.values("machine"):
        known = '{Name, Machine, split(Machine, ".")[0]}'
        constraints.append(" || ".join(f"member({literal(name)}, {known})" for name in names))
    machines = " && ".join(f"({text})" for text in constraints if text)
    if not uses:
        if machines:
            raise KunturError("-machine and -mconstraint need an analysis", remedy="add -analyze")
        return None
    if has_view or arguments.has("totals"):
        raise KunturError("an analysis has its own form", remedy="leave out -totals or the format")
    qualifiers = {_qualifier(word) for use in uses for word in use.suffix.split(",") if word}
    return Request(arguments.has("better-analyze"), "summary" in qualifiers, machines)


def _qualifier(typed: str) -> str:
    """Priority is always taken into account."""
    for name in ("summary", "priority"):
        if name.startswith(typed.lower()):
            return name
    if "reverse".startswith(typed.lower()):
        raise KunturError("HTCondor's :reverse is not supported", remedy=NO_REVERSE)
    raise KunturError(f"{excerpt(typed)} is not a kind of analysis", remedy="use :summary")
