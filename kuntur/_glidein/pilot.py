"""A pilot's life on its node: it joins in a scratch folder, and runs a startd until that leaves."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import NamedTuple

from kuntur._client.membership import Invitation
from kuntur._errors import KunturError
from kuntur._files import replace_file
from kuntur._glidein.folder import Folder, last_lines
from kuntur._glidein.slurm import Allocation, Slurm
from kuntur._pool.directory import PoolDirectory
from kuntur._pool.joining import join_pool
from kuntur._pool.setup import prepare_pool
from kuntur._pool.start import start_pool
from kuntur._text import read_text

_CHECK_SECONDS = 5


class Brief(NamedTuple):
    """What a pilot is told, in its batch script. None of it is secret."""

    folder: str
    order: str
    wall_time: int
    idle_time: int
    config: str


def end_time(slurm: Slurm, environ: Mapping[str, str], job: int, otherwise: float) -> int:
    """Slurm may have given less time than was asked. Before 23.02 only squeue says so."""
    if (given := environ.get("SLURM_JOB_END_TIME", "")).isdecimal():
        return int(given)
    with suppress(KunturError, ValueError):
        [pilot] = slurm.pilots(only=job)
        if pilot.end < inf:
            return int(pilot.end)
    return int(otherwise)


def fixed_settings(brief: Brief, given: Allocation, end: int) -> dict[str, str]:
    """As variables, which come after the user's file."""
    knobs = {
        "NUM_CPUS": given.cpus,
        "ALL_JOBS_MEMORY_LIMIT": f"{given.memory} - ($(RESERVED_MEMORY))",
        "MEMORY": "$(ALL_JOBS_MEMORY_LIMIT)",
        "END_OF_LIFE": end,
        "Glidein": f'"{Folder(Path(brief.folder)).name}"',
        "GlideinOrder": f'"{brief.order}"',
        "SlurmJobId": given.id,
        "STARTD_ATTRS": "$(STARTD_ATTRS) IsEphemeral Glidein GlideinOrder SlurmJobId",
        "IsEphemeral": "true",
        **({} if given.gpus else {"MACHINE_RESOURCE_GPUs": 0}),
    }
    variables = {f"_CONDOR_{name}": str(value) for name, value in knobs.items()}
    return variables | {"CUDA_VISIBLE_DEVICES": given.gpus}


def default_settings(idle_time: int) -> str:
    # A systemd scope, which a cgroup may call for, would take the jobs out of Slurm's sight.
    return f"BASE_CGROUP =\nRESERVED_MEMORY = 0\nSTARTD_NOCLAIM_SHUTDOWN = {idle_time}\n"


class Node:
    def __init__(self, brief: Brief, scratch: Path, environ: Mapping[str, str]) -> None:
        self._brief = brief
        self._folder = Folder(Path(brief.folder))
        self._given = given = Allocation.of(environ)
        self._defaults = scratch / "pilot.conf"
        self._is_kept: bool | None = None
        self.pool = PoolDirectory(scratch / "pool")
        slurm = Slurm(self._folder.name, environ)
        end = end_time(slurm, environ, given.id, time.time() + brief.wall_time)
        # The login shell's settings are for another pool's folder.
        self._environ = {
            **{k: v for k, v in environ.items() if not k.upper().startswith("_CONDOR_")},
            **fixed_settings(brief, given, end),
            "CONDOR_CONFIG": str(self._defaults),
        }

    def run(self, say: Callable[[str], None]) -> None:
        """Return when the startd has left. Whatever happens, the caller must stop the pool."""
        self._follow_controller()
        name = self._join()
        prepare_pool(self.pool, None, self._environ)
        master = start_pool(self.pool, self._environ, tied=True)
        _, cpus, memory, gpus = self._given
        say(
            f"Started {name} in {self.pool.path}: cores {cpus}, {memory} MB, GPUs {gpus or 'none'}."
        )
        while master.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                master.wait(_CHECK_SECONDS)
            if self._follow_controller():
                master.send_signal(signal.SIGHUP)
        if master.returncode:
            for line in last_lines(self.pool.path / "log/MasterLog"):
                say(line)
            raise KunturError(f"its master ended with status {master.returncode}")

    def _join(self) -> str:
        # Slurm's ids come round again.
        name = f"{self._folder.name}-{self._given.id}-{os.urandom(2).hex()}"
        line = read_text(self._folder.invitation, "invitation")
        while True:
            try:
                invitation, config = Invitation.parse(line), self._brief.config or None
                return join_pool(self.pool, invitation, name, config, self._environ).membership.name
            except KunturError:
                # The controller may have replaced it in this very moment.
                if line == (line := read_text(self._folder.invitation, "invitation")):
                    raise

    def _follow_controller(self) -> bool:
        """Return whether the settings have changed."""
        is_kept = self._given.id in self._folder.kept(time.time())
        if has_changed := is_kept != self._is_kept:
            idle_time = 0 if is_kept else self._brief.idle_time
            replace_file(self._defaults, default_settings(idle_time).encode())
            self._is_kept = is_kept
        return has_changed
