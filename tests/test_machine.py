import os
import subprocess
import sys
from pathlib import Path

import pytest

from kuntur import _machine

GB = 1 << 30
V2 = "30 20 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = (
    "31 20 0:27 / /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
    "32 20 0:28 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
    "33 20 0:29 / /cg/memory rw - cgroup cgroup rw,memory\n"
)
MACHINES = {  # /proc/self/cgroup, mountinfo, files, cores, MB
    "no cgroups": ("", "", {}, 8, 16384),
    "v2 without limits": (
        "0::/a\n",
        V2,
        {"sys/fs/cgroup/a/cpu.max": "max 100000", "sys/fs/cgroup/a/memory.max": "max"},
        8,
        16384,
    ),
    "v2 limited by an ancestor": (
        "0::/a:x/b\n",
        V2,
        {
            "sys/fs/cgroup/a:x/cpu.max": "250000 100000",
            "sys/fs/cgroup/a:x/memory.max": 2 * GB,
            "sys/fs/cgroup/a:x/b/cpu.max": "400000 100000",
            "sys/fs/cgroup/a:x/b/memory.max": 4 * GB,
        },
        2,
        2048,
    ),
    "v2 container with half a core": (
        "0::/\n",
        V2,
        {"sys/fs/cgroup/cpu.max": "50000 100000", "sys/fs/cgroup/memory.high": GB},
        1,
        1024,
    ),
    "v2 limits above the machine's": (
        "0::/\n",
        V2,
        {"sys/fs/cgroup/cpu.max": "6400000 100000", "sys/fs/cgroup/memory.max": 64 * GB},
        8,
        16384,
    ),
    "outside the namespace": ("0::/../b\n", V2, {"sys/fs/cgroup/memory.max": GB}, 8, 16384),
    "hybrid": (
        "3:cpuset:/other\n2:cpu,cpuacct:/a/b\n1:memory:/m\n0::/\n",
        V1 + V2,
        {
            "cg/cpu,cpuacct/a/cpu.cfs_quota_us": 150000,
            "cg/cpu,cpuacct/a/cpu.cfs_period_us": 50000,
            "cg/cpu,cpuacct/a/b/cpu.cfs_quota_us": -1,
            "cg/cpu,cpuacct/a/b/cpu.cfs_period_us": 100000,
            "cg/memory/memory.limit_in_bytes": 9223372036854771712,
            "cg/memory/m/memory.limit_in_bytes": 3 * GB,
        },
        3,
        3072,
    ),
    "v1 container with a hidden ancestor": (
        "1:memory:/docker/1f\n",
        "33 20 0:29 /docker/1f /my\\040cg rw - cgroup cgroup rw,memory\n",
        {
            "my cg/memory.limit_in_bytes": 8 * GB,
            "my cg/memory.stat": f"rss 5\nhierarchical_memory_limit {5 * GB}",
        },
        8,
        5120,
    ),
}


@pytest.mark.parametrize("name", MACHINES)
def test_resources_are_within_the_cgroup(name, tmp_path, monkeypatch):
    cgroup, mounts, files, cores, megabytes = MACHINES[name]
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(8)))
    proc = {
        "proc/self/cgroup": cgroup,
        "proc/self/mountinfo": mounts,
        "proc/meminfo": "MemTotal:       16777216 kB\nMemFree: 5 kB\n",
    }
    for path, content in (proc | files).items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(str(content))
    assert (_machine.cpus(tmp_path), _machine.memory_mb(tmp_path)) == (cores, megabytes)


def test_memory_is_found_without_proc(tmp_path):
    assert _machine.memory_mb(tmp_path) >= _machine.memory_mb() > 0


def test_free_disk_of_a_folder_yet_to_be_made(tmp_path, monkeypatch):
    status = os.statvfs_result((512, 4096, 100, 50, 10, 0, 0, 0, 0, 255))
    monkeypatch.setattr(os, "statvfs", {tmp_path: status}.get)
    assert _machine.free_disk_kb(tmp_path / "a" / "b") == 40


@pytest.mark.parametrize(
    ("node", "machine", "expected"),
    [
        ("n1.example.org", "x86_64", ("n1.example.org", "X86_64", "LINUX")),
        ("Ada's PC", "aarch64", ("Ada-s-PC", "aarch64", "LINUX")),
        ("", "i686", ("localhost", "INTEL", "LINUX")),
    ],
)
def test_names_are_htcondors(node, machine, expected, monkeypatch):
    monkeypatch.setattr(os, "uname", lambda: os.uname_result(("Linux", node, "", "", machine)))
    assert (_machine.hostname(), _machine.arch(), _machine.opsys()) == expected


@pytest.mark.real
@pytest.mark.parametrize(
    ("controller", "limits", "probe", "expected"),
    [
        ("memory", {"memory.limit_in_bytes": 300 << 20, "memory.max": 300 << 20}, "memory_mb", 300),
        ("cpu", {"cpu.cfs_quota_us": 100000, "cpu.max": "100000 100000"}, "cpus", 1),
    ],
)
def test_limits_of_a_real_cgroup(controller, limits, probe, expected):
    ours = next(
        folder
        for folder in _machine._cgroups(controller, Path("/"))
        if any((folder / name).exists() for name in limits)
    )
    limited = ours / f"kuntur-test-{os.getpid()}"
    inner = limited / "inner"
    inner.mkdir(parents=True)
    try:
        for name, limit in limits.items():
            if (limited / name).exists():
                (limited / name).write_text(str(limit))
        script = (
            "import pathlib, sys; pathlib.Path(sys.argv[1]).write_text('0');"
            f"from kuntur import _machine; print(_machine.{probe}())"
        )
        output = subprocess.check_output([sys.executable, "-c", script, inner / "cgroup.procs"])
    finally:
        inner.rmdir()
        limited.rmdir()
    assert int(output) == expected
