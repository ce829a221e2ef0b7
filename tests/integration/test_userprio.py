"""Groups, priorities and usage on a real pool, through the command and the library."""

import os
import signal

import pytest

from kuntur import Collector, DaemonType, HTCondorException, Negotiator
from tests.integration.pools import running_pool, wait_for

CONFIG = """
UID_DOMAIN = here
GROUP_NAMES = physics, physics.hep
GROUP_QUOTA_physics = 3
GROUP_QUOTA_physics.hep = 2
GROUP_PRIO_FACTOR_physics.hep = 10
"""


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    with running_pool(tmp_path_factory.mktemp("groups"), CONFIG) as pool:
        yield pool


@pytest.fixture
def negotiator(pool, monkeypatch):
    monkeypatch.setenv("CONDOR_CONFIG", str(pool.directory.config_file))
    return Negotiator()


def account(negotiator, name, rollup=False):
    return next((ad for ad in negotiator.getPriorities(rollup) if ad["Name"] == name), {})


def test_a_groups_use_is_shown_under_it(pool, negotiator, tmp_path):
    job = "executable = /bin/sleep\narguments = 600\naccounting_group = physics.hep\n"
    pool.submit(tmp_path, f"{job}accounting_group_user = peter\nqueue 3")
    wait_for(lambda: account(negotiator, "physics", rollup=True)["WeightedResourcesUsed"] == 2)
    assert account(negotiator, "physics")["WeightedResourcesUsed"] == 0
    group, user = (row.split() for row in pool.run("condor_userprio").stdout.splitlines()[4:6])
    assert group[:5] == ["physics.hep", "2.00", "no", "10.00", "2"]
    assert (user[0], user[2:4]) == ("peter@here", ["10.00", "2"])


def test_a_change_is_seen_at_once(pool, negotiator):
    pool.run("condor_userprio", "-setfactor", "ada", "20")
    negotiator.setPriority("ada@here", 3)
    negotiator.setCeiling("ada", 2)
    negotiator.setUsage("ada", 7200)
    ad = account(negotiator, "ada@here")
    assert ad["Priority"] == pytest.approx(60, rel=0.01)
    assert (ad["PriorityFactor"], ad["Ceiling"], ad["WeightedAccumulatedUsage"]) == (20, 2, 7200)

    negotiator.resetUsage("ada")
    assert account(negotiator, "ada@here")["WeightedAccumulatedUsage"] == 0
    negotiator.setUsage("ada", 1)
    negotiator.resetAllUsage()
    assert account(negotiator, "ada@here")["WeightedAccumulatedUsage"] == 0
    negotiator.deleteUser("ada")
    assert not account(negotiator, "ada@here")


def test_a_user_who_is_named_by_mail_address_needs_no_second_domain(pool, negotiator):
    pool.run("userprio", "-setfactor", "bo@lab.org@here", "20")
    pool.run("userprio", "-setfactor", "bo@lab.org", "30")
    assert account(negotiator, "bo@lab.org@here")["PriorityFactor"] == 30
    assert "bo@lab.org@here" in pool.run("userprio", "bo@lab.org").stdout


def test_the_library_refuses_bad_values(negotiator):
    located = Negotiator(wait_for(lambda: Collector().locateAll(DaemonType.Negotiator))[0])
    with pytest.raises(HTCondorException, match="from 1"):
        located.setFactor("ada", -1)
    with pytest.raises(HTCondorException, match="not a submitter's name"):
        located.resetUsage("")
    with pytest.raises(TypeError):
        located.deleteUser(None)


def test_bad_groups_never_reach_the_negotiator(pool, negotiator):
    pool.config.write_text(f"{CONFIG}GROUP_QUOTA_physics.hep = 4\n")
    refused = pool.run("reconfig", check=False)
    assert refused.returncode == 1
    assert f"{pool.config}:7: the quotas within physics come to 4" in refused.stderr

    old = pool.pid("negotiator")
    os.kill(old, signal.SIGKILL)
    wait_for(lambda: pool.pid("negotiator") not in (None, old))
    negotiator.setFactor("marker", 2)
    assert account(negotiator, "physics.hep")["ConfigQuota"] == 2
