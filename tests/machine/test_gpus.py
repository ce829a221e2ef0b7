import subprocess
from pathlib import Path

import pytest

from kuntur._errors import KunturError
from kuntur._machine.gpus import discover
from tests.machine import fake_nvml
from tests.machine.fake_nvml import TAIL

LARGE, SMALL = "GPU-aaaa1111", "GPU-aaaa3333"
MIGS = [f"MIG-cccc0000{TAIL}", f"MIG-cccc0002{TAIL}"]


@pytest.fixture
def driver(tmp_path, write, monkeypatch):
    """Installs the fake, with any further code that changes it."""
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "lib"))

    def install(change=""):
        write("dev/nvidiactl")
        write("lib/pynvml.py", Path(fake_nvml.__file__).read_text() + change)

    return install


def test_properties_are_htcondors(driver, tmp_path):
    driver("print('WARNING: infoROM is corrupted')")
    large, mig, _, small = discover(tmp_path)
    assert large.properties == {
        "Id": LARGE,
        "DeviceName": "NVIDIA H100",
        "DeviceUuid": f"aaaa1111{TAIL}",
        "DevicePciBusId": "0000:3B:00.0",
        "Capability": 9.0,
        "GlobalMemoryMb": 81079,
        "DriverVersion": 12.4,
        "MaxSupportedVersion": 12040,
        "ECCEnabled": True,
    }
    assert (mig.properties["DeviceUuid"], mig.properties["GlobalMemoryMb"]) == (MIGS[0], 4864)
    assert (small.properties["ECCEnabled"], small.properties["GlobalMemoryMb"]) == (False, 8192)


@pytest.mark.parametrize(
    ("visible", "expected"),
    [
        (None, [LARGE, *MIGS, SMALL]),
        ("2, 0,2", [SMALL, LARGE]),
        ("1", MIGS),
        (f"{SMALL}{TAIL},{MIGS[1]},GPU-AAAA1", [SMALL, MIGS[1], LARGE]),
        ("0,-1,2", [LARGE]),
        ("0,,2", [LARGE]),
        ("GPU-aaaa", []),
        ("NoDevFiles", []),
        ("9", []),
    ],
)
def test_only_visible_devices_are_ours(visible, expected, driver, tmp_path, monkeypatch):
    driver()
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert [gpu.id for gpu in discover(tmp_path)] == expected


def test_an_id_is_not_shortened_to_anothers(driver, tmp_path):
    driver(f"CARDS[2].uuid = '{LARGE}-0000'; MIGS.clear()")
    assert [gpu.id for gpu in discover(tmp_path)] == [LARGE + TAIL, f"{LARGE}-0000"]


def test_no_child_is_started_for_nothing(driver, tmp_path, monkeypatch):
    monkeypatch.delattr(subprocess, "Popen")
    assert discover(tmp_path) == []
    driver()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert discover(tmp_path) == []


@pytest.mark.parametrize(
    ("fault", "timeout", "cause"),
    [
        ("def nvmlInit(): raise NVMLError(18)", 60, 'NVML says "Driver/library version mismatch"'),
        ("import no_such_library", 60, "No module named 'no_such_library'"),
        ("import os; os.kill(os.getpid(), 9)", 60, "ended with status -9"),
        ("import signal; nvmlInit = signal.pause", 0.3, "did not answer in 0.3 s"),
    ],
)
def test_a_broken_driver_is_reported(fault, timeout, cause, driver, tmp_path):
    driver(fault)
    with pytest.raises(KunturError, match=cause):
        discover(tmp_path, timeout)
