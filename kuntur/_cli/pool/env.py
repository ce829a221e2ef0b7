import os
import shlex

from kuntur._cli.options import DIR, Syntax
from kuntur._cli.pool.folder import holds_a_pool
from kuntur._cli.pool.shims import write_shims
from kuntur._errors import KunturError
from kuntur._pool.directory import find_pool

SYNTAX = Syntax(
    "",
    "Print shell exports that select a pool and put condor_submit, condor_q and the other "
    'HTCondor names on PATH. Apply them with: eval "$(kuntur env)"',
    [DIR],
    ["--dir ~/pool"],
    dashes="--",
)


def main(argv: list[str], prog: str) -> int:
    pool = find_pool(SYNTAX.parse(argv, prog).value("dir"), os.environ)
    if not holds_a_pool(pool):
        raise KunturError(
            f"there is no pool in {pool.path}",
            remedy=f"start one with `{pool.command('up --detach')}`",
        )
    if os.pathsep in str(pool.bin):
        raise KunturError(
            f"{pool.bin} cannot go on PATH, as it has a '{os.pathsep}'",
            remedy="keep the pool in a folder without one, or give each command --dir",
        )
    write_shims(pool)
    print(f"export CONDOR_CONFIG={shlex.quote(str(pool.config_file))}")
    print(f'export PATH={shlex.quote(str(pool.bin))}:"$PATH"')
    return 0
