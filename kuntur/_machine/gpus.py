"""The NVIDIA GPUs that we may hand to jobs. Run this module to see them."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kuntur._errors import KunturError
from kuntur._machine import ROOT

NVML_SCRIPT = (sys.executable, "-P", str(Path(__file__).with_name("nvml.py")))
_SIGNS_OF_A_DRIVER = ("proc/driver/nvidia", "dev/nvidiactl", "usr/lib/wsl/lib/libnvidia-ml.so.1")
_SHORT_ID = len("GPU-01234567")


class Gpu(NamedTuple):
    id: str  # as CUDA_VISIBLE_DEVICES takes it
    properties: dict[str, object]


class _Card(NamedTuple):
    uuid: str
    devices: dict[str, dict[str, object]]  # itself or its MIG instances, by UUID


def discover(root: Path = ROOT, timeout: float = 30) -> list[Gpu]:
    """Those that CUDA_VISIBLE_DEVICES lets us see. It blocks, and raises if the driver fails."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible == "" or not any(os.path.exists(root / sign) for sign in _SIGNS_OF_A_DRIVER):
        return []
    cards = _ask_driver(timeout)
    devices = {uuid: properties for card in cards for uuid, properties in card.devices.items()}
    gpus = []
    for uuid in devices if visible is None else _select(cards, visible):
        short = uuid[:_SHORT_ID]
        is_enough = uuid.startswith("GPU-") and sum(c.uuid.startswith(short) for c in cards) == 1
        name = short if is_enough else uuid
        gpus.append(Gpu(name, {"Id": name, **devices[uuid]}))
    return gpus


def _select(cards: list[_Card], visible: str) -> list[str]:
    """As in CUDA, the list ends at the first entry that is not an index or one UUID's start."""
    named = {uuid: [uuid] for card in cards for uuid in card.devices}
    named |= {card.uuid: list(card.devices) for card in cards}
    indexed = {str(index): card.uuid for index, card in enumerate(cards)}
    chosen = []
    for entry in map(str.strip, visible.split(",")):
        start = indexed.get(entry, entry).lower()
        matches = [uuid for uuid in named if start and uuid.lower().startswith(start)]
        if len(matches) != 1:
            break
        chosen += named[matches[0]]
    return list(dict.fromkeys(chosen))


def _ask_driver(timeout: float) -> list[_Card]:
    """In a child, since a call into a broken driver may never return, and NVML is large."""
    try:
        child = subprocess.Popen(
            NVML_SCRIPT,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
        )
    except OSError as error:
        raise _failure(str(error)) from None
    try:
        output, complaint = child.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        child.kill()
        with suppress(subprocess.TimeoutExpired):  # stuck in the kernel, it cannot even die
            child.communicate(timeout=1)
        raise _failure(f"NVIDIA's driver did not answer in {timeout:g} s") from None
    if child.returncode == 0:
        with suppress(ValueError):  # The library may print warnings of its own first.
            return [_Card(**card) for card in json.loads(_last_line(output))]
    raise _failure(_last_line(complaint) or f"the probe ended with status {child.returncode}")


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


def _failure(cause: str) -> KunturError:
    return KunturError(
        f"cannot list this machine's GPUs: {cause}",
        remedy="check that nvidia-smi works, or set CUDA_VISIBLE_DEVICES to nothing to use no GPU",
    )


if __name__ == "__main__":
    try:
        print(json.dumps([gpu.properties for gpu in discover()], indent=2))
    except KunturError as error:
        sys.exit(str(error))
