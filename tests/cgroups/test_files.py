"""What is written to a cgroup and read from it, with plain files standing in for the kernel's."""

import os

import pytest

from kuntur._cgroups import limits as limits_module
from kuntur._cgroups.folders import Folder
from kuntur._cgroups.limits import Limits, apply, set_file
from kuntur._cgroups.memory import MemoryUse, Oom, OomWatch, memory_use
from kuntur._launcher.shortage import Headroom

MB = 1 << 20
V1 = "memory.limit_in_bytes memory.memsw.limit_in_bytes memory.swappiness"
V1 += " cpu.shares cpu.cfs_quota_us"
V2 = "memory.max memory.low memory.swap.max cpu.weight cpu.max"
ALL = Limits(128 * MB, 64 * MB, 64 * MB, 32 * MB, None, 200, 1.5, 50)


def folder_with(tmp_path, version, files):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    return Folder(str(tmp_path), version)


@pytest.fixture
def written(tmp_path, monkeypatch):
    monkeypatch.setattr(limits_module, "has_swap", lambda: True)

    def written(version, names, limits):
        folder = folder_with(tmp_path, version, dict.fromkeys(f"{names} pids.max".split(), ""))
        faults = apply(dict.fromkeys(("memory", "cpu", "pids"), folder), limits)
        files = {name: text for name in os.listdir(tmp_path) if (text := folder.read(name))}
        return files, dict(faults)

    return written


def test_v1_counts_swap_together_with_memory(written):
    assert written(1, V1, ALL) == (
        {
            "memory.limit_in_bytes": str(128 * MB),
            "memory.memsw.limit_in_bytes": str(160 * MB),
            "cpu.shares": "10000",
            "cpu.cfs_quota_us": "150000",
            "pids.max": "50",
        },
        {},
    )


def test_v2_counts_it_apart(written):
    files, faults = written(2, V2, ALL)
    assert (files["memory.swap.max"], files["memory.low"]) == (str(32 * MB), str(64 * MB))
    assert (files["cpu.weight"], files["cpu.max"], faults) == ("10000", "150000 100000", {})


@pytest.mark.parametrize(
    ("version", "names", "limits", "files", "fault"),
    [
        (1, V1, Limits(swap=0), {"memory.swappiness": "0"}, None),
        (1, V1, Limits(swap=MB), {}, "without a hard memory limit"),
        (2, V2, Limits(swappiness=0), {"memory.swap.max": "0"}, None),
        (2, V2, Limits(swappiness=60), {}, "v2 has no swappiness"),
        (2, "", Limits(swap=0), {}, "this kernel has no memory.swap.max"),
        (2, V2, Limits(files={"io.weight": "5"}), {}, "no io controller"),
    ],
)
def test_what_a_version_lacks_has_a_stand_in_or_is_reported(
    written, version, names, limits, files, fault
):
    found, faults = written(version, names, limits)
    assert found == files
    assert [fault in reason for reason in faults.values()] == [True] * bool(fault)


@pytest.mark.parametrize(
    ("value", "shown", "is_taken"),
    [
        (1000, "9223372036854771712", False),
        (50, "default 50", True),
        (50, "default 100", False),
        ("1G", str(1 << 30), True),
        ("1G", "max", False),
        (MB + 5, str(MB), True),
        ("0,1", "0-1", True),
        (",", "", False),
    ],
)
def test_a_value_is_read_back(value, shown, is_taken):
    class Kernel(Folder):
        def write(self, name, value):
            pass

        def read(self, name):
            return f"{shown}\n"

    fault = set_file(Kernel("", 2), "some.file", value)
    assert ("ignores some.file" not in fault) == is_taken


@pytest.mark.parametrize(
    ("version", "stat"),
    [(1, "rss 1\ntotal_rss 20\ntotal_cache 405\ntotal_shmem 5"), (2, "anon 20\nfile 405\nshmem 5")],
)
def test_shared_memory_is_the_jobs_own_and_page_cache_is_not(tmp_path, version, stat):
    assert memory_use(folder_with(tmp_path, version, {"memory.stat": stat})) == MemoryUse(25, 400)


@pytest.mark.parametrize(
    ("events", "local", "verdict"),
    [
        ("max 9\noom 0\noom_kill 0", "oom 0", None),
        ("oom 1\noom_kill 2", "oom 1", Oom.AT_OWN_LIMIT),
        ("oom 0\noom_kill 1", "oom 0", Oom.AT_OUTER_LIMIT),
        ("oom 1\noom_kill 1", "oom 0", None),
    ],
)
def test_v2_tells_a_culprit_from_a_victim(tmp_path, events, local, verdict):
    folder = folder_with(tmp_path, 2, {"memory.events": events, "memory.events.local": local})
    assert OomWatch(folder, None).check() is verdict


@pytest.mark.parametrize(
    ("memory", "swap", "stalled", "is_short"),
    [(60, 0, 0.9, False), (40, 0, 0, True), (0, 100, 0, False), (0, 100, 0.5, True)],
)
def test_memory_is_short_without_room_or_when_swap_only_thrashes(memory, swap, stalled, is_short):
    assert Headroom(memory * MB, swap * MB, 50 * MB, stalled).is_short == is_short


def test_the_less_room_there_is_the_sooner_it_is_looked_at_again():
    waits = [Headroom(mb * MB, 0, 0, 0).seconds_to_next_look for mb in (0, 1024, 10**6)]
    assert waits == [0.01, 0.25, 1.0]
