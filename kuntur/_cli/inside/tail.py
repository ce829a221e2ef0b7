import os

from kuntur._cli.inside.errands import AUTO_RETRY, errand_for, show
from kuntur._cli.options import BY_NAME, DIR, NO_DEBUG, SCHEDD, Option, Syntax, usage_error
from kuntur._cli.schedds import schedd_name
from kuntur._cli.selection import chosen_pool
from kuntur._client.visits import visit

_USUAL_BYTES = 1024

SYNTAX = Syntax(
    "JOB [FILE ...]",
    "Show the end of a running job's standard output, or of the files that are named. Those are "
    "relative to the job's folder on its machine. Only the job's owner may look.",
    [
        Option("f|ollow", "go on showing what is added, until the job ends"),
        Option("stde|rr", "show standard error instead"),
        SCHEDD,
        Option("no|-stdout", "leave out standard output, as -stderr and a FILE also do"),
        Option("m|axbytes", f"how much of each file's end to show (default: {_USUAL_BYTES})", "N"),
        AUTO_RETRY,
        DIR,
    ],
    ["12.3", "-f -stderr 12.3", "-maxbytes 100000 12.3 results/loss.csv"],
    {**NO_DEBUG, **BY_NAME},
)


def main(argv: list[str], prog: str) -> int:
    arguments = SYNTAX.parse(argv, prog)
    errand = errand_for(arguments, prog)
    tail, most = errand.tail, arguments.integer("maxbytes", 0, 2**62)
    tail.files.extend(map(os.fsencode, arguments.words[1:]))
    tail.stderr = arguments.has("stderr")
    tail.stdout = not (tail.stderr or tail.files)
    if tail.stdout and arguments.has("no-stdout"):
        raise usage_error("with -no-stdout, name a file or give -stderr", prog)
    tail.follow = arguments.has("follow")
    tail.most_bytes = _USUAL_BYTES if most is None else most
    for reply in visit(chosen_pool(arguments), schedd_name(arguments), errand):
        show(reply)
    return 0
