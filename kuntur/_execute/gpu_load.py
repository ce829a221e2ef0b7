"""How busy jobs keep their GPUs. A child asks the driver, only while some job has one."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import structlog

from kuntur._machine.gpus import NVML_SCRIPT
from kuntur.v1.execution_pb2 import Usage

log = structlog.get_logger()

# The driver's own figure covers at most the last second.
_PERIOD_SECONDS = 1.0
_RETRY_SECONDS = 300.0

# By UUID, in NVML's order.
Loads = dict[str, float | None]


@dataclass
class _Holder:
    gpus: Sequence[str]
    usage: Usage
    # Its first sample may be of the job before it.
    is_new: bool = True


class GpuLoad:
    def __init__(self) -> None:
        self._holders: dict[asyncio.Future[Any], _Holder] = {}
        self._wanted = asyncio.Event()
        self._complaint = ""

    def measure(self, gpus: Sequence[str], usage: Usage, until: asyncio.Future[Any]) -> None:
        """`gpus` are as CUDA_VISIBLE_DEVICES has them."""
        self._holders[until] = _Holder(gpus, usage)
        until.add_done_callback(self._holders.pop)
        self._wanted.set()

    async def run(self) -> None:
        while await self._wanted.wait():
            try:
                complaint = await self._follow()
            except OSError as error:
                complaint = str(error)
            if not self._holders:
                self._wanted.clear()
            if complaint:
                if complaint != self._complaint:
                    log.warning("the GPUs' load is not measured", reason=complaint)
                self._complaint = complaint
                await asyncio.sleep(_RETRY_SECONDS)

    async def _follow(self) -> str:
        """Until no job has a GPU. Otherwise return what went wrong."""
        child = await asyncio.create_subprocess_exec(
            *NVML_SCRIPT,
            str(_PERIOD_SECONDS),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        assert child.stdout
        said = "the probe ended"
        try:
            async for line in child.stdout:
                if not self._holders:
                    return ""
                if line.startswith(b"{"):
                    self._charge(json.loads(line))
                else:
                    said = line.decode(errors="replace").strip() or said
        except ValueError:
            said = "the probe's answer cannot be read"
        finally:
            # One that is stuck in the driver cannot even die.
            with suppress(ProcessLookupError, TimeoutError):
                child.kill()
                await asyncio.wait_for(child.wait(), 1)
        return said

    def _charge(self, loads: Loads) -> None:
        for holder in self._holders.values():
            its = [load for gpu in holder.gpus if (load := _load_of(gpu, loads)) is not None]
            if len(its) == len(holder.gpus) and not holder.is_new:
                holder.usage.gpu_seconds += sum(its) * _PERIOD_SECONDS
            holder.is_new = False


def _load_of(gpu: str, loads: Loads) -> float | None:
    for index, (uuid, load) in enumerate(loads.items()):
        if gpu == str(index) or uuid.lower().startswith(gpu.lower()):
            return load
    return None
