"""`kuntur restart`, which is also condor_restart."""

from kuntur._cli.admin.control import MANNERS, MASTER, TARGETS, control
from kuntur._cli.admin.startds import REFUSED
from kuntur._cli.options import Syntax

SYNTAX = Syntax(
    "[NAME]...",
    "Stop daemons and start them again: those that the options name, or else the master and all "
    "that are on. The command does not wait for that.\n\n"
    "A NAME is this pool's machine, or a startd that has joined the pool.",
    [*MANNERS, MASTER, *TARGETS],
    ["", "-schedd", "-startd -peaceful"],
    refused={**REFUSED, "dr|ain": "use -peaceful", "exec": ""},
)


def main(argv: list[str], prog: str) -> int:
    return control("restart", SYNTAX.parse(argv, prog), prog)
