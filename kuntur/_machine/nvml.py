"""A script that prints, as JSON, what NVIDIA's driver says of its GPUs. `gpus.py` runs it.

Each card is listed in NVML's order, with its UUID and the devices that a job can be given: the card
itself, or its MIG instances. Given a number of seconds, the script instead goes on printing how
busy each card is, that often.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import pynvml  # type: ignore[import-untyped]


def _cards() -> list[Any]:
    pynvml.nvmlInit()
    handles = (
        _ask(pynvml.nvmlDeviceGetHandleByIndex, index)
        for index in range(pynvml.nvmlDeviceGetCount())
    )
    return [card for card in handles if card is not None]


def _describe() -> None:
    cards = [{"uuid": pynvml.nvmlDeviceGetUUID(c), "devices": _devices(c)} for c in _cards()]
    print(json.dumps(cards))


def _sample(seconds: float) -> None:
    """The share of time in which a kernel ran, by UUID. A card that MIG splits gives none."""
    cards = {pynvml.nvmlDeviceGetUUID(card): card for card in _cards()}
    while True:
        rates = {uuid: _ask(pynvml.nvmlDeviceGetUtilizationRates, c) for uuid, c in cards.items()}
        loads = {uuid: None if rate is None else rate.gpu / 100 for uuid, rate in rates.items()}
        print(json.dumps(loads), flush=True)
        time.sleep(seconds)


def _devices(card: Any) -> dict[str, dict[str, object]]:
    """The properties of each, by its UUID."""
    devices = [card]
    if (mig := _ask(pynvml.nvmlDeviceGetMigMode, card)) and mig[0]:
        devices = [
            _ask(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, card, index)
            for index in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(card))
        ]
    return {
        pynvml.nvmlDeviceGetUUID(device): _properties(card, device)
        for device in devices
        if device is not None
    }


def _properties(card: Any, device: Any) -> dict[str, object]:
    found: dict[str, object] = {"DeviceUuid": pynvml.nvmlDeviceGetUUID(device).removeprefix("GPU-")}
    if name := _ask(pynvml.nvmlDeviceGetName, device) or _ask(pynvml.nvmlDeviceGetName, card):
        found["DeviceName"] = name
    if pci := _ask(pynvml.nvmlDeviceGetPciInfo, card):
        found["DevicePciBusId"] = f"{pci.domain:04X}:{pci.bus:02X}:{pci.device:02X}.0"
    if capability := _ask(pynvml.nvmlDeviceGetCudaComputeCapability, card):
        found["Capability"] = float("{}.{}".format(*capability))
    # CUDA, which HTCondor asks, leaves out what the driver keeps. Older drivers do not say.
    if memory := _ask(pynvml.nvmlDeviceGetMemoryInfo, device, pynvml.nvmlMemory_v2):
        found["GlobalMemoryMb"] = round((memory.total - memory.reserved) / 2**20)
    elif memory := _ask(pynvml.nvmlDeviceGetMemoryInfo, device):
        found["GlobalMemoryMb"] = round(memory.total / 2**20)
    if cuda := _ask(pynvml.nvmlSystemGetCudaDriverVersion):
        found["DriverVersion"] = float(f"{cuda // 1000}.{cuda % 1000 // 10}")
        found["MaxSupportedVersion"] = cuda
    ecc = _ask(pynvml.nvmlDeviceGetEccMode, card)  # a card without ECC does not support this
    found["ECCEnabled"] = bool(ecc and ecc[0])
    return found


def _ask(function: Callable[..., Any], *arguments: object) -> Any:
    """None where there is no such thing, or it is not for us to use. A fault is raised."""
    try:
        return function(*arguments)
    except pynvml.NVMLError as error:
        if error.value in (
            pynvml.NVML_ERROR_NOT_SUPPORTED,
            pynvml.NVML_ERROR_NOT_FOUND,
            pynvml.NVML_ERROR_NO_PERMISSION,
            pynvml.NVML_ERROR_FUNCTION_NOT_FOUND,
            pynvml.NVML_ERROR_ARGUMENT_VERSION_MISMATCH,
        ):
            return None
        raise


if __name__ == "__main__":
    try:
        if sys.argv[1:]:
            _sample(float(sys.argv[1]))
        else:
            _describe()
    except pynvml.NVMLError as error:
        sys.exit(f'NVML says "{error}"')
