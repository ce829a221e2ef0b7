import os

from kuntur._cli.options import DIR, Syntax
from kuntur._cli.pool.folder import holds_a_pool
from kuntur._pool.directory import find_pool
from kuntur._pool.membership import Kind
from kuntur._pool.stop import stop_pool
from kuntur._text import printable

SYNTAX = Syntax(
    "",
    "Stop a pool, and return when all its processes are gone, jobs too. The queue is kept: "
    "jobs that were running start again after the next `kuntur up`.",
    [DIR],
    ["--dir ~/pool"],
    dashes="--",
)


def main(argv: list[str], prog: str) -> int:
    pool = find_pool(SYNTAX.parse(argv, prog).value("dir"), os.environ)
    where = printable(str(pool.path))
    # A folder that is not a pool may have a `run` of its own, with other programs' locks in it.
    membership = pool.membership() if (is_pool := holds_a_pool(pool)) else None
    what = "node" if membership and membership.kind is not Kind.MANAGER else "pool"
    if membership and membership.kind is Kind.USER:
        print(f"There is nothing to stop: {where} has no daemons, only your tokens.")
    elif is_pool and stop_pool(pool):
        print(f"The {what} in {where} has stopped.")
    else:
        print(f"No {what} is running in {where}.")
    return 0
