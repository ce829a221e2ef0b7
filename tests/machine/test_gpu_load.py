import asyncio
import shutil

import psutil
import pytest
from structlog.testing import capture_logs

from kuntur._execute import gpu_load
from kuntur.v1.execution_pb2 import Usage
from tests.machine import fake_nvml

PERIOD = 1 / 64


@pytest.fixture
async def load(tmp_path, monkeypatch):
    shutil.copy(fake_nvml.__file__, tmp_path / "pynvml.py")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(gpu_load, "_PERIOD_SECONDS", PERIOD)
    running = asyncio.create_task((load := gpu_load.GpuLoad()).run())
    yield load
    running.cancel()
    await asyncio.wait([running])


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(PERIOD)


async def test_each_job_is_charged_its_own_cards_and_the_probe_ends_with_the_last(load):
    others = set(psutil.Process().children())
    held = [["GPU-aaaa1111"], ["0", "2"], ["GPU-aaaa3333"], ["1"], ["MIG-cccc0000"]]
    jobs = [(Usage(), asyncio.Future()) for _ in held]
    for gpus, (usage, end) in zip(held, jobs, strict=True):
        load.measure(gpus, usage, end)
    busy, mixed, idle, *split = (usage for usage, _ in jobs)
    await until(lambda: busy.gpu_seconds)
    assert busy.gpu_seconds == mixed.gpu_seconds
    assert busy.gpu_seconds % (0.75 * PERIOD) == 0
    assert (idle.HasField("gpu_seconds"), idle.gpu_seconds) == (True, 0)
    assert not any(usage.HasField("gpu_seconds") for usage in split)
    for _, end in jobs:
        end.set_result(None)
    await until(lambda: set(psutil.Process().children()) <= others)


async def test_a_broken_driver_is_told_of_and_nothing_is_charged(load, tmp_path):
    with (tmp_path / "pynvml.py").open("a") as driver:
        driver.write("def nvmlInit(): raise NVMLError(18)")
    with capture_logs() as entries:
        load.measure(["0"], usage := Usage(), asyncio.Future())
        await until(lambda: entries)
    assert entries[0]["reason"] == 'NVML says "Driver/library version mismatch"'
    assert not usage.HasField("gpu_seconds")
