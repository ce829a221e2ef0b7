from kuntur._cli.listing.demand import as_json, as_table, unmet
from kuntur._job.demand import Demand
from kuntur._job.waiting import Cause, Wait
from kuntur.classad._ad import Ad

REQUIREMENTS = "TARGET.Site == MY.Site && TARGET.Disk >= RequestDisk"


def demand(shape, jobs, **values):
    ad = Ad({"requirements": REQUIREMENTS, "requestdisk": "DiskUsage"})
    ad.update(**Demand("s", "", shape, jobs, 1).attributes())
    ad.update(user="al@x", site="oslo", diskusage=1024, requestcpus=2, requestmemory=99.5, **values)
    return ad


def wait(shape, cause):
    return Ad.of(Name=f"s#{shape}", **Wait(cause, "because").attributes())


ROWS = unmet(
    [
        demand("a", 3, jobprio=1),
        demand("b", 4, jobprio=2),
        demand("c", 2, requestgpus=1, requesttokens=5),
        demand("d", 1, accountinggroup="phys.al"),
    ],
    [wait("a", Cause.BUSY), wait("b", Cause.BUSY), wait("c", Cause.LIMIT)],
)


def test_json():
    found = as_json(ROWS)
    busy, limited, unjudged = found.pop("shapes")
    assert busy == {
        "schedd": "s",
        "submitter": "al@x",
        "jobs": 7,
        "cpus": 2,
        "memory_mb": 100,
        "disk_kb": 1024,
        "gpus": 0,
        "resources": {},
        "requirements": REQUIREMENTS,
        "attributes": {"site": '"oslo"'},
        "cause": "busy",
        "reason": "because",
        "wants_machines": True,
    }
    assert (limited["resources"], limited["wants_machines"]) == ({"tokens": 5}, False)
    assert (unjudged["submitter"], unjudged["cause"]) == ("phys.al@x", None)
    assert [list(total.values()) for total in found.values()] == [
        [10, 20, 1000, 10240, 2, {"tokens": 10}],
        [8, 16, 800, 8192, 0, {}],
    ]


def test_table():
    lines = "".join(as_table(ROWS, None)).splitlines()
    assert " ".join(lines[2].split()).startswith("al@x 2 2 100 1024 1 tokens=5 no limit TARGET.")
    assert lines[-1].startswith("More machines would help: 8 jobs, 16 cores, 800 MB of memory")


def test_with_no_demand_there_are_still_totals():
    assert as_json([])["total"]["jobs"] == 0
