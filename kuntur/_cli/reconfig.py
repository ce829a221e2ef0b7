import os
import signal
import time
from typing import Any

from kuntur._cli.messages import warn
from kuntur._cli.options import DIR, Syntax
from kuntur._client.connection import PATIENCE_SECONDS, NoPool
from kuntur._errors import KunturError
from kuntur._pool.directory import PoolDirectory, find_pool
from kuntur._pool.door import NoAnswer, knock
from kuntur._pool.locks import running_pid

SYNTAX = Syntax(
    "",
    "Have a pool's daemons read their configuration again, and return when they have. Running jobs "
    "are not touched. If the new settings are bad, the old ones stay.",
    [DIR],
    ["--dir ~/pool"],
)


def main(argv: list[str], prog: str) -> int:
    pool = find_pool(SYNTAX.parse(argv, prog).value("dir"), os.environ)
    if running_pid(pool, "master") is None:
        raise NoPool(pool)
    reconfigure(pool)
    print('Sent "Reconfig" command to local master')
    return 0


def reconfigure(pool: PoolDirectory) -> None:
    if pool.is_open_to_all() and os.geteuid() != 0:
        remedy = f"run `sudo {pool.command('reconfig')}`, or ask its admin"
        raise KunturError(f"only root can reconfigure the pool in {pool.path}", remedy=remedy)
    master = knock(pool, "master", PATIENCE_SECONDS)
    asked_at = time.monotonic()
    os.kill(master["pid"], signal.SIGHUP)
    notes = []
    on = [name for name, state in master["daemons"].items() if not state["off"]]
    for daemon in ("master", *on):
        answer = _once_read(pool, daemon, asked_at)
        if answer["config_fault"]:
            raise KunturError(answer["config_fault"], remedy="the old settings are still in force")
        notes += answer["config_notes"]
    warn(map(KunturError, dict.fromkeys(notes)))


def _once_read(pool: PoolDirectory, daemon: str, since: float) -> dict[str, Any]:
    while time.monotonic() < since + PATIENCE_SECONDS:
        try:
            answer = knock(pool, daemon, PATIENCE_SECONDS)
            if answer["config_read_at"] >= since:
                return answer
        except NoAnswer:
            pass  # It is restarting, and reads the files as it does.
        time.sleep(0.02)
    raise KunturError(
        f"the {daemon} has not read its configuration", remedy=f"see `{pool.command('health')}`"
    )
