"""`kuntur on`, which is also condor_on."""

from kuntur._cli.admin.control import TARGETS, control
from kuntur._cli.admin.startds import REFUSED
from kuntur._cli.options import Syntax

SYNTAX = Syntax(
    "[NAME]...",
    "Start daemons of this pool's master that are off: those that the options name, or else all. "
    "It returns once they answer.",
    TARGETS,
    ["", "-startd"],
    refused={**REFUSED, "m|aster": "run `kuntur up`"},
)


def main(argv: list[str], prog: str) -> int:
    return control("on", SYNTAX.parse(argv, prog), prog)
