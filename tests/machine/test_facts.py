import os
from pathlib import Path

import pytest

from kuntur._machine.facts import attributes

SAMPLE = Path(__file__).parents[1] / "data/samples/partitionable-slot.ad"
V2 = "fpu cx16 lahf_lm popcnt sse4_1 sse4_2 ssse3"
V3 = f"{V2} abm avx avx2 bmi1 bmi2 f16c fma movbe xsave"
AVX512 = "avx512bw avx512cd avx512dq avx512f avx512vl avx512_vnni"


def pretend(monkeypatch, machine):
    version = "#1 SMP PREEMPT_DYNAMIC Tue Jan  1 00:00:00 UTC 1980"
    uname = os.uname_result(("Linux", "node1", "6.1.0", version, machine))
    monkeypatch.setattr(os, "uname", lambda: uname)


def test_the_machine_of_htcondors_sample_ad(tmp_path, write, monkeypatch):
    pretend(monkeypatch, "x86_64")
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1})
    write("etc/issue", "Debian GNU/Linux 12 \\n \\l\n\n")
    write("proc/meminfo", f"MemTotal: {24102 * 1024} kB\n")
    core = "cpu family\t: 25\nmodel\t\t: 17\nmodel name\t: 9 EPYC\ncache size\t: 1024 KB\n"
    write("proc/cpuinfo", f"{core}power management:\nflags\t\t: {V3} {AVX512}\n\n" * 2)
    ours = {
        f"{name} = " + (f'"{value}"' if isinstance(value, str) else str(value).lower())
        for name, value in attributes(tmp_path).items()
    }
    starts = ("Arch", "OpSys", "Utsname", "Microarch", "has_", "CpuFamily", "CpuModel", "CpuCache")
    starts += ("DetectedCpus", "DetectedMemory")
    assert ours == {line for line in SAMPLE.read_text().splitlines() if line.startswith(starts)}


@pytest.mark.parametrize(
    ("file", "long_name", "name", "major", "version"),
    [
        ("issue", "Ubuntu 22.04.4 LTS", "Ubuntu", 22, 2204),
        ("redhat-release", "Red Hat Enterprise Linux release 9.4 (Plow)", "RedHat", 9, 904),
        ("redhat-release", "AlmaLinux release 8.10 (Cerulean Leopard)", "AlmaLinux", 8, 810),
        ("redhat-release", "Rocky Linux release 9.3 (Blue Onyx)", "Rocky", 9, 903),
        ("redhat-release", "Fedora release 40 (Forty)", "Fedora", 40, 4000),
        ("system-release", "Amazon Linux release 2023.5.20240708", "AmazonLinux", 2023, 202305),
        ("os-release", "openSUSE Leap 15.6", "openSUSE", 15, 1506),
        ("os-release", "Alpine Linux v3.20", "LINUX", 3, 320),
        ("os-release", "Arch Linux", "LINUX", None, None),
        ("issue", "Debian GNU/Linux forky/sid", "Debian", None, None),
    ],
)
def test_distributions(file, long_name, name, major, version, tmp_path, write):
    write("etc/issue", "\\S\nKernel \\r on an \\m\n")
    write(f"etc/{file}", f'PRETTY_NAME="{long_name}"\n' if file == "os-release" else long_name)
    found = attributes(tmp_path)
    assert (found["OpSysName"], found["OpSysLongName"]) == (name, long_name)
    assert (found.get("OpSysMajorVer"), found.get("OpSysVer")) == (major, version)
    assert found.get("OpSysAndVer") == (major and f"{name}{major}")


@pytest.mark.parametrize(
    ("machine", "cpuinfo", "level"),
    [
        ("x86_64", "flags : fpu", "x86_64-v1"),
        ("x86_64", f"flags : {V2}", "x86_64-v2"),
        ("x86_64", f"flags : {V2} {AVX512}", "x86_64-v2"),
        ("x86_64", f"flags : {V3}", "x86_64-v3"),
        ("i686", f"flags : {V3}", None),
        ("aarch64", "Features : fp asimd", None),
    ],
)
def test_microarchitecture(machine, cpuinfo, level, tmp_path, write, monkeypatch):
    pretend(monkeypatch, machine)
    write("proc/cpuinfo", cpuinfo)
    assert attributes(tmp_path).get("Microarch") == level


def test_nothing_is_invented(tmp_path):
    found = {name for name in attributes(tmp_path) if not name.startswith("Utsname")}
    assert found == {"Arch", "OpSys", "OpSysLegacy", "DetectedCpus", "DetectedMemory"}
