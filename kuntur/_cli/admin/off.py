"""`kuntur off`, which is also condor_off."""

from kuntur._cli.admin.control import MANNERS, MASTER, TARGETS, control
from kuntur._cli.admin.startds import REFUSED
from kuntur._cli.options import Syntax

SYNTAX = Syntax(
    "[NAME]...",
    "Stop daemons until `kuntur on`: those that the options name, or else all but the master. "
    "A startd leaves the pool at once, and exits when its jobs have gone. The command does not "
    "wait for that, and `kuntur health` shows it.\n\n"
    "A NAME is this pool's machine, or a startd that has joined the pool.",
    [*MANNERS, MASTER, *TARGETS],
    ["-startd -peaceful", "-fast node7", "-master"],
    refused={
        **REFUSED,
        "force|-graceful": "use -graceful, which overrides an earlier -peaceful",
        "dr|ain": "use `kuntur drain -exit-on-completion`",
        "ann|ex": "",
        "exec": "",
    },
)


def main(argv: list[str], prog: str) -> int:
    return control("off", SYNTAX.parse(argv, prog), prog)
