import sys
import time

from kuntur._cli.listing.output import emit, screen_width
from kuntur._cli.messages import complain
from kuntur._cli.options import DIR, SCHEDD, Option, Syntax
from kuntur._cli.sweep import advice, lines
from kuntur._cli.sweep.choice import CONSTRAINT, FAILED, choose

SYNTAX = Syntax(
    "CLUSTER | ROW ...",
    "List the rows of a sweep, from the queue and the history together. Each has its queue "
    "variables, its outcome, and what it used beside what it asked for. A row that has been rerun "
    "shows its latest job.",
    [
        FAILED,
        CONSTRAINT,
        Option("csv", "write the rows as CSV, with no summary"),
        Option("w|ide", "cut nothing to fit the screen"),
        SCHEDD,
        DIR,
    ],
    ["12", "12 --failed", "12 --csv"],
    dashes="--",
)


def main(argv: list[str], prog: str) -> int:
    arguments = SYNTAX.parse(argv, prog)
    choice = choose(arguments.words, arguments, [*lines.ATTRIBUTES, *advice.ATTRIBUTES], prog)
    now = time.time()
    listed = lines.lines_of(choice, now)
    if arguments.has("csv"):
        emit(lines.as_csv(listed))
        for gap in advice.gaps(choice):
            complain(gap)
        return 0
    if listed:
        sys.stdout.writelines(lines.as_table(listed, screen_width(arguments)))
        print()
    emit(f"{line}\n" for line in advice.summary(choice, now))
    return 0
