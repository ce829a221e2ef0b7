from kuntur import _machine
from kuntur._cli.options import Option, Syntax
from kuntur._version import CONDOR_VERSION, HTCONDOR_VERSION, VERSION

SYNTAX = Syntax(
    "",
    "Show Kuntur's version, and the HTCondor release whose languages and output it follows. "
    "As condor_version, it prints them in HTCondor's form, which tools parse.",
    [
        Option("a|rch", "print only this machine's architecture"),
        Option("o|psys", "print only its operating system"),
    ],
    [""],
)


def main(argv: list[str], prog: str) -> int:
    arguments = SYNTAX.parse(argv, prog)
    if arguments.given:
        for option in arguments.given:
            print(_machine.arch() if option.name == "arch" else _machine.opsys())
    elif prog == "condor_version":
        print(CONDOR_VERSION)
        print(f"$CondorPlatform: {_machine.arch()}-{_machine.opsys()} $")
    else:
        print(f"kuntur {VERSION} (follows HTCondor {HTCONDOR_VERSION})")
    return 0
