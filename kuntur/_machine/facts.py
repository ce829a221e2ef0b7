"""What never changes about this machine, under HTCondor's names and with its values."""

import os
import re
from pathlib import Path

from kuntur._cgroups.folders import read
from kuntur._machine import ROOT, arch, cpus, memory_mb, opsys

_RELEASE_FILES = ("etc/issue", "etc/redhat-release", "etc/system-release", "etc/issue.net")
_DISTRIBUTIONS = {  # The first pattern that matches gives the name.
    "red ?hat": "RedHat",
    "fedora": "Fedora",
    "ubuntu": "Ubuntu",
    "debian": "Debian",
    "scientific": "SL",
    "centos": "CentOS",
    "rocky": "Rocky",
    "almalinux": "AlmaLinux",
    "amazon linux": "AmazonLinux",
    "opensuse": "openSUSE",
    "suse": "SUSE",
}
_CPU_NUMBERS = {"CpuFamily": "cpu family", "CpuModelNumber": "model", "CpuCacheSize": "cache size"}
_FLAGS = ("ssse3", "sse4_1", "sse4_2", "avx", "avx2", "avx512f", "avx512dq", "avx512_vnni")
_LEVELS = (  # What x86_64-v2, v3 and v4 each add to the level before
    {"cx16", "lahf_lm", "popcnt", "sse4_1", "sse4_2", "ssse3"},
    {"abm", "avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "movbe", "xsave"},
    {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"},
)


def attributes(root: Path = ROOT) -> dict[str, object]:
    """What the platform cannot tell is left out."""
    uname = os.uname()
    return {
        "Arch": arch(),
        "OpSys": opsys(),
        "OpSysLegacy": opsys(),
        **_distribution(root),
        "UtsnameSysname": uname.sysname,
        "UtsnameNodename": uname.nodename,
        "UtsnameRelease": uname.release,
        "UtsnameVersion": uname.version,
        "UtsnameMachine": uname.machine,
        **_processor(root),
        "DetectedCpus": cpus(root),
        "DetectedMemory": memory_mb(root),
    }


def _distribution(root: Path) -> dict[str, object]:
    long_name = _long_name(root)
    if not long_name:
        return {}
    name = _known_name(long_name) or opsys()
    found: dict[str, object] = {
        "OpSysName": name,
        "OpSysShortName": name,
        "OpSysLongName": long_name,
    }
    if version := re.search(r"(\d{1,9})(?:\.(\d\d?))?", long_name):
        major, minor = map(int, version.groups("0"))
        found.update(
            OpSysMajorVer=major, OpSysVer=major * 100 + minor, OpSysAndVer=f"{name}{major}"
        )
    return found


def _long_name(root: Path) -> str:
    for file in _RELEASE_FILES:
        first_line = read(root / file).partition("\n")[0]
        if _known_name(first_line):
            return re.sub(r"\\[nl]", "", first_line).strip()  # getty's escapes
    release = read(root / "etc/os-release") or read(root / "usr/lib/os-release")
    pretty = re.search(r"^PRETTY_NAME=(.*)", release, re.MULTILINE)
    return pretty[1].strip().strip("\"'") if pretty else ""


def _known_name(text: str) -> str | None:
    names = (name for pattern, name in _DISTRIBUTIONS.items() if re.search(pattern, text.lower()))
    return next(names, None)


def _processor(root: Path) -> dict[str, object]:
    first = read(root / "proc/cpuinfo").partition("\n\n")[0]
    fields = dict(re.findall(r"^(.+?)[ \t]*: *(.*)", first, re.MULTILINE))
    flags = set(fields.get("flags", "").split())
    found: dict[str, object] = {f"has_{flag}": True for flag in _FLAGS if flag in flags}
    for attribute, field in _CPU_NUMBERS.items():
        if number := re.match(r"\d+", fields.get(field, "")):
            found[attribute] = int(number[0])
    if flags and arch() == "X86_64":
        lacking = (level for level, added in enumerate(_LEVELS, 1) if not added <= flags)
        found["Microarch"] = f"x86_64-v{next(lacking, len(_LEVELS) + 1)}"
    return found
