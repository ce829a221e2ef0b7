"""`kuntur vacate`, which is also condor_vacate."""

from kuntur._cli.admin.startds import ALL, NAME, REFUSED, Startds, named, one_of, say
from kuntur._cli.options import DIR, Option, Syntax
from kuntur._cli.selection import chosen_pool
from kuntur.v1.collector_pb2 import FAST, QUICK, Instruction

SYNTAX = Syntax(
    "[MACHINE | SLOT]...",
    "Evict the jobs that are running on these machines or slots, or else on this pool's own "
    "startd. They return to the queue, and the machines go on taking jobs.",
    [
        Option("g|raceful", "jobs get their soft signal, and their time to vacate (the default)"),
        Option("f|ast", "jobs are killed at once"),
        NAME,
        ALL,
        DIR,
    ],
    ["node7", "-fast slot1_2@node7", "-all"],
    refused=REFUSED,
)


def main(argv: list[str], prog: str) -> int:
    arguments = SYNTAX.parse(argv, prog)
    fast = one_of(arguments, ("graceful", "fast")) == "fast"
    local = not named(arguments) and not arguments.has("all")
    startds = Startds(chosen_pool(arguments), prog)
    for startd, slot in startds.chosen(arguments):
        vacate = Instruction.Vacate(slot=slot)
        if startds.instruct(
            Instruction(startd=startd, manner=FAST if fast else QUICK, vacate=vacate)
        ):
            command = f"Vacate-{'Claim' if slot else 'All-Claims'}{'-Fast' if fast else ''}"
            where = "local startd" if local else f"startd {slot or startd}"
            say(f'Sent "{command}" command to {where}')
    return int(startds.failed)
