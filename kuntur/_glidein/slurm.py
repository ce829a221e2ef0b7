"""Slurm's commands, and what it tells a batch job."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from math import ceil, inf
from pathlib import Path
from typing import NamedTuple

from kuntur import _machine
from kuntur._errors import KunturError
from kuntur._glidein.order import Order
from kuntur._text import excerpt

COMMANDS = ("sbatch", "squeue", "scancel")
_ANSWER_SECONDS = 120
_LONGEST_COMPLAINT = 500
# These would hide pilots from us, change what sbatch does, or pass for a pilot's own allocation.
_MISLEADING = re.compile(
    r"S(QUEUE|CANCEL)_.*|SBATCH_(WAIT|ARRAY_INX|CLUSTERS|ERROR)"
    r"|SLURM_(CLUSTERS|JOB_.*|(MEM|CPUS|GPUS)_.*)"
)
# Options of sbatch that are ours to give, with their short forms and what to use instead.
_RESERVED = {
    ("cpus-per-task", "c"): "use --cpus",
    ("mem", ""): "use --memory",
    ("mem-per-cpu", ""): "use --memory",
    ("time", "t"): "use --time",
    ("job-name", "J"): "use --name",
    **dict.fromkeys(
        [("nodes", "N"), ("ntasks", "n"), ("array", "a")], "use --max: a pilot has one node"
    ),
    ("clusters", "M"): "run this on that cluster's login node",
    **dict.fromkeys(
        [("output", "o"), ("error", "e"), ("chdir", "D"), ("wait", "W")], "leave it out"
    ),
    **dict.fromkeys([("wrap", ""), ("test-only", ""), ("requeue", "")], "leave it out"),
}


class Stage(Enum):
    PENDING = auto()
    RUNNING = auto()
    # It still holds a node, or a place in the queue, but will take no job.
    ENDING = auto()


_STAGES = {"PENDING": Stage.PENDING, "CONFIGURING": Stage.RUNNING, "RUNNING": Stage.RUNNING}


class Pilot(NamedTuple):
    id: int
    stage: Stage
    # Why it is pending, in Slurm's word.
    reason: str = ""
    start: float = inf
    end: float = inf


class Allocation(NamedTuple):
    id: int
    cpus: int
    memory: int
    # As CUDA_VISIBLE_DEVICES takes them.
    gpus: str

    @classmethod
    def of(cls, environ: Mapping[str, str]) -> "Allocation":
        def number(name: str) -> int:
            return int(text) if (text := environ.get(name, "")).isdecimal() else 0

        if not (job_id := number("SLURM_JOB_ID")) or not (cpus := number("SLURM_CPUS_ON_NODE")):
            raise KunturError("this is no Slurm job: SLURM_JOB_ID or SLURM_CPUS_ON_NODE is not set")
        memory = number("SLURM_MEM_PER_NODE") or number("SLURM_MEM_PER_CPU") * cpus
        # Where Slurm does not share out memory, a part goes with each core.
        memory = memory or _machine.memory_mb() * cpus // max(cpus, os.cpu_count() or 1)
        # In a cgroup of devices the GPUs are numbered afresh, which only CUDA's variable shows.
        gpus = environ.get("SLURM_JOB_GPUS", "")
        return cls(job_id, cpus, memory, gpus and environ.get("CUDA_VISIBLE_DEVICES", gpus))


def check_options(words: Sequence[str]) -> None:
    for before, word in zip(["=", *words], words, strict=False):
        if not word.startswith("-") and ("=" in before or not before.startswith("-")):
            raise KunturError(
                f"{excerpt(word)} is not an option of sbatch",
                remedy="write them last, as in `-- --partition=short`",
            )
        for (long, short), remedy in _RESERVED.items():
            if word.partition("=")[0] == f"--{long}" or (short and word.startswith(f"-{short}")):
                raise KunturError(f"sbatch's --{long} cannot be given for pilots", remedy=remedy)


class Slurm:
    """It sees and touches only this user's jobs of one name."""

    def __init__(self, name: str, environ: Mapping[str, str]) -> None:
        self._name = name
        self._ours = f"--name={name}", f"--user={os.geteuid()}"
        self._environ = {
            key: text for key, text in environ.items() if not _MISLEADING.fullmatch(key)
        }

    def pilots(self, only: int | None = None) -> list[Pilot]:
        which = [] if only is None else [f"--jobs={only}"]
        words = "squeue", "--noheader", "--all", *self._ours, *which, "--format=%A|%T|%S|%e|%r"
        listing = self._run(words, SLURM_TIME_FORMAT="%s")
        return [_pilot(line) for line in listing.splitlines() if line.strip()]

    def submit(self, order: Order, command: Sequence[str], folder: Path) -> int:
        """The pilot's output goes to ID.log, in the folder."""
        words = [
            *("sbatch", "--parsable", f"--job-name={self._name}", "--no-requeue"),
            *(f"--chdir={folder}", "--output=%j.log", "--nodes=1", "--ntasks=1"),
            *(f"--cpus-per-task={order.cpus}", f"--mem={order.memory}M"),
            f"--time={ceil(order.wall_time / 60)}",
            *([f"--gres=gpu:{order.gpus}"] if order.gpus else []),
            *order.sbatch_options,
        ]
        answer = self._run(words, f"#!/bin/sh\nexec {shlex.join(command)}\n")
        # A site's wrapper may print more.
        if not (found := re.search(r"^(\d+)(;\S+)?$", answer, re.MULTILINE)):
            raise KunturError(f"sbatch gave no job id, but {excerpt(answer.strip())}")
        return int(found[1])

    def cancel_pending(self, ids: Iterable[int]) -> None:
        """One that has started since it was listed is left alone."""
        if words := [*map(str, ids)]:
            self._run(["scancel", "--state=PENDING", *self._ours, *words])

    def _run(self, words: Sequence[str], script: str = "", **variables: str) -> str:
        try:
            done = subprocess.run(
                words,
                input=os.fsencode(script),
                env=self._environ | variables,
                capture_output=True,
                timeout=_ANSWER_SECONDS,
                start_new_session=True,
            )
        except subprocess.TimeoutExpired:
            raise KunturError(f"{words[0]} did not answer in {_ANSWER_SECONDS} s") from None
        except OSError as error:
            raise KunturError(f"{words[0]} cannot be run: {error.strerror}") from None
        if done.returncode:
            complaint = " ".join(os.fsdecode(done.stderr).split())[-_LONGEST_COMPLAINT:]
            raise KunturError(complaint or f"{words[0]} ended with status {done.returncode}")
        return os.fsdecode(done.stdout)


def _pilot(line: str) -> Pilot:
    fields = line.strip().split("|", 4)
    if len(fields) < 5 or not fields[0].isdecimal():
        # To skip it might be to miss a pilot, and so to go over the maximum.
        raise KunturError(f"squeue printed {excerpt(line)}, which is not a job")
    start, end = (int(text) if text.isdecimal() else inf for text in fields[2:4])
    return Pilot(int(fields[0]), _STAGES.get(fields[1], Stage.ENDING), fields[4], start, end)
