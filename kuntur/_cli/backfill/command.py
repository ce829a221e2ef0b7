import re

from kuntur._cli.options import DIR, Option, Syntax, usage_error
from kuntur._errors import KunturError

SYNTAX = Syntax(
    "setup | status",
    "Lend the cores that no job has claimed to BOINC projects.\n\n"
    "setup finds the BOINC client, asks for your account key with a project, and turns backfill on "
    "for this machine. Without a terminal, the key is the first line of standard input. The pool "
    "need not be running. Run it again to add a project or to replace a key.\n\n"
    "status shows each machine's client, any fault, and its tasks. A task's slack is how much "
    "longer it could wait, and still meet its deadline.",
    [
        Option("project", "for setup: the project's address, as its site gives it", "URL"),
        Option(
            "data",
            "for setup: a folder for the client's files (default: boinc in the pool's folder, or "
            "for root a new one in /var/lib)",
            "FOLDER",
        ),
        Option(
            "user", "for setup by root: who runs the client (default: boinc, or nobody)", "NAME"
        ),
        DIR,
    ],
    ["setup --project https://einstein.phys.uwm.edu/", "status"],
    dashes="--",
)

_KEY_OPTION = re.compile(r"--?(k|account|auth|attach|pass|token|weak)", re.IGNORECASE)


def main(argv: list[str], prog: str) -> int:
    # A word that is not understood may be a key, so no error quotes one.
    if any(map(_KEY_OPTION.match, argv)):
        raise _key_on_command_line("there is no option for the account key")
    arguments = SYNTAX.parse(argv, prog)
    action, *extra = arguments.words or [""]
    if action == "setup":
        if extra:
            raise _key_on_command_line("setup takes no words but its options")
        if len(arguments.values("project")) != 1:
            raise usage_error("name one project, with --project URL", prog)
        from kuntur._cli.backfill.setup import set_up

        set_up(arguments)
    elif action == "status":
        if extra or any(use.name != DIR.name for use in arguments.given):
            raise usage_error("status takes only --dir", prog)
        from kuntur._cli.backfill.status import show_status

        show_status(arguments)
    else:
        raise usage_error("say what to do: setup or status", prog)
    return 0


def _key_on_command_line(cause: str) -> KunturError:
    return KunturError(
        f"{cause}, as anyone can read a command line",
        remedy="run `kuntur backfill setup --project URL`, which asks for the key or reads it "
        "from standard input",
    )
