"""Jobs get the static slots that HTCondor gave them, as benchmarks/rank_agreement.py recorded."""

import json
from pathlib import Path

import pytest

from kuntur import JobAction, Schedd, Submit
from tests.integration.pools import running_pool, wait_for

RECORD = json.loads((Path(__file__).parents[1] / "data/conformance/rank.json").read_text())
QUICK = ("default",)
# HTCondor evicts a job from the slot whose RANK is best. Kuntur takes any free slot first.
DIFFERENT = {"default": {"the machine's rank of a busy slot": [[5], [1]]}}


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    with running_pool(tmp_path_factory.mktemp("ranks"), RECORD["machine"]) as pool:
        yield pool


def picks(pool, schedd, text):
    submitted = schedd.submit(Submit(RECORD["job"] + text))

    def hosts():
        found = [job.string("RemoteHost") for job in pool.queued(submitted.cluster())]
        return all(found) and found

    return [int(host.removeprefix("slot").partition("@")[0]) for host in wait_for(hosts, text)]


def comparable(step, slots):
    """Jobs that are alike may take their slots in any order."""
    return slots if "$(" in step["text"] else sorted(slots)


def is_empty(pool, schedd):
    states = [slot.string("State") for slot in pool.collector.query("Machine", "", ["State"])]
    return states == ["Unclaimed"] * 6 and not schedd.query(projection=["ProcId"])


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in QUICK else pytest.mark.real)
        for name in RECORD["policies"]
    ],
)
def test_jobs_get_the_slots_that_htcondor_picks(pool, monkeypatch, tmp_path, name):
    policy = RECORD["policies"][name]
    pool.config.write_text(f"{RECORD['machine']}\n{policy['config']}\n")
    pool.run("reconfig")
    monkeypatch.setenv("CONDOR_CONFIG", str(pool.directory.config_file))
    monkeypatch.chdir(tmp_path)
    schedd, ours, theirs = Schedd(), {}, {}
    for case, steps in policy["cases"].items():
        wait_for(lambda: is_empty(pool, schedd), "free slots")
        ours[case] = [comparable(step, picks(pool, schedd, step["text"])) for step in steps]
        theirs[case] = [comparable(step, step["slots"]) for step in steps]
        schedd.act(JobAction.Remove, "true")
    assert ours == theirs | DIFFERENT.get(name, {})
