"""The `condor_*` names. They live in a pool's folder, so installing never shadows HTCondor."""

import os
import shlex
import sys

from kuntur._cli.commands import COMMANDS
from kuntur._files import replace_file
from kuntur._pool.directory import PoolDirectory


def write_shims(pool: PoolDirectory) -> None:
    pool.bin.mkdir(exist_ok=True)
    kuntur = f"{shlex.quote(sys.executable)} -P -m kuntur"
    lines = {name: f"{kuntur} {name}" for name in COMMANDS if name.startswith("condor_")}
    for name, line in (lines | {"kuntur": kuntur}).items():
        shim = pool.bin / name
        script = os.fsencode(f'#!/bin/sh\nexec {line} "$@"\n')
        # Those who only use a shared pool find them there.
        if os.access(pool.bin, os.W_OK) and not (
            os.access(shim, os.X_OK) and shim.read_bytes() == script
        ):
            replace_file(shim, script, 0o755)
