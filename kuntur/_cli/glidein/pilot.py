"""What a batch script runs. One may wait through an upgrade, so its argument must not change."""

import json
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from kuntur._cli.interrupts import Interrupted, Interrupts
from kuntur._errors import KunturError
from kuntur._glidein.folder import FAREWELL
from kuntur._glidein.pilot import Brief, Node
from kuntur._pool.stop import stop_pool
from kuntur._rpc import user_environment
from kuntur._text import printable


def command(brief: Brief) -> list[str]:
    return [sys.executable, "-P", "-m", __name__, json.dumps(brief._asdict())]


def _say(line: str) -> None:
    print(printable(line), flush=True)


def _fly(brief: Brief) -> None:
    environ = user_environment()
    parent = environ.get("SLURM_TMPDIR")
    with Interrupts() as interrupts, tempfile.TemporaryDirectory("", "kuntur-", parent) as scratch:
        node = None
        try:
            with suppress(Interrupted), interrupts.allowed():
                node = Node(brief, Path(scratch), environ)
                node.run(_say)
        finally:
            if node:
                stop_pool(node.pool)


if __name__ == "__main__":
    try:
        _fly(Brief(**json.loads(sys.argv[1])))
    except (KunturError, OSError) as error:
        sys.exit(printable(str(error)))
    _say(FAREWELL)
