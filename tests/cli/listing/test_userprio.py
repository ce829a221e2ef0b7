import json

import pytest

from kuntur._cli.admin import userprio
from kuntur._client import accounts
from kuntur._errors import KunturError
from kuntur.classad._ad import Ad
from kuntur.classad._expr import expression
from kuntur.v1.collector_pb2 import Answer, Instruction

NOW = 1_800_000_000  # 15 January 2027, 08:00
HOUR = 3600


def submitter(name, group="<none>", priority=0.5, held=0, hours=0, last=NOW, **more):
    return Ad.of(
        **{"Ceiling": -1, "PriorityFactor": 1000.0, "Priority": priority * 1000.0} | more,
        Name=f"{name}@here",
        IsAccountingGroup=False,
        AccountingGroup=group,
        WeightedResourcesUsed=held,
        WeightedAccumulatedUsage=hours * HOUR,
        BeginUsageTime=last and NOW - 100 * HOUR,
        LastUsageTime=last,
        LastUpdate=NOW,
    )


def group(name, quota=0, own=0, held=0, hours=0, surplus="no"):
    return Ad.of(
        Name=name,
        IsAccountingGroup=True,
        AccountingGroup=name,
        ConfigQuota=quota,
        SubtreeQuota=quota,
        EffectiveQuota=own,
        SurplusPolicy=surplus,
        PriorityFactor=1000.0,
        WeightedResourcesUsed=held,
        WeightedAccumulatedUsage=hours * HOUR,
        Requested=2 * held,
    )


PLAIN = [
    group("<none>", held=3, hours=14, surplus="byquota"),
    submitter("ada", priority=2.5, held=3, hours=10, Ceiling=5),
    submitter("bob", hours=1.5, last=NOW - 2 * HOUR, Priority=5e9, PriorityFactor=1e10),
    submitter("old", hours=2.5, last=NOW - 50 * HOUR),
    submitter("new", last=0),
]
GROUPED = [
    *PLAIN,
    group("physics", 20, 5),
    group("physics.hep", 15, 15, held=4, hours=2, surplus="byquota"),
    submitter("physics.hep.peter", "physics.hep", priority=1, held=4, hours=2),
]


class Collector:
    def __init__(self):
        self.ads, self.changes, self.refusal = GROUPED, [], ""

    def query(self, ad_type, constraint="", projection=()):
        passes = expression(constraint or "true").evaluate
        return [ad.copy() for ad in self.ads if passes(ad) is True]

    def instruct(self, instruction):
        self.changes.append(instruction.account)
        return Answer(refusal=self.refusal)


@pytest.fixture
def collector(monkeypatch):
    collector = Collector()
    monkeypatch.setattr(accounts, "CollectorClient", lambda pool: collector)
    monkeypatch.setattr(userprio.time, "time", lambda: NOW)
    monkeypatch.setenv("_CONDOR_UID_DOMAIN", "here")
    return collector


@pytest.fixture
def run(collector, capsys, tmp_path):
    def run(line):
        assert userprio.main([*line.split(), "-dir", str(tmp_path)], "condor_userprio") == 0
        return capsys.readouterr().out

    return run


def rows(text):
    return [line.split() for line in text.splitlines()[4:-2]]


def test_a_pool_without_groups(run, collector):
    collector.ads = PLAIN
    assert (
        run("")
        == """\
Last Priority Update:  1/15 08:00
                    Effective   Priority  Wghted Total Usage  Time Since Submitter
User Name            Priority    Factor   In Use (wghted-hrs) Last Usage  Ceiling
------------------ ------------ --------- ------ ------------ ---------- ---------
ada@here                2500.00   1000.00      3        10.00      <now>      5.00
bob@here                  5e+09     1e+10      0         1.50    0+02:00
------------------ ------------ --------- ------ ------------ ---------- ---------
Number of users: 2                             3        11.50    1+00:00
"""
    )


def test_quotas(run):
    assert (
        run("-quotas")
        == """\
Last Priority Update:  1/15 08:00
Group              Effective  Config     Use    Subtree   Weighted
Name                 Quota     Quota   Surplus   Quota   Requested
------------------ --------- --------- ------- --------- ----------
physics                 5.00     20.00 no          20.00          0
physics.hep            15.00     15.00 ByQuota     15.00          8
<none>                  0.00      0.00 ByQuota      0.00          6
------------------ --------- --------- ------- --------- ----------
Number of users: 3
"""
    )


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("", "physics.hep peter <none> ada bob"),
        ("-allusers", "physics physics.hep peter <none> new old ada bob"),
        ("-activefrom 1 13 2027", "physics.hep peter <none> old ada bob"),
        ("-flat", "physics.hep.peter ada bob physics.hep <none>"),
        ("-grouporder", "<none> physics.hep physics.hep.peter ada bob"),
        ("-priority", "physics.hep.peter ada bob"),
        ("-constraint Priority>2000", "ada bob"),
        ("old bob@here", "old bob"),
        ("PHYSICS.hep", "physics.hep peter"),
        ("-hierarchical <none>", "<none> new old ada bob"),
    ],
)
def test_rows(run, line, names):
    assert [row[0].removesuffix("@here") for row in rows(run(line))] == names.split()


@pytest.mark.parametrize(
    ("line", "cells"),
    [
        ("-priority ada", "2500.00 2.50 1000.00"),
        ("-usage old", "0 2.50 01/11/2027 04:00 01/13/2027 06:00"),
        ("-all new", "500.00 0.50 1000.00 0 0.00 - - -"),
        ("physics", "20.00 no 1000.00 0 0.00 - 0"),
        ("physics -grouprollup", "20.00 no 1000.00 4 2.00 <now> 0"),
        ("<none> -hier -grouprollup", "0.00 ByQuota 1000.00 7 16.00 <now> 6"),
    ],
)
def test_cells(run, line, cells):
    assert rows(run(line))[0][1:] == cells.split()


def test_a_name_is_found_from_a_host_of_another_domain(run, monkeypatch):
    monkeypatch.setenv("_CONDOR_UID_DOMAIN", "laptop")
    assert run("ada -af Name") == "ada@here\n"


def test_ads(run):
    assert run("ada bob -af Name Ceiling") == "ada@here 5\nbob@here -1\n"
    assert "PriorityFactor = 1000.0\n" in run("ada -long")
    assert len(json.loads(run("-allusers -json"))) == len(GROUPED)
    assert json.loads(run("nobody -json")) == []


@pytest.mark.parametrize(
    ("line", "change", "said"),
    [
        ("-setprio ada 3", {"set_priority": 3}, "The priority of ada@here was set to 3.000000"),
        ("-setfactor ada@here 1e3", {"set_factor": 1000}, "factor of ada@here was set to 1000.0"),
        ("-setceiling ada -1", {"set_ceiling": -1}, "ceiling of ada@here was set to -1\n"),
        ("-setaccum ada 0", {"set_accumulated_usage": 0}, "Usage of ada@here was set to 0.0"),
        ("-resetusage ada", {"reset_usage": True}, "usage of ada@here was reset"),
        ("-resetall", {"reset_usage": True, "submitter": ""}, "reset for all users"),
        ("-delete ada", {"delete": True}, "ada@here was deleted"),
    ],
)
def test_changes(run, collector, line, change, said):
    assert said in run(line)
    assert collector.changes == [Instruction.Account(**{"submitter": "ada@here"} | change)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-setfactor ada -2", "factor '-2' is out of range; give one from 1, the best, to 1e15"),
        ("-setfactor ada high", "'high' is not a number"),
        ("-setfactor ada nan", "out of range"),
        ("-setprio ada 0", "from 0.5"),
        ("-setceiling ada -0.5", "-1 for none"),
        ("-setfactor Physics 2", "is a group; name a submitter"),
        ("-resetusage=", "is not a submitter's name"),
        ("-delete @here", "is not a submitter's name"),
        ("-delete ada bob", "run the command once for each"),
        ("-resetall -constraint Priority>1", "cannot be given with"),
        ("-activefrom 31 12 2026", "is not a date"),
        ("-setfloor ada 1", "not supported; give the submitter a group"),
    ],
)
def test_refusals_change_nothing(run, collector, line, message):
    with pytest.raises(KunturError) as caught:
        run(line)
    assert message in str(caught.value)
    assert collector.changes == []


def test_a_change_finds_its_account_from_a_host_of_another_domain(run, collector, monkeypatch):
    monkeypatch.setenv("_CONDOR_UID_DOMAIN", "laptop")
    assert "of ada@here was set" in run("-setfactor ada 2")
    assert "of zed@laptop was set" in run("-setfactor zed 2")
    collector.ads = [*GROUPED, Ad.of(Name="ada@there", IsAccountingGroup=False)]
    with pytest.raises(KunturError, match="could be ada@here or ada@there"):
        run("-setfactor ada 2")
    monkeypatch.setenv("_CONDOR_UID_DOMAIN", "there")
    assert "of ada@there was set" in run("-setfactor ada 2")


def test_the_negotiators_refusal_is_the_error(run, collector):
    collector.refusal = "there is no such account"
    with pytest.raises(KunturError, match="no such account"):
        run("-delete zed")


def test_a_pool_whose_negotiator_is_silent(run, collector, monkeypatch):
    collector.ads = []
    monkeypatch.setattr(accounts, "_REFILL_SECONDS", 0)
    with pytest.raises(KunturError, match=r"no accounts; see `.*health"):
        run("")
