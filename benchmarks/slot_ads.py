"""The slot ads of a busy pool, made from two that HTCondor wrote. Each is about 5.8 kB."""

import random
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

DOMAIN = "example.org"

_SAMPLES = Path(__file__).parents[1] / "tests/data/samples"
_NOW = 1798179005
_SYSTEMS = [("Debian", 12), ("AlmaLinux", 9), ("Ubuntu", 24)]
_CHILD_ATTRIBUTES = "Activity Cpus Disk DSlotId EnteredCurrentState Memory Name RemoteUser State"

Texts = dict[str, str]  # each attribute's expression


def slot_ads(number: int) -> list[Texts]:
    """Machines of 8 to 64 cores, each a partitionable slot and its claimed dynamic slots."""
    chance = random.Random(0)
    parent, child = _sample("partitionable-slot.ad"), _sample("dynamic-slot.ad")
    ads = (ad for node in count(1) for ad in _machine(node, parent, child, chance))
    return list(islice(ads, number))


def long_form(ads: list[Texts]) -> str:
    return "\n".join("".join(f"{name} = {text}\n" for name, text in ad.items()) for ad in ads)


def _sample(name: str) -> Texts:
    lines = (_SAMPLES / name).read_text().strip().splitlines()
    texts = dict(line.split(" = ", 1) for line in lines)
    # Tuned HTCondor would drop an ad 15 s after the time that this gives.
    del texts["LastHeardFrom"]
    return texts | {"ClassAdLifetime": "900"}


def _machine(node: int, parent: Texts, child: Texts, chance: random.Random) -> Iterator[Texts]:
    cores = chance.choice([8, 16, 32, 64])
    memory = cores * chance.choice([2048, 4096, 8192]) - chance.randrange(500)
    disk = chance.randrange(10**8, 2 * 10**9)
    shared = _hardware(cores, memory, disk, chance)
    socket = f"startd_{chance.randrange(1000, 99999)}_{chance.getrandbits(16):04x}"

    def rename(ad: Texts) -> Texts:
        return {
            name: text.replace("node1", f"node{node}").replace("startd_12298_fbcb", socket)
            for name, text in ad.items()
        } | shared

    parent, child = rename(parent), rename(child)
    host = parent["Machine"].strip('"')
    children = [
        child | _claim(host, number, child["PublicClaimId"], chance)
        for number in range(1, chance.randint(cores // 4, cores // 2) + 1)
    ]
    own: dict[str, object] = {"NumDynamicSlots": len(children)}
    for name, total in {"Cpus": cores, "Memory": memory, "Disk": disk}.items():
        own[f"TotalSlot{name}"] = total
        own[name] = total - sum(int(each[name]) for each in children)
    for name in _CHILD_ATTRIBUTES.split():
        own[f"Child{name}"] = f"{{ {','.join(each[name] for each in children)} }}"
    yield parent | texts_of(own)
    yield from children


def _hardware(cores: int, memory: int, disk: int, chance: random.Random) -> Texts:
    """What the slots of one machine have in common."""
    system, release = chance.choice(_SYSTEMS)
    booted = _NOW - chance.randrange(10**5, 10**7)
    updated = _NOW - chance.randrange(300)
    idle = chance.randrange(10**5)
    return texts_of(
        {
            "ConsoleIdle": idle,
            "CpuModelNumber": chance.choice([1, 17, 49, 85, 143]),
            "DaemonCoreDutyCycle": chance.random() / 100,
            "DaemonLastReconfigTime": booted,
            "DaemonStartTime": booted,
            "DetectedCpus": cores,
            "DetectedMemory": memory,
            "HardwareAddress": f'"{chance.randbytes(6).hex(":")}"',
            "KeyboardIdle": idle,
            "MonitorSelfAge": updated - booted,
            "MonitorSelfCPUUsage": chance.random(),
            "MonitorSelfImageSize": chance.randrange(24000, 60000),
            "MonitorSelfResidentSetSize": chance.randrange(17000, 24000),
            "MonitorSelfTime": updated,
            "MyCurrentTime": updated,
            "OpSysAndVer": f'"{system}{release}"',
            "OpSysLongName": f'"{system} {release}"',
            "OpSysMajorVer": release,
            "OpSysName": f'"{system}"',
            "OpSysShortName": f'"{system}"',
            "OpSysVer": release * 100,
            "RecentDaemonCoreDutyCycle": chance.random() / 100,
            "TotalCpus": float(cores),
            "TotalDisk": disk,
            "TotalLoadAvg": round(chance.uniform(0, cores), 2),
            "TotalMemory": memory,
            "TotalVirtualMemory": memory * 1024,
            "UpdateSequenceNumber": (updated - booted) // 300,
        }
    )


def _claim(host: str, number: int, claim_id: str, chance: random.Random) -> Texts:
    """What a dynamic slot has of its own. The most that a machine gives out still fits it."""
    cores, memory = chance.choice([1, 1, 1, 2]), chance.choice([512, 1024, 2048, 3072])
    disk = chance.randrange(2048, 10**6)
    user = f'"user{chance.randrange(40)}@{DOMAIN}"'
    job = f"{chance.randrange(1, 5000)}.{chance.randrange(1000)}"
    ran = chance.randrange(1, 10**5)
    return texts_of(
        {
            "Cpus": cores,
            "CpusUsage": chance.uniform(0, cores),
            "Disk": disk,
            "DiskUsage": chance.randrange(disk),
            "DSlotId": number,
            "EnteredCurrentActivity": _NOW - ran,
            "EnteredCurrentState": _NOW - ran,
            "GlobalJobId": f'"submit.{DOMAIN}#{job}#{_NOW - ran - chance.randrange(1000)}"',
            "ImageSize": chance.randrange(memory * 1024),
            "JobId": f'"{job}"',
            "JobStart": _NOW - ran,
            "LoadAvg": round(chance.uniform(0, cores), 2),
            "Memory": memory,
            "Name": f'"slot1_{number}@{host}"',
            "PublicClaimId": claim_id.replace("#1#", f"#{number}#"),
            "RemoteOwner": user,
            "RemoteUser": user,
            "TotalClaimRunTime": ran,
            "TotalJobRunTime": ran,
            "TotalSlotCpus": cores,
            "TotalSlotDisk": float(disk),
            "TotalSlotMemory": memory,
            "TotalTimeClaimedBusy": ran,
        }
    )


def texts_of(values: dict[str, object]) -> Texts:
    return {name: str(value) for name, value in values.items()}
