import pytest

from kuntur._cli.listing import order, slots, status
from kuntur._cli.listing.fields import Field
from kuntur._cli.listing.table import attributes_read, table
from kuntur._rpc.ads import project
from kuntur.classad._ad import Ad
from tests.cli.listing.ads import NOW, sample

FREE = sample(
    "partitionable-slot", Cpus=1, Memory=3968, LoadAvg=0.0, EnteredCurrentActivity=NOW - 41
)
BUSY = sample("dynamic-slot")


def shown(ad_type, ads, *options):
    view = status.table_view(ad_type, status.SYNTAX.parse(options, "status"), NOW)
    return "".join(view.write(Ad(project(ad, view.projection())) for ad in ads))


def compact(ads):
    fetched = [Ad(project(ad, attributes_read(slots.MACHINE_COLUMNS))) for ad in ads]
    headings, *rows = (
        line.split() for line in table(slots.MACHINE_COLUMNS, slots.machines(fetched))
    )
    return [dict(zip(headings, row, strict=True)) for row in rows]


def test_slots_and_their_totals():
    assert shown("machine", [FREE, BUSY]) == (
        """\
Name                      OpSys      Arch   State     Activity LoadAv  Mem  ActvtyTime

slot1@node1.example.org   LINUX      X86_64 Unclaimed Idle      0.000 3968  0+00:00:41
slot1_1@node1.example.org LINUX      X86_64 Claimed   Busy      1.000  128  0+00:01:40

               Total Owner Claimed Unclaimed Matched Preempting  Drain Backfill BkIdle

  X86_64/LINUX     2     0       1         1       0          0      0        0      0

         Total     2     0       1         1       0          0      0        0      0
"""
    )


def test_a_resting_machine_is_named_once_with_its_reason():
    rest = {"Resting": True, "RestReason": "it fails\x1b[2J jobs", "RestUntil": NOW + 90}
    ads = [sample("partitionable-slot", State="Drained", **rest), sample("dynamic-slot", **rest)]
    lines = shown("machine", ads).splitlines()
    assert [line.split()[3] for line in lines[2:4]] == ["Resting", "Claimed"]
    [note] = [line for line in lines if "is resting" in line]
    assert note.startswith("node1.example.org is resting for another 0+00:01:30: it fails")
    assert "\x1b" not in note and "drain -cancel" in lines[-1]


def test_totals_by_platform_and_state():
    states = [("Owner", "Idle"), ("Drained", "Idle"), ("Backfill", "Busy"), ("Backfill", "Idle")]
    ads = [Ad.of(Arch="aarch64", OpSys="LINUX", State=a, Activity=b) for a, b in states]
    lines = [
        " ".join(line.split()) for line in shown("machine", [*ads, BUSY], "-total").split("\n")
    ]
    assert [line for line in lines if line][1:] == [
        "X86_64/LINUX 1 0 1 0 0 0 0 0 0",
        "aarch64/LINUX 4 1 0 0 0 0 1 1 1",
        "Total 5 1 1 0 0 0 1 1 1",
    ]


def test_claimed_slots_show_their_users():
    assert shown("machine", [BUSY], "-claimed").splitlines()[2].split()[-2:] == [
        *("alice@example.org", "127.0.0.1")
    ]


def test_a_machine_is_the_sum_of_its_slots():
    static = Ad.of(Name="slot1@pc", Cpus=4, Memory=1024, State="Owner", Activity="Idle", LoadAvg=2)
    free = FREE.copy()
    free.update(TotalLoadAvg=3.0, RecentJobStarts=10)
    assert [" ".join(row.values()) for row in compact([free, BUSY, static])] == [
        "node1.example.org x64/Debian12 1 2 0 4.00 1 3.88 1.50 ** 0.50 0.12",
        "pc -/- 1 4 0 1.00 0 0.00 0.50 Oi - 1.00",
    ]


def test_a_full_machine_is_claimed_and_busy():
    assert compact([sample("partitionable-slot", Cpus=0), BUSY])[0]["ST"] == "Cb"


def test_job_counts_add_up():
    schedds = [Ad.of(Name=n, TotalRunningJobs=2, TotalIdleJobs=3, TotalHeldJobs=0) for n in "ab"]
    assert shown("scheduler", schedds).splitlines()[-1].split() == ["Total", "4", "6", "0"]
    users = [Ad.of(Name=name, RunningJobs=1, IdleJobs=5) for name in ("al", "al", "bo")]
    assert shown("submitter", users, "-total").split()[3:] == [
        *("al", "2", "10", "0", "bo", "1", "5", "0", "Total", "3", "15", "0")
    ]


@pytest.mark.parametrize(
    "ad_type", ["machine", "scheduler", "submitter", "negotiator", "collector", "daemonmaster", ""]
)
@pytest.mark.parametrize("value", [None, "\x1b[2J", [1], float("nan"), float("inf"), -(2**63)])
def test_any_ad_can_be_listed(ad_type, value):
    view = status.table_view(ad_type, status.SYNTAX.parse([], "status"), NOW)
    names = [*view.projection(), *attributes_read(slots.MACHINE_COLUMNS)]
    ad = Ad.of(**dict.fromkeys(names, value) | {"Name": "odd"})
    text = shown(ad_type, [ad]) + "".join(table(slots.MACHINE_COLUMNS, [[ad]]))
    assert "odd" in text
    assert text.replace("\n", "").isprintable()


def test_names_are_in_natural_order_by_machine():
    names = ["slot1@n2", "slot1_2@n2", "slot1_10@n2", "slot2@n2", "slot1@N10"]
    ads = [Ad.of(Name=name, Machine=name.partition("@")[2]) for name in reversed(names)]
    assert [ad.string("Name") for ad in order.ordered(ads)] == names


def test_sorting_by_values_of_mixed_types():
    values = [-1, 2.5, 10, "a", "B", None]
    ads = [Ad.of(Name=str(place), X=value) for place, value in enumerate(values)]
    assert order.ordered(ads[::-1], [Field("X", "-sort")]) == ads
