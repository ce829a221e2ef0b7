import os
import sys

from kuntur._cli.inside.errands import AUTO_RETRY, errand_for
from kuntur._cli.inside.session import Session
from kuntur._cli.options import BY_NAME, DIR, NO_DEBUG, SCHEDD, Option, Syntax
from kuntur._cli.schedds import schedd_name
from kuntur._cli.selection import chosen_pool

_NO_SSH = "neither ssh nor sshd is used"

SYNTAX = Syntax(
    "JOB [COMMAND ...]",
    "Open a shell inside a running job: in its folder, cgroup and container, as its user and with "
    "its environment. A COMMAND is run there by sh instead, as ssh would run it, and gives the "
    "exit status. Options come before JOB. Only the job's owner may enter.",
    [
        Option("t", "give a COMMAND a terminal, as top or an editor needs"),
        Option("T", "give no terminal, even to a shell"),
        AUTO_RETRY,
        SCHEDD,
        DIR,
    ],
    ["12.3", "12.3 ls -l", "-t 12.3 top", "12.3 tar c results > results.tar"],
    {
        **NO_DEBUG,
        **BY_NAME,
        **dict.fromkeys(("ssh", "keygen-options", "X"), _NO_SSH),
        "shells": "give the shell as the command, with -t",
        "remove-on-interrupt": "use `kuntur submit -interactive`",
    },
    passes_on=True,
)


def main(argv: list[str], prog: str) -> int:
    arguments = SYNTAX.parse(argv, prog)
    errand = errand_for(arguments, prog)
    errand.shell.command = os.fsencode(" ".join(arguments.words[1:]))
    is_typed_at = not errand.shell.command and bool(sys.stdin) and sys.stdin.isatty()
    has_terminal = (is_typed_at or arguments.has("t")) and not arguments.has("T")
    return Session(errand, has_terminal).run(chosen_pool(arguments), schedd_name(arguments))
