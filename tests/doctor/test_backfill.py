import pytest

from kuntur._boinc.accounts import Account
from kuntur._boinc.folder import ClientFolder
from kuntur._doctor import backfill
from kuntur.classad._ad import Ad
from tests.cli.boinc import data_folder, open_folder


@pytest.fixture
def site():
    with open_folder() as folder:
        with ClientFolder(data_folder(folder / "data")) as data:
            data.add_account(Account("http://127.0.0.1:9/", "secret"))
        yield folder


@pytest.fixture
def check(machine, site):
    config = f"""
        ENABLE_BACKFILL = true
        START_BACKFILL = true
        BOINC_Executable = {site}/boinc
        BOINC_InitialDir = {site}/data
    """
    return lambda more="", slots=(): [*backfill.client(machine.patient(config + more, slots=slots))]


def slot(fault="", **values):
    return Ad.of(BackfillFault=fault, **values)


def test_nothing_is_said_when_backfill_is_off(check):
    assert check("ENABLE_BACKFILL = false") == check("DAEMON_LIST = MASTER SCHEDD") == []


def test_all_is_well(check):
    assert [finding.level for finding in check()] == ["ok"]
    slots = [slot(BackfillClientPid=9, BackfillTasks=tasks) for tasks in (1, 2)]
    assert check(slots=slots) == [("ok", "the client is running 3 tasks", "")]


@pytest.mark.parametrize(
    ("config", "level", "words"),
    [
        ("BOINC_Executable = /no/boinc", "problem", "'/no/boinc' does not exist"),
        ("BOINC_InitialDir = /no/data", "problem", "/no/data: cannot open BOINC's folder"),
        ("BOINC_Owner = root", "problem", "would run as root"),
        ("EVICT_BACKFILL = true", "advice", "site.conf:6: backfill stays off"),
    ],
)
def test_what_is_wrong_shows_with_no_pool_running(check, config, level, words):
    [finding] = check(config)
    assert (finding.level, words in finding.text, bool(finding.fix)) == (level, True, True)


def test_no_account(check, site):
    next(site.glob("data/account_*")).unlink()
    [finding] = check(slots=[slot("BOINC has no project; set one up")])
    assert (finding.level, "kuntur backfill setup --project URL" in finding.fix) == (
        "problem",
        True,
    )


def test_the_startds_fault_is_given_once(check):
    slots = [slot("the project refused the key; replace it")] * 2
    assert check(slots=slots) == [("problem", "the project refused the key", "replace it")]
    [missing] = check("BOINC_Executable = /no/boinc")
    slots = [slot(f"{missing.text}; {missing.fix}")]
    assert check("BOINC_Executable = /no/boinc", slots) == [missing]


def test_a_startd_that_has_not_read_the_files(check):
    [finding] = check(slots=[Ad.of(Name="slot1@a")])
    assert (finding.level, "kuntur reconfig" in finding.fix) == ("advice", True)
