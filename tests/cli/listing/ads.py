"""Ads to render."""

from pathlib import Path

from kuntur.classad._ad import Ad
from kuntur.classad._formats import read_ads

NOW = 1798179100  # 2026-12-25 06:11:40 UTC

_SAMPLES = Path(__file__).parents[2] / "data" / "samples"


def sample(name, **changes):
    [(_, ad)] = read_ads((_SAMPLES / f"{name}.ad").read_text())
    ad.update(**changes)
    return ad


def job(cluster, proc=0, status=1, **more):
    usual = {"Owner": "alice", "QDate": NOW - 100, "Cmd": "/bin/sleep", "Arguments": "300"}
    return Ad.of(ClusterId=cluster, ProcId=proc, JobStatus=status, **usual | more)
