"""Stands in for pynvml, with a large card, one split by MIG, and an old one."""

from types import SimpleNamespace as Record

NVML_ERROR_NOT_SUPPORTED = 3
NVML_ERROR_NO_PERMISSION = 4
NVML_ERROR_NOT_FOUND = 6
NVML_ERROR_FUNCTION_NOT_FOUND = 13
NVML_ERROR_ARGUMENT_VERSION_MISMATCH = 25
nvmlMemory_v2 = 0x02000028

TAIL = "-b048-5a67-8134-a2610532c94e"
MIGS = {n: Record(uuid=f"MIG-cccc000{n}{TAIL}", name="A100 MIG 1g.5gb", mb=4864) for n in (0, 2)}
CARDS = [
    Record(uuid=f"GPU-aaaa1111{TAIL}", name="NVIDIA H100", mb=81559, reserved=480, ecc=1, mig=0),
    Record(uuid=f"GPU-bbbb2222{TAIL}", name="A100", mb=40960, ecc=1, mig=1),
    Record(uuid=f"GPU-aaaa3333{TAIL}", name="GTX 1080", mb=8192),
]


class NVMLError(Exception):
    def __init__(self, value):
        super().__init__({18: "Driver/library version mismatch"}.get(value, value))
        self.value = value


def _get(values, key, error=NVML_ERROR_NOT_SUPPORTED):
    if key not in values:
        raise NVMLError(error)
    return values[key]


def nvmlInit():
    pass


def nvmlSystemGetCudaDriverVersion():
    return 12040


def nvmlDeviceGetCount():
    return len(CARDS) + 1


def nvmlDeviceGetHandleByIndex(index):
    return _get(dict(enumerate(CARDS)), index, NVML_ERROR_NO_PERMISSION)


def nvmlDeviceGetUUID(device):
    return device.uuid


def nvmlDeviceGetName(device):
    return device.name


def nvmlDeviceGetMigMode(card):
    return [_get(vars(card), "mig"), 0]


def nvmlDeviceGetMaxMigDeviceCount(card):
    return 7


def nvmlDeviceGetMigDeviceHandleByIndex(card, index):
    return _get(MIGS, index, NVML_ERROR_NOT_FOUND)


def nvmlDeviceGetPciInfo(card):
    return Record(domain=0, bus=0x3B + CARDS.index(card), device=0)


def nvmlDeviceGetCudaComputeCapability(card):
    return (9, 0)


def nvmlDeviceGetMemoryInfo(device, version=None):
    if version:
        reserved = _get(vars(device), "reserved", NVML_ERROR_FUNCTION_NOT_FOUND)
        return Record(total=device.mb << 20, reserved=reserved << 20)
    return Record(total=device.mb << 20)


def nvmlDeviceGetUtilizationRates(card):
    return Record(gpu=_get({0: 75, 2: 0}, CARDS.index(card)))


def nvmlDeviceGetEccMode(card):
    return [_get(vars(card), "ecc"), 0]
