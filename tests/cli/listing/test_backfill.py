"""Backfill in `kuntur status` and `kuntur backfill status`."""

from pathlib import Path

import pytest

from kuntur._analysis.analysis import Analysis
from kuntur._analysis.machines import Machines
from kuntur._cli.backfill import status as backfill
from kuntur._cli.listing import status
from kuntur._cli.why.layout import fates
from kuntur._pool.directory import PoolDirectory
from kuntur._rpc.ads import project
from kuntur.classad._ad import Ad
from tests.analysis import ads
from tests.cli.listing.ads import NOW, sample
from tests.cli.running import kuntur

TASKS = f"""{{
    [Name="late\x1b[2J"; Project="http://p/"; Stage="Waiting"; Deadline={NOW}; Slack=-61],
    [Name="t1"; Project="http://p/"; Stage="Running"; Progress=0.25; Deadline={NOW}; Slack=90000],
    [Name="t0"; Project="http://p/"; Stage="Finished"; Progress=1.0; Deadline={NOW}; Slack=5], 7
}}"""


def lending(machine="a", tasks="{}", **values):
    usual = {"State": "Backfill", "Cpus": 3, "BackfillFault": "", "BackfillTasks": 0}
    slot = sample("partitionable-slot", Name=f"slot1@{machine}", Machine=machine, **usual | values)
    slot.set_text("BackfillTaskList", tasks)
    return slot


def report(*slots):
    fetched = (Ad(project(slot, backfill.ATTRIBUTES)) for slot in slots)
    return "".join(backfill.report(fetched, PoolDirectory(Path("/pool")), None))


def test_each_machine_with_its_tasks():
    busy = lending("a", TASKS, BackfillClientPid=42, BackfillTasks=1, BackfillCpus=2)
    broken = lending("b", BackfillFault="it said \x1b]0;x\n; mend it")
    assert report(broken, sample("partitionable-slot"), busy) == (
        r"""a: the client (pid 42) runs 1 task on 2 cores
  Task         Project    Stage     Progress     Deadline        Slack
  t1           http://p/  Running      25.0%  12/25 06:11   1+01:00:00
  late\x1b[2J  http://p/  Waiting       0.0%  12/25 06:11  -0+00:01:01
  t0           http://p/  Finished    100.0%  12/25 06:11            -

b: the client is not running
  Fault: it said \x1b]0;x\n; mend it

Backfill is off on 1 other machine.
"""
    )


@pytest.mark.parametrize(
    ("slots", "words"),
    [
        ([], "no machines"),
        ([sample("partitionable-slot")], "`kuntur backfill setup --project URL --dir /pool`"),
        ([lending(BackfillClientPid=42)], "no tasks yet"),
        ([lending(BackfillClientPid=42, Cpus=0)], "Jobs have claimed every core"),
        ([lending(State="Owner")], "owner is using it"),
        ([lending(State="Drained")], "is drained"),
        ([lending(State="Unclaimed")], "START_BACKFILL is not true"),
    ],
)
def test_why_there_are_no_tasks(slots, words):
    assert words in report(*slots)


@pytest.fixture
def listed(monkeypatch):
    slots = [
        lending(BackfillTasks=2, BackfillCpus=2),
        sample("dynamic-slot", Name="slot1_1@a", Machine="a", Cpus=1),
        lending("b", State="Owner", Cpus=8),
    ]

    def query(_self, _type, constraint, projection, _limit=0):
        passes = Ad({"Passes": constraint or "true"}).texts()
        chosen = (slot for slot in slots if Ad(passes, slot).is_true("Passes"))
        return [Ad(project(slot, projection)) for slot in chosen]

    monkeypatch.setattr(status.CollectorClient, "query", query)
    return lambda options: kuntur(f"status {options}").out


def test_cores_are_counted_only_for_whole_machines(listed):
    line = "\nCores: 1 in use by jobs, 2 by backfill, 1 idle"
    for options in ("", "-total", "-compact", "-compact -total"):
        assert listed(options).endswith(f"{line}, 8 drained or with their owners\n")
    for options in ("a", "-compact -avail"):
        assert listed(options).endswith(f"{line}\n")
    for options in ("-avail", "-claimed", "-constraint 'Cpus > 1'", "-limit 1", "slot1@a"):
        assert "Total" in listed(options) and "Cores" not in listed(options)


def test_what_backfill_uses_is_free_for_a_job(listed):
    assert listed("-avail -af Name") == "slot1@a\n"
    headings, _, row, *_ = (line.split() for line in listed("-compact a").splitlines())
    assert row[headings.index("FreCpu")] == "3"
    slot = ads.slot(State="Backfill", Cpus=4, Memory=2000)
    assert fates(Analysis(Machines([slot]), ads.job()))["FREE"] == 1
