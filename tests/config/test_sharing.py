from math import inf

import pytest

from kuntur._config.knobs import NegotiatorSettings, ScheddSettings
from kuntur._config.settings import check_all, load_settings
from kuntur._config.sharing import Group, concurrency_limits, groups, members
from kuntur._errors import KunturError

GROUPS = """\
GROUP_NAMES = Physics.hep, Physics, chem
GROUP_QUOTA_physics = 20
group_quota_PHYSICS.HEP = 15
GROUP_QUOTA_DYNAMIC_chem = 0.5
"""


@pytest.fixture
def check(read):
    return lambda text: check_all(lambda subsystem: read(text, subsystem=subsystem))


def test_groups_come_parents_first_with_their_knobs(read, check):
    text = GROUPS + (
        "GROUP_ACCEPT_SURPLUS = true\nGROUP_ACCEPT_SURPLUS_physics = false\n"
        "NEGOTIATOR.GROUP_PRIO_FACTOR_physics.hep = 10\nSCHEDD.GROUP_QUOTA_physics.hep = 1\n"
    )
    assert list(groups(read(text, subsystem="NEGOTIATOR")).items()) == [
        ("physics", Group("Physics", 20)),
        ("chem", Group("chem", 0.5, is_dynamic=True, accepts_surplus=True)),
        ("physics.hep", Group("Physics.hep", 15, accepts_surplus=True, factor=10)),
    ]
    assert check(text) == []


def test_members(read, check):
    text = GROUPS + "GROUP_MEMBERS_physics.hep = ada, Ada j.bo-b\nGROUP_MEMBERS_chem = *"
    found = [members(read(text), group) for group in ("PHYSICS.hep", "chem", "physics")]
    assert found == [{"ada", "Ada", "j.bo-b"}, {"*"}, set()]
    assert check(text) == []


def test_fractions_that_were_rounded_up_are_scaled_down(read):
    text = "GROUP_NAMES = a b\nGROUP_QUOTA_DYNAMIC_a = 0.33334\nGROUP_QUOTA_DYNAMIC_b = 0.66667"
    quotas = [group.quota for group in groups(read(text)).values()]
    assert quotas == pytest.approx([0.33334 / 1.00001, 0.66667 / 1.00001])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("GROUP_QUOTA_phisics.hep = 1", "not list; add it to the list, or remove this line; the"),
        ("GROUP_QUOTA_DYNAMIC_chen = 0.1", "is for chen, which"),
        ("GROUP_PRIO_FACTOR_physics.lep = 2", "the nearest group is Physics.hep"),
        ("GROUP_MEMBERS_chemistry = ada", "the nearest group is chem"),
        ("GROUP_NAMES = $(GROUP_NAMES) bio.cell", "but not its parent; add bio to the list"),
        ("GROUP_NAMES = my-group", "cannot be part of a knob's name"),
        ("GROUP_NAMES = a..b", "cannot be part of a knob's name"),
        ("GROUP_NAMES = a.b.c.d.e.f.g.h.i", "over 8 levels deep"),
        ("GROUP_NAMES = " + "a" * 101, "over 100 characters"),
        ("GROUP_NAMES = " + " ".join(f"g{n}" for n in range(1001)), "more than 1,000 groups"),
        ("GROUP_QUOTA_DYNAMIC_physics = 0.1", "has both"),
        (
            "GROUP_QUOTA_physics.hep = 21",
            "its own 20; lower them, or set GROUP_QUOTA_Physics to 21",
        ),
        (
            "GROUP_QUOTA_DYNAMIC_bio = 0.51\nGROUP_NAMES = $(GROUP_NAMES) bio",
            "within the pool come to 1.01 (chem 0.5, bio 0.51); make them add up to 1",
        ),
        ("GROUP_QUOTA_DYNAMIC_chem = 50", "is too large; write a number from 0 to 1"),
        ("GROUP_QUOTA_physics = -1", "is too small; write a number of 0 or more"),
        ("GROUP_PRIO_FACTOR_chem = -1", "is too small; write a number from 1 to 1e15"),
        ("GROUP_ACCEPT_SURPLUS_chem = some", "write true or false"),
        ("GROUP_MEMBERS_chem = ada@example.org", "with no domain"),
        ("LARGE.DB_LIMIT = -1", "is too small"),
        ("DB_LIMIT = many", "is not a number"),
        ("CONCURRENCY_LIMIT_DEFAULT = -1", "is too small"),
        ("CONCURRENCY_LIMIT_DEFAULT_LARGE = -1", "is too small"),
    ],
    ids=lambda text: text[:40],
)
def test_refusals_name_the_line(read, line, message):
    with pytest.raises(KunturError, match=r"pool\.conf:5: ") as caught:
        load_settings(NegotiatorSettings, read(GROUPS + line))
    assert message in str(caught.value)


def test_the_schedd_checks_the_groups_too(read):
    with pytest.raises(KunturError, match="GROUP_NAMES does not list"):
        load_settings(ScheddSettings, read("GROUP_MEMBERS_a = ada"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("GROUP_NAMES = $(GROUP_NAMES) bio", "the jobs of bio can never run"),
        ("GROUP_AUTOREGROUP_physics.hep = true", "no effect in Kuntur; set GROUP_ACCEPT_SURPLUS"),
        ("GROUP_SORT_EXPR = 1", "no effect in Kuntur; remove it"),
        ("GROUP_QUOTA_ROUND_ROBIN_RATE = 1", "is an HTCondor knob"),
        ("GROUP_PRIO_FACTR_physics.hep = 1", "nearest knob is GROUP_PRIO_FACTOR_PHYSICS.HEP"),
        ("ARC_GAHP_COMMAND_LIMIT = 5", "is an HTCondor knob"),
    ],
)
def test_warnings(check, line, message):
    [warning] = check(GROUPS + line)
    assert warning.place.line == 5
    assert message in str(warning)


def test_concurrency_limits(read, check):
    text = """
        XSW_LIMIT = 3
        Large.SwLicense_limit = 0
        NEGOTIATOR.large.db_LIMIT = 2.5
        SCHEDD.XSW_LIMIT = 9
        CONCURRENCY_LIMIT_DEFAULT_LARGE = 100
    """
    limits = concurrency_limits(read(text, subsystem="NEGOTIATOR"))
    assert limits.named == {"xsw": 3, "large.swlicense": 0, "large.db": 2.5}
    assert (limits.most("large.other"), limits.most("large")) == (100, inf)
    assert concurrency_limits(read("CONCURRENCY_LIMIT_DEFAULT = 0")).most("any.thing") == 0
    assert check(text) == []


def test_macros_of_the_admins_own_may_look_like_these_knobs(check):
    text = """
        OVER_LIMIT = MemoryUsage > Memory
        PREEMPT = $(OVER_LIMIT)
        SYSTEM_PERIODIC_HOLD_NAMES = TIME_LIMIT
        SYSTEM_PERIODIC_HOLD_TIME_LIMIT = RemoteWallClockTime > 60
        GROUP_QUOTA_TOTAL = 30
        GROUP_NAMES = a
        GROUP_QUOTA_a = $(GROUP_QUOTA_TOTAL) / 3
    """
    assert check(text) == []


def test_accounts_are_kept_in_the_spool(read, tmp_path):
    def file(text):
        config = read(text, subsystem="NEGOTIATOR")
        return load_settings(NegotiatorSettings, config).accountant_database_file

    assert file("") == tmp_path / "spool" / "accounting.sqlite"
    assert str(file("SPOOL = /big")) == "/big/accounting.sqlite"
